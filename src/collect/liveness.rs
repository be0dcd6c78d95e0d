//! TODO

use super::read_stat;
use crate::host::{ProcessId, ProcessKind};
use rustix::process;

pub fn kernel_pid(id: ProcessId) -> Option<process::Pid> {
    process::Pid::from_raw(i32::try_from(id.pid).ok()?)
}

/// A process that cannot be read, as under hidepid, counts as alive for as long as its PID is taken.
pub fn is_alive(id: ProcessId) -> bool {
    match read_stat(id.pid) {
        Ok(stat) => stat.start_time == id.start_time && stat.life == ProcessKind::Alive,
        Err(_) => kernel_pid(id)
            .is_some_and(|pid| process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH)),
    }
}
