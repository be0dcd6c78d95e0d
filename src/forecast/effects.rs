//! The result of simulating events such as a restart. It is plain data, with no wording and no
//! judgement of what deserves a warning.
//!
//! A "named" unit is one that the user's command asks about. An "affected" unit is any unit that
//! gets a job as a result. A process's "fate" is whether it dies, is at risk or survives.

use rustc_hash::FxHashMap;

use super::affected::{AffectedUnit, AffectedUnits, Reach, UnitAtRisk};
use super::comes_back::ComesBack;
use super::duration::StopTime;
use super::fate::{FateKind, ProcessOutcome};
use super::host_action::HostAction;
use super::scenario::Action;
use super::transaction::JobRejection;
use crate::host::{KillMode, Manager, Pid, UnitId};

/// The result of one event for the unit that the event names.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedUnit {
    pub unit: UnitId,
    pub action: Action,
    /// The KillMode that the simulation used.
    pub kill_mode: Option<KillMode>,
    /// The loaded KillMode, if the simulation was told to assume a different one.
    pub overridden_kill_mode: Option<KillMode>,
    /// Why systemd would reject the job, if it would.
    pub rejection: Option<JobRejection>,
    pub comes_back: ComesBack,
}

/// Everything that a simulation finds.
#[derive(Clone, Debug, PartialEq)]
pub struct Effects {
    /// An entry for each event that names a unit, in the order of the events.
    pub named: Vec<NamedUnit>,
    /// Other units that the same unitscope command names, and that are simulated separately.
    pub also_named: Vec<UnitId>,
    pub affected: AffectedUnits,
    pub processes: ProcessOutcomes,
    /// Each surviving process whose user's IPC objects RemoveIPC= removes, with the unit that has
    /// the setting.
    pub ipc_losses: Vec<(Pid, UnitId)>,
    /// The actions on the whole host, such as FailureAction=reboot, that the jobs can trigger.
    pub host_actions: Vec<HostAction>,
    pub stop_time: StopTime,
}

impl Effects {
    /// Returns the other units (see `is_other_unit`) that go down or are restarted.
    pub fn other_units(&self) -> impl Iterator<Item = &AffectedUnit> {
        self.affected.units().iter().filter(|affected| {
            affected.stops() && !affected.was_down && self.is_other_unit(&affected.unit)
        })
    }

    /// Returns the other units that may go down.
    pub fn other_units_at_risk(&self) -> impl Iterator<Item = &UnitAtRisk> {
        self.affected.at_risk.iter().filter(|at_risk| self.is_other_unit(&at_risk.unit))
    }

    /// Returns whether the unit is neither named nor a companion. A companion is the unit that
    /// `unitscope protect` installs beside a service, and is meant to stop with that service.
    fn is_other_unit(&self, unit: &UnitId) -> bool {
        !unit.is_companion() && !self.is_named(unit)
    }

    /// Returns whether the command names the unit.
    pub fn is_named(&self, unit: &UnitId) -> bool {
        self.named.iter().any(|named| named.unit == *unit) || self.also_named.contains(unit)
    }

    /// Returns whether the requested jobs start a target that takes the host down.
    pub fn shuts_down(&self) -> bool {
        self.affected.units().iter().any(|affected| {
            affected.is_requested && affected.is_started() && is_shutdown_target(&affected.unit)
        })
    }

    /// Returns whether not even systemd's jobs could be worked out.
    pub fn has_unknown_jobs(&self) -> bool {
        self.affected.reach == Reach::Unknown
    }
}

fn is_shutdown_target(unit: &UnitId) -> bool {
    unit.is_shutdown_target()
        || (unit.manager == Manager::System && unit.name() == "shutdown.target")
}

/// The outcome for each process that the events concern, in the order in which to list them.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessOutcomes {
    outcomes: Vec<ProcessOutcome>,
    /// The position of each process in `outcomes`.
    index: FxHashMap<Pid, usize>,
}

impl ProcessOutcomes {
    pub(super) fn new(outcomes: Vec<ProcessOutcome>) -> Self {
        let index = outcomes
            .iter()
            .enumerate()
            .map(|(position, outcome)| (outcome.pid, position))
            .collect();
        Self { outcomes, index }
    }

    /// Returns the process's outcome, or `None` if it is not listed.
    pub fn get(&self, pid: Pid) -> Option<&ProcessOutcome> {
        self.index.get(&pid).map(|position| &self.outcomes[*position])
    }

    /// Returns the process's fate. An unlisted process is `Unknown`, and never said to survive.
    pub fn fate_of(&self, pid: Pid) -> FateKind {
        self.get(pid).map_or(FateKind::Unknown, |outcome| outcome.fate.kind())
    }

    /// Returns whether the process dies, or systemd tells it to.
    pub fn is_targeted(&self, pid: Pid) -> bool {
        self.get(pid).is_some_and(|outcome| outcome.is_targeted)
    }

    /// Returns every outcome: first the members of the affected units, then other processes by PID.
    pub fn all(&self) -> &[ProcessOutcome] {
        &self.outcomes
    }

    /// Returns the processes that have this fate.
    pub fn with_fate(&self, kind: FateKind) -> impl Iterator<Item = Pid> {
        self.outcomes
            .iter()
            .filter(move |outcome| outcome.fate.kind() == kind)
            .map(|outcome| outcome.pid)
    }
}
