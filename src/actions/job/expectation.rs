//! What the host should look like after a restart, stop or reload: its daemons as they were before
//! the job, and what the forecast (the simulation of the job) says of those daemons and of the
//! units. An `Expectation` is plain data, so that a helper process can do the comparison.
//!
//! The named unit is the unit that the operator asked for. A unit's own processes are those of its
//! current run, as opposed to stray daemons that only share its cgroup. A rescued process is one
//! that unitscope has moved into a scope of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::actions::common::ports::Ports;
use crate::actions::common::readiness::{ExpectedProgram, Requirements};
use crate::actions::common::record::Operator;
use crate::forecast::comes_back::ComesBack;
use crate::forecast::direct_effects::{DirectEffect, FatalEffect};
use crate::forecast::effects::Effects;
use crate::forecast::fate::{Fate, FateKind};
use crate::forecast::risks::risk::Risk;
use crate::forecast::scenario::Action;
use crate::host::{FIRST_EPHEMERAL_PORT, Manager, Pid, ProcessId, State, UnitId, UnitKind};
use crate::impact::job::Forecast;
use crate::query::daemons::{self, DaemonKind};
use crate::query::roles::Member;
use crate::query::{Inquiry, program_behaviour, rescues};
use crate::store::journal_record::ProcessRecord;
use crate::why::natural_ends;

/// What is noted just before a job, to compare the host with afterwards.
#[derive(Serialize, Deserialize)]
pub struct Expectation {
    /// Who asked for the job, for the journal entry of a detached verifier.
    pub operator: Operator,
    pub action: Action,
    /// The user whose manager has the units, or `None` for the system manager.
    manager_uid: Option<u32>,
    /// When the job was asked for, in microseconds on the monotonic clock.
    pub asked_at: u64,
    /// The same moment in clock ticks since boot, like the start time of a process.
    pub asked_at_tick: u64,
    /// How long the job's stops may take.
    pub stop_time: Duration,
    /// The units that the job reaches, with the named unit first.
    pub units: Vec<ExpectedUnit>,
    pub processes: Vec<ExpectedProcess>,
}

/// What should become of one unit.
#[derive(Serialize, Deserialize)]
pub struct ExpectedUnit {
    name: String,
    /// Whether the unit should be up afterwards, or `None` if the forecast leaves that open.
    pub is_up: Option<bool>,
    /// Whether the job's own action is done to this unit, so that the unit counts as done or
    /// failed.
    pub gets_action: bool,
    /// What the unit has now, and must have again if it is up afterwards.
    pub requirements: Requirements,
    /// The unit's NRestarts before the job.
    restarts: Option<u32>,
}

/// What should become of one process, and what is needed to judge its end.
#[derive(Serialize, Deserialize)]
pub struct ExpectedProcess {
    pub record: ProcessRecord,
    pub fate: ExpectedFate,
    /// The kind of daemon that the process is, or `None` for a worker or a part of a login or of a
    /// cron job.
    pub daemon: Option<DaemonKind>,
    /// Whether the process is one of the own processes of a unit that the job reaches, and so is
    /// meant to end with that unit.
    pub ends_with_unit: bool,
    /// Whether the forecast lists the process, or this action has moved it.
    pub is_involved: bool,
    /// Whether the process is in a tree that unitscope has moved, now or earlier, or moves during
    /// the stop of a protected service.
    pub is_rescued: bool,
    /// Whether the process is young and holds no port.
    pub may_be_short_task: bool,
    /// Whether the process's only risk is that its program ended with the unit's last stop.
    pub ended_with_last_stop: bool,
    /// Whether the process is the first of a container that Docker should start again.
    pub is_container_due_back: bool,
    /// The process's ancestors, nearest first, up to but not including a service manager.
    pub ancestors: Vec<ProcessId>,
}

/// Whether a process should outlive the job.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ExpectedFate {
    Ends,
    Lives,
    /// The process may end or not: it is a part of what the job stops, or the plan has warned of
    /// its end.
    Either,
}

