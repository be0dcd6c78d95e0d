//! The units that the simulated events (a restart, a crash and so on) give a job, and the processes
//! that die. `propagation` fills in an `AffectedUnits`, and the later stages only read it.
//!
//! A job is "requested" if it is in the transaction that an event asks for. systemd queues the
//! other jobs by itself, as consequences. A gap is a fact about the host that could not be read.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::direct_effects::{DirectEffect, FatalEffect};
use super::scenario::{Action, Scenario};
use super::start::{StartChecks, StartVerdict};
use super::stop::{ProcessStop, UnitStop};
use super::transaction::JobKind;
use crate::host::{Condition, Edge, KillMode, Pid, Restart, Signal, UnitId};
use crate::query::{Gap, Inquiry};

/// Why a unit stops or starts, or may stop.
#[derive(Clone, Debug, PartialEq)]
pub enum JobReason {
    /// An event names the unit.
    Requested,
    /// The given unit passes a job on, along its dependency of this kind.
    Dependency(Edge, UnitId),
    /// The given unit goes down and takes this unit along, by its dependency of this kind.
    BoundToInactive(Edge, UnitId),
    /// The unit belongs to a user's manager, and this service, which runs that manager, stops.
    ManagerEnds(UnitId),
    /// This process dies. It is the unit's main process, or the last of a unit that has none.
    LosesProcess(Pid),
    /// This process may die. It is the unit's main process, or a member of a service without one.
    MayLoseProcess(Pid),
    /// The unit's main process dies, but systemd does not notice, because this other process is
    /// its parent. The unit stops only if that parent exits too.
    MainReapedBy(Pid),
    /// The unit has ended by itself, and its Restart= setting starts it again.
    RestartPolicy(Restart),
    /// The main process dies of this signal, which RestartForceExitStatus= names.
    RestartForced(Signal),
    /// The host shuts down.
    Shutdown,
    /// The unit has StopWhenUnneeded=yes, and no unit needs it any longer.
    Unneeded,
    /// This path unit starts the unit, because the given watch still holds.
    PathTriggered(UnitId, Condition),
    /// This OnFailure= or OnSuccess= unit is started in the job mode `isolate`.
    Isolate(UnitId),
    /// The unit has Type=dbus, and this message bus stops.
    LosesBusName(UnitId),
    /// A process of the unit is connected to this message bus, which stops.
    LosesBus(UnitId),
    /// The unit is a login session that logind stops, because this process, its leader, ends.
    SessionCloses(Pid),
    /// The unit is a user's manager that logind stops, because this last session of the user ends.
    LastSessionEnds(UnitId),
    /// The unit is a session whose user has logged out, and a new logind does not take it over.
    SessionForgotten,
    /// The first unit may fail. It then starts the second, its OnFailure= unit, whose start stops
    /// this unit.
    OnFailureHandler(UnitId, UnitId),
}

impl JobReason {
    /// Returns whether a unit that stops for this reason is sure to have reached its final state
    /// when the requested jobs end.
    fn settles_with_jobs(&self) -> bool {
        !matches!(self, Self::LosesBusName(_) | Self::LastSessionEnds(_) | Self::SessionForgotten)
    }
}

/// A unit that may go down, depending on how some program reacts.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitAtRisk {
    pub unit: UnitId,
    pub reason: JobReason,
    /// The processes that would end or break if the unit went down.
    pub pids: Vec<Pid>,
}

/// A unit that is certain to be stopped, started or restarted.
#[derive(Clone, Debug, PartialEq)]
pub struct AffectedUnit {
    pub unit: UnitId,
    pub job: JobKind,
    pub reason: JobReason,
    /// The unit was inactive or failed before the events.
    pub was_down: bool,
    /// The unit stops because its main process has failed, so ExecStop does not run.
    pub has_failed: bool,
    /// The loaded KillMode, for a unit that was up and stops.
    pub kill_mode: Option<KillMode>,
    /// The course of the stop. `None` for a start, and for a stop whose facts are missing.
    pub stop: Option<UnitStop>,
    /// The problems that the start will have, for a unit that is stopped and then started again.
    pub start: Option<StartChecks>,
    /// What starts the unit again, if its job is a stop.
    pub started_again_by: Option<JobReason>,
    /// The unit's start contradicts a stop that systemd queues by itself, and whichever job comes
    /// second is dropped.
    pub start_races_with_stop: bool,
    /// The job mode of an OnFailure= or OnSuccess= unit may cancel the restart after its stop.
    pub job_may_be_cancelled: bool,
    /// The job is part of a requested transaction, which is all that systemctl waits for.
    pub is_requested: bool,
}

