//! Lists the *endings* of one unit: the end of each of its runs.
//!
//! The journal is the main source, but it can be filtered, rotated or late, and systemd does not
//! log every end. So the *records* that `unitscope watch` writes and the unit's own properties fill
//! in what is missing. Times are microseconds since the epoch.

use super::manager_message::{ManagerMessage, Timeout};
use super::runs::{EndKind, RunEnding};
use super::{SECOND, logged_runs, records};
use crate::host::{ActiveState, JobType, JournalEntry, JournalTopic, Manager, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::store::journal_record::{JournalRecord, ProcessRecord};
use crate::store::own_entry::{self, OwnEntryKind};

/// The longest time from a request to the ending that it causes. A package upgrade can run this
/// long before it restarts a service.
pub const LOOK_BACK: u64 = 1800 * SECOND;
/// The longest time from an ending until the job that caused the ending has finished.
pub const LOOK_AHEAD: u64 = 600 * SECOND;

/// An ending that may become an event of the answer.
#[derive(Clone, PartialEq)]
pub struct Candidate {
    pub unit: UnitId,
    pub ending: RunEnding,
    /// Whether the journal has lost the ending, so that it comes from the unit's properties.
    pub is_from_unit_history: bool,
}

/// Returns what the unit's manager and unitscope have written about the unit. The entries begin
/// before `since`, so that a stop that was in progress at that time is seen whole.
pub fn entries_about<'h>(inquiry: &Inquiry<'h>, unit: &UnitId, since: u64) -> &'h [JournalEntry] {
    let since = since.saturating_sub(LOOK_BACK);
    inquiry.journal_entries(JournalTopic::AboutUnit { unit: unit.clone(), since })
}

/// Returns the unit's endings, oldest first. `entries` hold what was written about the unit.
pub fn list(inquiry: &Inquiry, unit: &UnitId, entries: &[JournalEntry]) -> Vec<Candidate> {
    let mut endings = logged_runs::endings(unit, entries);
    // The unit's properties only supplement the journal, so a failure to read them is no gap.
    let unlogged = inquiry.ignoring_gaps(|| {
        doubt_filtered_endings(inquiry, unit, &mut endings);
        add_recorded_endings(unit, entries, &mut endings);
        endings.extend(ending_cut_off_by_boot(inquiry, unit, entries, &endings));
        endings.sort_by_key(|ending| ending.ended_at);
        match RunEnding::from_unit_history(inquiry, unit) {
            Some(from_history) => merge_last_ending(&mut endings, from_history),
            None => unlogged_ending_of_running_unit(inquiry, unit, entries),
        }
    });
    let logged = endings.into_iter().map(|ending| (ending, false));
    (logged.chain(unlogged.map(|ending| (ending, true))))
        .map(|(ending, is_from_unit_history)| Candidate {
            unit: unit.clone(),
            ending,
            is_from_unit_history,
        })
        .collect()
}

/// Returns whether the ending is that of a oneshot's run which went well and took no process along.
pub fn is_routine(candidate: &Candidate, entries: &[JournalEntry]) -> bool {
    candidate.ending.is_successful_oneshot() && !has_taken_along(candidate, entries)
}

/// Returns whether `watch` saw the ending take along a process that was no part of the run.
pub fn has_taken_along(
    Candidate { unit, ending, .. }: &Candidate,
    entries: &[JournalEntry],
) -> bool {
    let record = records::watch_record(unit, ending, entries);
    record.is_some_and(|record| record.ended.iter().any(ProcessRecord::was_taken_along))
}

/// Marks the endings that a stop job may have caused although none is logged.
///
/// LogLevelMax= and similar settings drop the messages about jobs, and keep those about failures.
/// Such a filter shows in a later start that is known to have happened, and is not logged.
fn doubt_filtered_endings(inquiry: &Inquiry, unit: &UnitId, endings: &mut [RunEnding]) {
    let is_up = inquiry.state(unit).is_some_and(|state| state.active.is_up());
    let mut has_run_again = is_up;
    for ending in endings.iter_mut().rev() {
        let may_have_been_stopped = match ending.kind() {
            EndKind::Exit | EndKind::Killed => ending.failed_start.is_none(),
            EndKind::Timeout => matches!(ending.timeout, Some(Timeout::Stop { .. })),
            _ => false,
        };
        ending.is_cause_unknown |= may_have_been_stopped
            && has_run_again
            && ending.next_start_at.is_none()
            && !ending.was_auto_restarted;
        has_run_again |= ending.exit.is_some() || ending.timeout.is_some();
    }
}

