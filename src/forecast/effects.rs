//! All that a simulation finds. It holds no sentence and no judgement of what is worth a warning.

use rustc_hash::FxHashMap;

use super::affected::{AffectedUnit, AffectedUnits, Reach, UnitAtRisk};
use super::comes_back::ComesBack;
use super::duration::StopTime;
use super::fate::{FateKind, ProcessOutcome};
use super::host_action::HostAction;
use super::scenario::Action;
use super::transaction::JobRejection;
use crate::host::{KillMode, Manager, Pid, UnitId};

/// What came of one event.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedUnit {
    pub unit: UnitId,
    pub action: Action,
    pub kill_mode: Option<KillMode>,
    /// The loaded KillMode, when `kill_mode` is a what-if.
    pub instead_of: Option<KillMode>,
    pub rejection: Option<JobRejection>,
    pub comes_back: ComesBack,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Effects {
    /// One for each event that names a unit, in their order.
    pub named: Vec<NamedUnit>,
    /// Units that the same command names, and that have a forecast of their own.
    pub also_named: Vec<UnitId>,
    pub affected: AffectedUnits,
    pub processes: ProcessOutcomes,
    /// Survivors whose user's IPC objects go, with the unit that removes them.
    pub lose_ipc: Vec<(Pid, UnitId)>,
    pub host_actions: Vec<HostAction>,
    pub stop_time: StopTime,
}

impl Effects {
    /// The units that go down or are restarted without having been named.
    pub fn other_units(&self) -> impl Iterator<Item = &AffectedUnit> {
        let stopping = self
            .affected
            .units()
            .iter()
            .filter(|one| one.stops() && !one.was_down && !one.unit.is_a_companion());
        stopping.filter(|one| !self.is_named(&one.unit))
    }

    /// The same for those that only may.
    pub fn threatened_units(&self) -> impl Iterator<Item = &UnitAtRisk> {
        self.affected
            .threats
            .iter()
            .filter(|threat| !self.is_named(&threat.unit) && !threat.unit.is_a_companion())
    }

    pub fn is_named(&self, unit: &UnitId) -> bool {
        self.named.iter().any(|named| named.unit == *unit) || self.also_named.contains(unit)
    }

    /// Whether the jobs that were asked for take the host down.
    pub fn shuts_down(&self) -> bool {
        let is_a_way_down = |unit: &UnitId| {
            unit.is_a_way_down()
                || unit.manager == Manager::System && unit.name() == "shutdown.target"
        };
        self.affected
            .units()
            .iter()
            .any(|one| one.is_direct && one.is_started() && is_a_way_down(&one.unit))
    }

    pub fn is_blind(&self) -> bool {
        self.affected.reach == Reach::Unknown
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessOutcomes {
    listed: Vec<ProcessOutcome>,
    by_pid: FxHashMap<Pid, usize>,
}

impl ProcessOutcomes {
    pub fn new(listed: Vec<ProcessOutcome>) -> Self {
        Self {
            by_pid: listed
                .iter()
                .enumerate()
                .map(|(index, outcome)| (outcome.pid, index))
                .collect(),
            listed,
        }
    }

    pub fn get(&self, pid: Pid) -> Option<&ProcessOutcome> {
        self.by_pid.get(&pid).map(|index| &self.listed[*index])
    }

    /// A process that is not listed is never said to survive.
    pub fn fate_of(&self, pid: Pid) -> FateKind {
        self.get(pid).map_or(FateKind::Unknown, |outcome| outcome.fate.kind())
    }

    pub fn is_targeted(&self, pid: Pid) -> bool {
        self.get(pid).is_some_and(|outcome| outcome.is_targeted)
    }

    pub fn all(&self) -> &[ProcessOutcome] {
        &self.listed
    }

    pub fn with_fate(&self, kind: FateKind) -> impl Iterator<Item = Pid> {
        self.listed
            .iter()
            .filter(move |outcome| outcome.fate.kind() == kind)
            .map(|outcome| outcome.pid)
    }
}