impl Expectation {
    /// Notes the host as it is, and what the forecast says. `moved` holds the processes that have
    /// left their units already, which the forecast lists only if a risk still reaches them.
    pub fn new(inquiry: &Inquiry, forecast: &Forecast, moved: &[Pid], operator: &Operator) -> Self {
        let Forecast { named, effects, .. } = forecast;
        Self {
            operator: operator.clone(),
            action: named.action,
            manager_uid: named.unit.manager.uid(),
            asked_at: inquiry.host.clock.monotonic,
            asked_at_tick: inquiry.host.clock.boot / inquiry.host.micros_per_tick(),
            stop_time: effects.stop_time.at_most.unwrap_or(Duration::MAX),
            units: expect_units(inquiry, forecast),
            processes: expect_processes(inquiry, forecast, moved),
        }
    }

    /// Returns the ID of each of `units`, in the same order.
    pub fn unit_ids(&self) -> Vec<UnitId> {
        let manager = Manager::from_uid(self.manager_uid);
        self.units.iter().filter_map(|unit| UnitId::new(manager, &unit.name)).collect()
    }

    /// Returns whether a run of the unit that began after the request has ended, so that Restart=
    /// has come into play.
    pub fn has_crashed(&self, inquiry: &Inquiry, unit: &UnitId) -> bool {
        let before = self
            .units
            .iter()
            .find(|expected| expected.name == unit.name())
            .and_then(|expected| expected.restarts);
        // A requested start clears the counter, except in the middle of a crash loop.
        let has_counted_restart =
            restart_count(inquiry, unit).is_some_and(|now| now > 0 && Some(now) != before);
        inquiry.run(unit).is_some_and(|run| run.started_at > self.asked_at)
            && (has_counted_restart || inquiry.state(unit).is_some_and(State::awaits_auto_restart))
    }
}

/// Returns a service's NRestarts, or `None` if the unit has no such counter or the counter is
/// unknown.
fn restart_count(inquiry: &Inquiry, unit: &UnitId) -> Option<u32> {
    if unit.kind() != UnitKind::Service {
        return None;
    }
    inquiry.history(unit)?.restarts
}

/// Returns the named unit, the other units of its manager that stop or restart with it, and the
/// units that are only reloaded.
fn expect_units(inquiry: &Inquiry, forecast: &Forecast) -> Vec<ExpectedUnit> {
    let Forecast { named, effects, .. } = forecast;
    let is_named_up = match named.comes_back {
        ComesBack::No(_) => Some(false),
        ComesBack::Yes(_) => Some(true),
        ComesBack::OnDemand(_) | ComesBack::Unknown(_) if named.action.expects_unit_up() => {
            Some(true)
        }
        ComesBack::OnDemand(_) | ComesBack::Unknown(_) => None,
    };
    let mut units = vec![expect_unit(inquiry, forecast, &named.unit, is_named_up)];
    for affected in
        effects.other_units().filter(|affected| affected.unit.manager == named.unit.manager)
    {
        let is_up = if affected.is_certain() { Some(!affected.ends_down()) } else { None };
        units.push(expect_unit(inquiry, forecast, &affected.unit, is_up));
    }
    for unit in &effects.affected.reloaded {
        if *unit != named.unit && effects.affected.get(unit).is_none() {
            units.push(expect_unit(inquiry, forecast, unit, None));
        }
    }
    units
}

fn expect_unit(
    inquiry: &Inquiry,
    forecast: &Forecast,
    unit: &UnitId,
    is_up: Option<bool>,
) -> ExpectedUnit {
    let action = forecast.named.action;
    let affected = forecast.effects.affected.get(unit);
    ExpectedUnit {
        name: unit.name().into(),
        is_up,
        gets_action: *unit == forecast.named.unit
            || affected.is_some_and(|affected| {
                affected.has_requested_job(action) && affected.net_action() == action
            }),
        requirements: current_requirements(inquiry, forecast, unit),
        restarts: restart_count(inquiry, unit),
    }
}

