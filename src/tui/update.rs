//! How each event changes the screen's state. Whatever could block is handed back as an `Effect`.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::ScreenEvent;
use super::app::App;
use super::dialog::{Content, Dialog, SIGNALS};
use super::keys::Intent;
use super::pages::Page;
use crate::actions::common::result::ActionResult;
use crate::actions::plan::{Plan, Request};
use crate::actions::{self, Interrupts};
use crate::output::doc::{Tone, line, plain};

pub enum Effect {
    Plan(Request),
    CarryOut(Box<Plan>, Interrupts),
    Refresh,
    Suspend,
    Redraw,
    Copy(String),
    Quit,
}

/// Returns false for a key that keeps its usual meaning.
fn edit_search(search: &mut String, is_searching: &mut bool, code: KeyCode) -> bool {
    match code {
        KeyCode::Char(character) => search.push(character),
        KeyCode::Backspace => drop(search.pop()),
        KeyCode::Esc => (*is_searching, *search) = (false, String::new()),
        KeyCode::Enter => *is_searching = false,
        _ => return false,
    }
    true
}

impl App {
    pub fn update(&mut self, event: ScreenEvent) -> Option<Effect> {
        let effect = match event {
            ScreenEvent::Key(..) | ScreenEvent::Pasted(_) | ScreenEvent::Pointed(_)
                if !self.has_read_the_host() =>
            {
                return self.type_ahead(event);
            }
            ScreenEvent::Key(key, at) => self.press(key, at),
            ScreenEvent::Pasted(text) => {
                self.paste(&text);
                None
            }
            ScreenEvent::Pointed(event) => {
                self.point(event);
                None
            }
            ScreenEvent::Due => self.carry_out_what_is_confirmed(),
            ScreenEvent::Resized(width, height) => {
                self.size = (width, height);
                None
            }
            ScreenEvent::Refreshed(model) => {
                (self.model, self.has_model) = (*model, true);
                None
            }
            ScreenEvent::Pinned(unit) => {
                (self.pinned, self.unit.key, self.has_chosen) =
                    (Some(unit.clone()), Some(unit), true);
                return None;
            }
            ScreenEvent::Planned(request, proposal) => {
                if let Some(Content::Planning(awaited) | Content::Acting(awaited, ..)) =
                    self.dialog.as_ref().map(|dialog| &dialog.content)
                    && *awaited == request
                {
                    let refused = |refusal| {
                        Content::Fixed(
                            "Refused",
                            vec![
                                line(Tone::Bad, format_args!("{refusal}.")),
                                plain(""),
                                plain("Nothing was changed."),
                            ],
                        )
                    };
                    self.dialog = Some(proposal.map_or_else(refused, Content::Plan).into());
                }
                None
            }
            ScreenEvent::Progress(step) => {
                if let Some(Dialog { content: Content::Acting(_, steps, _), scroll }) =
                    &mut self.dialog
                {
                    steps.push(plain(step));
                    scroll.set(usize::MAX);
                }
                None
            }
            ScreenEvent::Finished(report) => Some(self.finish(&report)),
            ScreenEvent::Hangup | ScreenEvent::Fatal(_) => Some(Effect::Quit),
        };
        if self.has_model {
            self.reconcile();
        }
        effect
    }

    pub fn is_acting(&self) -> bool {
        self.dialog.as_ref().and_then(Dialog::interrupts).is_some()
    }

    fn finish(&mut self, report: &ActionResult) -> Effect {
        self.record.extend(report.record.iter().cloned());
        self.last_scope = report.scopes.last().cloned().or(self.last_scope.take());
        self.marked.clear();
        // After a halt, what is left stays marked.
        self.marked_units.retain(|unit| !report.done.contains(unit));
        self.is_paused = false;
        let mut text = actions::report::report(report);
        text.splice(
            ..0,
            report.error.iter().map(|error| line(Tone::Bad, format_args!("{error}."))),
        );
        text.extend((!report.changed).then(|| plain("Nothing was changed.")));
        self.dialog = Some(
            Content::Outcome(if report.error.is_some() { "Failed" } else { "Result" }, text).into(),
        );
        Effect::Refresh
    }

    fn press(&mut self, key: KeyEvent, at: Instant) -> Option<Effect> {
        self.notice = None;
        self.typing.note_key(at);
        // From the first key on, what the operator sees is what they mean.
        self.has_chosen |= self.has_model;
        if self.is_searching
            && !key.modifiers.contains(KeyModifiers::CONTROL)
            && self.type_into_search(key.code)
        {
            return None;
        }
        if let Some(Dialog { content: Content::Log(_, view), scroll }) = &mut self.dialog
            && view.is_searching
            && !key.modifiers.contains(KeyModifiers::CONTROL)
            && edit_search(&mut view.search, &mut view.is_searching, key.code)
        {
            scroll.set(usize::MAX);
            return None;
        }
        let command = self.intent_of(key)?;
        if let Some(interrupts) = self.dialog.as_ref().and_then(Dialog::interrupts) {
            interrupts
                .by_operator
                .fetch_or(command == Intent::Interrupt, std::sync::atomic::Ordering::Relaxed);
            return None;
        }
        match (command, self.dialog.take()) {
            (Intent::Interrupt, _) => Some(Effect::Quit),
            (Intent::Suspend | Intent::Redraw, dialog) => {
                self.dialog = dialog;
                Some(if command == Intent::Suspend { Effect::Suspend } else { Effect::Redraw })
            }
            (_, Some(dialog)) => self.in_dialog(command, dialog, at),
            (_, None) => self.in_panes(command),
        }
    }

