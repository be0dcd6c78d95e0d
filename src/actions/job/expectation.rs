//! What the host should look like after a job: its daemons as they were before, and what the forecast says of them and
//! of the units. It is plain data, so that it can be handed to a witness.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::actions::common::readiness::{ExpectedProgram, Requirements};
use crate::actions::common::record::Operator;
use crate::forecast::comes_back::ComesBack;
use crate::forecast::fate::{Fate, FateKind};
use crate::forecast::scenario::Action;
use crate::host::{Manager, Pid, ProcessId, State, UnitId, UnitKind};
use crate::impact::job::Forecast;
use crate::query::Inquiry;
use crate::query::daemons::{self, DaemonKind};
use crate::query::known_programs;
use crate::query::ports::{FIRST_EPHEMERAL_PORT, Ports};
use crate::query::rescues;
use crate::query::roles::Member;
use crate::store::journal_record::ProcessRecord;

/// A process that is younger than this, and holds no port, may be doing one short task.
const SHORT_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ExpectedFate {
    Ends,
    Lives,
    /// The process may end or not: it is a part of what the job stops, or the plan has warned of its end.
    Either,
}

#[derive(Serialize, Deserialize)]
pub struct ExpectedProcess {
    pub particulars: ProcessRecord,
    pub expected: ExpectedFate,
    /// `None` for a job, a login or a worker.
    pub daemon: Option<DaemonKind>,
    /// The process is a part of what a unit that the job reaches runs, and so is meant to go with that unit.
    pub goes_with_its_unit: bool,
    /// The forecast lists the process, or the action has moved it.
    pub is_concerned: bool,
    /// The process is in a tree that this action, an earlier one or a protection has moved.
    pub is_rescued: bool,
    /// The process is young and holds no port.
    pub may_be_a_task: bool,
    /// Nearest first, without the service managers.
    pub ancestors: Vec<ProcessId>,
}

#[derive(Serialize, Deserialize)]
pub struct ExpectedUnit {
    name: String,
    /// `None` if the forecast leaves it open.
    pub is_up: Option<bool>,
    /// The job is done to it too, and should go well.
    pub gets_the_job: bool,
    /// What the unit has now, and must have again if it is up afterwards.
    pub wanted: Requirements,
    /// NRestarts before the job.
    restarts: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Expectation {
    pub who: Operator,
    pub action: Action,
    manager_uid: Option<u32>,
    /// On the monotonic clock.
    pub asked_at: u64,
    /// The same moment in clock ticks since boot, like the start time of a process.
    pub asked_at_tick: u64,
    /// How long the stops may take.
    pub stop_time: Duration,
    /// The named unit first.
    pub units: Vec<ExpectedUnit>,
    pub processes: Vec<ExpectedProcess>,
}

impl Expectation {
    /// `moved` have left the units already, and are listed by the forecast only if something still ties them.
    pub fn of(inquiry: &Inquiry, forecast: &Forecast, moved: &[Pid], who: &Operator) -> Self {
        let Forecast { named, effects, .. } = forecast;
        let comes_up = match named.comes_back {
            ComesBack::No(_) => Some(false),
            ComesBack::Yes(_) => Some(true),
            ComesBack::OnDemand(_) | ComesBack::Unknown(_) => {
                named.action.keeps_it_up().then_some(true)
            }
        };
        let others = effects
            .other_units()
            .filter(|other| other.unit.manager == named.unit.manager)
            .map(|other| (&other.unit, other.is_certain().then(|| !other.ends_down())));
        let reloaded = effects.affected.reloaded.iter();
        let reloaded =
            reloaded.filter(|unit| **unit != named.unit && effects.affected.get(unit).is_none());
        let units = std::iter::once((&named.unit, comes_up))
            .chain(others)
            .chain(reloaded.map(|unit| (unit, None)));
        Self {
            who: who.clone(),
            action: named.action,
            manager_uid: named.unit.manager.uid(),
            asked_at: inquiry.host.clock.monotonic,
            asked_at_tick: inquiry.host.clock.boot / inquiry.host.tick(),
            stop_time: effects.stop_time.at_most.unwrap_or(Duration::MAX),
            units: units.map(|(unit, is_up)| expect_unit(inquiry, forecast, unit, is_up)).collect(),
            processes: expect_processes(inquiry, forecast, moved),
        }
    }

    /// Parallel to `units`.
    pub fn unit_ids(&self) -> Vec<UnitId> {
        let manager = Manager::from_uid(self.manager_uid);
        self.units.iter().filter_map(|unit| UnitId::new(manager, &unit.name)).collect()
    }

