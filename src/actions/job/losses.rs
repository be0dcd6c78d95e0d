//! Finds the processes that a restart, stop or reload has ended, and the surprises among them:
//! those whose fate differs from the `Expectation` that was noted before the job.
//!
//! Nothing shows why a process has ended, so an end counts against the job unless the process is of
//! a kind that comes and goes. The processes are checked twice: just after the job, and again a few
//! seconds later, when the verification ends.

use rustc_hash::FxHashSet;

use super::expectation::{Expectation, ExpectedFate, ExpectedProcess};
use crate::actions::common::actor::Actor;
use crate::actions::common::ended_processes::record_ended;
use crate::actions::common::ports::FIRST_EPHEMERAL_PORT;
use crate::actions::common::result::{SubjectState, Surprise};
use crate::collect::liveness::is_alive;
use crate::host::{Pid, ServiceResult, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::daemons::DaemonKind;

/// A few automatic restarts may be the job's doing. More than this many show a service that keeps
/// ending anyway.
const MAX_RESTARTS_FROM_JOB: u32 = 2;

/// Returns the processes of the expectation that are gone now.
pub fn gone_now(expectation: &Expectation) -> FxHashSet<Pid> {
    let ids = expectation.processes.iter().map(|process| process.record.id());
    ids.filter(|id| !is_alive(*id)).map(|id| id.pid).collect()
}

/// Records each process that the job has ended, and returns the surprises among the processes.
/// `gone_with_job` holds the processes that were gone at the first check, and `named` is the job's
/// unit.
pub fn compare_processes(
    actor: &mut Actor,
    expectation: &Expectation,
    gone_with_job: &FxHashSet<Pid>,
    named: &UnitId,
) -> Vec<Surprise> {
    let gone = gone_now(expectation);
    let (gone, running): (Vec<&ExpectedProcess>, Vec<&ExpectedProcess>) =
        expectation.processes.iter().partition(|process| gone.contains(&process.record.pid));
    actor.collector.refresh();
    let ended: Vec<&ExpectedProcess> = actor.query_host(|inquiry| {
        let mut ended = gone.clone();
        ended.retain(|process| {
            let outlived_job = !gone_with_job.contains(&process.record.pid);
            process.fate != ExpectedFate::Lives
                || !has_ended_naturally(inquiry, expectation, process, outlived_job)
        });
        ended
    });

    let mut surprises = Vec::new();
    let mut foreseen_losses = Vec::new();
    for process in &ended {
        if process.fate == ExpectedFate::Lives {
            surprises.push(surprise(process, SubjectState::Survives, SubjectState::Dies));
        } else if process.daemon.is_some() && !process.ends_with_unit {
            foreseen_losses.push(process.record.label());
        }
    }
    for process in running.iter().filter(|process| process.fate == ExpectedFate::Ends) {
        surprises.push(surprise(process, SubjectState::Dies, SubjectState::Survives));
    }

    actor.result.foreseen_losses = foreseen_losses;
    actor.result.ended = ended.iter().map(|process| process.record.pid).collect();
    record_ended(actor, Some(named), ended.iter().map(|process| &process.record));
    surprises
}

fn surprise(process: &ExpectedProcess, expected: SubjectState, observed: SubjectState) -> Surprise {
    Surprise { pid: Some(process.record.pid), subject: process.record.label(), expected, observed }
}

/// Returns whether a process that was expected to live would probably have ended without the job.
/// `outlived_job` says that the process still ran at the first check.
fn has_ended_naturally(
    inquiry: &Inquiry,
    expectation: &Expectation,
    process: &ExpectedProcess,
    outlived_job: bool,
) -> bool {
    let Some(unit) = process.record.unit.as_deref().and_then(UnitId::from_display) else {
        return false;
    };
    // The process is young, holds no port, and is not mentioned by the job's forecast.
    let is_unrelated_task = process.may_be_short_task && !process.is_involved;
    match process.daemon {
        // No daemon, but a worker or the like, which ends when its task is done.
        None => {
            let has_living_ancestor = process.ancestors.iter().any(|id| is_alive(*id));
            (process.may_be_short_task && has_living_ancestor)
                || (outlived_job && !process.is_rescued)
        }
        // A daemon that unitscope has moved, or that a supervisor runs, is meant to last.
        Some(DaemonKind::Rescued | DaemonKind::Supervised) => false,
        // A process that has lost its parent may be just a background task.
        Some(DaemonKind::Orphan) => {
            is_unrelated_task
                && (outlived_job || has_successor(inquiry, expectation, process, &unit))
        }
        Some(DaemonKind::Container) => is_unrelated_task && outlived_job,
        // A listener with a parent may be a worker, whose end is harmless if no port is lost.
        Some(DaemonKind::Listener) => {
            !process.ancestors.is_empty() && has_lost_no_port(inquiry, process, &unit)
        }
        // A main process may keep crashing anyway, have finished its work, or have exited when
        // idle.
        Some(DaemonKind::Main) => {
            if is_unrelated_task && is_in_restart_loop(inquiry, &unit) {
                return true;
            }
            has_exited_cleanly(inquiry, &unit)
                && ((is_unrelated_task && outlived_job) || starts_on_demand(inquiry, &unit))
        }
    }
}

/// Returns whether the process's program has been started again in its unit since the request, as
/// by a loop of short tasks.
fn has_successor(
    inquiry: &Inquiry,
    expectation: &Expectation,
    process: &ExpectedProcess,
    unit: &UnitId,
) -> bool {
    inquiry.host.members(unit).iter().any(|pid| {
        inquiry.host.stat(*pid).is_some_and(|stat| stat.start_time >= expectation.asked_at_tick)
            && Some(inquiry.program(*pid).as_str()) == process.record.program.as_deref()
    })
}

/// Returns whether the process had ports, and none of them is a loss. A port is no loss if the unit
/// still holds it, as when each worker has its own socket on one port. An ephemeral port was for
/// one task, so it is no loss either if all the process's ancestors still run.
fn has_lost_no_port(inquiry: &Inquiry, process: &ExpectedProcess, unit: &UnitId) -> bool {
    let mut held = Vec::new();
    for pid in inquiry.host.members(unit).iter().copied() {
        // Asking has the descriptors read, which `listening_ports` needs.
        inquiry.descriptors(pid);
        held.extend(inquiry.host.listening_ports(pid));
    }
    let ports = process.record.ports.as_deref().unwrap_or_default();
    !ports.is_empty()
        && ports.iter().all(|port| {
            held.contains(port)
                || (*port >= FIRST_EPHEMERAL_PORT
                    && process.ancestors.iter().all(|id| is_alive(*id)))
        })
}

fn is_in_restart_loop(inquiry: &Inquiry, unit: &UnitId) -> bool {
    unit.kind() == UnitKind::Service
        && inquiry
            .history(unit)
            .is_some_and(|history| history.restarts > Some(MAX_RESTARTS_FROM_JOB))
}

/// Returns whether a unit's main process has exited with success, without being told to stop.
fn has_exited_cleanly(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let (Some(history), Some(run)) = (inquiry.history(unit), inquiry.run(unit)) else {
        // systemd forgets a transient unit that has ended well.
        return inquiry.is_absent(unit);
    };
    history.result == Some(ServiceResult::Success)
        && !history.main_killed
        && history.restarts.unwrap_or(0) == 0
        && !history.was_told_to_stop(run)
}

/// Returns whether a trigger or the bus starts the service when it is needed. Such a service may
/// exit when it is idle.
fn starts_on_demand(inquiry: &Inquiry, unit: &UnitId) -> bool {
    !inquiry.triggers_of(unit).is_empty()
        || inquiry.start_settings(unit).is_some_and(|start| start.bus_activated)
}
