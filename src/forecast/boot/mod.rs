//! Forecasts what runs after a reboot.
//!
//! `dependencies` follows the dependencies from default.target as the disk has them. `units` checks
//! the start of each unit, and `processes` finds the processes that do not return with their unit.
//! `containers` judges each container. The answers are the types in `verdict`. A "trigger" is a
//! socket, timer or path unit.

mod containers;
mod dependencies;
mod mounts;
mod processes;
mod units;
mod verdict;

use rustc_hash::FxHashMap;

use crate::host::{Pid, UnitId};
use crate::query::{self, Inquiry};
use units::BootSimulation;

pub use verdict::{BootActivator, BootProof, BootUncertainty, ReturnsAtBoot, WhyLost};

/// What runs after a reboot, compared with what runs now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BootForecast {
    /// Each unit that has processes, or is a service or trigger that is up, in the order of their
    /// names.
    pub units: Vec<(UnitId, ReturnsAtBoot)>,
    /// The daemons and triggers that are down now, and that the boot starts.
    pub newly_started: Vec<UnitId>,
    /// The processes whose answer differs from that of their unit.
    exceptions: FxHashMap<Pid, ReturnsAtBoot>,
    /// The position of each unit in `units`.
    index: FxHashMap<UnitId, usize>,
}

impl BootForecast {
    /// Returns whether the unit runs after a reboot, or `None` if it is not listed.
    pub fn unit_verdict(&self, unit: &UnitId) -> Option<&ReturnsAtBoot> {
        self.index.get(unit).map(|position| &self.units[*position].1)
    }

    /// Returns whether a process in `unit` runs after a reboot, or `None` if the unit is not
    /// listed.
    pub fn process_verdict(&self, pid: Pid, unit: &UnitId) -> Option<&ReturnsAtBoot> {
        self.exceptions.get(&pid).or_else(|| self.unit_verdict(unit))
    }
}

/// Returns what runs after a reboot, for the system's manager and for those of the users.
pub fn simulate_boot(inquiry: &Inquiry) -> BootForecast {
    inquiry.prefetch_user_managers();
    let mut simulation = BootSimulation::new(inquiry);
    let mut forecast = BootForecast::default();
    for unit in inquiry.host.sorted_units() {
        let is_up = inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down());
        if !unit.members.is_empty() || (is_up && unit.id.kind().is_expected_to_run()) {
            forecast.index.insert(unit.id.clone(), forecast.units.len());
            forecast.units.push((unit.id.clone(), simulation.verdict(&unit.id)));
        }
    }
    forecast.newly_started = simulation.newly_started();

    // If any fact has been asked for and not read yet, this function runs again once it has been.
    // The costly look at each process is left to that later pass.
    if inquiry.has_no_needs() {
        for (unit, _) in &forecast.units {
            processes::add_exceptions(inquiry, unit, &mut forecast.exceptions);
        }
        for container in inquiry.containers() {
            let verdict = containers::verdict(inquiry, &mut simulation, container);
            let pids = query::containers::processes(inquiry, container);
            forecast.exceptions.extend(pids.into_iter().map(|pid| (pid, verdict.clone())));
        }
    }
    forecast
}
