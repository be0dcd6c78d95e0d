//! The units that the events reach, and the processes that die: what propagation builds, and later stages read.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::direct_effects::{DirectEffect, FatalEffect};
use super::scenario::{Action, Scenario};
use super::start::{StartChecks, StartVerdict};
use super::stop::{ProcessStop, UnitStop};
use super::transaction::JobKind;
use crate::host::{Condition, Edge, KillMode, Pid, Restart, Signal, UnitId};
use crate::query::{Gap, Inquiry};

/// Why a unit gets a job.
#[derive(Clone, Debug, PartialEq)]
pub enum JobReason {
    Requested,
    /// The edge, and the unit that it was read on.
    Edge(Edge, UnitId),
    /// The same, when that unit stays down.
    BoundToDown(Edge, UnitId),
    ManagerEnds(UnitId),
    Loses(Pid),
    MayLose(Pid),
    /// Its main process ends, and only this parent notices.
    KeeperDecides(Pid),
    RestartPolicy(Restart),
    /// RestartForceExitStatus= names it.
    RestartForced(Signal),
    Shutdown,
    Unneeded,
    /// A path unit's watch that holds.
    Watch(UnitId, Condition),
    /// The handler whose start is an isolate.
    Isolate(UnitId),
    /// It has Type=dbus, and this is the bus.
    LosesBusName(UnitId),
    /// It is connected to this bus.
    LosesBus(UnitId),
    /// A session's leader.
    SessionCloses(Pid),
    LastSessionEnds(UnitId),
    /// The first of these may end failed, and then starts the second, whose start stops it.
    Handler(UnitId, UnitId),
}

impl JobReason {
    /// Whether a stop for this reason is over, and stays so, when the events' own jobs are.
    pub fn is_prompt(&self) -> bool {
        !matches!(self, Self::LosesBusName(_) | Self::LastSessionEnds(_))
    }
}

/// A unit that may go down, depending on what some program does.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitAtRisk {
    pub unit: UnitId,
    pub because: JobReason,
    /// The processes that would be hit.
    pub pids: Vec<Pid>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AffectedUnit {
    pub unit: UnitId,
    pub job: JobKind,
    pub because: JobReason,
    pub was_down: bool,
    /// It stops because its main process has failed, and so without ExecStop.
    pub has_failed: bool,
    /// The loaded one, for a unit that stops.
    pub kill_mode: Option<KillMode>,
    /// `None` for a start, and for a stop whose facts are missing.
    pub stop: Option<UnitStop>,
    /// For a unit that is stopped and started again.
    pub start: Option<StartChecks>,
    /// What starts it again after a stop.
    pub revived_by: Option<JobReason>,
    /// Its start contradicts a stop that systemd adds by itself, and whichever comes second is dropped.
    pub races_with_a_stop: bool,
    /// A handler may cancel its job between the stop and the start.
    pub may_lose_its_job: bool,
    /// Part of a requested transaction, which is all that systemctl waits for.
    pub is_direct: bool,
}

impl AffectedUnit {
    pub fn stops(&self) -> bool {
        self.job.stops()
    }

    pub fn is_started(&self) -> bool {
        self.job != JobKind::Stop || self.revived_by.is_some()
    }

    pub fn restarts_by_itself(&self) -> bool {
        matches!(self.revived_by, Some(JobReason::RestartPolicy(_) | JobReason::RestartForced(_)))
    }

    /// systemd knows during the stop that a start follows, and so keeps what is meant to last through a restart.
    pub fn is_between_runs(&self) -> bool {
        self.job == JobKind::Restart || self.restarts_by_itself()
    }

    /// Whether a requested transaction does this to it.
    pub fn gets(&self, action: Action) -> bool {
        self.is_direct
            && matches!(
                (self.job, action),
                (JobKind::Restart, Action::Restart) | (JobKind::Stop, Action::Stop)
            )
    }

    pub fn ends_down(&self) -> bool {
        !self.is_started() || self.start.as_ref().is_some_and(StartChecks::is_down)
    }

    /// False if it is started again and something may keep it down, or if its state may change again soon.
    pub fn is_certain(&self) -> bool {
        match self.start.as_ref().map(StartChecks::prognosis) {
            None | Some(StartVerdict::Runs | StartVerdict::Fails(..)) => self.because.is_prompt(),
            Some(StartVerdict::Open(_) | StartVerdict::Unread(_)) => false,
        }
    }

    pub fn effect(&self) -> Action {
        if self.ends_down() { Action::Stop } else { Action::Restart }
    }

