//! A process that has just been checked against its start time, so that a reused PID is never acted on.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::process::{self, PidfdFlags};

use crate::collect::liveness::kernel_pid;
use crate::collect::read_stat;
use crate::host::{ProcessId, ProcessKind, Signal};

pub struct CheckedProcess {
    pid: process::Pid,
    /// Linux 5.3 and later. Without it a moment remains between the check and the act.
    pidfd: Option<OwnedFd>,
}

impl CheckedProcess {
    /// `None` if the process has ended.
    pub fn new(id: ProcessId) -> Option<Self> {
        let pid = kernel_pid(id)?;
        let pidfd = process::pidfd_open(pid, PidfdFlags::empty()).ok();
        read_stat(id.pid)
            .is_ok_and(|stat| stat.start_time == id.start_time && stat.life == ProcessKind::Alive)
            .then_some(Self { pid, pidfd })
    }

    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    pub fn send(&self, signal: Signal) -> io::Result<()> {
        let signal =
            process::Signal::from_named_raw(signal.0).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(match &self.pidfd {
            Some(pidfd) => process::pidfd_send_signal(pidfd, signal),
            None => process::kill_process(self.pid, signal),
        }?)
    }
}
