//! Infers which processes ended with a unit's run (one start of the unit, until its stop), where
//! unitscope did not see the run end.
//!
//! The journal shows a process only if the process logged, or if systemd named it when killing it.
//! So the result misses silent processes, and can include a process that had exited earlier.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::runs::RunEnding;
use crate::host::{Host, JournalEntry, Pid, UnitId};
use crate::store::journal_record::ProcessRecord;

/// The most processes that are inferred from their log lines.
const PROCESS_LIMIT: usize = 50;

/// Returns the processes that logged from the unit during the run and are gone, latest first, and
/// then any others that systemd killed by name. `output` holds the lines of the unit's processes.
pub fn infer<'e>(
    host: &Host,
    unit: &UnitId,
    ending: &RunEnding,
    output: impl Iterator<Item = &'e JournalEntry>,
) -> Vec<ProcessRecord> {
    let mut last_lines = last_line_of_each_process(unit, output);
    // A process whose last line came after the run has outlived the run.
    last_lines.retain(|line| ending.covers(line) && !is_writer_alive(host, line));
    last_lines.sort_by_key(|line| Reverse(line.at));
    // A shell script can run one short command a thousand times, so each command is listed once.
    let mut seen_commands = FxHashSet::default();
    last_lines.retain(|line| seen_commands.insert((&line.name, &line.command)));

    let mut processes: Vec<ProcessRecord> = last_lines
        .into_iter()
        .take(PROCESS_LIMIT)
        .filter_map(|line| ProcessRecord::from_log_line(host, line))
        .collect();
    for (pid, name) in &ending.killed_processes {
        if processes.iter().all(|process| process.pid != *pid) {
            processes.push(ProcessRecord {
                pid: *pid,
                name: Some(name.to_unicode()),
                program: Some(name.to_unicode()),
                ..ProcessRecord::default()
            });
        }
    }
    processes
}

/// Returns the newest line of each of the unit's processes that journald could name, by PID.
fn last_line_of_each_process<'e>(
    unit: &UnitId,
    output: impl Iterator<Item = &'e JournalEntry>,
) -> Vec<&'e JournalEntry> {
    let mut last_lines: BTreeMap<Pid, &JournalEntry> = BTreeMap::new();
    for line in output.filter(|line| line.unit.as_ref() == Some(unit) && line.name.is_some()) {
        let Some(pid) = line.pid else {
            continue;
        };
        let last_line = last_lines.entry(pid).or_insert(line);
        if line.at >= last_line.at {
            *last_line = line;
        }
    }
    last_lines.into_values().collect()
}

/// Returns whether the process that wrote the entry is still running. A process that started after
/// the entry was written has merely reused the PID.
pub fn is_writer_alive(host: &Host, entry: &JournalEntry) -> bool {
    // An entry without a monotonic time is from an earlier boot.
    let (Some(pid), Some(written_at)) = (entry.pid, entry.monotonic) else {
        return false;
    };
    // `is_member` is false for a zombie and for a kernel thread.
    let Some(process) = host.process(pid).filter(|process| process.is_member()) else {
        return false;
    };
    // A start time includes the time that the host spent suspended, and the entry's time does not.
    let time_suspended = host.clock.boot.saturating_sub(host.clock.monotonic);
    let latest_start = written_at.saturating_add(time_suspended);
    process.stat.get().is_none_or(|stat| host.started_at(stat) <= latest_start)
}