impl AffectedUnit {
    /// Returns whether the unit's job is a stop or a restart.
    pub fn stops(&self) -> bool {
        self.job.stops()
    }

    /// Returns whether systemd tries to start the unit. The start may still fail.
    pub fn is_started(&self) -> bool {
        self.job != JobKind::Stop || self.started_again_by.is_some()
    }

    /// Returns whether Restart= or RestartForceExitStatus= starts the unit again.
    pub fn restarts_by_itself(&self) -> bool {
        matches!(
            self.started_again_by,
            Some(JobReason::RestartPolicy(_) | JobReason::RestartForced(_))
        )
    }

    /// Returns whether systemd knows during the stop that a start follows. It then keeps what is
    /// meant to last through a restart, such as the file descriptor store.
    pub fn is_between_runs(&self) -> bool {
        self.job == JobKind::Restart || self.restarts_by_itself()
    }

    /// Returns whether a requested transaction gives the unit the job that `action` asks for.
    pub fn has_requested_job(&self, action: Action) -> bool {
        self.is_requested
            && matches!(
                (self.job, action),
                (JobKind::Restart, Action::Restart) | (JobKind::Stop, Action::Stop)
            )
    }

    /// Returns whether the unit is down afterwards: nothing starts it, or its start must fail.
    pub fn ends_down(&self) -> bool {
        !self.is_started() || self.start.as_ref().is_some_and(StartChecks::is_blocked)
    }

    /// Returns whether the unit's final state is known. It is not if the start is in doubt, or if
    /// the state may change again soon after the jobs.
    pub fn is_certain(&self) -> bool {
        match self.start.as_ref().map(StartChecks::verdict) {
            None | Some(StartVerdict::Runs | StartVerdict::Fails(..)) => {
                self.reason.settles_with_jobs()
            }
            Some(StartVerdict::MayFail(_) | StartVerdict::Unread(_)) => false,
        }
    }

    /// Returns `Stop` if the unit ends down, and `Restart` otherwise.
    pub fn net_action(&self) -> Action {
        if self.ends_down() { Action::Stop } else { Action::Restart }
    }

    /// Returns what the unit's stop does to each of its processes.
    pub fn process_stops(&self) -> &[ProcessStop] {
        match &self.stop {
            Some(stop) => &stop.processes,
            None => &[],
        }
    }
}

/// How completely the simulation knows which units the events reach.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach {
    /// Every dependency and every consequence was followed.
    #[default]
    Complete,
    /// The listed units are affected, and this gap may hide more.
    Partial(Gap),
    /// Not even the jobs of a transaction are known.
    Unknown,
}

/// Everything that the events do to units, and the processes that are certain to die of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AffectedUnits {
    units: Vec<AffectedUnit>,
    /// The position of each unit in `units`.
    index: FxHashMap<UnitId, usize>,
    /// The processes that are certain to die.
    pub dead: FxHashSet<Pid>,
    /// What the events do to processes other than through the signals of a stop.
    pub direct_effects: BTreeMap<Pid, DirectEffect>,
    /// The session leaders whose terminals a logout hangs up.
    pub hung_up_leaders: FxHashSet<Pid>,
    /// The units that are reloaded.
    pub reloaded: Vec<UnitId>,
    /// The UIDs of the users whose last session ends, which removes their /run/user directory.
    pub logged_out_users: Vec<u32>,
    /// Each process that dies because its PID namespace ends, with the namespace's init.
    pub killed_with_namespace: FxHashMap<Pid, Pid>,
    /// The units that may go down, though it is not certain.
    pub at_risk: Vec<UnitAtRisk>,
    pub reach: Reach,
}

impl AffectedUnits {
    /// Returns the units in the order in which the events reached them.
    pub fn units(&self) -> &[AffectedUnit] {
        &self.units
    }

    pub(super) fn units_mut(&mut self) -> &mut [AffectedUnit] {
        &mut self.units
    }

    /// Returns the unit's entry, or `None` if it gets no job.
    pub fn get(&self, unit: &UnitId) -> Option<&AffectedUnit> {
        self.index.get(unit).map(|index| &self.units[*index])
    }

