//! Tells a process that has ended by itself from one that a job or a crash took along. An action
//! such as `unitscope restart` and the recorder, `unitscope watch`, both judge by this file.
//!
//! Nothing shows why a process has ended, so an end counts against the event unless the process is
//! of a kind that comes and goes.

use std::time::Duration;

use crate::host::{FIRST_EPHEMERAL_PORT, ProcessId, ServiceResult, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::daemons::DaemonKind;
use crate::store::journal_record::ProcessRecord;

/// A process that is younger than this, and holds no port, may be doing one short task.
const SHORT_TASK_AGE: Duration = Duration::from_secs(60);
/// A few automatic restarts may be the job's doing. More than this many show a service that keeps
/// ending anyway.
const MAX_RESTARTS_FROM_JOB: u32 = 2;

/// A process that ran before an event, and is gone after it.
pub struct GoneProcess<'p> {
    pub record: &'p ProcessRecord,
    /// The kind of daemon that the process was, or `None` for a worker or a part of a login.
    pub daemon: Option<DaemonKind>,
    /// The process's ancestors, up to but not including a service manager.
    pub ancestors: &'p [ProcessId],
    /// The result of [`may_be_short_task`] before the event.
    pub may_be_short_task: bool,
    /// Whether something is known to tie the process to the event.
    pub is_involved: bool,
    /// Whether the process was in a tree that unitscope had moved.
    pub is_rescued: bool,
    /// Whether the process still ran when the event was over.
    pub outlived_event: bool,
    /// When the event began, in clock ticks since boot like the start time of a process.
    pub event_began_at_tick: u64,
}

/// Returns whether a process of this age is young and holds no port.
pub fn may_be_short_task(record: &ProcessRecord, age: Duration) -> bool {
    age < SHORT_TASK_AGE && record.ports.as_ref().is_none_or(Vec::is_empty)
}

/// Returns whether the process would probably have ended without the event. The host must have been
/// read since the event.
pub fn has_ended_naturally(inquiry: &Inquiry, process: &GoneProcess) -> bool {
    let Some(unit) = process.record.unit.as_deref().and_then(UnitId::from_display) else {
        return false;
    };
    // The process is young, holds no port, and has no known tie to the event.
    let is_unrelated_task = process.may_be_short_task && !process.is_involved;
    match process.daemon {
        // No daemon, but a worker or the like, which ends when its task is done.
        None => {
            let has_living_ancestor = process.ancestors.iter().any(|id| inquiry.host.is_alive(*id));
            (process.may_be_short_task && has_living_ancestor)
                || (process.outlived_event && !process.is_rescued)
        }
        // A daemon that unitscope has moved, or that a supervisor runs, is meant to last.
        Some(DaemonKind::Rescued | DaemonKind::Supervised) => false,
        // A process that has lost its parent may be just a background task.
        Some(DaemonKind::Orphan) => {
            is_unrelated_task && (process.outlived_event || has_successor(inquiry, process, &unit))
        }
        Some(DaemonKind::Container) => is_unrelated_task && process.outlived_event,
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
                && ((is_unrelated_task && process.outlived_event)
                    || starts_on_demand(inquiry, &unit))
        }
    }
}

/// Returns whether the process's program has been started again in its unit since the event began,
/// as by a loop of short tasks.
fn has_successor(inquiry: &Inquiry, process: &GoneProcess, unit: &UnitId) -> bool {
    inquiry.host.members(unit).iter().any(|pid| {
        inquiry.host.stat(*pid).is_some_and(|stat| stat.start_time >= process.event_began_at_tick)
            && Some(inquiry.program(*pid).as_str()) == process.record.program.as_deref()
    })
}

/// Returns whether the process had ports, and none of them is a loss. A port is no loss if the unit
/// still holds it, as when each worker has its own socket on one port. An ephemeral port was for
/// one task, so it is no loss either if all the process's ancestors still run.
fn has_lost_no_port(inquiry: &Inquiry, process: &GoneProcess, unit: &UnitId) -> bool {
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
                    && process.ancestors.iter().all(|id| inquiry.host.is_alive(*id)))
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
