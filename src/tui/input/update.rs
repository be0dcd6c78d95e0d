//! The entry point for every event, and the handling of the events that come from other threads.
//!
//! A change to the host begins as a `Request`. A background thread answers with a `Proposal`, which
//! is a plan to be confirmed, or with a `Refusal`, which is an error. The action that carries out
//! the plan then reports its progress and its result. The model is the latest view of the host.

use super::{consent, keyboard, mouse, typeahead};
use crate::actions;
use crate::actions::common::result::ActionResult;
use crate::actions::plan::Request;
use crate::output::doc::{Doc, Tone, line, plain};
use crate::output::refusal_text;
use crate::query::Refusal;
use crate::tui::event::{Effect, ScreenEvent};
use crate::tui::model::proposal::Proposal;
use crate::tui::state::app::App;
use crate::tui::state::dialog::DialogContent;
use crate::tui::state::lists;
use crate::tui::state::promote_form::PromoteForm;

impl App {
    /// Applies an event to the state, and returns any work that is left for the event loop.
    pub fn update(&mut self, event: ScreenEvent) -> Option<Effect> {
        let mut effect = None;
        match event {
            ScreenEvent::Key(..) | ScreenEvent::Pasted(_) | ScreenEvent::Mouse(_)
                if !self.has_read_host() =>
            {
                return typeahead::defer(self, event);
            }
            ScreenEvent::Key(key, pressed_at) => effect = keyboard::press(self, key, pressed_at),
            ScreenEvent::Pasted(text) => keyboard::paste(self, &text),
            ScreenEvent::Mouse(mouse_event) => mouse::handle(self, mouse_event),
            ScreenEvent::ConfirmationDue => effect = consent::start_confirmed_action(self),
            ScreenEvent::Resized(width, height) => self.size = (width, height),
            ScreenEvent::Refreshed(model) => {
                self.model = *model;
                self.has_model = true;
            }
            // This is the unit that `--unit` names.
            ScreenEvent::Pinned(unit) => {
                self.pinned_unit = Some(unit.clone());
                self.unit_cursor.key = Some(unit);
                self.has_chosen_unit = true;
                // The present model may lack the unit, so rebuilding now would select another.
                return None;
            }
            ScreenEvent::Planned(request, proposal) => show_plan(self, &request, proposal),
            ScreenEvent::Progress(step) => show_progress(self, &step),
            ScreenEvent::Finished(result) => {
                finish_action(self, &result);
                effect = Some(Effect::Refresh);
            }
            ScreenEvent::Hangup | ScreenEvent::Fatal(_) => effect = Some(Effect::Quit),
        }

        if self.has_model {
            lists::rebuild(self);
        }
        effect
    }

    /// Returns whether input came before the host had been read, and can now be handled.
    pub fn can_take_typeahead(&self) -> bool {
        self.has_read_host() && !self.typeahead.is_empty()
    }

    /// Applies the oldest deferred input, and no more, since each input may have an effect.
    pub fn take_typeahead(&mut self) -> Option<Effect> {
        let event = self.typeahead.pop_front()?;
        self.update(event)
    }
}

/// Shows a plan or a refusal, provided that the open dialog is still waiting for this request.
///
/// The `Running` dialog counts too, since an action that finds the host changed sends a new plan.
fn show_plan(app: &mut App, request: &Request, proposal: Result<Box<Proposal>, Refusal>) {
    let Some(DialogContent::Planning(awaited) | DialogContent::Running { request: awaited, .. }) =
        app.dialog_content()
    else {
        return;
    };
    if awaited != request {
        return;
    }
    app.open_dialog(match proposal {
        Ok(proposal) => DialogContent::Plan(proposal),
        Err(refusal) => refusal_dialog(request, &refusal),
    });
}

/// Returns a form if typing an option can mend the refusal, and otherwise the refusal's text.
fn refusal_dialog(request: &Request, refusal: &Refusal) -> DialogContent {
    if let Some(form) = PromoteForm::after_refusal(request, refusal) {
        return DialogContent::PromoteForm(form);
    }
    // A message that leads up to a list of reasons ends in a colon.
    let full_stop = if refusal.reasons.is_empty() { "." } else { "" };
    let mut text = vec![line(Tone::Bad, format_args!("{refusal}{full_stop}"))];
    text.extend(refusal_text::reasons_and_correction(refusal));
    text.extend([plain(""), plain("Nothing was changed.")]);
    DialogContent::Text { title: "Refused", text }
}

fn show_progress(app: &mut App, step: &str) {
    if let Some(dialog) = &mut app.dialog
        && let DialogContent::Running { steps, .. } = &mut dialog.content
    {
        steps.push(plain(step));
        dialog.scroll_to_end();
    }
}

/// Records what the action changed, clears the marks that it used, and shows its result.
fn finish_action(app: &mut App, result: &ActionResult) {
    // If the action moved processes, the undo key falls back on the last scope that it made.
    if let Some(scope) = result.scopes.last() {
        app.last_scope = Some(scope.clone());
    }
    app.marked_processes.clear();
    // If an action on several units halted, the units that it has not done stay marked.
    app.marked_units.retain(|unit| !result.done.contains(unit));
    app.is_paused = false;

    let mut text = Doc::new();
    if let Some(error) = &result.error {
        text.push(line(Tone::Bad, format_args!("{error}.")));
    }
    text.extend(actions::report::result_text(result));
    if result.changed {
        app.changes.extend(text.iter().cloned());
    } else {
        text.push(plain("Nothing was changed."));
    }
    let title = if result.error.is_some() { "Failed" } else { "Result" };
    app.open_dialog(DialogContent::Outcome { title, text });
}