/// Returns what a running service's own processes have now, without the logins and cron jobs that
/// run in the unit. A process that outlives the restart is left out of the ports and the programs,
/// but still counts for `needs_process`.
fn current_requirements(inquiry: &Inquiry, forecast: &Forecast, unit: &UnitId) -> Requirements {
    let is_active = inquiry.state(unit).is_some_and(|state| state.active.is_up());
    if !is_active || unit.kind() != UnitKind::Service {
        return Requirements::default();
    }
    let tree = inquiry.tree(unit);
    let own_members: Vec<&Member> = tree
        .members
        .iter()
        .filter(|member| {
            member.role.is_part_of_run()
                && member.pid != std::process::id()
                && !is_in_login_or_cron_job(inquiry, member.pid)
        })
        .collect();

    let mut ports = Vec::new();
    let mut args = Vec::new();
    for member in own_members.iter().filter(|member| !outlives_restart(forecast, member.pid)) {
        let is_top = member.depth == 0;
        // Asking has the descriptors read, which `listening_ports` needs. Without root, the ports
        // of another user's process are simply not seen.
        inquiry.ignoring_permission_gaps(|| inquiry.descriptors(member.pid));
        // A worker's ephemeral port was opened for one task, and need not come back.
        let held = inquiry.host.listening_ports(member.pid).into_iter();
        ports.extend(held.filter(|port| is_top || *port < FIRST_EPHEMERAL_PORT));
        // The arguments only tell which high ports were chosen, so they need not be readable.
        if let Some(command) = inquiry.ignoring_gaps(|| inquiry.command(member.pid))
            && is_top
        {
            args.extend(command.args());
        }
    }

    let programs = daemons::programs_expected_back(inquiry, unit)
        .into_iter()
        .filter(|pid| !outlives_restart(forecast, *pid))
        .map(|pid| ExpectedProgram {
            pid,
            name: inquiry.program(pid).to_string(),
            label: inquiry.label(pid),
        })
        .collect();
    Requirements {
        needs_process: !own_members.is_empty(),
        ports: Ports::classify(ports, &args),
        programs,
    }
}

fn outlives_restart(forecast: &Forecast, pid: Pid) -> bool {
    forecast.named.action != Action::Reload
        && forecast.effects.processes.fate_of(pid) == FateKind::Survives
}

/// Returns whether the process, or one of its ancestors, serves an SSH connection, a cron job or an
/// at job.
fn is_in_login_or_cron_job(inquiry: &Inquiry, pid: Pid) -> bool {
    std::iter::once(pid)
        .chain(inquiry.host.ancestors(pid))
        .any(|pid| program_behaviour::is_connection_or_scheduled_task(inquiry, pid))
}

/// Returns every daemon on the host, whatever the forecast says, and every other process that the
/// forecast lists or that was moved.
fn expect_processes(inquiry: &Inquiry, forecast: &Forecast, moved: &[Pid]) -> Vec<ExpectedProcess> {
    let listed = forecast.effects.processes.all().iter().map(|outcome| outcome.pid);
    let mut daemon_kinds: BTreeMap<Pid, Option<DaemonKind>> =
        listed.chain(moved.iter().copied()).map(|pid| (pid, None)).collect();
    daemon_kinds
        .extend(daemons::all_daemons(inquiry).into_iter().map(|(pid, kind)| (pid, Some(kind))));
    daemon_kinds.remove(&std::process::id());

    let warnings = forecast.findings.iter().filter(|finding| finding.is_warning_or_worse());
    let context = ProcessContext {
        effects: &forecast.effects,
        moved: moved.iter().copied().collect(),
        warned_of: warnings.flat_map(|finding| finding.pids.iter().copied()).collect(),
    };
    daemon_kinds
        .into_iter()
        .filter_map(|(pid, daemon)| expect_process(inquiry, &context, pid, daemon))
        .collect()
}

/// What the plan says about all processes.
struct ProcessContext<'f> {
    effects: &'f Effects,
    /// The processes that this action has moved.
    moved: FxHashSet<Pid>,
    /// The processes that a warning or a critical finding names.
    warned_of: FxHashSet<Pid>,
}