    pub(super) fn get_mut(&mut self, unit: &UnitId) -> Option<&mut AffectedUnit> {
        self.index.get(unit).map(|index| &mut self.units[*index])
    }

    /// Records a direct effect on a process, unless it has an equally or more severe one already.
    /// Returns whether the effect was recorded.
    pub(super) fn add_direct_effect(&mut self, pid: Pid, effect: DirectEffect) -> bool {
        if matches!(effect, DirectEffect::Kills(_)) {
            self.dead.insert(pid);
        }
        let is_worse =
            self.direct_effects.get(&pid).is_none_or(|known| known.severity() < effect.severity());
        if is_worse {
            self.direct_effects.insert(pid, effect);
        }
        is_worse
    }

    /// Returns whether the events reach the process as a part of its container.
    pub fn reaches_container_of(&self, pid: Pid) -> bool {
        self.direct_effects.get(&pid).is_some_and(DirectEffect::is_on_container)
    }

    /// Returns the direct effect that kills the process, if there is one.
    pub(super) fn fatal_effect(&self, pid: Pid) -> Option<FatalEffect> {
        match self.direct_effects.get(&pid)? {
            DirectEffect::Kills(fatal) => Some(*fatal),
            DirectEffect::MayKill(_) | DirectEffect::Harmless(_) => None,
        }
    }

    /// Records a job for the unit, and merges it with any job that the unit has already.
    pub(super) fn add_job(
        &mut self,
        inquiry: &Inquiry,
        unit: &UnitId,
        job: JobKind,
        reason: JobReason,
        origin: JobOrigin,
    ) {
        let is_requested = origin == JobOrigin::Request;
        if let Some(known) = self.get_mut(unit) {
            match (known.job, job) {
                // The stop still happens, and the start follows it.
                (JobKind::Stop, JobKind::Start | JobKind::Restart) => {
                    known.started_again_by.get_or_insert(reason);
                }
                // A requested stop cancels a start that was to follow, such as that of Restart=.
                (JobKind::Stop, JobKind::Stop) if is_requested => known.started_again_by = None,
                (earlier, _) if job.precedence() > earlier.precedence() => {
                    known.job = job;
                    known.reason = reason;
                }
                _ => {}
            }
            return;
        }

        // The job is certain whatever the state is, so an unreadable state is no gap here.
        let state = inquiry.ignoring_gaps(|| inquiry.state(unit));
        self.index.insert(unit.clone(), self.units.len());
        self.units.push(AffectedUnit {
            unit: unit.clone(),
            job,
            reason,
            was_down: state.is_some_and(|state| state.active.is_down()),
            has_failed: false,
            kill_mode: None,
            stop: None,
            start: None,
            started_again_by: None,
            start_races_with_stop: false,
            job_may_be_cancelled: false,
            is_requested,
        });
    }

    /// Returns whether the unit is up after the events, whether or not they reach it.
    pub fn is_up_afterwards(&self, inquiry: &Inquiry, unit: &UnitId) -> bool {
        match self.get(unit) {
            Some(affected) => !affected.ends_down(),
            None => inquiry.state(unit).is_some_and(|state| !state.active.is_down()),
        }
    }

    /// Returns whether the events stop or restart the unit.
    pub(super) fn stops(&self, unit: &UnitId) -> bool {
        self.get(unit).is_some_and(AffectedUnit::stops)
    }

    /// Returns whether the unit is stopped only a while after the events, as a user's manager and
    /// its units are after a logout.
    pub fn stops_later(&self, unit: &UnitId) -> bool {
        self.get(unit).is_some_and(|affected| match &affected.reason {
            JobReason::LastSessionEnds(_) | JobReason::SessionForgotten => true,
            JobReason::ManagerEnds(service) => self.stops_later(service),
            _ => false,
        })
    }

    /// Returns the units that stop or restart, leaving out those of a service manager that no event
    /// addresses.
    pub(super) fn stopping<'a>(
        &'a self,
        scenario: Scenario<'a>,
    ) -> impl Iterator<Item = &'a AffectedUnit> {
        self.units
            .iter()
            .filter(move |affected| affected.stops() && scenario.trusts_manager_of(&affected.unit))
    }
}

/// Where a job comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum JobOrigin {
    /// The job is part of the transaction that an event requests.
    Request,
    /// systemd or logind queues the job by itself, as the result of something else.
    Consequence,
}
