//! Plans `unitscope undo`, which puts the members (processes) of a scope that unitscope made back
//! into the units that they were moved from.
//!
//! The scope's undo record, a `Rescue`, has an origin for each moved tree: the tree's root, its old
//! unit, and when that unit had started. An undo is refused if an old unit has stopped or restarted
//! since.

use std::collections::BTreeSet;

use crate::actions::common::plan::Planned;
use crate::actions::rescue::plan::move_blocker;
use crate::host::{ActiveState, Host, Pid, ProcessId, RescueOrigin, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal, rescues};
use crate::text::Text;

/// The plan of an undo.
#[derive(Clone, Debug, PartialEq)]
pub struct Undo {
    /// The scope that is emptied.
    pub scope: UnitId,
    /// Where each of the scope's process trees came from.
    pub origins: Vec<RescueOrigin>,
    /// Each member of the scope, with the index of its origin in `origins`.
    pub members: Vec<(Pid, usize)>,
}

/// The part of an undo that the operator agrees to: for each origin, its root, its unit, the start
/// of that unit's run, and its cgroups.
#[derive(Clone, Debug, PartialEq)]
pub struct UndoEssence(BTreeSet<(ProcessId, UnitId, u64, Text)>);

impl Undo {
    /// Returns the PIDs of the members.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.iter().map(|(pid, _)| *pid)
    }

    /// Returns the part of the undo that the operator agrees to.
    pub fn essence(&self) -> UndoEssence {
        let origins = self.origins.iter().cloned();
        UndoEssence(
            origins
                .map(|origin| (origin.root, origin.unit, origin.unit_started_at, origin.cgroups))
                .collect(),
        )
    }
}

/// Plans `unitscope undo`.
pub fn plan(inquiry: &Inquiry, scope: &UnitId) -> Result<Planned<Undo>, Refusal> {
    let record = rescues::undo_record(inquiry, scope).map_err(|why| {
        let message = format!("the undo record of {scope} cannot be read: {why}");
        Refusal::new(ErrorCode::Unreadable, message)
    })?;
    let Some(rescue) = record.filter(|rescue| rescues::is_current_rescue(inquiry, rescue)) else {
        let message = format!("{scope} is not a running scope that unitscope made");
        return Err(Refusal::new(ErrorCode::NotARescue, message));
    };
    for origin in &rescue.origins {
        check_same_run(inquiry, scope, origin)?;
    }

    inquiry.prefetch_names(inquiry.host.members(scope).iter().copied());
    let mut members = Vec::new();
    for pid in inquiry.host.members(scope).iter().copied() {
        let Some(index) = origin_index(inquiry.host, &rescue.origins, pid) else {
            let message = format!(
                "{scope} holds processes from several units, and {} descends from none of them",
                inquiry.label(pid)
            );
            return Err(Refusal::new(ErrorCode::UnknownOrigin, message));
        };
        members.push((pid, index));
    }

    let undo = Undo { scope: scope.clone(), origins: rescue.origins.clone(), members };
    Ok(Planned::new(undo, Vec::new(), move_blocker(inquiry.host)))
}

/// Refuses unless the origin's unit is still in the run that the processes left.
fn check_same_run(inquiry: &Inquiry, scope: &UnitId, origin: &RescueOrigin) -> Result<(), Refusal> {
    let unit = &origin.unit;
    let problem = match (inquiry.state(unit), inquiry.run(unit)) {
        (Some(state), _) if state.has_stopped() || state.active == ActiveState::Deactivating => {
            "has stopped"
        }
        (Some(_), Some(run)) if run.started_at == origin.unit_started_at => return Ok(()),
        (Some(_), Some(_)) => "has restarted",
        _ if inquiry.is_absent(unit) => "has stopped",
        _ => {
            let message = format!("the state of {unit} could not be read");
            return Err(Refusal::new(ErrorCode::UnknownState, message));
        }
    };
    let message = format!(
        "{unit} {problem} since the move, so there is no run to go back to; {scope} stays as it is"
    );
    Err(Refusal::new(ErrorCode::RunEnded, message))
}

/// Returns the index of the origin whose root is the process or its nearest ancestor. A process
/// that descends from no root gets the first origin if all the origins are in one unit, and
/// otherwise `None`.
fn origin_index(host: &Host, origins: &[RescueOrigin], pid: Pid) -> Option<usize> {
    let lineage = std::iter::once(pid).chain(host.ancestors(pid));
    for id in lineage.filter_map(|pid| host.process(pid)?.id()) {
        if let Some(index) = origins.iter().position(|origin| origin.root == id) {
            return Some(index);
        }
    }
    let first = origins.first()?;
    if origins.iter().all(|origin| origin.unit == first.unit) { Some(0) } else { None }
}