/// Returns what should become of one process, or `None` if the process cannot be read.
fn expect_process(
    inquiry: &Inquiry,
    context: &ProcessContext,
    pid: Pid,
    daemon: Option<DaemonKind>,
) -> Option<ExpectedProcess> {
    let ProcessContext { effects, moved, warned_of } = context;
    let record = ProcessRecord::capture(inquiry, pid)?.with_start_command(inquiry, daemon);
    let unit = &inquiry.host.process(pid)?.unit;
    let stat = inquiry.host.stat(pid)?;

    let outcome = effects.processes.get(pid);
    let is_rescued = outcome.is_some_and(|outcome| outcome.is_moved)
        || rescues::undo_record_for_process(inquiry, pid).is_some();
    // `signalled_by` is a unit that signals the process as its main process, from another cgroup.
    // `is_targeted` means that the process dies, or that systemd tells it to.
    let ends_with_dockerd = effects.affected.direct_effects.get(&pid)
        == Some(&DirectEffect::Kills(FatalEffect::DockerdEnds));
    let ends_with_unit = outcome.is_some_and(|outcome| {
        outcome.role.is_part_of_run()
            && !ends_with_dockerd
            && (effects.affected.get(unit).is_some()
                || effects.affected.reloaded.contains(unit)
                || outcome.signalled_by.is_some()
                || (outcome.is_targeted && !is_rescued))
    });
    let fate = match outcome.map(|outcome| &outcome.fate) {
        // The unit stops only after a delay, which may or may not pass during the verification.
        _ if effects.affected.stops_later(unit) => ExpectedFate::Either,
        Some(Fate::Dies(_)) => ExpectedFate::Ends,
        // A rescued process must live, whatever its risks, unless its unit's stop still reaches it.
        _ if is_rescued && ends_with_unit => ExpectedFate::Either,
        _ if is_rescued => ExpectedFate::Lives,
        // Logins and cron jobs end whenever they are done.
        _ if daemon.is_none() && is_in_login_or_cron_job(inquiry, pid) => ExpectedFate::Either,
        // An uncertain fate excuses the end of another unit's daemon only if the plan warned of it.
        Some(Fate::AtRisk(..) | Fate::Unknown(_))
            if daemon.is_none() || ends_with_unit || warned_of.contains(&pid) =>
        {
            ExpectedFate::Either
        }
        Some(Fate::Survives(_) | Fate::AtRisk(..) | Fate::Unknown(_)) | None => ExpectedFate::Lives,
    };

    let ancestors = inquiry.host.ancestors(pid).take_while(|pid| !inquiry.is_service_manager(*pid));
    Some(ExpectedProcess {
        fate,
        daemon,
        ends_with_unit,
        is_involved: outcome.is_some() || moved.contains(&pid),
        is_rescued,
        may_be_short_task: natural_ends::may_be_short_task(&record, inquiry.host.age(stat)),
        ended_with_last_stop: outcome.is_some_and(|outcome| {
            matches!(outcome.fate.risks(), [Risk::EndedWithLastStop { .. }])
        }),
        is_container_due_back: ends_with_dockerd && is_container_due_back(inquiry, effects, pid),
        ancestors: ancestors.filter_map(|pid| inquiry.host.process(pid)?.id()).collect(),
        record,
    })
}

/// Returns whether the process is the first of a container with a restart policy, and Docker runs
/// after the job.
fn is_container_due_back(inquiry: &Inquiry, effects: &Effects, pid: Pid) -> bool {
    let container = inquiry
        .host
        .container_with_init(pid)
        .filter(|it| it.starts_with_dockerd(/* has_crashed */ false));
    let dockerd = container.and_then(|it| inquiry.host.process(it.dockerd.as_ref()?.pid));
    dockerd.is_some_and(|dockerd| effects.affected.is_up_afterwards(inquiry, &dockerd.unit))
}
