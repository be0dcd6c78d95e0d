//! Which change to the host a key requests, given what is selected and marked. A key only ever
//! opens a plan, which the operator has to confirm. Where no request can be made, the error is a
//! notice that tells the operator what to select.
//!
//! A stray is an orphan (a process in a service's cgroup that no longer descends from the main
//! process) or a leftover (a process that remains from an earlier run of its unit). A move, or
//! rescue, puts processes into a new scope, so that their old unit's stop spares them. A drain is a
//! helper process that reads a pipe in place of a reader that has died.

use crate::actions::job::batch::plan::BatchRequest;
use crate::actions::plan::Request;
use crate::actions::promote::options::PromoteOptions;
use crate::actions::rescue::plan::MoveOptions;
use crate::forecast::scenario::Action;
use crate::host::{Pid, State, UnitId};
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::impact::selection::UnitSelection;
use crate::output::doc::Tone;
use crate::query::roles::Role;
use crate::query::targets::Target;
use crate::tui::event::Effect;
use crate::tui::keys::Intent;
use crate::tui::state::app::{App, Pane};
use crate::tui::state::dialog::DialogContent;

/// A message that tells the operator why a key cannot make a request.
type Notice = &'static str;

const NO_UNIT: Notice = "No unit is selected.";

/// Asks for the plan that the key stands for, or shows why there can be none.
pub fn plan_for_key(app: &mut App, intent: Intent) -> Option<Effect> {
    match request_for_key(app, intent) {
        Ok(request) => Some(start_planning(app, request)),
        Err(notice) => {
            app.notify(Tone::Warn, notice);
            None
        }
    }
}

/// Opens the dialog that waits for a plan, and returns the effect that has the plan made.
pub fn start_planning(app: &mut App, request: Request) -> Effect {
    app.open_dialog(DialogContent::Planning(request.clone()));
    Effect::Plan(request)
}

/// Opens the menu of signals for the marked or selected processes.
pub fn open_signal_menu(app: &mut App) {
    if let Some(targets) = chosen_processes(app) {
        app.open_dialog(DialogContent::ChooseSignal { targets, selected: 0 });
    } else {
        app.notify(Tone::Warn, "Select or mark a process first: Tab goes to the members.");
    }
}

/// Returns whether a key that changes the host has anything to act on.
pub fn has_subject(app: &App, intent: Intent) -> bool {
    let is_leftover =
        |pid| app.members().iter().any(|it| it.pid == pid && it.role == Role::Leftover);
    let is_tracked = |pid| {
        app.members()
            .iter()
            .any(|it| it.pid == pid && matches!(it.role, Role::Main | Role::Control))
    };
    match request_for_key(app, intent) {
        Ok(Request::Job { unit, action, .. }) => Action::all_for(&unit).contains(&action),
        Ok(Request::Move { targets, .. }) => targets.iter().any(|target| !is_tracked(target.pid)),
        Ok(Request::Promote { target, .. }) => !is_tracked(target.pid),
        Ok(Request::Reap { targets, .. }) if targets.is_empty() => {
            app.members().iter().any(|member| member.role == Role::Leftover)
        }
        Ok(Request::Reap { targets, .. }) => targets.iter().any(|target| is_leftover(target.pid)),
        Ok(Request::Protect { .. }) => strays_of_selected_unit(app).is_some(),
        Ok(_) => true,
        Err(_) => intent == Intent::Signal && chosen_processes(app).is_some(),
    }
}

fn request_for_key(app: &App, intent: Intent) -> Result<Request, Notice> {
    match intent {
        Intent::Move => move_request(app),
        Intent::Restart => job_request(app, Action::Restart),
        Intent::Stop => job_request(app, Action::Stop),
        Intent::Reload => {
            let unit = chosen_unit(app)?;
            Ok(Request::Job { unit, action: Action::Reload, rescue: false, drain: false })
        }
        Intent::Promote => promote_request(app),
        Intent::Protect => protect_request(app),
        Intent::Undo => undo_request(app),
        Intent::Reap => reap_request(app),
        _ => Err("That key does nothing here."),
    }
}

/// Requests a move of the chosen processes, or else of the selected unit's strays.
fn move_request(app: &App) -> Result<Request, Notice> {
    if let Some(targets) = chosen_processes(app).or_else(|| strays_of_selected_unit(app)) {
        return Ok(Request::Move { targets, options: MoveOptions::default() });
    }
    Err(match app.selected_unit_row() {
        None => NO_UNIT,
        Some(row) if row.has_unknown_roles() => {
            "Whether this unit has orphans is unknown, since some roles could not be read."
        }
        Some(_) => "This unit has no orphans. To move another process, Tab to it first.",
    })
}

