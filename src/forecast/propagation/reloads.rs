//! Simulates a requested reload, and the reloads that follow from it through PropagatesReloadTo=.

use super::jobs::Propagation;
use crate::forecast::reload;
use crate::forecast::transaction::{JobRejection, NoJobs};
use crate::host::UnitId;

impl Propagation<'_, '_> {
    /// Records what reloading the unit does to processes, and likewise for each unit that the
    /// reload propagates to. Only the requested unit can reject the reload: another unit that
    /// cannot be reloaded is skipped.
    pub(super) fn reload(&mut self, unit: &UnitId) -> Result<(), NoJobs> {
        self.admit_reload(unit)?;
        let mut pending = vec![unit.clone()];
        while let Some(unit) = pending.pop() {
            if self.affected.reloaded.contains(&unit) || self.admit_reload(&unit).is_err() {
                continue;
            }
            let Some(settings) = self.inquiry.reload_settings(&unit) else {
                continue;
            };
            for (pid, effect) in reload::direct_effects(self.inquiry, &unit, settings) {
                self.affected.add_direct_effect(pid, effect);
            }
            // `pending` is a stack, so reversing keeps the units in their listed order.
            pending.extend(settings.propagates_to.iter().rev().cloned());
            self.affected.reloaded.push(unit);
        }
        Ok(())
    }

    /// Succeeds if systemd would reload the unit. Mirrors `unit_reload`.
    fn admit_reload(&self, unit: &UnitId) -> Result<(), NoJobs> {
        let (state, reload) = self
            .inquiry
            .state(unit)
            .zip(self.inquiry.reload_settings(unit))
            .ok_or(NoJobs::Unknown)?;
        let rejection = if !state.is_loaded() {
            JobRejection::Unloadable { unit: unit.clone(), load: Some(state.load), via: None }
        } else if !reload.can_reload {
            JobRejection::NoReload
        } else if state.has_stopped() {
            JobRejection::NotActive
        } else if self.is_frozen(unit) {
            JobRejection::Frozen
        } else {
            return Ok(());
        };
        Err(rejection.into())
    }
}