    fn type_into_search(&mut self, code: KeyCode) -> bool {
        if !edit_search(&mut self.search, &mut self.is_searching, code) {
            return false;
        }
        // The best match is selected, also when it arrives a moment later, as a port's does.
        self.has_chosen = self.search.is_empty();
        true
    }

    pub(super) fn distance(&self, command: Intent) -> Option<isize> {
        let page = isize::try_from(self.size.1 / 3).unwrap_or(1).max(1);
        Some(match command {
            Intent::Up => -1,
            Intent::Down => 1,
            Intent::PageUp => -page,
            Intent::PageDown => page,
            Intent::First => isize::MIN,
            Intent::Last => isize::MAX,
            _ => return None,
        })
    }

    /// The log stops following when it is scrolled up, and follows again from its end.
    pub(super) fn scroll_dialog(&mut self, command: Intent, times: usize) {
        let (Some(by), Some(dialog)) = (self.distance(command), &mut self.dialog) else {
            return;
        };
        match &mut dialog.content {
            Content::ChooseSignal(_, chosen) => {
                *chosen = chosen.saturating_add_signed(by).min(SIGNALS.len() - 1);
            }
            Content::Log(_, view) if command == Intent::Last => view.held = None,
            Content::Log(_, view) if by < 0 => {
                _ = view.held.get_or_insert_with(|| self.model.selection_details.page.clone());
            }
            _ => {}
        }
        let lines = by.saturating_mul(times.cast_signed());
        dialog.scroll.set(dialog.scroll.get().saturating_add_signed(lines));
    }

    fn in_dialog(&mut self, command: Intent, mut dialog: Dialog, at: Instant) -> Option<Effect> {
        if self.distance(command).is_some() {
            self.dialog = Some(dialog);
            self.scroll_dialog(command, 1);
            return None;
        }
        if let Content::Log(_, view) = &mut dialog.content {
            match command {
                Intent::Search => (view.is_searching, view.search) = (true, String::new()),
                Intent::Back if !view.search.is_empty() => view.search.clear(),
                Intent::Back | Intent::Quit | Intent::Log => return None,
                _ => {}
            }
            self.dialog = Some(dialog);
            return None;
        }
        let content = match (command, dialog.content) {
            (Intent::Quit, Content::Outcome(..)) => return Some(Effect::Quit),
            (Intent::Back | Intent::Quit | Intent::Decline, _)
            | (Intent::Open, Content::Live(_) | Content::Fixed(..) | Content::Outcome(..))
            | (Intent::Help, Content::Fixed(..)) => return None,
            (Intent::Open, Content::ChooseSignal(targets, chosen)) => {
                return Some(self.propose(Request::Signal {
                    targets,
                    signal: SIGNALS[chosen],
                    whole_tree: false,
                }));
            }
            (Intent::Confirm, Content::Plan(proposal))
                if self.obstacle(&proposal.plan).is_some() || self.is_terminal_stalled =>
            {
                Content::Plan(proposal)
            }
            (Intent::Confirm, Content::Plan(proposal))
                if proposal.plan.critical().next().is_some() =>
            {
                Content::Insisting(proposal)
            }
            (Intent::Confirm, Content::Plan(proposal))
            | (Intent::Insist, Content::Insisting(proposal)) => {
                let hold = self.typing.hold(matches!(proposal.plan.request, Request::Move { .. }));
                Content::Confirmed(proposal, at + hold)
            }
            (_, Content::Plan(proposal) | Content::Insisting(proposal))
                if super::requests::toggled(&proposal.plan.request, command).is_some() =>
            {
                return super::requests::toggled(&proposal.plan.request, command)
                    .map(|request| self.propose(request));
            }
            (Intent::SwitchAction, content @ Content::Live(_)) => {
                self.show_the_next_action();
                content
            }
            (Intent::Sort, content @ Content::Live(Page::Slices)) => {
                self.unit_sorting = self.unit_sorting.next();
                content
            }
            // A page or a result is only something to read, so a key that starts something else closes it.
            (_, Content::Live(_) | Content::Fixed(..) | Content::Outcome(..)) => {
                return self.in_panes(command);
            }
            (_, content) => content,
        };
        self.dialog = Some(Dialog { content, scroll: dialog.scroll });
        None
    }

    /// Why a plan can only be looked at.
    pub fn obstacle(&self, plan: &Plan) -> Option<String> {
        let idle = plan.has_nothing_to_do().then(|| "there is nothing to do".to_owned());
        self.why_unchangeable
            .clone()
            .or_else(|| plan.blocker.as_ref().map(ToString::to_string))
            .or(idle)
    }

    pub(super) fn propose(&mut self, request: Request) -> Effect {
        self.dialog = Some(Content::Planning(request.clone()).into());
        Effect::Plan(request)
    }

    pub(super) fn show(&mut self, content: Content) {
        self.dialog = Some(content.into());
    }
}
