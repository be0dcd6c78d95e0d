//! The processes that unitscope has moved, and where they came from.

use super::gap::GapSubject;
use super::inquiry::Inquiry;
use crate::host::{Manager, PROMOTED_PREFIX, Pid, ReadError, Rescue, UnitId};

impl<'h> Inquiry<'h> {
    /// The processes that unitscope moved out of this unit, and what they have started since.
    pub fn rescued_from(&self, unit: &UnitId) -> Vec<Pid> {
        let rescues = self.host.known_rescues();
        rescues
            .filter(|rescue| {
                rescue.origins.iter().any(|origin| origin.unit == *unit) && self.is_standing(rescue)
            })
            .flat_map(|rescue| self.host.members(&rescue.scope))
            .copied()
            .collect()
    }

    /// The members of the scopes whose records cannot be read. Any unit may be the one that they came from.
    pub fn rescued_from_anywhere(&self) -> Vec<Pid> {
        let records = self.take_read(&self.host.rescues, || GapSubject::UndoRecords);
        let mut pids = Vec::new();
        for (scope, record) in records.into_iter().flatten() {
            let members = self.host.members(scope);
            if !members.is_empty()
                && self.take_read(record, || GapSubject::UndoRecord(scope.clone())).is_none()
            {
                pids.extend(members);
            }
        }
        pids
    }

    pub fn undo_record(&self, scope: &UnitId) -> Result<Option<&'h Rescue>, &'h ReadError> {
        let records = self.host.rescues.outcome().transpose()?;
        records.and_then(|records| records.get(scope)?.outcome()).transpose()
    }

    /// Whether the scope of that name is still the one that unitscope made.
    pub fn is_standing(&self, rescue: &Rescue) -> bool {
        let members = self.host.members(&rescue.scope);
        match rescue.scope_started_at {
            _ if members.is_empty() => false,
            Some(at) => self.run(&rescue.scope).is_none_or(|run| run.started_at == at),
            // The move was cut off, and the name may have gone to someone else.
            None => rescue.origins.iter().any(|origin| {
                self.host.is_alive(origin.root) && members.contains(&origin.root.pid)
            }),
        }
    }

    pub fn is_a_rescue(&self, scope: &UnitId) -> bool {
        matches!(self.undo_record(scope), Ok(Some(rescue)) if self.is_standing(rescue))
    }

    /// The enabled service that `promote --at-boot` has written for the daemon in this scope.
    pub fn heir_of(&self, scope: &UnitId) -> Option<UnitId> {
        let name =
            scope.stem().strip_prefix(PROMOTED_PREFIX).filter(|_| self.is_a_rescue(scope))?;
        UnitId::new(Manager::System, &format!("{name}.service"))
            .filter(|heir| self.optional(|| self.enabled(heir)) == Some(&true))
    }

    /// It runs on until the boot at which this service takes over.
    pub fn stands_in_for(&self, pid: Pid, service: &UnitId) -> bool {
        self.host.process(pid).and_then(|process| self.heir_of(&process.unit)).as_ref()
            == Some(service)
    }

    /// The record of the scope that this process is in, if unitscope made it.
    pub fn rescue_of(&self, pid: Pid) -> Option<&'h Rescue> {
        self.undo_record(&self.host.process(pid)?.unit)
            .ok()?
            .filter(|rescue| self.is_standing(rescue))
    }
}
