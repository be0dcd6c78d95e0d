//! Picks and formats the few log lines that a report shows to explain a failure.
//!
//! A *run* is one start of a unit, until its stop.

use super::runs::RunEnding;
use crate::host::{JournalEntry, JournalTopic, UnitId};
use crate::query::Inquiry;
use crate::text::words;

/// The most characters of a log line that a report shows.
const LINE_LIMIT: usize = 400;

/// Formats an entry as `nginx[812]: text`, or returns `None` if the entry has no message. The name
/// is the kernel's name for the writer, since a writer can choose any syslog identifier.
pub fn format_line(entry: &JournalEntry) -> Option<String> {
    let name = entry.name.as_ref().map_or_else(|| "?".into(), ToString::to_string);
    let pid = entry.pid.map(|pid| format!("[{pid}]")).unwrap_or_default();
    Some(format!("{name}{pid}: {}", entry.message.as_ref()?))
}

/// Returns the last `count` lines that the unit's processes wrote in the run with this ending,
/// oldest first.
pub fn last_lines_of_run(
    unit: &UnitId,
    entries: &[JournalEntry],
    ending: &RunEnding,
    count: usize,
) -> Vec<String> {
    let of_run =
        entries.iter().filter(|entry| entry.unit.as_ref() == Some(unit) && ending.covers(entry));
    let mut lines: Vec<String> = of_run.rev().filter_map(format_short_line).take(count).collect();
    lines.reverse();
    lines
}

/// Returns the last few lines that the unit wrote, or that its manager wrote about it, at `start`
/// or later. `start` is in microseconds since the epoch.
pub fn lines_since(inquiry: &Inquiry, unit: &UnitId, start: u64) -> Vec<String> {
    let entries = inquiry.journal_entries(JournalTopic::Tail(unit.clone())).iter();
    entries
        .filter(|entry| entry.at >= start && entry.is_from_or_about(unit))
        .filter_map(format_short_line)
        .collect()
}

fn format_short_line(entry: &JournalEntry) -> Option<String> {
    Some(words::truncate(&format_line(entry)?, LINE_LIMIT))
}
