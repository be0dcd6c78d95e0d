//! Writes the journal entry with which `unitscope watch` reports the end of a unit's run.
//!
//! The entry has a message for people and a JSON record for `unitscope why`. An argument can be a
//! password, so neither holds a command's arguments. Those go to a store that only root can read.
//!
//! A *stray* is an orphan, which no longer descends from its service's main process, or a leftover,
//! which remains from an earlier run. The entry's message calls both kinds orphans.

use std::time::Instant;

use super::known_processes::EndedRun;
use super::rate_limit::{EntrySummary, RateLimit};
use crate::collect::liveness::is_alive;
use crate::collect::read_clock;
use crate::host::{Host, UnitId};
use crate::store::journal_record::{JournalRecord, ProcessRecord, Requester};
use crate::store::{command_lines, journal, own_entry};
use crate::text::{io_error_text, words};
use crate::why::manager_message::CommandExit;
use crate::why::runs::RunEnding;
use crate::why::{SECOND, wording};

/// The most bytes of processes in one record. One datagram holds this much beside the message.
const RECORD_LIMIT: usize = 150_000;
/// The most characters in an entry's message.
const MESSAGE_LIMIT: usize = 8000;
/// A stray counts as a daemon once it is this old, in microseconds. The loss of a daemon is exempt
/// from the rate limit, and its command line is among the last to be pruned.
const DAEMON_AGE: u64 = 5 * SECOND;

/// All that `watch` has learnt about the end of one run.
pub struct RunReport {
    pub run: EndedRun,
    /// When the main process exited, or else when the end was noticed, in microseconds since the
    /// epoch.
    pub ended_at: u64,
    /// How the main process ended: `(true, signal)` if it was killed, and else `(false, status)`.
    pub main_exit: Option<(bool, i32)>,
    /// Whether a job was queued for the unit while the main process was still running.
    pub had_job: bool,
    /// The user and the command that asked for that job, if the command was seen.
    pub requester: Option<Requester>,
}

/// Writes the entry for a run, unless the run's end is routine or the rate limit forbids it.
/// `print` gets the message for the operator.
pub fn write(
    host: &Host,
    report: &RunReport,
    rate_limit: &mut RateLimit,
    now: Instant,
    print: &dyn Fn(&str),
) {
    let run = &report.run;
    let time_since_boot = read_clock().boot;
    let lost_processes: Vec<&ProcessRecord> =
        run.processes.iter().filter(|process| !is_alive(process.id())).collect();
    let has_lost_daemon = lost_processes.iter().any(|process| {
        let started_at = process.start_time.saturating_mul(host.micros_per_tick());
        process.is_orphan_or_leftover && time_since_boot.saturating_sub(started_at) >= DAEMON_AGE
    });
    let record = build_record(report, &lost_processes);

    // Oneshot services and login sessions end all the time, and that alone is not worth an entry.
    let has_lost_stray = record.ended.iter().any(|process| process.is_orphan_or_leftover);
    if !run.is_long_running_service && record.requester.is_none() && !has_lost_stray {
        return;
    }
    let summary = EntrySummary { had_job: report.had_job, has_lost_daemon };
    let Some(held_back_count) = rate_limit.admit(&run.unit, summary, now) else {
        return;
    };

    let message = message(report, &record.without_arguments(), held_back_count);
    // The entry is still worth sending if the whole record cannot be stored.
    let stored = command_lines::save(&[record.to_json()], has_lost_daemon);
    let reference = stored
        .ok()
        .and_then(|mut references| references.pop())
        .unwrap_or_else(|| command_lines::NOT_STORED.into());
    send(&message, &run.unit, &record, reference, print);
}

/// Returns the record for a run, with as many of its lost processes as fit.
fn build_record(report: &RunReport, lost_processes: &[&ProcessRecord]) -> JournalRecord {
    let mut record = JournalRecord {
        ended_at: Some(report.ended_at),
        requester: report.requester.clone(),
        main_exit: report.main_exit,
        ..JournalRecord::default()
    };
    let mut free_bytes = RECORD_LIMIT;
    for &process in lost_processes {
        let size = serde_json::to_string(process).map_or(0, |json| json.len());
        if size <= free_bytes {
            free_bytes -= size;
            record.ended.push(process.clone());
        } else {
            record.omitted_count += 1;
        }
    }
    record
}

/// Sends the entry to the journal and prints its message. `reference` leads to the whole record in
/// the store of command lines.
fn send(
    message: &str,
    unit: &UnitId,
    record: &JournalRecord,
    reference: String,
    print: &dyn Fn(&str),
) {
    match journal::send(&own_entry::run_ended_fields(message, unit, record, reference)) {
        // Under systemd the output goes to the journal too, which would have the message twice.
        Ok(()) if std::env::var_os("JOURNAL_STREAM").is_some() => {}
        Ok(()) => print(message),
        Err(error) => print(&format!("{message} (not in the journal: {})", io_error_text(&error))),
    }
}

/// Returns the entry's message. `record` must be without arguments, since the message quotes it.
fn message(report: &RunReport, record: &JournalRecord, held_back_count: usize) -> String {
    let cause = match &record.requester {
        Some(requester) => {
            let ancestors: Vec<String> = requester
                .ancestors
                .iter()
                .map(|(name, pid, _)| format!(", run by {name} ({pid})"))
                .collect();
            format!("asked by {}{}", wording::describe_requester(requester), ancestors.concat())
        }
        None if report.had_job => "whoever asked was not seen".into(),
        None => {
            let exit = record
                .main_exit
                .map(|(was_killed, status)| CommandExit::main_process(was_killed, status));
            wording::describe_ending(&RunEnding { exit, ..RunEnding::default() })
        }
    };

    let orphans = record.ended.iter().filter(|process| process.is_orphan_or_leftover);
    let orphans: Vec<String> = orphans.map(wording::describe_process).collect();
    let losses = if orphans.is_empty() {
        "No orphan was lost".into()
    } else {
        format!("Lost: {}", orphans.join("; "))
    };

    let held_back = match held_back_count {
        0 => String::new(),
        count => format!(" {count} earlier ends came too fast to be recorded."),
    };
    let unit = &report.run.unit;
    words::truncate(&format!("A run of {unit} ended: {cause}. {losses}.{held_back}"), MESSAGE_LIMIT)
}
