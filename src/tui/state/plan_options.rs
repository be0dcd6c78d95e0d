//! The options of a requested change that a key can switch while the change's plan is open.
//!
//! To rescue orphans is to move a unit's detached daemons into new scopes before the unit stops. A
//! drain is a helper process that reads a pipe in place of a reader that has died. `Promote` turns
//! a daemon into a service of its own. `Reap` ends leftovers from a unit's earlier run, by default
//! only the duplicates, which run the same program as the current run.

use crate::actions::job::batch::plan::BatchRequest;
use crate::actions::plan::{Plan, Request, Work};
use crate::actions::rescue::plan::MoveOptions;
use crate::forecast::scenario::Action;
use crate::tui::keys::Intent;

/// A request with one option switched.
pub struct Toggled {
    pub request: Request,
    /// What the switch does, in words for the key bar.
    pub label: &'static str,
}

/// Returns the request with the key's option switched, or `None` if it has no option for the key.
pub fn toggle(request: &Request, intent: Intent) -> Option<Toggled> {
    let mut request = request.clone();
    // Find the flag that the key switches, and the words for setting it and for clearing it.
    let (is_on, turn_on_label, turn_off_label) = match (intent, &mut request) {
        (
            Intent::ToggleRescue,
            Request::Job { action: Action::Restart | Action::Stop, rescue, .. }
            | Request::Batch(BatchRequest { rescue, .. }),
        ) => (rescue, "rescue the orphans first", "do not rescue"),
        (
            Intent::ToggleDrain,
            Request::Job { action: Action::Restart | Action::Stop, drain, .. }
            | Request::Batch(BatchRequest { drain, .. })
            | Request::Move { options: MoveOptions { drain, .. }, .. },
        ) => (drain, "drain pipes", "do not drain"),
        (Intent::ToggleExtent, Request::Move { options, .. }) => {
            (&mut options.only, "leave children behind", "take children along")
        }
        (Intent::ToggleExtent, Request::Promote { options, .. }) => {
            (&mut options.restart, "restart it now", "stop nothing")
        }
        (Intent::ToggleExtent, Request::Signal { whole_tree, .. }) => {
            (whole_tree, "include children", "leave children out")
        }
        // If the operator has chosen the processes, there is no extent to switch.
        (Intent::ToggleExtent, Request::Reap { targets, all, .. }) if targets.is_empty() => {
            (all, "end all leftovers", "end only duplicates")
        }
        _ => return None,
    };
    *is_on = !*is_on;
    let label = if *is_on { turn_on_label } else { turn_off_label };
    Some(Toggled { request, label })
}

/// Returns whether the key's option bears on this plan. A rescue or a drain that is turned on does
/// not, if the plan has nothing to rescue or to drain.
pub fn makes_a_difference(plan: &Plan, intent: Intent) -> bool {
    let (moves, rescue, drain) = match (&plan.work, &plan.request) {
        (Work::Job { rescues, .. }, Request::Job { rescue, drain, .. }) => {
            (rescues, *rescue, *drain)
        }
        (Work::Batch(batch), _) => (&batch.rescues, batch.request.rescue, batch.request.drain),
        (Work::Move(moves), Request::Move { options, .. }) => (moves, true, options.drain),
        _ => return true,
    };
    match intent {
        Intent::ToggleRescue => !rescue || !moves.scopes.is_empty(),
        Intent::ToggleDrain => !drain || !moves.drains.is_empty(),
        _ => true,
    }
}
