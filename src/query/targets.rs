//! The processes that a request names, and the checks that every action makes on them.

use std::collections::BTreeSet;

use super::inquiry::Inquiry;
use super::refusal::{ErrorCode, Refusal};
use crate::host::{Pid, ProcessId, ProcessKind, UnitId};

/// A process that the operator has named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub pid: Pid,
    /// The process's start time, if the operator chose the process in the interactive screen, whose
    /// list may be out of date. It reveals a reused PID. `None` for a PID that was typed.
    pub start_time: Option<u64>,
}

impl From<ProcessId> for Target {
    fn from(id: ProcessId) -> Self {
        Self { pid: id.pid, start_time: Some(id.start_time) }
    }
}

/// Resolves every target, and returns each process once, in the order given.
pub fn resolve_all(inquiry: &Inquiry, targets: &[Target]) -> Result<Vec<ProcessId>, Refusal> {
    let mut seen = BTreeSet::new();
    let mut ids = Vec::new();
    for target in targets {
        let id = resolve(inquiry, *target)?;
        if seen.insert(id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

/// Returns the process that a target names. Refuses a process that has ended or cannot be read, and
/// those that no action may touch: PID 1, kernel threads and zombies.
pub fn resolve(
    inquiry: &Inquiry,
    Target { pid, start_time }: Target,
) -> Result<ProcessId, Refusal> {
    let Some(process) = inquiry.host.process(pid) else {
        return Err(Refusal::new(ErrorCode::NoSuchProcess, format!("there is no process {pid}")));
    };
    let Some(stat) = process.stat.get() else {
        let why = process.stat.failure().map_or_else(|| "unknown".into(), ToString::to_string);
        return Err(Refusal::new(
            ErrorCode::Unreadable,
            format!("PID {pid} cannot be read: {why}"),
        ));
    };
    if start_time.is_some_and(|time| time != stat.start_time) {
        let message =
            format!("the process that had PID {pid} has ended, and another has its number");
        return Err(Refusal::new(ErrorCode::NoSuchProcess, message));
    }
    if pid == 1 {
        return Err(Refusal::new(ErrorCode::Pid1, "PID 1 is the service manager itself"));
    }
    match stat.kind {
        ProcessKind::KernelThread => Err(Refusal::new(
            ErrorCode::KernelThread,
            format!("{} is a kernel thread", inquiry.label(pid)),
        )),
        ProcessKind::Zombie => Err(Refusal::new(
            ErrorCode::Zombie,
            format!("{} is a zombie: it has already exited", inquiry.label(pid)),
        )),
        ProcessKind::Alive => Ok(ProcessId { pid, start_time: stat.start_time }),
    }
}

/// Returns the error for a process that ran when the plan was made, and has ended since.
pub fn ended_since_plan(pid: Pid) -> Refusal {
    Refusal::new(ErrorCode::NoSuchProcess, format!("PID {pid} has ended since the plan"))
}

/// Returns the error for a process that was in `unit` when the plan was made, and no longer is.
pub fn left_since_plan(pid: Pid, unit: &UnitId) -> Refusal {
    Refusal::new(ErrorCode::NoSuchProcess, format!("PID {pid} has left {unit} since the plan"))
}
