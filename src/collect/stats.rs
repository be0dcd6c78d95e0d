//! Reads the processes that a scan has picked into the host.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::details::read_command;
use super::guard::{PORTION, read_each};
use super::proc_files::{cpu_time, is_gone, read_stat};
use crate::host::{CommandLine, Fact, Host, Pid, Process, ProcessKind, ReadError, Stat, UnitId};
use crate::text::Text;

/// What to read of each process with its stat.
#[derive(Clone, Copy)]
pub enum ExtraStatReads {
    Nothing,
    /// With the time since the last scan, if rates are to be worked out.
    Clock(Option<Duration>),
    /// It costs less now than later, while the process is in the CPU's caches. One that fails is left unread.
    CommandLine,
}

struct StatReading {
    cpu_time: Option<u64>,
    stat: Fact<Stat>,
    command: Option<CommandLine>,
}

#[derive(Default)]
struct StatReader {
    /// Workers have one name, which is then held once.
    names: FxHashSet<Text>,
    buffer: Vec<u8>,
}

impl StatReader {
    /// `None` if the process has ended.
    fn read(&mut self, pid: Pid, besides: ExtraStatReads) -> Option<StatReading> {
        // The clock comes first: a change after it then shows at the next refresh.
        let time = matches!(besides, ExtraStatReads::Clock(_)).then(|| cpu_time(pid));
        let stat = match read_stat(pid) {
            Ok(stat) => Fact::known(Stat { name: self.shared(stat.name), ..stat }),
            Err(error) if is_gone(&error) => {
                cpu_time(pid).map(|_| Fact::failed(ReadError::Hidden))?
            }
            Err(error) => Fact::failed(error),
        };
        let is_plain = |stat: &Stat| stat.life == ProcessKind::Alive && stat.live_thread.is_none();
        let wants_command =
            matches!(besides, ExtraStatReads::CommandLine) && stat.get().is_some_and(is_plain);
        Some(StatReading {
            cpu_time: time.flatten(),
            command: wants_command.then(|| self.command(pid)).flatten(),
            stat,
        })
    }

    fn shared(&mut self, name: Text) -> Text {
        self.names.get(&name).cloned().unwrap_or_else(|| {
            self.names.insert(name.clone());
            name
        })
    }

    /// Tries none while another is stuck: many may block, and the guard's threads must last for every stat.
    fn command(&mut self, pid: Pid) -> Option<CommandLine> {
        static IS_WAITING: AtomicBool = AtomicBool::new(false);
        if IS_WAITING.swap(true, Ordering::Relaxed) {
            return None;
        }
        let command = read_command(&mut self.buffer, &format!("/proc/{pid}"));
        IS_WAITING.store(false, Ordering::Relaxed);
        command.ok()
    }
}

/// Returns those that came or went, or changed their unit, parent, name or life.
pub fn read_again(host: &mut Host, pids: &[(Pid, UnitId)], besides: ExtraStatReads) -> Vec<Pid> {
    let (mut touched, mut to_repeat) = (Vec::new(), Vec::new());
    host.processes.reserve(pids.len().saturating_sub(host.processes.len()));
    let has_command = matches!(besides, ExtraStatReads::CommandLine);
    let what = if has_command { "stat, cmdline" } else { "stat" };
    let read = move |reader: &mut StatReader, (pid, _): &(Pid, UnitId)| reader.read(*pid, besides);
    for ((pid, unit), outcome) in
        pids.chunks(PORTION).flat_map(|portion| read_each(what, portion.to_vec(), read))
    {
        let reading = match outcome {
            Some(Some(reading)) => reading,
            Some(None) => {
                touched.extend(host.processes.remove(&pid).map(|_| pid));
                continue;
            }
            // It may be only the command line that blocks.
            None if has_command => {
                to_repeat.push((pid, unit));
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
        let before = host.process(pid).filter(|before| before.id() == process.id());
        let shape = |process: &Process| {
            process.stat.get().map(|stat| (stat.ppid, stat.life, stat.name.clone()))
        };
        let is_reshaped = before
            .is_none_or(|before| before.unit != process.unit || shape(before) != shape(&process));
        touched.extend(is_reshaped.then_some(pid));
        process.cpu_percent = match (besides, process.cpu_time) {
            (ExtraStatReads::Clock(Some(elapsed)), Some(now)) => {
                let used =
                    now.saturating_sub(before.and_then(|before| before.cpu_time).unwrap_or(0));
                Some(used as f32 * 100.0 / elapsed.as_nanos().max(1) as f32)
            }
            _ => before.and_then(|before| before.cpu_percent),
        };
        host.processes.insert(pid, Arc::new(process));
    }
    if !to_repeat.is_empty() {
        touched.extend(read_again(host, &to_repeat, ExtraStatReads::Nothing));
    }
    touched
}
