//! Reads what decides how a process reacts to a signal: its signal masks, what it is waiting for,
//! and whether it is the first process of a PID namespace.

use std::io;

use super::stat::{malformed, read_stat_in};
use super::status::StatusFile;
use crate::collect::files::host_paths::if_present;
use crate::collect::files::proc::{namespace, read_up_to};
use crate::host::{Masks, SignalSet, SignalState, Waiting};
use crate::text::contains;

/// Reads the signal state of the process with this directory in /proc.
pub fn read_signal_state(proc_dir: &str) -> io::Result<SignalState> {
    let status = StatusFile::read(proc_dir)?;
    let waiting = read_waiting(proc_dir)?;
    let pid_namespace = namespace(proc_dir, "pid");
    let is_namespace_init = match status.field("NSpid") {
        // The field has the process's PID in each nested namespace, the innermost last.
        Some(pids) => pids.ends_with("\t1"),
        None if pid_namespace.is_some() && pid_namespace != namespace("/proc/self", "pid") => {
            is_first_in_own_proc(proc_dir)?
        }
        None => false,
    };
    Ok(SignalState {
        masks: Masks {
            blocked: signal_set(&status, "SigBlk")?,
            ignored: signal_set(&status, "SigIgn")?,
            caught: signal_set(&status, "SigCgt")?,
        },
        waiting,
        pid_namespace,
        is_namespace_init,
        // The field reads like "S (sleeping)".
        run_state: (status.field("State"))
            .and_then(|state| Some(state.split(['(', ')']).nth(1)?.into())),
    })
}

fn signal_set(status: &StatusFile, key: &str) -> io::Result<SignalSet> {
    status.bits(key).map(SignalSet).ok_or_else(|| malformed("status"))
}

/// Tells what the process is waiting for from the kernel function in which it sleeps.
fn read_waiting(proc_dir: &str) -> io::Result<Waiting> {
    // A kernel without its symbols has no such file.
    let function = if_present(read_up_to(&format!("{proc_dir}/wchan"), 128))?.unwrap_or_default();
    Ok(if contains(&function, b"sigtimedwait") {
        Waiting::ForSignal
    } else if contains(&function, b"pipe_read") || contains(&function, b"pipe_wait") {
        Waiting::ForPipe
    } else {
        Waiting::Otherwise
    })
}

/// Returns whether the process is PID 1 in its container's own /proc. Before Linux 4.1, which added
/// NSpid, there is no other way to tell. Only start times are compared, so the UID 0 is a dummy.
fn is_first_in_own_proc(proc_dir: &str) -> io::Result<bool> {
    let first = read_stat_in(&format!("{proc_dir}/root/proc/1"), 0);
    let start_time = read_stat_in(proc_dir, 0)?.start_time;
    Ok(first.is_ok_and(|first| first.start_time == start_time))
}
