//! The processes that a request names.

use std::collections::BTreeSet;

use crate::host::{Pid, ProcessId, ProcessKind};
use crate::query::{ErrorCode, Inquiry, Refusal};

/// A PID, with the start time if the operator chose it from a screen that may be a moment old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub pid: Pid,
    pub start_time: Option<u64>,
}

impl From<ProcessId> for Target {
    fn from(id: ProcessId) -> Self {
        Self { pid: id.pid, start_time: Some(id.start_time) }
    }
}

pub fn check_all(inquiry: &Inquiry, targets: &[Target]) -> Result<Vec<ProcessId>, Refusal> {
    let mut ids =
        targets.iter().map(|target| check(inquiry, *target)).collect::<Result<Vec<_>, _>>()?;
    let mut seen = BTreeSet::new();
    ids.retain(|id| seen.insert(*id));
    Ok(ids)
}

/// What no action may touch.
pub fn check(inquiry: &Inquiry, Target { pid, start_time }: Target) -> Result<ProcessId, Refusal> {
    let process = inquiry.host.process(pid).ok_or_else(|| {
        Refusal::new(ErrorCode::NoSuchProcess, format!("there is no process {pid}"))
    })?;
    let Some(stat) = process.stat.get() else {
        return Err(Refusal::new(
            ErrorCode::Unreadable,
            format!(
                "PID {pid} cannot be read: {}",
                process.stat.failure().unwrap_or(&"unknown".into())
            ),
        ));
    };
    match stat.life {
        _ if start_time.is_some_and(|time| time != stat.start_time) => Err(Refusal::new(
            ErrorCode::NoSuchProcess,
            format!("the process that had PID {pid} has ended, and another has its number"),
        )),
        _ if pid == 1 => Err(Refusal::new(ErrorCode::Pid1, "PID 1 is the service manager itself")),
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
