//! Picks the endings for `unitscope why` without an argument: what has ended on this host lately.
//!
//! Most endings on a host are routine, such as those of timers' jobs and of logins. They are left
//! out unless the recorder saw them take a process along.

use std::collections::BTreeMap;

use super::event::EndEvent;
use super::runs::{EndKind, RunEnding};
use super::search::EndingSearch;
use super::unit_endings::{self, Candidate, last_seen_running_before_boot};
use super::{SECOND, logged_runs};
use crate::host::{JournalEntry, JournalTopic, Manager, ServiceResult, UnitId, UnitKind};
use crate::store::own_entry;

/// The most endings of one unit that are listed, so that a crash loop hides no other unit.
const ENDINGS_PER_UNIT: usize = 3;
/// An instance of a template that exits cleanly within this time has usually served one connection.
const SHORT_RUN: u64 = 600 * SECOND;

/// Returns the endings that are worth listing, in no particular order.
pub fn candidates(search: &EndingSearch) -> Vec<Candidate> {
    let inquiry = search.inquiry;
    let mut by_unit: BTreeMap<UnitId, Vec<JournalEntry>> = BTreeMap::new();
    let since = search.since;
    let by_root = JournalTopic::SystemUnits { since };
    let has_host_crashed = UnitId::new(Manager::System, "basic.target").is_some_and(|target| {
        last_seen_running_before_boot(&target, inquiry.journal_entries(by_root.clone())).is_some()
    });
    for entry in search.entries_of_all_managers(by_root, JournalTopic::UserUnits { since }) {
        for unit in entry.subjects().chain(own_entry::unit(entry)) {
            if matches!(unit.kind(), UnitKind::Service | UnitKind::Scope)
                && !unit.name().starts_with("unitscope-")
            {
                by_unit.entry(unit).or_default().push(entry.clone());
            }
        }
    }

    let mut candidates = Vec::new();
    for (unit, mut entries) in by_unit {
        entries.sort_by_key(|entry| entry.at);
        // This spares systemd the questions about the many units that have only started.
        let has_own_entry = entries.iter().any(own_entry::is_trusted);
        let logged = logged_runs::endings(&unit, &entries);
        let was_cut_off =
            has_host_crashed && last_seen_running_before_boot(&unit, &entries).is_some();
        if !has_own_entry && !was_cut_off && logged.iter().all(|ending| is_routine(&unit, ending)) {
            continue;
        }
        let newest_first = unit_endings::list(inquiry, &unit, &entries).into_iter().rev();
        let notable = newest_first.filter(|candidate| {
            // A clean shutdown leaves a few units running, such as journald.
            (was_cut_off || !candidate.ending.was_cut_off_by_boot)
                && (!is_routine(&unit, &candidate.ending)
                    || unit_endings::has_taken_along(candidate, &entries))
        });
        candidates.extend(notable.take(most_per_unit(search)));
    }
    candidates
}

/// Drops each unit's older events from a list that is sorted newest first.
pub fn limit_per_unit(search: &EndingSearch, events: &mut Vec<EndEvent>) {
    let mut counts: BTreeMap<UnitId, usize> = BTreeMap::new();
    events.retain(|event| {
        let count = counts.entry(event.unit.clone()).or_default();
        *count += 1;
        *count <= most_per_unit(search)
    });
}

fn most_per_unit(search: &EndingSearch) -> usize {
    if search.since == 0 { ENDINGS_PER_UNIT } else { usize::MAX }
}

fn is_routine(unit: &UnitId, ending: &RunEnding) -> bool {
    let has_gone_well = matches!(ending.result, None | Some(ServiceResult::Success));
    let is_part_of_login = unit.is_login_session()
        || ["user@", "user-runtime-dir@", "getty@"].iter().any(|it| unit.name().starts_with(it));
    match ending.kind() {
        EndKind::Skipped => true,
        // The stops of an earlier boot are mostly those of its shutdown.
        EndKind::Stop => has_gone_well && (is_part_of_login || !ending.is_in_this_boot),
        EndKind::Exit => {
            let was_short =
                ending.run_started_at.is_some_and(|at| ending.ended_at < at + SHORT_RUN);
            let is_short_lived = ending.is_successful_oneshot()
                || is_part_of_login
                || (unit.is_instance() && was_short)
                || unit.stem().starts_with("run-")
                || (unit.kind() == UnitKind::Scope && !unit.name().starts_with("rescued-"));
            has_gone_well && is_short_lived
        }
        _ => false,
    }
}