/// Requests a restart or a stop of the marked units, or else of the chosen unit.
fn job_request(app: &App, action: Action) -> Result<Request, Notice> {
    // The plan rescues the orphans and starts drains by default, but only root can do either.
    let is_root = app.model.host.machine.reader_uid == 0;
    if app.marked_units.is_empty() {
        let unit = chosen_unit(app)?;
        return Ok(Request::Job { unit, action, rescue: is_root, drain: is_root });
    }
    Ok(Request::Batch(BatchRequest {
        selection: UnitSelection::Named(app.marked_units.iter().cloned().collect()),
        action,
        rescue: is_root,
        drain: is_root,
        // This is `--allow`. On the screen, the operator confirms a critical finding with a key.
        allowed: Vec::new(),
    }))
}

/// Requests that one process become a service of its own: the chosen process, or else the selected
/// unit's stray.
fn promote_request(app: &App) -> Result<Request, Notice> {
    match chosen_processes(app).or_else(|| strays_of_selected_unit(app)).as_deref() {
        Some(&[target]) => Ok(Request::Promote { target, options: PromoteOptions::default() }),
        _ => Err("Select the one process to promote: Tab goes to the members."),
    }
}

/// Requests a companion for the chosen unit, or the removal of the companion that it has. A
/// companion is a unit whose ExecStop rescues a service's orphans before each stop.
fn protect_request(app: &App) -> Result<Request, Notice> {
    let unit = chosen_unit(app)?;
    let companion_state =
        unit.companion().and_then(|companion| app.model.host.unit(&companion)?.state.get());
    if companion_state.is_some_and(State::exists) {
        Ok(Request::Unprotect { unit: Some(unit) })
    } else {
        Ok(Request::Protect { unit: Some(unit) })
    }
}

/// Requests that moved processes go back to their old unit: those in the chosen unit, if it is a
/// scope that a move made, or else those of the last move.
fn undo_request(app: &App) -> Result<Request, Notice> {
    let scope = chosen_unit(app)
        .ok()
        .filter(|unit| app.model.host.known_rescues().any(|rescue| rescue.scope == *unit))
        .or_else(|| app.last_scope.clone())
        .ok_or("There is no move to undo. Select a scope that a move has made.")?;
    Ok(Request::Undo { scope })
}

/// Requests the end of the chosen processes. If none is chosen, the request is for the chosen
/// unit's leftovers that run the same program as its current run.
fn reap_request(app: &App) -> Result<Request, Notice> {
    let targets = chosen_processes(app).unwrap_or_default();
    let unit = match targets.first().and_then(|target| app.model.host.process(target.pid)) {
        Some(process) => process.unit.clone(),
        None => chosen_unit(app)?,
    };
    Ok(Request::Reap { unit, targets, all: false })
}

/// Returns the unit that a key acts on: in the Findings pane the unit that the selected warning is
/// about, and elsewhere the selected unit.
fn chosen_unit(app: &App) -> Result<UnitId, Notice> {
    let unit = if app.active_pane == Pane::Findings {
        app.selected_finding().and_then(|finding| finding.unit.as_ref())
    } else {
        app.selected_unit()
    };
    unit.cloned().ok_or(NO_UNIT)
}

/// Returns the processes that a key acts on: those that are marked, or else those in the selected
/// row or finding. `None` if there are none, or if the active pane selects a whole unit.
fn chosen_processes(app: &App) -> Option<Vec<Target>> {
    if !app.marked_processes.is_empty() {
        return Some(app.marked_processes.iter().copied().map(Target::from).collect());
    }
    match app.active_pane {
        Pane::Members | Pane::Orphans => to_targets(app, app.selected_processes()),
        Pane::Findings => to_targets(app, app.selected_finding()?.pids.iter().copied()),
        Pane::Units | Pane::Forecast => None,
    }
}

/// Returns the selected unit's strays: those that the search matches, or else those that the
/// forecast says would be killed, or else all of them. `None` if the unit has no strays.
fn strays_of_selected_unit(app: &App) -> Option<Vec<Target>> {
    // unitscope itself can be a stray of the unit, and is left out.
    let all = app
        .members()
        .iter()
        .filter(|member| member.is_orphan_or_leftover_root())
        .map(|member| member.pid)
        .filter(|pid| Some(*pid) != app.model.host.machine.own_pid);
    let matching = all.clone().filter(|pid| app.is_search_match(*pid));
    let victims = app
        .forecast()
        .into_iter()
        .flat_map(|forecast| &forecast.findings)
        .filter(|finding| finding.code == RESTART_KILLS_ORPHANS)
        .flat_map(|finding| finding.pids.iter().copied());
    to_targets(app, matching).or_else(|| to_targets(app, victims)).or_else(|| to_targets(app, all))
}

/// Returns the processes as the targets of a request, or `None` if there are no processes.
fn to_targets(app: &App, pids: impl IntoIterator<Item = Pid>) -> Option<Vec<Target>> {
    let targets: Vec<Target> = pids.into_iter().map(|pid| app.target(pid)).collect();
    if targets.is_empty() { None } else { Some(targets) }
}
