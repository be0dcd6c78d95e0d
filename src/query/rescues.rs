//! The processes that unitscope has moved, and where they came from.

use super::gap::GapSubject;
use super::inquiry::Inquiry;
use crate::host::{Manager, PROMOTED_PREFIX, Pid, ReadError, Rescue, UnitId};

/// The processes that unitscope moved out of this unit, and what they have started since.
pub fn rescued_from(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let rescues = inquiry.host.known_rescues();
    rescues
        .filter(|rescue| {
            rescue.origins.iter().any(|origin| origin.unit == *unit) && is_standing(inquiry, rescue)
        })
        .flat_map(|rescue| inquiry.host.members(&rescue.scope))
        .copied()
        .collect()
}

/// The members of the scopes whose records cannot be read. Any unit may be the one that they came from.
pub fn rescued_from_anywhere(inquiry: &Inquiry) -> Vec<Pid> {
    let records = inquiry.take_read(&inquiry.host.rescues, || GapSubject::UndoRecords);
    let mut pids = Vec::new();
    for (scope, record) in records.into_iter().flatten() {
        let members = inquiry.host.members(scope);
        if !members.is_empty()
            && inquiry.take_read(record, || GapSubject::UndoRecord(scope.clone())).is_none()
        {
            pids.extend(members);
        }
    }
    pids
}

pub fn undo_record<'h>(
    inquiry: &Inquiry<'h>,
    scope: &UnitId,
) -> Result<Option<&'h Rescue>, &'h ReadError> {
    let records = inquiry.host.rescues.outcome().transpose()?;
    records.and_then(|records| records.get(scope)?.outcome()).transpose()
}

/// Whether the scope of that name is still the one that unitscope made.
pub fn is_standing(inquiry: &Inquiry, rescue: &Rescue) -> bool {
    let members = inquiry.host.members(&rescue.scope);
    match rescue.scope_started_at {
        _ if members.is_empty() => false,
        Some(at) => inquiry.run(&rescue.scope).is_none_or(|run| run.started_at == at),
        // The move was cut off, and the name may have gone to someone else.
        None => rescue
            .origins
            .iter()
            .any(|origin| inquiry.host.is_alive(origin.root) && members.contains(&origin.root.pid)),
    }
}

pub fn is_a_rescue(inquiry: &Inquiry, scope: &UnitId) -> bool {
    matches!(undo_record(inquiry, scope), Ok(Some(rescue)) if is_standing(inquiry, rescue))
}

/// The enabled service that `promote --at-boot` has written for the daemon in this scope.
pub fn heir_of(inquiry: &Inquiry, scope: &UnitId) -> Option<UnitId> {
    let name =
        scope.stem().strip_prefix(PROMOTED_PREFIX).filter(|_| is_a_rescue(inquiry, scope))?;
    UnitId::new(Manager::System, &format!("{name}.service"))
        .filter(|heir| inquiry.optional(|| inquiry.enabled(heir)) == Some(&true))
}

/// It runs on until the boot at which this service takes over.
pub fn stands_in_for(inquiry: &Inquiry, pid: Pid, service: &UnitId) -> bool {
    inquiry.host.process(pid).and_then(|process| heir_of(inquiry, &process.unit)).as_ref()
        == Some(service)
}

/// The record of the scope that this process is in, if unitscope made it.
pub fn rescue_of<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h Rescue> {
    undo_record(inquiry, &inquiry.host.process(pid)?.unit)
        .ok()?
        .filter(|rescue| is_standing(inquiry, rescue))
}
