//! Which input counts as meant, and when a confirmed plan is carried out. `typing` has the reasons.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};

use super::app::App;
use super::dialog::Content;
use super::keys::{self, Intent};
use super::update::Effect;
use crate::actions::Interrupts;
use crate::output::doc::{Tone, plain};

impl App {
    /// `None` for a key without a meaning, and for one that is not to be taken at its word.
    pub(super) fn intent_of(&mut self, key: KeyEvent) -> Option<Intent> {
        let content = self.dialog.as_ref().map(|dialog| &dialog.content);
        let is_in_plan = content.is_some_and(Content::is_an_open_plan);
        let intent = keys::command(key, is_in_plan);
        let is_letter = matches!(key.code, KeyCode::Char(_));
        let is_stray =
            is_letter && intent.is_none_or(|intent| is_in_plan && !intent.has_a_use_in_a_plan());
        match content {
            Some(Content::Acting(..)) => return intent,
            Some(Content::Confirmed(..)) => {
                self.take_for_text("Cancelled, since another key followed at once.");
            }
            _ if is_stray && is_in_plan => {
                self.take_for_text("Cancelled, since that key means nothing in a plan.");
            }
            _ if is_stray => self.typing.set_is_text(true),
            _ if self.typing.is_text() && intent.is_some_and(Intent::is_dangerous_by_mistake) => {
                self.take_for_text("That looked like typing. Pause, then press the key again.");
            }
            _ => {
                if key.code == KeyCode::Esc {
                    self.typing.set_is_text(false);
                }
                return intent;
            }
        }
        None
    }

    pub(super) fn paste(&mut self, text: &str) {
        let printable = text.chars().filter(|character| !character.is_control());
        if let Some(Content::Log(_, view)) = self.dialog.as_mut().map(|dialog| &mut dialog.content)
            && view.is_searching
        {
            view.search.extend(printable);
        } else if self.is_searching {
            self.search.extend(printable);
            self.has_chosen = self.search.is_empty();
        } else {
            self.take_for_text("Pasted text is ignored, except in a search.");
        }
    }

    fn take_for_text(&mut self, why: &str) {
        self.typing.set_is_text(true);
        self.dialog.take_if(|dialog| dialog.content.is_an_open_plan());
        self.notice = Some((Tone::Warn, why.into()));
    }

    /// When to send `Event::Due`.
    pub fn due_at(&self) -> Option<Instant> {
        match self.dialog.as_ref()?.content {
            Content::Confirmed(_, at) => Some(at),
            _ => None,
        }
    }

    pub fn is_planning(&self) -> bool {
        self.dialog.as_ref().is_some_and(|dialog| matches!(dialog.content, Content::Planning(_)))
    }

    pub(super) fn carry_out_what_is_confirmed(&mut self) -> Option<Effect> {
        let confirmed =
            self.dialog.take_if(|dialog| matches!(dialog.content, Content::Confirmed(..)))?;
        let Content::Confirmed(proposal, _) = confirmed.content else {
            return None;
        };
        let (interrupts, steps) =
            (Interrupts::default(), vec![plain("Checking that the plan still holds")]);
        self.dialog =
            Some(Content::Acting(proposal.plan.request.clone(), steps, interrupts.clone()).into());
        Some(Effect::CarryOut(Box::new(proposal.plan), interrupts))
    }
}
