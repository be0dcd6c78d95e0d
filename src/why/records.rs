//! Finds what unitscope itself wrote to the journal about the end of a unit's run.
//!
//! The service `unitscope watch` writes one record for each ending. An *action*, such as
//! `unitscope restart`, writes one record for each process that it saw end, once its job is over.
//! Neither has an ID in common with systemd's messages, so the records are matched by unit and by
//! time. Times are microseconds since the epoch.

use super::runs::RunEnding;
use super::{MILLISECOND, SECOND};
use crate::host::{JournalEntry, UnitId};
use crate::store::journal_record::{JournalRecord, ProcessRecord};
use crate::store::own_entry::{self, OwnEntryKind};

/// An action's entry about a request can get to the journal this much later than systemd's first
/// message about the job.
pub const REQUEST_ENTRY_LAG: u64 = 100 * MILLISECOND;

/// Returns the record of `watch` that is nearest to the ending, if one is within a second of it.
pub fn watch_record(
    unit: &UnitId,
    ending: &RunEnding,
    entries: &[JournalEntry],
) -> Option<JournalRecord> {
    let watch_entries = entries.iter().filter(|entry| {
        entry.at >= ending.began_at
            && own_entry::kind(entry) == Some(OwnEntryKind::RunEnded)
            && own_entry::is_about(entry, unit)
    });
    watch_entries
        .filter_map(own_entry::record)
        .filter(|record| distance(record, ending).is_some_and(|distance| distance < SECOND))
        .min_by_key(|record| distance(record, ending))
}

/// Returns how long before or after the ending the record's time is, or 0 if that time is during
/// the ending. A record without a time gives `None`.
fn distance(record: &JournalRecord, ending: &RunEnding) -> Option<u64> {
    let recorded_at = record.ended_at?;
    let time_before = ending.began_at.saturating_sub(recorded_at);
    let time_after = recorded_at.saturating_sub(ending.ended_at);
    Some(time_before.max(time_after))
}

/// Returns the unit's processes that an action saw end with this run.
///
/// Only entries after the ending count. Such an entry must come from the unitscope process that
/// last asked for a job before the ending, or be written within two seconds of the ending.
pub fn ended_in_action(
    unit: &UnitId,
    ending: &RunEnding,
    entries: &[JournalEntry],
) -> Vec<ProcessRecord> {
    let request = entries.iter().rfind(|entry| {
        entry.at <= ending.began_at + REQUEST_ENTRY_LAG
            && own_entry::kind(entry).is_some_and(OwnEntryKind::is_job_request)
    });
    let process_entries = entries.iter().filter(|entry| {
        let is_from_requester = request.is_some_and(|request| request.pid == entry.pid);
        entry.at >= ending.ended_at
            && (is_from_requester || entry.at < ending.ended_at + 2 * SECOND)
            && own_entry::kind(entry) == Some(OwnEntryKind::ProcessEnded)
    });
    let unit_name = Some(unit.to_string());
    process_entries
        .filter_map(own_entry::record)
        .flat_map(|record| record.ended)
        .filter(|process| process.unit == unit_name)
        .collect()
}
