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
    /// The unit is inactive and not scheduled. It may still hold leftovers.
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
    /// The unit.
    pub id: UnitId,
    /// What the unit is doing.
    pub activity: Activity,
    /// The loaded KillMode, or `None` if the unit has none or it is unknown.
    pub kill_mode: Option<KillMode>,
    /// The unit's processes with their roles, in depth-first order.
    pub members: Vec<Member>,
    /// The last result and the next run in words, for a scheduled or failed unit that has a
    /// trigger.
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

/// Asks for the facts that the views of these units need first, and returns whether all have been
/// read. Until they have, this pass will be thrown away, and building every view would be wasted.
pub fn is_ready_to_view(inquiry: &Inquiry, units: &[&UnitId]) -> bool {
    for unit in units {
        if inquiry.host.members(unit).is_empty() {
            unit_view(inquiry, unit);
        } else {
            inquiry.run(unit);
        }
    }
    inquiry.has_no_needs()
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
        _ if is_empty && !has_user_units_with_processes(inquiry, unit) => Activity::Exited,
        ActiveState::Active | ActiveState::Reloading => Activity::Running,
    }
}

/// Returns whether the unit runs a user's manager, and some unit of that manager has processes.
fn has_user_units_with_processes(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let Some(manager) = unit.user_manager() else {
        return false;
    };
    inquiry.host.units.values().any(|unit| unit.id.manager == manager && !unit.members.is_empty())
}

/// Describes the unit's last run and its first trigger, or returns `None` if it has no trigger.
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
