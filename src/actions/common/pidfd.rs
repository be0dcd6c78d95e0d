//! A handle on a process that guards against the reuse of its PID.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::process::{self, PidfdFlags};

use crate::collect::liveness::kernel_pid;
use crate::collect::read_stat;
use crate::host::{ProcessId, ProcessKind, Signal};

/// A process that has just been checked against its start time, so that no action reaches another
/// process with the same PID.
pub struct CheckedProcess {
    pid: process::Pid,
    /// `None` before Linux 5.3. Without a pidfd, the PID could still be reused after the check.
    pidfd: Option<OwnedFd>,
}

impl CheckedProcess {
    /// Opens and checks a process. Returns `None` if the process has ended.
    pub fn new(id: ProcessId) -> Option<Self> {
        let pid = kernel_pid(id)?;
        // The pidfd is opened before the check, so a check that passes holds for the pidfd too.
        let pidfd = process::pidfd_open(pid, PidfdFlags::empty()).ok();
        let stat = read_stat(id.pid).ok()?;
        if stat.start_time != id.start_time || stat.kind != ProcessKind::Alive {
            return None;
        }
        Some(Self { pid, pidfd })
    }

    /// Returns the process's pidfd, or `None` if the kernel gave none.
    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// Sends the process a signal, through its pidfd if there is one.
    pub fn send(&self, signal: Signal) -> io::Result<()> {
        let signal =
            process::Signal::from_named_raw(signal.0).ok_or(io::ErrorKind::InvalidInput)?;
        match &self.pidfd {
            Some(pidfd) => process::pidfd_send_signal(pidfd, signal)?,
            None => process::kill_process(self.pid, signal)?,
        }
        Ok(())
    }
}
