//! Tells whether a process that was seen earlier is still running. A `ProcessId` is a PID together
//! with the process's start time, so a reused PID does not match it.

use nix::errno::Errno;
use nix::unistd::{Pid, getpgid};
use rustix::process;

use super::stat::read_stat;
use crate::host::{ProcessId, ProcessKind};

/// Returns the process's PID in the type that system calls take, if the number is a valid PID.
pub fn kernel_pid(id: ProcessId) -> Option<process::Pid> {
    process::Pid::from_raw(i32::try_from(id.pid).ok()?)
}

/// Returns whether this very process is running: it is no zombie, and its PID has not been reused.
/// A process that cannot be read, as under hidepid, counts as alive for as long as its PID is
/// taken.
pub fn is_alive(id: ProcessId) -> bool {
    match read_stat(id.pid) {
        Ok(stat) => stat.start_time == id.start_time && stat.kind == ProcessKind::Alive,
        Err(_) => is_pid_taken(id),
    }
}

/// Returns whether any process has this one's PID. That costs far less than [`is_alive`].
pub fn is_pid_taken(id: ProcessId) -> bool {
    // Unlike kill(2) with signal 0, this call is neither audited nor refused.
    i32::try_from(id.pid).is_ok_and(|pid| getpgid(Some(Pid::from_raw(pid))) != Err(Errno::ESRCH))
}
