//! The steps that come before a restart or a reload, so that the job does not end in a start that
//! is bound to fail.

use crate::actions::rescue::move_plan::MovePlan;
use crate::forecast::effects::Effects;
use crate::forecast::scenario::WhatIf;
use crate::forecast::start::{StartDoubt, StartProblem};
use crate::host::UnitId;
use crate::query::Inquiry;
use crate::query::config_tests::{self, ConfigTest};

/// The steps that come before a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    /// The configuration tests that must pass before anything is stopped.
    pub config_tests: Vec<ConfigTest>,
    /// The units whose start counter is reset, because their start limit is spent or may be.
    pub counters_to_reset: Vec<UnitId>,
}

impl Preparation {
    /// Returns the steps for the units that a job starts or reloads. `effects` is the simulated
    /// outcome of the job.
    pub fn new(inquiry: &Inquiry, effects: &Effects) -> Self {
        let mut preparation = Self::default();
        let started = effects.affected.units().iter().filter(|affected| affected.is_started());
        for affected in started.clone() {
            if affected.start.iter().flat_map(|checks| &checks.problems).any(is_start_limit) {
                preparation.counters_to_reset.push(affected.unit.clone());
            }
        }

        for unit in started.map(|affected| &affected.unit).chain(&effects.affected.reloaded) {
            // The job can reach another manager's units, as a restart of user@.service does. Those
            // are not tested.
            let is_in_named_manager =
                effects.named.iter().any(|named| named.unit.manager == unit.manager);
            // A unit that is down has nothing to lose, and its test may need a directory that only
            // its start makes.
            if is_in_named_manager && inquiry.is_running(unit) {
                preparation.add_tests(config_tests::find_config_tests(inquiry, unit));
            }
        }
        preparation
    }

    /// Returns the changes that a forecast has to assume: these counter resets, and the moves of
    /// processes in `rescues`.
    pub fn what_if(&self, rescues: &MovePlan) -> WhatIf {
        WhatIf { counters_reset: self.counters_to_reset.clone(), ..rescues.what_if() }
    }

    /// Adds the steps for another job of a restart of several units.
    pub fn merge(&mut self, other: Self) {
        self.add_tests(other.config_tests);
        self.counters_to_reset.extend(other.counters_to_reset);
        self.counters_to_reset.sort_unstable();
        self.counters_to_reset.dedup();
    }

    fn add_tests(&mut self, tests: Vec<ConfigTest>) {
        for test in tests {
            if !self.config_tests.contains(&test) {
                self.config_tests.push(test);
            }
        }
    }
}

fn is_start_limit(problem: &StartProblem) -> bool {
    matches!(
        problem,
        StartProblem::Doubt(StartDoubt::StartLimitSpent(_) | StartDoubt::StartsUncounted(_))
    )
}
