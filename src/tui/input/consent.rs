//! Making sure that text which was typed or pasted by mistake never changes the host.
//!
//! A plan is a dialog that proposes a change. `s` opens the plan of a stop and `y` confirms it, but
//! `systemctl` begins with those two letters. Three rules keep such text harmless:
//!
//! 1. A letter without a meaning closes a plan, and marks the keys that follow it as text.
//! 2. Until the text ends with a pause or Esc, no letter opens or answers a plan, or quits. Ctrl-C
//!    still quits.
//! 3. A confirmed plan starts only after a delay, and any key during the delay cancels it.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};

use crate::actions::Interrupts;
use crate::actions::plan::Request;
use crate::output::doc::{Tone, plain};
use crate::tui::event::Effect;
use crate::tui::keys::Intent;
use crate::tui::model::proposal::Proposal;
use crate::tui::state::app::App;
use crate::tui::state::dialog::DialogContent;

/// Returns what the key asks for, or `None` if the key has no meaning or is taken for text.
pub fn deliberate_intent(app: &mut App, key: KeyEvent) -> Option<Intent> {
    let is_in_plan = app.dialog_content().is_some_and(DialogContent::is_pending_plan);
    let intent = Intent::from_key(key, is_in_plan);
    // No key can change an action that is running, other than Ctrl-C, which must get through.
    if app.is_running_action() {
        return intent;
    }

    let is_confirmed = matches!(app.dialog_content(), Some(DialogContent::Confirmed { .. }));
    let has_meaning = match (intent, app.dialog_content()) {
        // Only the plan of a promotion has options to type.
        (Some(Intent::Edit), Some(DialogContent::Plan(proposal))) => {
            matches!(proposal.plan.request, Request::Promote { .. })
        }
        (Some(Intent::Edit) | None, _) => false,
        (Some(intent), _) => !is_in_plan || intent.is_useful_in_plan(),
    };
    let is_meaningless_letter = matches!(key.code, KeyCode::Char(_)) && !has_meaning;
    if is_confirmed {
        reject_as_text(app, "Cancelled, since another key followed at once.");
    } else if is_meaningless_letter && is_in_plan {
        reject_as_text(app, "Cancelled, since that key means nothing in a plan.");
    } else if is_meaningless_letter {
        app.typing.is_text = true;
    } else if app.typing.is_text && intent.is_some_and(Intent::is_harmful_in_text) {
        reject_as_text(app, "That looked like typing. Pause, then press the key again.");
    } else {
        if key.code == KeyCode::Esc {
            app.typing.is_text = false;
        }
        return intent;
    }
    None
}

/// Takes the latest input for text: closes any plan that has not started, and shows `notice`.
pub fn reject_as_text(app: &mut App, notice: &str) {
    app.typing.is_text = true;
    app.dialog.take_if(|dialog| dialog.content.is_pending_plan());
    app.notify(Tone::Warn, notice);
}

/// Returns the dialog for a plan that was confirmed at `pressed_at` and now waits out its delay.
pub fn confirm(app: &App, proposal: Box<Proposal>, pressed_at: Instant) -> DialogContent {
    // Only a move of processes into a scope has an undo. Any other action may wait longer.
    let can_be_undone = matches!(proposal.plan.request, Request::Move { .. });
    let starts_at = pressed_at + app.typing.confirmation_delay(can_be_undone);
    DialogContent::Confirmed { proposal, starts_at }
}

/// Starts the action for the confirmed plan, whose delay has passed. Does nothing if no plan is
/// confirmed.
pub fn start_confirmed_action(app: &mut App) -> Option<Effect> {
    let dialog =
        app.dialog.take_if(|dialog| matches!(dialog.content, DialogContent::Confirmed { .. }))?;
    let DialogContent::Confirmed { proposal, .. } = dialog.content else {
        return None;
    };
    let interrupts = Interrupts::default();
    app.open_dialog(DialogContent::Running {
        request: proposal.plan.request.clone(),
        steps: vec![plain("Checking that the plan still holds")],
        interrupts: interrupts.clone(),
    });
    Some(Effect::CarryOut(Box::new(proposal.plan), interrupts))
}
