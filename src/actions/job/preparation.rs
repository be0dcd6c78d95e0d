//! What comes before a restart or a reload, so that it does not end in a start that is bound to fail.

use crate::actions::rescue::plan::MovePlan;
use crate::forecast::effects::Effects;
use crate::forecast::scenario::WhatIf;
use crate::forecast::start::{Doubt, StartProblem};
use crate::host::UnitId;
use crate::query::Inquiry;
use crate::query::config_tests::{self, ConfigTest};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    /// Each must pass before anything is stopped.
    pub config_tests: Vec<ConfigTest>,
    /// The units whose start limit is spent, or may be.
    pub counters_to_reset: Vec<UnitId>,
}

impl Preparation {
    pub fn of(inquiry: &Inquiry, effects: &Effects) -> Self {
        let mut preparation = Self::default();
        let started = effects.affected.units().iter().filter(|one| one.is_started());
        for one in started.clone() {
            let mut hindrances = one.start.iter().flat_map(|outlook| &outlook.problems);
            if hindrances.any(is_a_start_limit) {
                preparation.counters_to_reset.push(one.unit.clone());
            }
        }
        // A unit that is down has nothing to lose, and its test may need a directory that only its start makes.
        let units = started.map(|one| &one.unit).chain(&effects.affected.reloaded);
        for unit in units.filter(|unit| {
            effects.named.iter().any(|named| named.unit.manager == unit.manager)
                && inquiry.is_running(unit)
        }) {
            preparation.add_tests(config_tests::of(inquiry, unit));
        }
        preparation
    }

    /// Describes the host as this preparation and the rescues leave it.
    pub fn afterwards(&self, rescues: &MovePlan) -> WhatIf {
        WhatIf { counters_reset: self.counters_to_reset.clone(), ..rescues.afterwards() }
    }

    /// Adds the steps for another job of the same batch.
    pub fn absorb(&mut self, other: Self) {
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

fn is_a_start_limit(hindrance: &StartProblem) -> bool {
    matches!(hindrance, StartProblem::Doubt(Doubt::StartLimitSpent(_) | Doubt::StartsUncounted(_)))
}