    /// Whether a run that began after the request has ended, and Restart= has come into play.
    pub fn has_crashed(&self, inquiry: &Inquiry, unit: &UnitId) -> bool {
        let before = self
            .units
            .iter()
            .find(|expected| expected.name == unit.name())
            .and_then(|expected| expected.restarts);
        // A requested start clears the counter, except in the middle of a crash loop.
        let has_counted =
            restarts_of(inquiry, unit).is_some_and(|now| now > 0 && Some(now) != before);
        inquiry.run(unit).is_some_and(|run| run.started_at > self.asked_at)
            && (has_counted || inquiry.state(unit).is_some_and(State::awaits_auto_restart))
    }
}

fn restarts_of(inquiry: &Inquiry, unit: &UnitId) -> Option<u32> {
    (unit.kind() == UnitKind::Service).then(|| inquiry.history(unit)?.restarts)?
}

fn expect_unit(
    inquiry: &Inquiry,
    forecast: &Forecast,
    unit: &UnitId,
    is_up: Option<bool>,
) -> ExpectedUnit {
    let action = forecast.named.action;
    let reached = forecast.effects.affected.get(unit);
    ExpectedUnit {
        name: unit.name().into(),
        is_up,
        gets_the_job: *unit == forecast.named.unit
            || reached.is_some_and(|one| one.gets(action) && one.effect() == action),
        wanted: wanted_again(inquiry, forecast, unit),
        restarts: restarts_of(inquiry, unit),
    }
}

/// What the unit's own processes have, without what belongs to a login or a job that runs in the unit.
fn wanted_again(inquiry: &Inquiry, forecast: &Forecast, unit: &UnitId) -> Requirements {
    let is_active = inquiry.state(unit).is_some_and(|state| state.active.is_up());
    if !is_active || unit.kind() != UnitKind::Service {
        return Requirements::default();
    }
    let outlives_a_restart = |pid: Pid| {
        forecast.named.action != Action::Reload
            && forecast.effects.processes.fate_of(pid) == FateKind::Survives
    };
    let tree = inquiry.tree(unit);
    let is_own = |member: &&Member| {
        member.role.is_own()
            && member.pid != std::process::id()
            && !is_in_a_login_or_job(inquiry, member.pid)
    };
    let own: Vec<&Member> = tree.members.iter().filter(is_own).collect();
    let (mut ports, mut args) = (Vec::new(), Vec::new());
    for member in own.iter().filter(|member| !outlives_a_restart(member.pid)) {
        inquiry.if_permitted(|| inquiry.descriptors(member.pid));
        // A worker opens a port that the kernel picks for one task.
        let held = inquiry.host.listening_ports(member.pid).into_iter();
        ports.extend(held.filter(|port| member.depth == 0 || *port < FIRST_EPHEMERAL_PORT));
        if let Some(command) =
            inquiry.optional(|| inquiry.command(member.pid)).filter(|_| member.depth == 0)
        {
            args.extend(command.args());
        }
    }
    let programs = daemons::programs_that_return(inquiry, unit)
        .into_iter()
        .filter(|pid| !outlives_a_restart(*pid));
    Requirements {
        needs_a_process: !own.is_empty(),
        ports: Ports::of(ports, &args),
        programs: programs
            .map(|pid| ExpectedProgram {
                pid,
                name: inquiry.program(pid).to_string(),
                label: inquiry.label(pid),
            })
            .collect(),
    }
}

fn is_in_a_login_or_job(inquiry: &Inquiry, pid: Pid) -> bool {
    std::iter::once(pid)
        .chain(inquiry.host.ancestors(pid))
        .any(|pid| known_programs::heads_a_login_or_job(inquiry, pid))
}

/// Every daemon on the host, whatever the forecast says, and every other process that the forecast lists or that was moved.
fn expect_processes(inquiry: &Inquiry, forecast: &Forecast, moved: &[Pid]) -> Vec<ExpectedProcess> {
    let (effects, moved): (_, FxHashSet<Pid>) =
        (&forecast.effects, moved.iter().copied().collect());
    let listed = effects.processes.all().iter().map(|outcome| outcome.pid);
    let mut all: BTreeMap<Pid, Option<DaemonKind>> =
        listed.chain(moved.iter().copied()).map(|pid| (pid, None)).collect();
    all.extend(daemons::all(inquiry).into_iter().map(|(pid, kind)| (pid, Some(kind))));
    all.remove(&std::process::id());
    let loud = forecast.findings.iter().filter(|finding| finding.is_loud());
    let warned_of: FxHashSet<Pid> = loud.flat_map(|finding| finding.pids.iter().copied()).collect();

    let mut processes = Vec::new();
    for (pid, daemon) in all {
        let Some(((particulars, process), stat)) = ProcessRecord::of(inquiry, pid)
            .zip(inquiry.host.process(pid))
            .zip(inquiry.host.stat(pid))
        else {
            continue;
        };
        let outcome = effects.processes.get(pid);
        let is_rescued = outcome.is_some_and(|outcome| outcome.is_moved)
            || rescues::rescue_of(inquiry, pid).is_some();
        let is_reached = |unit: &UnitId| {
            effects.affected.get(unit).is_some() || effects.affected.reloaded.contains(unit)
        };
        let goes_with_its_unit = outcome.is_some_and(|outcome| {
            outcome.role.is_own()
                && (is_reached(&process.unit)
                    || outcome.signalled_by.is_some()
                    || outcome.is_targeted && !is_rescued)
        });
        let expected = match outcome.map(|outcome| &outcome.fate) {
            _ if effects.affected.stops_later(&process.unit) => ExpectedFate::Either,
            Some(Fate::Dies(_)) => ExpectedFate::Ends,
            _ if goes_with_its_unit && is_rescued => ExpectedFate::Either,
            _ if is_rescued => ExpectedFate::Lives,
            _ if daemon.is_none() && is_in_a_login_or_job(inquiry, pid) => ExpectedFate::Either,
            Some(Fate::AtRisk(..) | Fate::Unknown(_))
                if daemon.is_none() || goes_with_its_unit || warned_of.contains(&pid) =>
            {
                ExpectedFate::Either
            }
            Some(Fate::Survives(_) | Fate::AtRisk(..) | Fate::Unknown(_)) | None => {
                ExpectedFate::Lives
            }
        };
        let ancestors =
            inquiry.host.ancestors(pid).take_while(|pid| !inquiry.is_service_manager(*pid));
        processes.push(ExpectedProcess {
            expected,
            daemon,
            goes_with_its_unit,
            is_concerned: outcome.is_some() || moved.contains(&pid),
            is_rescued,
            may_be_a_task: inquiry.host.age(stat) < SHORT_LIFE
                && particulars.ports.as_ref().is_none_or(Vec::is_empty),
            ancestors: ancestors.filter_map(|pid| inquiry.host.process(pid)?.id()).collect(),
            particulars,
        });
    }
    processes
}