/// Corrects the endings by the records of `watch`, and adds those that only `watch` saw.
fn add_recorded_endings(unit: &UnitId, entries: &[JournalEntry], endings: &mut Vec<RunEnding>) {
    let watch_entries = entries.iter().filter(|entry| {
        own_entry::kind(entry) == Some(OwnEntryKind::RunEnded) && own_entry::is_about(entry, unit)
    });
    let records: Vec<(&JournalEntry, u64, JournalRecord)> = watch_entries
        .filter_map(|entry| {
            let record = own_entry::record(entry)?;
            Some((entry, record.ended_at?, record))
        })
        .collect();
    let holds = |ending: &RunEnding, at: u64| {
        let earliest = match ending.run_started_at {
            Some(started_at) if ending.is_implied_by_restart => started_at,
            _ => ending.began_at.saturating_sub(SECOND),
        };
        (earliest..=ending.ended_at + SECOND).contains(&at)
    };
    for &(entry, at, ref record) in &records {
        // systemd logs no clean exit, so its first line can come long after the main process went.
        let is_logged_late = |ending: &RunEnding| {
            ending.job.is_none()
                && ending.run_started_at.is_none_or(|started_at| started_at <= at)
                && (at..at + LOOK_AHEAD).contains(&ending.began_at)
                && !records.iter().any(|(_, other_at, _)| holds(ending, *other_at))
        };
        let known = (endings.iter().position(|ending| holds(ending, at)))
            .or_else(|| endings.iter().position(is_logged_late).filter(|_| !record.had_job));
        let index = known.unwrap_or_else(|| {
            let is_in_this_boot = entry.monotonic.is_some();
            let unlogged =
                RunEnding { is_in_this_boot, is_cause_unknown: true, ..RunEnding::default() };
            endings.push(RunEnding { began_at: at, ended_at: at, ..unlogged });
            endings.len() - 1
        });
        let ending = &mut endings[index];
        if !holds(ending, at) {
            ending.began_at = at;
        }
        if std::mem::take(&mut ending.is_implied_by_restart) {
            (ending.began_at, ending.ended_at) = (at, at);
        }
        if std::mem::take(&mut ending.is_cause_unknown) && record.had_job {
            ending.job = Some(if record.was_restarted { JobType::Restart } else { JobType::Stop });
        }
    }
}

/// Returns the time of the unit's last message before this boot, if that message says that the unit
/// is running.
pub fn last_seen_running_before_boot(unit: &UnitId, entries: &[JournalEntry]) -> Option<u64> {
    // A user's manager logs no clean exit, so its silence shows nothing.
    let mut earlier = entries.iter().rev().filter(|entry| {
        entry.monotonic.is_none() && unit.manager == Manager::System && entry.is_about(unit)
    });
    let (message, at) =
        earlier.find_map(|entry| Some((ManagerMessage::parse(entry)?, entry.at)))?;
    matches!(message, ManagerMessage::Started | ManagerMessage::Reloaded).then_some(at)
}

