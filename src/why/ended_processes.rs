//! Infers which processes ended with a unit's run (one start of the unit, until its stop), where
//! unitscope did not see the run end.
//!
//! The journal shows a process only if the process logged, or if systemd named it when killing it.
//! So the result misses silent processes, and can include a process that had exited earlier.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::runs::RunEnding;
use crate::host::program::COMM_LIMIT;
use crate::host::{Exec, Host, JournalEntry, Pid, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::store::journal_record::ProcessRecord;
use crate::text::file_name;

/// The most processes that are inferred from their log lines.
const PROCESS_LIMIT: usize = 50;

/// The first and the last line that one process has logged.
struct Lines<'e> {
    first: &'e JournalEntry,
    last: &'e JournalEntry,
}

/// Returns the processes that logged from the unit during the run and are gone, latest first, and
/// then any others that systemd killed by name. `output` holds the lines of the unit's processes,
/// and `moved` the processes that left the unit before its end.
pub fn infer<'e>(
    inquiry: &Inquiry,
    unit: &UnitId,
    ending: &RunEnding,
    output: impl Iterator<Item = &'e JournalEntry>,
    moved: &[Pid],
) -> Vec<ProcessRecord> {
    let host = inquiry.host;
    let commands = inquiry.ignoring_gaps(|| UnitCommands::read(inquiry, unit));
    let mut writers = lines_of_each_process(unit, output);
    // A process whose last line came after the run has outlived the run.
    writers.retain(|lines| ending.covers(lines.last) && !is_writer_alive(host, lines.last));
    writers.sort_by_key(|lines| Reverse(lines.last.at));
    // A shell script can run one short command a thousand times, so each command is listed once.
    let mut seen_commands = FxHashSet::default();
    writers.retain(|Lines { last, .. }| seen_commands.insert((&last.name, &last.command)));

    let mut processes = Vec::new();
    for Lines { first, last } in writers.into_iter().take(PROCESS_LIMIT) {
        let Some(process) = ProcessRecord::from_log_line(host, last) else { continue };
        // What first logs during a stop may be anything that a stop command runs.
        let may_be_of_stop = first.at >= ending.began_at && !commands.at_stop.is_empty();
        if !may_be_of_stop || runs_any(&process, &commands.main) {
            processes.push(process);
        }
    }
    for (pid, name) in &ending.killed_processes {
        let is_alive = ending.is_in_this_boot && has_run_since(host, *pid, ending.began_at);
        if !is_alive && processes.iter().all(|process| process.pid != *pid) {
            processes.push(ProcessRecord::from_name(*pid, name));
        }
    }
    processes.retain(|process| {
        let is_stop_command =
            runs_any(process, &commands.at_stop) && !runs_any(process, &commands.main);
        !is_stop_command
            && !moved.contains(&process.pid)
            && !ending.survivors.contains(&process.pid)
    });
    processes
}

/// The commands of a service as it is configured now.
#[derive(Default)]
struct UnitCommands<'h> {
    main: Vec<&'h Exec>,
    at_stop: Vec<&'h Exec>,
}

impl<'h> UnitCommands<'h> {
    fn read(inquiry: &Inquiry<'h>, unit: &UnitId) -> Self {
        let mut commands = Self::default();
        if unit.kind() == UnitKind::Service
            && let Some(stop) = inquiry.stop_settings(unit)
        {
            commands.at_stop.extend(stop.exec_stop.iter().chain(&stop.exec_stop_post));
        }
        if !commands.at_stop.is_empty()
            && let Some(start) = inquiry.start_settings(unit)
        {
            commands.main.extend(&start.exec_start);
        }
        commands
    }
}

/// Returns whether the kernel's name for the process is that of one of the commands.
fn runs_any(process: &ProcessRecord, commands: &[&Exec]) -> bool {
    commands.iter().any(|exec| {
        let name = file_name(exec.path.bytes());
        process.name.as_ref().map(String::as_bytes) == Some(&name[..name.len().min(COMM_LIMIT)])
    })
}

/// Returns whether a process with this PID has been running since before `at`.
fn has_run_since(host: &Host, pid: Pid, at: u64) -> bool {
    let age_needed = u128::from(host.clock.real.saturating_sub(at));
    let stat = host.process(pid).filter(|process| process.is_member()).and_then(|it| it.stat.get());
    stat.is_some_and(|stat| host.age(stat).as_micros() >= age_needed)
}

/// Returns the lines of each of the unit's processes that journald could name, by PID.
fn lines_of_each_process<'e>(
    unit: &UnitId,
    output: impl Iterator<Item = &'e JournalEntry>,
) -> Vec<Lines<'e>> {
    let mut by_pid: BTreeMap<Pid, Lines> = BTreeMap::new();
    for line in output.filter(|line| line.unit.as_ref() == Some(unit) && line.name.is_some()) {
        let Some(pid) = line.pid else {
            continue;
        };
        let lines = by_pid.entry(pid).or_insert(Lines { first: line, last: line });
        if line.at >= lines.last.at {
            lines.last = line;
        } else if line.at < lines.first.at {
            lines.first = line;
        }
    }
    by_pid.into_values().collect()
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
