//! Facts about one process that are read only when an analysis asks.

use std::io;
use std::sync::Arc;

use super::code::{read_executable, read_libraries};
use super::descriptors::{read_descriptors, read_locks};
use super::guard::{Cancelled, PORTION, read_each};
use super::launch::read_launch;
use super::paths::if_present;
use super::pipes::read_broken_outputs;
use super::proc_files::{
    field, namespace, or_nothing_if_exiting, read_link, read_once, read_up_to, stat_in,
};
use crate::host::program::is_named_by_its_directory;
use crate::host::{
    CommandLine, Fact, Host, Masks, Pid, Process, ProcessFact, ReadError, SignalSet, SignalState,
    Waiting,
};
use crate::text::{Text, contains};

/// Room for a Java class path, after which comes the class that names the program.
pub(super) const COMMAND_LIMIT: usize = 32 << 10;
/// The kernel's own limit on arguments and environment together.
pub(super) const WHOLE_LIMIT: usize = 6 << 20;

/// Reads one fact for each process. Returns those that seem to have ended meanwhile.
pub fn read(host: &mut Host, fact: ProcessFact, pids: &[Pid], cancelled: &Cancelled) -> Vec<Pid> {
    // Descriptors share tables of sockets, which each portion would read again.
    let portion = if fact == ProcessFact::Descriptors { usize::MAX } else { PORTION };
    pids.chunks(portion)
        .flat_map(|pids| read_portion(host, fact, ProcessBatch { pids, cancelled }))
        .collect()
}

#[derive(Clone, Copy)]
struct ProcessBatch<'b> {
    pids: &'b [Pid],
    cancelled: &'b Cancelled,
}

fn read_portion(host: &mut Host, fact: ProcessFact, batch: ProcessBatch) -> Vec<Pid> {
    match fact {
        ProcessFact::CommandLine => {
            store(host, batch, "cmdline", read_command, |process| &mut process.command)
        }
        ProcessFact::Invocation => {
            store(host, batch, "environ", read_invocation, |process| &mut process.invocation)
        }
        ProcessFact::SignalState => {
            store(host, batch, "status", read_signal_state, |process| &mut process.signal_state)
        }
        ProcessFact::Descriptors => {
            store(host, batch, "fd", read_descriptors, |process| &mut process.descriptors)
        }
        ProcessFact::BrokenOutputs => {
            store(host, batch, "fd", read_broken_outputs, |process| &mut process.broken_outputs)
        }
        ProcessFact::Locks => {
            store(host, batch, "fdinfo", read_locks, |process| &mut process.locks)
        }
        ProcessFact::Executable => {
            store(host, batch, "exe", read_executable, |process| &mut process.executable)
        }
        ProcessFact::Libraries => {
            store(host, batch, "maps", read_libraries, |process| &mut process.stale_libraries)
        }
        ProcessFact::Launch => store(
            host,
            batch,
            "limits",
            |(): &mut (), directory| read_launch(directory),
            |process| &mut process.launch,
        ),
    }
}

fn directory((pid, live_thread): (Pid, Option<Pid>)) -> String {
    live_thread
        .map_or_else(|| format!("/proc/{pid}"), |thread| format!("/proc/{pid}/task/{thread}"))
}

fn store<T: Send + Sync + 'static, S: Default + 'static>(
    host: &mut Host,
    ProcessBatch { pids, cancelled }: ProcessBatch,
    what: &'static str,
    read: fn(&mut S, &str) -> io::Result<T>,
    slot: fn(&mut Process) -> &mut Fact<T>,
) -> Vec<Pid> {
    let keys =
        pids.iter().map(|pid| (*pid, host.stat(*pid).and_then(|stat| stat.live_thread))).collect();
    let mut ended = Vec::new();
    let cancelled = cancelled.clone();
    let read = move |kept: &mut S, key: &_| {
        if cancelled.is_set() {
            return Ok(Fact::failed("it was cancelled"));
        }
        read(kept, &directory(*key)).map(Fact::known)
    };
    for ((pid, _), outcome) in read_each(what, keys, read) {
        let Some(process) = host.processes.get_mut(&pid).map(Arc::make_mut) else {
            continue;
        };
        *slot(process) = match (outcome, process.stat.failure()) {
            (Some(Ok(fact)), _) => fact,
            (_, Some(why)) => Fact::failed(why.clone()),
            (None, _) => Fact::failed(ReadError::Blocked),
            (Some(Err(error)), _) => {
                // A process that ends in the middle of a read gives all sorts of errors.
                ended.extend((error.kind() != io::ErrorKind::PermissionDenied).then_some(pid));
                Fact::failed(error)
            }
        };
    }
    ended
}