/// Returns the end of a daemon's run that began in an earlier boot and has no ending in `endings`.
/// The time of that end is unknown, so the time of this boot stands in for it.
fn ending_cut_off_by_boot(
    inquiry: &Inquiry,
    unit: &UnitId,
    entries: &[JournalEntry],
    endings: &[RunEnding],
) -> Option<RunEnding> {
    let seen_at = last_seen_running_before_boot(unit, entries)?;
    let is_ended = |it: &RunEnding| !it.is_in_this_boot && it.ended_at + SECOND > seen_at;
    if unit.kind() != UnitKind::Service
        || endings.iter().any(|ending| {
            is_ended(ending)
                && !ending.has_outlived_oom_kill()
                && ending.up_again_at != Some(seen_at)
        })
        || inquiry.stop_settings(unit).is_some_and(|settings| !settings.is_daemon())
    {
        return None;
    }
    let booted_at = inquiry.host.clock.to_real(0).max(seen_at);
    let first_start = entries.iter().find(|entry| {
        entry.monotonic.is_some()
            && entry.is_about(unit)
            && ManagerMessage::parse(entry) == Some(ManagerMessage::Started)
    });
    Some(RunEnding {
        run_started_at: Some(seen_at),
        began_at: booted_at,
        ended_at: booted_at,
        is_cause_unknown: true,
        was_cut_off_by_boot: true,
        next_start_at: first_start.map(|entry| entry.at),
        up_again_at: first_start.map(|entry| entry.at),
        ..RunEnding::default()
    })
}

/// Adds what the properties of a stopped unit say about its last ending to the same ending from the
/// journal. Returns the ending if the journal lacks it.
fn merge_last_ending(endings: &mut [RunEnding], from_history: RunEnding) -> Option<RunEnding> {
    let Some(last) = endings.last_mut() else {
        return Some(from_history);
    };
    // The two times disagree if the clock has been set since, but the run's ID still matches.
    let has_same_id = last.invocation.is_some() && last.invocation == from_history.invocation;
    // A record of `watch` has no ID, and has the time of the main process's exit.
    let is_recorded_in_run = last.run_started_at.is_none()
        && last.result.is_none()
        && !last.was_out_of_memory
        && from_history
            .run_started_at
            .is_some_and(|at| (at..from_history.ended_at).contains(&last.ended_at));
    let is_same_run = has_same_id || is_recorded_in_run;
    let last_time = last.cancelling_stop.as_deref().unwrap_or(last).ended_at;
    if !is_same_run && last_time + SECOND <= from_history.ended_at {
        return Some(from_history);
    }
    if last.job.is_some() || (!is_same_run && from_history.ended_at + SECOND <= last.ended_at) {
        return None;
    }

    if last.exit == from_history.exit {
        last.exec = from_history.exec;
    }
    // systemd does not log a clean exit, and it counts a death by SIGTERM as clean.
    if last.exit.is_none() && last.kind() == EndKind::Exit {
        last.exit = from_history.exit;
    }
    // Where not even the start is logged, a filter may have dropped the stop job too.
    let has_failed_in_stop = matches!(last.timeout, Some(Timeout::Stop { .. }))
        || (last.timeout.is_none()
            && last.exit.as_ref().is_some_and(|exit| exit.setting.is_none()));
    if last.run_started_at.is_none() && last.cancelling_stop.is_none() && has_failed_in_stop {
        last.job = from_history.job;
    }
    None
}

/// Returns the end of an earlier run of a running unit, if systemd remembers one that the journal
/// lacks.
fn unlogged_ending_of_running_unit(
    inquiry: &Inquiry,
    unit: &UnitId,
    entries: &[JournalEntry],
) -> Option<RunEnding> {
    inquiry.state(unit).filter(|state| state.active != ActiveState::Deactivating)?;
    let history = inquiry.history(unit).filter(|history| history.left_active_at > 0)?;
    let is_logged = entries.iter().any(|entry| {
        let is_about_end = match ManagerMessage::parse(entry) {
            Some(
                ManagerMessage::Starting
                | ManagerMessage::Started
                | ManagerMessage::Reloading
                | ManagerMessage::Reloaded,
            ) => false,
            Some(_) => entry.is_about(unit),
            None => {
                own_entry::kind(entry) == Some(OwnEntryKind::RunEnded)
                    && own_entry::is_about(entry, unit)
            }
        };
        is_about_end && entry.monotonic.is_some_and(|at| at + SECOND / 10 >= history.left_active_at)
    });
    if is_logged {
        return None;
    }
    let at = inquiry.host.clock.to_real(history.left_active_at);
    Some(RunEnding {
        began_at: at,
        ended_at: at,
        is_in_this_boot: true,
        is_cause_unknown: true,
        // A requested start clears the counter.
        was_auto_restarted: history.restarts > Some(0),
        ..RunEnding::default()
    })
}
