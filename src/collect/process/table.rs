//! Reads the processes that a scan has found to be new or changed, and replaces their entries in
//! `Host::processes`.
//!
//! A new entry has only the process's stat and CPU figures, and perhaps its command line. Any other
//! detail of the old entry is dropped, because a process that has run may have changed it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::cmdline::read_command_line;
use super::stat::{cpu_time, read_stat};
use crate::collect::blocking::{BATCH_SIZE, read_each_in_parallel, read_each_with_state};
use crate::collect::files::proc::is_gone;
use crate::host::{CommandLine, Fact, Host, Pid, Process, ProcessKind, ReadError, Stat, UnitId};
use crate::text::Text;

/// What to read of each process besides its stat.
#[derive(Clone, Copy, PartialEq)]
pub enum ExtraStatReads {
    Nothing,
    /// The CPU clock, by which a later scan can tell whether the process has run.
    CpuClock {
        /// The time since the last scan, if CPU rates are to be worked out.
        elapsed: Option<Duration>,
    },
    /// The command line, which costs less now than later because the process is in the CPU's
    /// caches. A command line that fails is left unread.
    CommandLine,
}

/// Reads each process, given with the unit that it is in. Returns the processes that came or went,
/// or changed their unit, parent, name or kind. The caller must update the host's index for those.
pub fn update_processes(
    host: &mut Host,
    processes: &[(Pid, UnitId)],
    extra: ExtraStatReads,
) -> Vec<Pid> {
    host.processes.reserve(processes.len().saturating_sub(host.processes.len()));
    let reads_command = extra == ExtraStatReads::CommandLine;
    let label = if reads_command { "stat, cmdline" } else { "stat" };
    let read = move |reader: &mut StatReader, (pid, _): &(Pid, UnitId)| reader.read(*pid, extra);
    let outcomes = processes.chunks(BATCH_SIZE).flat_map(|batch| match extra {
        // Repeated scans serve the screen and the actions, for which the operator is waiting.
        ExtraStatReads::CpuClock { .. } => read_each_in_parallel(label, batch, read),
        _ => read_each_with_state(label, batch.to_vec(), read),
    });

    let mut to_reindex = Vec::new();
    let mut to_retry = Vec::new();
    for ((pid, unit), outcome) in outcomes {
        let reading = match outcome {
            Some(Some(reading)) => reading,
            // The process has ended.
            Some(None) => {
                if host.processes.remove(&pid).is_some() {
                    to_reindex.push(pid);
                }
                continue;
            }
            // The read has blocked, but perhaps only on the command line.
            None if reads_command => {
                to_retry.push((pid, unit));
                continue;
            }
            None => StatReading {
                cpu_time: None,
                stat: Fact::failed(ReadError::Blocked),
                command: None,
            },
        };

        let mut process = Process {
            cpu_time: reading.cpu_time,
            command: reading.command.map(Fact::known).unwrap_or_default(),
            ..Process::new(pid, unit, reading.stat)
        };
        // The ID includes the start time, so the entry of a reused PID does not count.
        let previous = host.process(pid).filter(|previous| previous.id() == process.id());
        if previous.is_none_or(|previous| indexed_fields(previous) != indexed_fields(&process)) {
            to_reindex.push(pid);
        }
        process.cpu_percent = cpu_percent(&process, previous, extra);
        host.processes.insert(pid, Arc::new(process));
    }

    if !to_retry.is_empty() {
        to_reindex.extend(update_processes(host, &to_retry, ExtraStatReads::Nothing));
    }
    to_reindex
}

/// Returns the parts of a process that the host's index is built from.
fn indexed_fields(process: &Process) -> (&UnitId, Option<(Pid, ProcessKind, &Text)>) {
    (&process.unit, process.stat.get().map(|stat| (stat.ppid, stat.kind, &stat.name)))
}

/// Returns the process's share of one CPU since the last scan. A reading between two scans keeps
/// the previous rate.
fn cpu_percent(
    process: &Process,
    previous: Option<&Process>,
    extra: ExtraStatReads,
) -> Option<f32> {
    match (extra, process.cpu_time) {
        (ExtraStatReads::CpuClock { elapsed: Some(elapsed) }, Some(now)) => {
            let before = previous.and_then(|previous| previous.cpu_time).unwrap_or(0);
            Some(now.saturating_sub(before) as f32 * 100.0 / elapsed.as_nanos().max(1) as f32)
        }
        _ => previous?.cpu_percent,
    }
}

/// What a worker thread has read of one process.
struct StatReading {
    cpu_time: Option<u64>,
    stat: Fact<Stat>,
    command: Option<CommandLine>,
}

/// The state that a worker thread keeps from one process to the next.
#[derive(Default)]
struct StatReader {
    /// The names seen so far. A daemon's many workers have the same name, which is then held once.
    names: FxHashSet<Text>,
    command_buffer: Vec<u8>,
}

impl StatReader {
    /// Reads one process, or returns `None` if the process has ended.
    fn read(&mut self, pid: Pid, extra: ExtraStatReads) -> Option<StatReading> {
        // The clock is read first, so that a change after that moment shows at the next refresh.
        let time = match extra {
            ExtraStatReads::CpuClock { .. } => cpu_time(pid),
            ExtraStatReads::Nothing | ExtraStatReads::CommandLine => None,
        };
        let stat = match read_stat(pid) {
            Ok(stat) => Fact::known(Stat { name: self.intern(stat.name), ..stat }),
            // A process that is missing from /proc but has a CPU clock is hidden, as by hidepid.
            Err(error) if is_gone(&error) => match cpu_time(pid) {
                Some(_) => Fact::failed(ReadError::Hidden),
                None => return None,
            },
            Err(error) => Fact::failed(error),
        };
        let wants_command = extra == ExtraStatReads::CommandLine
            && (stat.get())
                .is_some_and(|stat| stat.kind == ProcessKind::Alive && stat.live_thread.is_none());
        let command = if wants_command { self.read_command(pid) } else { None };
        Some(StatReading { cpu_time: time, stat, command })
    }

    fn intern(&mut self, name: Text) -> Text {
        if let Some(known) = self.names.get(&name) {
            return known.clone();
        }
        self.names.insert(name.clone());
        name
    }

    /// Reads a command line, unless another thread is still reading one. Where one command line
    /// blocks, many may, and the limited number of worker threads must last for every stat.
    fn read_command(&mut self, pid: Pid) -> Option<CommandLine> {
        static IS_READING: AtomicBool = AtomicBool::new(false);
        if IS_READING.swap(true, Ordering::Relaxed) {
            return None;
        }
        let command = read_command_line(&mut self.command_buffer, &format!("/proc/{pid}"));
        IS_READING.store(false, Ordering::Relaxed);
        command.ok()
    }
}
