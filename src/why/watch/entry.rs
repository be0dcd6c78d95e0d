//! Writes the journal entries of `unitscope watch`, chiefly those about the end of a unit's run.
//!
//! An entry has a message for people and a JSON record for `unitscope why`. An argument can be a
//! password, so neither holds a command's arguments. Those go to a store that only root can read.

use super::report::RunReport;
use crate::host::{UnitId, UnitKind};
use crate::store::journal_record::{JournalRecord, ProcessRecord, Requester};
use crate::store::{command_lines, journal, own_entry};
use crate::text::{io_error_text, words};
use crate::why::manager_message::CommandExit;
use crate::why::runs::RunEnding;
use crate::why::wording;

/// The most bytes of processes in one entry. One datagram holds this much beside the message.
const RECORD_LIMIT: usize = 100_000;
/// The most entries for the end of one run. The record counts the processes that do not fit.
const ENTRY_LIMIT: usize = 30;
/// The most characters in an entry's message.
const MESSAGE_LIMIT: usize = 8000;

/// Writes the entries for the end of a run. With `has_loss`, their command lines are among the last
/// to be pruned. `print` gets the message for the operator.
pub fn write_end(report: &RunReport, has_loss: bool, print: &dyn Fn(&str)) {
    let processes = report.foreign.iter().chain(&report.run.processes);
    let mut parts = split_by_size(processes.map(|process| process.record.clone()));
    let dropped = parts.split_off(parts.len().min(ENTRY_LIMIT));
    let omitted_count = report.run.left_out.len() + dropped.iter().map(Vec::len).sum::<usize>();
    for ended in parts {
        let record = JournalRecord {
            ended_at: Some(report.ended_at()),
            requester: report.requester.clone(),
            main_exit: report.main_exit.map(|exit| (exit.was_killed, exit.status)),
            // A busy PID 1 can cost the recorder its signals, and a shutdown has a job for each
            // unit.
            had_job: report.had_job() || (report.is_shutdown && report.main_exit.is_none()),
            was_restarted: report.is_restarted,
            is_shutdown: report.is_shutdown,
            rescued: Vec::new(),
            ended,
            omitted_count,
        };
        let message = end_message(&report.unit, &record.without_arguments());
        let reference = store(&record, has_loss);
        let fields = own_entry::watch_fields(false, &message, &report.unit, &record, reference);
        send(&message, &fields, print);
    }
}

/// Writes the entry that says who started a unit again. `started_at` is in microseconds since the
/// epoch.
pub fn write_start(unit: &UnitId, started_at: u64, requester: Requester, print: &dyn Fn(&str)) {
    let record = JournalRecord {
        ended_at: Some(started_at),
        requester: Some(requester),
        ..JournalRecord::default()
    };
    let cause = describe_request(&record.without_arguments()).unwrap_or_default();
    let message = format!("{unit} was started again: {cause}.");
    let fields = own_entry::watch_fields(true, &message, unit, &record, store(&record, false));
    send(&message, &fields, print);
}

/// Writes the entry that counts the ends which the rate limit has held back.
pub fn write_held_back(unit_name: &str, count: usize, print: &dyn Fn(&str)) {
    let message = format!(
        "Runs of {unit_name} ended too often, so {count} of those ends were not recorded. None of \
         them took a daemon along."
    );
    send(&message, &[("MESSAGE", message.clone())], print);
}

/// Splits the processes into lists that each fit in one entry. There is always at least one list.
fn split_by_size(processes: impl Iterator<Item = ProcessRecord>) -> Vec<Vec<ProcessRecord>> {
    let (mut parts, mut current) = (Vec::new(), Vec::new());
    let mut size_so_far = 0;
    for process in processes {
        let size = serde_json::to_string(&process).map_or(0, |json| json.len());
        if size_so_far + size > RECORD_LIMIT && !current.is_empty() {
            parts.push(std::mem::take(&mut current));
            size_so_far = 0;
        }
        size_so_far += size;
        current.push(process);
    }
    parts.push(current);
    parts
}

/// Puts the whole record in the store of command lines, and returns the reference to it. An entry
/// is still worth sending if that fails.
fn store(record: &JournalRecord, has_loss: bool) -> String {
    let references = command_lines::save(&[record.to_json()], has_loss).ok();
    references.and_then(|mut it| it.pop()).unwrap_or_else(|| command_lines::NOT_STORED.into())
}

/// Sends an entry to the journal and prints its message.
fn send(message: &str, fields: &[(&str, String)], print: &dyn Fn(&str)) {
    match journal::send(fields) {
        // Under systemd the output goes to the journal too, which would have the message twice.
        Ok(()) if std::env::var_os("JOURNAL_STREAM").is_some() => {}
        Ok(()) => print(message),
        Err(error) => print(&format!("{message} (not in the journal: {})", io_error_text(&error))),
    }
}

fn describe_request(record: &JournalRecord) -> Option<String> {
    let requester = record.requester.as_ref()?;
    let mut parts = vec![format!("asked by {}", wording::describe_requester(requester))];
    parts.extend(requester.ancestors.iter().map(|(name, pid, _)| format!("run by {name} ({pid})")));
    Some(parts.join(", "))
}

/// Returns an entry's message. `record` must be without arguments, since the message quotes it.
fn end_message(unit: &UnitId, record: &JournalRecord) -> String {
    let cause = describe_request(record).unwrap_or_else(|| match record.main_exit {
        _ if record.is_shutdown => "the host is shutting down".into(),
        _ if record.had_job => "whoever asked was not seen".into(),
        Some((was_killed, status)) => {
            let exit = Some(CommandExit::main_process(was_killed, status));
            wording::describe_ending(&RunEnding { exit, ..RunEnding::default() })
        }
        None => "its processes have exited".into(),
    });
    let is_listed =
        |process: &&ProcessRecord| process.was_taken_along() || unit.kind() == UnitKind::Scope;
    let lost: Vec<String> =
        record.ended.iter().filter(is_listed).map(wording::describe_process).collect();
    let losses = match (lost.is_empty(), record.omitted_count) {
        (true, 0) => "No other daemon was seen to end".into(),
        (_, 0) => format!("Lost: {}", lost.join("; ")),
        (_, count) => format!("Lost, besides {count} more: {}", lost.join("; ")),
    };
    words::truncate(&format!("A run of {unit} ended: {cause}. {losses}."), MESSAGE_LIMIT)
}