pub(super) fn read_command(buffer: &mut Vec<u8>, directory: &str) -> io::Result<CommandLine> {
    buffer.resize(COMMAND_LIMIT, 0);
    let raw = read_once(&format!("{directory}/cmdline"), buffer)?;
    let mut command = CommandLine {
        raw: raw.into(),
        is_cut: raw.len() == COMMAND_LIMIT,
        working_directory: None,
    };
    if is_named_by_its_directory(&command.words()) {
        command.working_directory = read_link(&format!("{directory}/cwd")).ok();
    }
    Ok(command)
}

pub(super) fn read_environment(directory: &str) -> io::Result<Vec<u8>> {
    read_up_to(&format!("{directory}/environ"), WHOLE_LIMIT)
}

/// A daemon that sets a title overwrites its environment, so only what looks like a variable counts.
pub(super) fn variables(environment: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    environment.split(|byte| *byte == 0).filter_map(|entry| {
        let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
        let is_name = name.first().is_some_and(|first| !first.is_ascii_digit())
            && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        is_name.then_some((name, &value[1..]))
    })
}

/// The environment with its values. It goes to `unit-file --with-environment` and to `promote`, and never into a `Host`.
pub fn environment_of(host: &Host, pid: Pid) -> Result<Vec<(Text, Text)>, ReadError> {
    let key = (pid, host.stat(pid).and_then(|stat| stat.live_thread));
    let block = super::guard::read_one("environ", key, |key| read_environment(&directory(*key)))
        .ok_or(ReadError::Blocked)?;
    Ok(variables(&block?).map(|(name, value)| (name.into(), value.into())).collect())
}

fn read_invocation((): &mut (), directory: &str) -> io::Result<Option<Text>> {
    let is_id = |value: &[u8]| value.len() == 32 && value.iter().all(u8::is_ascii_hexdigit);
    let environment = or_nothing_if_exiting(directory, read_environment(directory))?;
    let found =
        variables(&environment).find(|(name, value)| *name == b"INVOCATION_ID" && is_id(value));
    Ok(found.map(|(_, value)| value.into()))
}

pub(super) fn read_status(directory: &str) -> io::Result<Vec<u8>> {
    read_up_to(&format!("{directory}/status"), 1 << 20)
}

pub(super) fn malformed(file: &str) -> io::Error {
    io::Error::other(format!("its {file} file is malformed"))
}

fn read_signal_state((): &mut (), directory: &str) -> io::Result<SignalState> {
    let status = read_status(directory)?;
    let mask = |key| {
        let bits = field(&status, key).and_then(|hex| u64::from_str_radix(hex, 16).ok());
        bits.map(SignalSet).ok_or_else(|| malformed("status"))
    };
    // A kernel without its symbols has no such file.
    let channel = if_present(read_up_to(&format!("{directory}/wchan"), 128))?.unwrap_or_default();
    let pid_namespace = namespace(directory, "pid");
    let is_namespace_init = match field(&status, "NSpid") {
        Some(numbers) => numbers.ends_with("\t1"),
        // Before Linux 4.1, ask the container's own /proc who its first process is.
        None if pid_namespace.is_some() && pid_namespace != namespace("/proc/self", "pid") => {
            stat_in(&format!("{directory}/root/proc/1"), 0).ok().map(|init| init.start_time)
                == Some(stat_in(directory, 0)?.start_time)
        }
        None => false,
    };
    Ok(SignalState {
        masks: Masks {
            blocked: mask("SigBlk")?,
            ignored: mask("SigIgn")?,
            caught: mask("SigCgt")?,
        },
        waiting: match () {
            () if contains(&channel, b"sigtimedwait") => Waiting::ForSignal,
            () if contains(&channel, b"pipe_read") || contains(&channel, b"pipe_wait") => {
                Waiting::ForPipe
            }
            () => Waiting::Otherwise,
        },
        pid_namespace,
        is_namespace_init,
        run_state: field(&status, "State")
            .and_then(|state| Some(state.split(['(', ')']).nth(1)?.into())),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn variables_are_found_behind_a_title(title in "[a-z: =]{0,20}", name in "[A-Z_]{1,8}", value in "[^\0]{0,20}") {
            let block = format!("nginx: {title}\0\0\0{name}={value}\0");
            let found: Vec<_> = super::variables(block.as_bytes()).collect();
            prop_assert_eq!(found, [(name.as_bytes(), value.as_bytes())]);
        }
    }
}
