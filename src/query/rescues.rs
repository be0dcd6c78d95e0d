//! Questions about the processes that unitscope has rescued.
//!
//! A *rescue* moves processes out of a unit into a new scope, so that the unit's stop spares them.
//! It writes an *undo record*, the type [`Rescue`], whose *origins* say from which unit each tree
//! came. A record can outlast its scope, and the scope's name can be used again, so a record counts
//! only while it is *current*: while that very scope still holds processes.

use super::gap::GapSubject;
use super::inquiry::Inquiry;
use crate::host::{Manager, PROMOTED_PREFIX, Pid, ReadError, Rescue, UnitId};

/// Returns the processes that unitscope moved out of this unit, and those that they have started
/// since.
pub fn rescued_from(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let mut pids = Vec::new();
    for rescue in inquiry.host.known_rescues() {
        if rescue.origins.iter().any(|origin| origin.unit == *unit)
            && is_current_rescue(inquiry, rescue)
        {
            pids.extend(inquiry.host.members(&rescue.scope));
        }
    }
    pids
}

/// Returns the processes in the scopes whose undo records cannot be read. Such a process may have
/// come from any unit, so each failed read is recorded as a gap, which makes the answer incomplete.
pub fn rescued_from_unknown_units(inquiry: &Inquiry) -> Vec<Pid> {
    let records = inquiry.value_or_gap(&inquiry.host.rescues, || GapSubject::UndoRecords);
    let mut pids = Vec::new();
    for (scope, record) in records.into_iter().flatten() {
        let members = inquiry.host.members(scope);
        if !members.is_empty()
            && inquiry.value_or_gap(record, || GapSubject::UndoRecord(scope.clone())).is_none()
        {
            pids.extend(members);
        }
    }
    pids
}

/// Returns the undo record with this scope's name, current or not, or `Ok(None)` if there is none.
/// A failed read is returned as the error, and is not recorded as a gap.
pub fn undo_record<'h>(
    inquiry: &Inquiry<'h>,
    scope: &UnitId,
) -> Result<Option<&'h Rescue>, &'h ReadError> {
    let records = inquiry.host.rescues.outcome().transpose()?;
    records.and_then(|records| records.get(scope)?.outcome()).transpose()
}

/// Returns whether the record's scope holds processes, and is still the scope that unitscope made.
pub fn is_current_rescue(inquiry: &Inquiry, rescue: &Rescue) -> bool {
    let members = inquiry.host.members(&rescue.scope);
    if members.is_empty() {
        return false;
    }
    match rescue.scope_started_at {
        Some(started_at) => {
            inquiry.run(&rescue.scope).is_none_or(|run| run.started_at == started_at)
        }
        // The move was cut off before the start time was recorded, and the name may since have gone
        // to someone else's scope. So one of the moved processes must still be in the scope.
        None => rescue
            .origins
            .iter()
            .any(|origin| inquiry.host.is_alive(origin.root) && members.contains(&origin.root.pid)),
    }
}

fn current_record<'h>(inquiry: &Inquiry<'h>, scope: &UnitId) -> Option<&'h Rescue> {
    undo_record(inquiry, scope).ok()?.filter(|rescue| is_current_rescue(inquiry, rescue))
}

/// Returns whether the unit is a scope that a rescue made.
pub fn is_rescue_scope(inquiry: &Inquiry, scope: &UnitId) -> bool {
    current_record(inquiry, scope).is_some()
}

/// Returns the undo record of the scope that the process is in, if a rescue made that scope.
pub fn undo_record_for_process<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h Rescue> {
    current_record(inquiry, &inquiry.host.process(pid)?.unit)
}

/// Returns the service that takes over from the daemon in this scope at the next boot.
/// In unitscope 0.1, `promote --at-boot` moved a daemon into `promoted-NAME.scope` and wrote
/// `NAME.service` for it. The service counts only if it is known to be enabled.
pub fn successor_at_boot(inquiry: &Inquiry, scope: &UnitId) -> Option<UnitId> {
    let name = scope.stem().strip_prefix(PROMOTED_PREFIX)?;
    if !is_rescue_scope(inquiry, scope) {
        return None;
    }
    UnitId::new(Manager::System, &format!("{name}.service"))
        .filter(|service| inquiry.ignoring_gaps(|| inquiry.enabled(service)) == Some(&true))
}

/// Returns whether the process runs on in a scope only until `service` takes over at the next boot.
pub fn is_replaced_at_boot_by(inquiry: &Inquiry, pid: Pid, service: &UnitId) -> bool {
    let successor =
        inquiry.host.process(pid).and_then(|process| successor_at_boot(inquiry, &process.unit));
    successor.as_ref() == Some(service)
}

/// The beginning of the name of a drain's scope.
pub const DRAIN_SCOPE_PREFIX: &str = "unitscope-drain-";

/// Returns whether the process is a drain: a helper of unitscope that reads a rescued process's
/// pipe in place of a reader that has ended.
pub fn is_drain(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.process(pid).is_some_and(|process| {
        process.unit.manager == Manager::System
            && process.unit.name().starts_with(DRAIN_SCOPE_PREFIX)
    })
}
