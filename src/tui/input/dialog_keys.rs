//! What a key does while a dialog is open.
//!
//! An `Intent` is what a key asks for. A plan is a proposed change to the host, which `y` confirms.
//! If the plan has a critical finding (the most severe kind of warning), `!` must follow. A page is
//! a document that is only there to be read, and an outcome is the result of a change.

use std::time::Instant;

use super::{consent, pane_keys, requests, scrolling};
use crate::actions::plan::Request;
use crate::tui::event::Effect;
use crate::tui::keys::Intent;
use crate::tui::model::proposal::Proposal;
use crate::tui::state::app::App;
use crate::tui::state::dialog::{Dialog, DialogContent, SIGNALS};
use crate::tui::state::log_view::LogView;
use crate::tui::state::plan_options;
use crate::tui::state::promote_form::PromoteForm;

/// What becomes of the dialog after a key.
enum Next {
    /// The dialog stays open at the same scroll position, with this content.
    Show(DialogContent),
    Close,
    /// The dialog closes, and the panes handle the key.
    PassToPanes,
    /// The dialog gives way to a plan for this request.
    Plan(Request),
    Quit,
}

/// Handles a key that was pressed in the open dialog.
pub fn handle(app: &mut App, intent: Intent, pressed_at: Instant) -> Option<Effect> {
    if scrolling::distance(app, intent).is_some() {
        scrolling::move_in_dialog(app, intent, 1);
        return None;
    }

    // The dialog is taken out of `app`, so it is closed unless it is put back.
    let Dialog { content, scroll } = app.dialog.take()?;
    match next_step(app, content, intent, pressed_at) {
        Next::Show(content) => {
            app.dialog = Some(Dialog { content, scroll });
            None
        }
        Next::Close => None,
        Next::PassToPanes => pane_keys::handle(app, intent),
        Next::Plan(request) => Some(requests::start_planning(app, request)),
        Next::Quit => Some(Effect::Quit),
    }
}

fn next_step(app: &mut App, content: DialogContent, intent: Intent, pressed_at: Instant) -> Next {
    use DialogContent::{ChooseSignal, CriticalWarning, Log, Outcome, Plan, Text};

    match (content, intent) {
        (Log(view), _) => next_in_log(view, intent),
        // In every other dialog, `q` only closes the dialog.
        (Outcome { .. }, Intent::Quit) => Next::Quit,
        (_, Intent::Back | Intent::Quit | Intent::Decline)
        | (DialogContent::Page(_) | Text { .. } | Outcome { .. }, Intent::Open)
        | (Text { .. }, Intent::Help) => Next::Close,

        (ChooseSignal { targets, selected }, Intent::Open) => {
            Next::Plan(Request::Signal { targets, signal: SIGNALS[selected], whole_tree: false })
        }
        (Plan(proposal), Intent::Confirm) => Next::Show(answer_yes(app, proposal, pressed_at)),
        (CriticalWarning(proposal), Intent::ConfirmCritical) => {
            Next::Show(consent::confirm(app, proposal, pressed_at))
        }
        (Plan(proposal), Intent::Edit) => match PromoteForm::for_request(&proposal.plan.request) {
            Some(form) => Next::Show(DialogContent::PromoteForm(form)),
            None => Next::Show(Plan(proposal)),
        },
        (Plan(proposal), _) => toggle_option(proposal, intent, Plan),
        (CriticalWarning(proposal), _) => toggle_option(proposal, intent, CriticalWarning),

        // The key chooses another event to forecast, such as a stop, and the open page follows.
        (page @ DialogContent::Page(_), Intent::SwitchAction) => {
            app.choose_next_action();
            Next::Show(page)
        }
        // These dialogs are only there to be read, so a key that starts something else closes them.
        (DialogContent::Page(_) | Text { .. } | Outcome { .. }, _) => Next::PassToPanes,
        (content, _) => Next::Show(content),
    }
}

fn next_in_log(mut view: LogView, intent: Intent) -> Next {
    match intent {
        Intent::Search => {
            view.is_editing_search = true;
            view.search.clear();
        }
        Intent::Back if !view.search.is_empty() => view.search.clear(),
        Intent::Back | Intent::Quit | Intent::Log => return Next::Close,
        _ => {}
    }
    Next::Show(DialogContent::Log(view))
}

/// Returns the dialog that follows `y` in a plan. The key does nothing if the plan cannot be
/// carried out, or if the terminal is not taking output, so that the operator may not have seen the
/// plan.
fn answer_yes(app: &App, proposal: Box<Proposal>, pressed_at: Instant) -> DialogContent {
    if app.plan_obstacle(&proposal.plan).is_some() || app.is_terminal_stalled {
        DialogContent::Plan(proposal)
    } else if proposal.plan.critical_findings().next().is_some() {
        DialogContent::CriticalWarning(proposal)
    } else {
        consent::confirm(app, proposal, pressed_at)
    }
}

/// Plans again with the option that the key switches. If the plan has no such option, the dialog
/// stays as it is: `same_dialog` is the variant of `DialogContent` that held the proposal.
fn toggle_option(
    proposal: Box<Proposal>,
    intent: Intent,
    same_dialog: fn(Box<Proposal>) -> DialogContent,
) -> Next {
    match plan_options::toggle(&proposal.plan.request, intent) {
        Some(toggled) => Next::Plan(toggled.request),
        None => Next::Show(same_dialog(proposal)),
    }
}
