//! Simulates the stop of each unit that has been given a stop or restart job, and records which
//! processes die.

use rustc_hash::FxHashSet;

use super::jobs::Propagation;
use super::namespaces;
use crate::forecast::stop::{self, StopContext};
use crate::forecast::transaction::JobKind;
use crate::host::Pid;
use crate::query::units;

impl Propagation<'_, '_> {
    /// Simulates the stops that have been added since the last call.
    pub(super) fn simulate_stops(&mut self) {
        let Self { inquiry, scenario, .. } = *self;
        // A crash, a reload or a logout kills these processes itself, before any stop begins.
        let killed_by_event: FxHashSet<Pid> = self
            .affected
            .direct_effects
            .keys()
            .copied()
            .filter(|pid| self.affected.fatal_effect(*pid).is_some())
            .collect();

        let mut dying = Vec::new();
        for entry in self.affected.units_mut() {
            let unit = &entry.unit;
            if !entry.stops() || !self.simulated_stops.insert(unit.clone()) {
                continue;
            }
            let context = StopContext {
                is_restart: entry.job == JobKind::Restart,
                what_if: scenario.what_if,
                // In a shutdown every process ends, however it waits.
                detects_sigwait: !scenario.is_shutdown(),
                already_dead: Some(&killed_by_event),
                has_failed: entry.has_failed,
            };
            // This KillMode is only for display, so failing to read it leaves the forecast
            // complete.
            if !entry.was_down {
                entry.kill_mode = inquiry.ignoring_gaps(|| units::loaded_kill_mode(inquiry, unit));
            }
            entry.stop = scenario.ignoring_gaps_if_untrusted(inquiry, unit, || {
                stop::simulate(inquiry, unit, &context)
            });
            // A user's manager that no event addresses may lie, so its stops make no death certain.
            if scenario.trusts_manager_of(unit) {
                let killed = entry.process_stops().iter().filter(|process| process.dies());
                dying.extend(killed.map(|process| process.pid));
            }
        }

        self.affected.dead.extend(dying);
        // In a shutdown the other processes of a PID namespace end anyway.
        if !scenario.is_shutdown() {
            namespaces::kill_members(inquiry, &mut self.affected);
        }
    }
}
