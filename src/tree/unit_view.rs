//! [`UnitView`], the summary of a unit and its processes that `tree` prints and the screen lists.

use std::time::Duration;

use strum::{Display, IntoStaticStr};

use crate::host::{ActiveState, KillMode, State, UnitId};
use crate::query::roles::{Member, ProcessTree};
use crate::query::{Inquiry, units};
use crate::text::words;

/// What a unit is doing, in one word. Unlike ActiveState, this also takes into account whether the
/// unit has processes, and whether something will start it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
pub enum Activity {
    /// The unit is active or reloading, and has processes.
    #[strum(serialize = "running")]
    Running,
    /// The unit is inactive and empty, and an active timer, path or socket can start it.
    #[strum(serialize = "scheduled")]
    Scheduled,
    /// The unit is active or reloading, but has no process.
    #[strum(serialize = "exited")]
    Exited,
    /// The unit is activating.
    #[strum(serialize = "starting")]
    Starting,
    /// The unit is deactivating.
    #[strum(serialize = "stopping")]
    Stopping,
    /// The unit is inactive and not scheduled. It may still hold processes from an earlier run.
    #[strum(serialize = "stopped")]
    Stopped,
    /// The unit has failed.
    #[strum(serialize = "failed")]
    Failed,
    /// The unit's state could not be read.
    #[strum(serialize = "unknown")]
    Unknown,
}

/// What a listing shows of one unit.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitView {
    pub id: UnitId,
    pub activity: Activity,
    /// The loaded KillMode, or `None` if the unit has none or it is unknown.
    pub kill_mode: Option<KillMode>,
    /// The unit's processes in depth-first order, each with its role, such as main or worker.
    pub members: Vec<Member>,
    /// The last result and the next run in words. `None` unless the unit is scheduled or has
    /// failed, and a timer, path or socket can start it.
    pub schedule: Option<String>,
}

impl UnitView {
    /// Returns whether the unit belongs in a listing that leaves out the idle units: those that
    /// have exited or stopped, and hold no process.
    pub fn has_something_to_show(&self) -> bool {
        !self.members.is_empty() || !matches!(self.activity, Activity::Exited | Activity::Stopped)
    }
}

/// Returns what a listing shows of the unit.
pub fn unit_view(inquiry: &Inquiry, unit: &UnitId) -> UnitView {
    inquiry.prefetch_containers();
    let tree = inquiry.tree(unit);
    let activity = activity(inquiry, unit, &tree);
    let exists = inquiry.state(unit).is_some_and(State::exists);
    let kill_mode = if exists { units::loaded_kill_mode(inquiry, unit) } else { None };
    let schedule = match activity {
        Activity::Scheduled | Activity::Failed => describe_schedule(inquiry, unit),
        _ => None,
    };
    UnitView { id: unit.clone(), activity, kill_mode, members: tree.members.clone(), schedule }
}

/// Asks for the facts that the views of these units need first, only so that those facts get read.
///
/// An analysis runs again after each round of reads. While `inquiry.has_no_needs()` is false
/// afterwards, the caller can skip building the views, since its result will be thrown away.
pub fn prefetch_views(inquiry: &Inquiry, units: &[&UnitId]) {
    for unit in units {
        if inquiry.host.members(unit).is_empty() {
            // Without processes, the whole view is cheap to build.
            unit_view(inquiry, unit);
        } else {
            // The roles of the processes depend on this fact about the unit's current run.
            inquiry.run(unit);
        }
    }
}

fn activity(inquiry: &Inquiry, unit: &UnitId, tree: &ProcessTree) -> Activity {
    let Some(state) = inquiry.state(unit) else {
        return Activity::Unknown;
    };
    let is_empty = tree.members.is_empty();
    match state.active {
        ActiveState::Activating => Activity::Starting,
        ActiveState::Deactivating => Activity::Stopping,
        ActiveState::Failed => Activity::Failed,
        ActiveState::Inactive if is_empty && !inquiry.triggers_of(unit).is_empty() => {
            Activity::Scheduled
        }
        ActiveState::Inactive => Activity::Stopped,
        ActiveState::Active | ActiveState::Reloading => {
            // The processes below user@.service count as members of that user's units.
            if is_empty && !has_user_units_with_processes(inquiry, unit) {
                Activity::Exited
            } else {
                Activity::Running
            }
        }
    }
}

/// Returns whether the unit runs a user's manager, and some unit of that manager has processes.
fn has_user_units_with_processes(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let Some(manager) = unit.user_manager() else {
        return false;
    };
    inquiry.host.units.values().any(|unit| unit.id.manager == manager && !unit.members.is_empty())
}

/// Describes the unit's last run, and the first timer, path or socket that can start the unit.
/// Returns `None` if there is no such trigger, or if a fact could not be read.
fn describe_schedule(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let clock = inquiry.host.clock;
    let trigger = *inquiry.triggers_of(unit).first()?;
    let next_run = match inquiry.trigger(trigger)?.next_at {
        Some(next_at) => {
            let delay = Duration::from_micros(next_at.saturating_sub(clock.monotonic));
            format!("next run in {} ({trigger})", words::duration(delay))
        }
        None => format!("started on demand by {trigger}"),
    };

    let history = inquiry.history(unit)?;
    Some(match history.became_inactive_at {
        0 => format!("no run yet, {next_run}"),
        ended_at => {
            format!("last run: {}, {} ago; {next_run}", history.result_word(), clock.ago(ended_at))
        }
    })
}