    pub fn treatments(&self) -> &[ProcessStop] {
        self.stop.as_ref().map_or(&[], |stop| &stop.processes)
    }
}

/// How much is known of which units are reached.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach {
    /// Every path was followed.
    #[default]
    Whole,
    /// What is listed happens, and more may.
    Partial(Gap),
    /// Not even the jobs are known.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AffectedUnits {
    units: Vec<AffectedUnit>,
    index: FxHashMap<UnitId, usize>,
    pub dead: FxHashSet<Pid>,
    /// What the events themselves do to processes.
    pub direct_effects: BTreeMap<Pid, DirectEffect>,
    /// The leaders of the terminals that are hung up.
    pub hung_up: FxHashSet<Pid>,
    pub reloaded: Vec<UnitId>,
    /// The users whose last session goes, and with it their /run/user.
    pub departed: Vec<u32>,
    /// Those that die because their PID namespace ends, and its init.
    pub lost_with_namespace: FxHashMap<Pid, Pid>,
    /// Units that get no job for certain.
    pub threats: Vec<UnitAtRisk>,
    pub reach: Reach,
}

impl AffectedUnits {
    /// In the order in which they were reached.
    pub fn units(&self) -> &[AffectedUnit] {
        &self.units
    }

    pub fn units_mut(&mut self) -> &mut [AffectedUnit] {
        &mut self.units
    }

    pub fn get(&self, unit: &UnitId) -> Option<&AffectedUnit> {
        self.index.get(unit).map(|index| &self.units[*index])
    }

    pub fn edit(&mut self, unit: &UnitId, edit: impl FnOnce(&mut AffectedUnit)) {
        if let Some(index) = self.index.get(unit) {
            edit(&mut self.units[*index]);
        }
    }

    pub fn strike(&mut self, pid: Pid, impact: DirectEffect) {
        if matches!(impact, DirectEffect::Kills(_)) {
            self.dead.insert(pid);
        }
        if self.direct_effects.get(&pid).is_none_or(|known| known.strength() < impact.strength()) {
            self.direct_effects.insert(pid, impact);
        }
    }

    pub fn blow(&self, pid: Pid) -> Option<FatalEffect> {
        match self.direct_effects.get(&pid)? {
            DirectEffect::Kills(blow) => Some(*blow),
            DirectEffect::MayKill(_) | DirectEffect::Harmless(_) => None,
        }
    }

    /// Merges the job with any that the unit has already.
    pub fn add(
        &mut self,
        inquiry: &Inquiry,
        unit: &UnitId,
        job: JobKind,
        because: JobReason,
        is_direct: bool,
    ) {
        let Some(known) = self.index.get(unit).map(|index| &mut self.units[*index]) else {
            self.index.insert(unit.clone(), self.units.len());
            return self.units.push(AffectedUnit {
                unit: unit.clone(),
                job,
                because,
                was_down: inquiry
                    .optional(|| inquiry.state(unit))
                    .is_some_and(|state| state.active.is_down()),
                has_failed: false,
                kill_mode: None,
                stop: None,
                start: None,
                revived_by: None,
                races_with_a_stop: false,
                may_lose_its_job: false,
                is_direct,
            });
        };
        match (known.job, job) {
            (JobKind::Stop, JobKind::Start | JobKind::Restart) => {
                _ = known.revived_by.get_or_insert(because);
            }
            (JobKind::Stop, JobKind::Stop) if is_direct => known.revived_by = None,
            (before, _) if job.strength() > before.strength() => {
                (known.job, known.because) = (job, because);
            }
            _ => {}
        }
    }

    pub fn is_up_afterwards(&self, inquiry: &Inquiry, unit: &UnitId) -> bool {
        match self.get(unit) {
            Some(affected) => !affected.ends_down(),
            None => inquiry.state(unit).is_some_and(|state| !state.active.is_down()),
        }
    }

    /// Whether it is only stopped a while after the events, as a user's manager and its units are after a logout.
    pub fn stops_later(&self, unit: &UnitId) -> bool {
        self.get(unit).is_some_and(|one| match &one.because {
            JobReason::LastSessionEnds(_) => true,
            JobReason::ManagerEnds(service) => self.stops_later(service),
            _ => false,
        })
    }

    /// The units that stop and whose manager has a say.
    pub fn stopping<'a>(
        &'a self,
        scenario: Scenario<'a>,
    ) -> impl Iterator<Item = &'a AffectedUnit> {
        self.units.iter().filter(move |affected| affected.stops() && scenario.heeds(&affected.unit))
    }
}
