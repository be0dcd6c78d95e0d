//! Finds what unitscope itself wrote to the journal about the end of a unit's run.
//!
//! The service `unitscope watch` writes one record for each ending. An *action*, such as
//! `unitscope restart`, writes one record for each process that it saw end, once its job is over.
//! Neither has an ID in common with systemd's messages, so the records are matched by unit and by
//! time. Times are microseconds since the epoch.

use rustc_hash::FxHashSet;

use super::manager_message::ManagerMessage;
use super::runs::RunEnding;
use super::{MILLISECOND, SECOND};
use crate::host::{JournalEntry, Pid, UnitId};
use crate::store::journal_record::{JournalRecord, ProcessRecord, Requester, RescuedProcess};
use crate::store::own_entry::{self, OwnEntryKind};

/// An action's entry about a request can get to the journal this much later than systemd's first
/// message about the job.
pub const REQUEST_ENTRY_LAG: u64 = 100 * MILLISECOND;

/// The processes that were moved out of one run.
#[derive(Default)]
pub struct Moves {
    /// The topmost process of each tree.
    pub roots: Vec<RescuedProcess>,
    pub pids: Vec<Pid>,
}

/// Returns the entries of this kind that unitscope wrote about the unit.
fn own_entries<'e>(
    kind: OwnEntryKind,
    unit: &UnitId,
    entries: &'e [JournalEntry],
) -> impl Iterator<Item = &'e JournalEntry> {
    (entries.iter()).filter(move |entry| {
        own_entry::kind(entry) == Some(kind) && own_entry::is_about(entry, unit)
    })
}

/// Returns the record of `watch` that is nearest to the ending, if one is within a second of it. A
/// record that is spread over several entries is put together again.
pub fn watch_record(
    unit: &UnitId,
    ending: &RunEnding,
    entries: &[JournalEntry],
) -> Option<JournalRecord> {
    let mut records: Vec<JournalRecord> = own_entries(OwnEntryKind::RunEnded, unit, entries)
        .filter(|entry| entry.at >= ending.began_at)
        .filter_map(own_entry::record)
        .filter(|record| distance(record, ending).is_some_and(|distance| distance < SECOND))
        .collect();
    records.sort_by_key(|record| distance(record, ending));
    let mut records = records.into_iter();
    let mut whole = records.next()?;
    for part in records.filter(|part| part.ended_at == whole.ended_at) {
        // Two recorders that run at once write the same processes.
        let known: FxHashSet<Pid> = whole.ended.iter().map(|process| process.pid).collect();
        whole.ended.extend(part.ended.into_iter().filter(|process| !known.contains(&process.pid)));
    }
    Some(whole)
}

/// Returns the units in whose endings `watch` has recorded the main process of this ending.
pub fn units_that_took_along(
    unit: &UnitId,
    ending: &RunEnding,
    period: &[JournalEntry],
) -> Vec<UnitId> {
    let Some(own) = watch_record(unit, ending, period) else {
        return Vec::new();
    };
    let is_same = |other: &ProcessRecord| {
        other.is_foreign && own.ended.iter().any(|it| it.id() == other.id())
    };
    let entries = period.iter().filter(|entry| {
        own_entry::record(entry).is_some_and(|record| record.ended.iter().any(is_same))
    });
    entries.filter_map(own_entry::unit).filter(|other| other != unit).collect()
}

/// Returns who asked for the start that began at this time, if `watch` saw the command.
pub fn start_requester(
    unit: &UnitId,
    began_at: u64,
    entries: &[JournalEntry],
) -> Option<Requester> {
    let mut records =
        own_entries(OwnEntryKind::StartedAgain, unit, entries).filter_map(own_entry::record);
    records
        .find(|record| record.ended_at.is_some_and(|at| at.abs_diff(began_at) < SECOND))?
        .requester
}

/// Returns the processes that unitscope moved out of the unit during the run with this ending.
pub fn moves_during_run(unit: &UnitId, ending: &RunEnding, entries: &[JournalEntry]) -> Moves {
    let is_start = |entry: &&JournalEntry| {
        entry.at < ending.began_at
            && entry.is_about(unit)
            && ManagerMessage::parse(entry) == Some(ManagerMessage::Started)
    };
    let started_at = ending.run_started_at.or_else(|| Some(entries.iter().rfind(is_start)?.at));
    let mut moves = Moves::default();
    for entry in own_entries(OwnEntryKind::Moved, unit, entries) {
        let is_same_boot = entry.monotonic.is_some() == ending.is_in_this_boot;
        if is_same_boot && (started_at.unwrap_or(0)..=ending.ended_at).contains(&entry.at) {
            moves.roots.extend(own_entry::record(entry).into_iter().flat_map(|it| it.rescued));
            moves.pids.extend(own_entry::pids(entry));
        }
    }
    moves
}

/// Returns how long before or after the ending the record's time is, or 0 if that time is during
/// the ending. A record without a time gives `None`.
fn distance(record: &JournalRecord, ending: &RunEnding) -> Option<u64> {
    let recorded_at = record.ended_at?;
    let time_before = ending.began_at.saturating_sub(recorded_at);
    let time_after = recorded_at.saturating_sub(ending.ended_at);
    Some(time_before.max(time_after))
}

/// Returns the unit's processes that an action saw end with this run, and the daemons of other
/// units that ended in an action on this unit.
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
    let mut processes = Vec::new();
    for entry in process_entries {
        let ended = own_entry::record(entry).into_iter().flat_map(|record| record.ended);
        processes.extend(ended.filter(|process| {
            process.unit == unit_name || (process.is_foreign && own_entry::is_about(entry, unit))
        }));
    }
    processes
}
