//! Which processes a job has ended, and which of those ends are surprises.
//!
//! Nothing shows why a process has ended, so an end counts against the job unless the process is of a kind that comes
//! and goes. The host is looked at twice: as the job ends, and again after the time that a daemon has to last.

use rustc_hash::FxHashSet;

use super::expectation::{Expectation, ExpectedFate, ExpectedProcess};
use crate::actions::Actor;
use crate::actions::common::result::{Observed, Surprise};
use crate::collect::liveness::is_alive;
use crate::host::{Pid, ServiceResult, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::daemons::DaemonKind;
use crate::query::ports::FIRST_EPHEMERAL_PORT;

/// The processes of the expectation that are gone now.
pub fn ended(expectation: &Expectation) -> FxHashSet<Pid> {
    let ids = expectation.processes.iter().map(|process| process.particulars.id());
    ids.filter(|id| !is_alive(*id)).map(|id| id.pid).collect()
}

/// Whether the end of a process that was expected to live needs no explanation. `is_late` says that the process
/// outlived the job itself.
fn has_only_finished(
    inquiry: &Inquiry,
    expectation: &Expectation,
    process: &ExpectedProcess,
    is_late: bool,
) -> bool {
    let is_a_task_elsewhere = process.may_be_a_task && !process.is_concerned;
    let Some(unit) = process.particulars.unit.as_deref().and_then(UnitId::from_display) else {
        return false;
    };
    match process.daemon {
        None => {
            let has_a_parent = process.ancestors.iter().any(|id| is_alive(*id));
            process.may_be_a_task && has_a_parent || is_late && !process.is_rescued
        }
        Some(DaemonKind::Rescued | DaemonKind::Supervised) => false,
        Some(DaemonKind::Orphan) => {
            is_a_task_elsewhere
                && (is_late || has_a_successor(inquiry, expectation, process, &unit))
        }
        Some(DaemonKind::Container) => is_a_task_elsewhere && is_late,
        Some(DaemonKind::Listener) => {
            !process.ancestors.is_empty() && has_left_its_ports_to_others(inquiry, process, &unit)
        }
        Some(DaemonKind::Main) => {
            is_a_task_elsewhere && is_in_a_restart_loop(inquiry, &unit)
                || has_exited_by_itself(inquiry, &unit)
                    && (is_a_task_elsewhere && is_late || starts_on_demand(inquiry, &unit))
        }
    }
}

/// Whether the same program has been started in the unit since the request, as by a loop of short jobs.
fn has_a_successor(
    inquiry: &Inquiry,
    expectation: &Expectation,
    process: &ExpectedProcess,
    unit: &UnitId,
) -> bool {
    inquiry.host.members(unit).iter().any(|pid| {
        inquiry.host.stat(*pid).is_some_and(|stat| stat.start_time >= expectation.asked_at_tick)
            && Some(inquiry.program(*pid).keyword()) == process.particulars.program.as_deref()
    })
}

/// Workers can each have a socket of their own on one port, and a port that the kernel picked was for one task.
fn has_left_its_ports_to_others(
    inquiry: &Inquiry,
    process: &ExpectedProcess,
    unit: &UnitId,
) -> bool {
    let mut held = Vec::new();
    for pid in inquiry.host.members(unit).iter().copied() {
        inquiry.descriptors(pid);
        held.extend(inquiry.host.listening_ports(pid));
    }
    let ports = process.particulars.ports.as_deref().unwrap_or_default();
    let is_for_one_task = |port: &u16| {
        *port >= FIRST_EPHEMERAL_PORT && process.ancestors.iter().all(|id| is_alive(*id))
    };
    !ports.is_empty() && ports.iter().all(|port| held.contains(port) || is_for_one_task(port))
}

/// One automatic restart may be the job's doing. More show a service that keeps ending anyway.
fn is_in_a_restart_loop(inquiry: &Inquiry, unit: &UnitId) -> bool {
    unit.kind() == UnitKind::Service
        && inquiry.history(unit).is_some_and(|history| history.restarts > Some(2))
}

/// systemd forgets a transient unit that has ended well.
fn has_exited_by_itself(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let Some((history, run)) = inquiry.history(unit).zip(inquiry.run(unit)) else {
        return inquiry.is_absent(unit);
    };
    history.result == Some(ServiceResult::Success)
        && !history.main_killed
        && history.restarts.unwrap_or(0) == 0
        && !history.was_told_to_stop(run)
}

/// Such a service may exit when it is idle.
fn starts_on_demand(inquiry: &Inquiry, unit: &UnitId) -> bool {
    !inquiry.triggers_of(unit).is_empty()
        || inquiry.start(unit).is_some_and(|start| start.bus_activated)
}

impl Actor<'_> {
    /// Records each process that the job has ended, and returns the surprises. `ended_with_the_job` is the first look.
    pub fn compare_processes(
        &mut self,
        expectation: &Expectation,
        ended_with_the_job: &FxHashSet<Pid>,
        named: &UnitId,
    ) -> Vec<Surprise> {
        let gone = ended(expectation);
        let is_gone = |process: &&ExpectedProcess| gone.contains(&process.particulars.pid);
        self.collector.refresh();
        let answer = self.collector.ask(|inquiry| {
            let is_the_jobs_doing = |process: &&ExpectedProcess| {
                let is_late = !ended_with_the_job.contains(&process.particulars.pid);
                process.expected != ExpectedFate::Lives
                    || !has_only_finished(inquiry, expectation, process, is_late)
            };
            expectation
                .processes
                .iter()
                .filter(is_gone)
                .filter(is_the_jobs_doing)
                .collect::<Vec<_>>()
        });
        let ended: Vec<&ExpectedProcess> = answer.value;
        let unforeseen = ended.iter().filter(|process| process.expected == ExpectedFate::Lives);
        let spared = expectation
            .processes
            .iter()
            .filter(|process| process.expected == ExpectedFate::Ends && !is_gone(process));
        let surprises = unforeseen
            .map(|process| surprise(process, Observed::Survives, Observed::Dies))
            .chain(spared.map(|process| surprise(process, Observed::Dies, Observed::Survives)))
            .collect();
        let given_up = ended.iter().filter(|process| {
            process.expected != ExpectedFate::Lives
                && process.daemon.is_some()
                && !process.goes_with_its_unit
        });
        self.report.given_up = given_up.map(|process| process.particulars.label()).collect();
        self.report.ended = ended.iter().map(|process| process.particulars.pid).collect();
        self.record_ends(Some(named), ended.iter().map(|process| &process.particulars));
        surprises
    }
}

fn surprise(process: &ExpectedProcess, expected: Observed, observed: Observed) -> Surprise {
    Surprise {
        pid: Some(process.particulars.pid),
        subject: process.particulars.label(),
        expected,
        observed,
    }
}
