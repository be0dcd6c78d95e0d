//! A reload, and the reloads that it propagates.

use super::queue::Propagation;
use crate::forecast::reload;
use crate::forecast::transaction::{JobRejection, NoJobs};
use crate::host::UnitId;

impl Propagation<'_, '_> {
    pub(super) fn reload(&mut self, unit: &UnitId) -> Result<(), NoJobs> {
        self.admit_reload(unit)?;
        let mut pending = vec![unit.clone()];
        while let Some(unit) = pending.pop() {
            let is_new =
                !self.affected.reloaded.contains(&unit) && self.admit_reload(&unit).is_ok();
            let Some(reload) = is_new.then(|| self.inquiry.reload(&unit)).flatten() else {
                continue;
            };
            for (pid, impact) in reload::impacts(self.inquiry, &unit, reload) {
                self.affected.strike(pid, impact);
            }
            pending.extend(reload.propagates_to.iter().rev().cloned());
            self.affected.reloaded.push(unit);
        }
        Ok(())
    }

    /// Mirrors `unit_reload`.
    fn admit_reload(&self, unit: &UnitId) -> Result<(), NoJobs> {
        let (state, reload) =
            self.inquiry.state(unit).zip(self.inquiry.reload(unit)).ok_or(NoJobs::Unknown)?;
        Err(match () {
            () if !state.is_loaded() => {
                JobRejection::Unloadable { unit: unit.clone(), load: Some(state.load), via: None }
            }
            () if !reload.is_possible => JobRejection::NoReload,
            () if state.has_stopped() => JobRejection::NotActive,
            () if self.is_frozen(unit) => JobRejection::Frozen,
            () => return Ok(()),
        }
        .into())
    }
}
