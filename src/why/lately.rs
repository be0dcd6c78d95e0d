//! Picks the endings for `unitscope why` without an argument: what has ended on this host lately.
//!
//! Most endings on a host are routine, such as those of timers' jobs and of logins. They are left
//! out unless the recorder saw them take a process along.

use std::collections::BTreeMap;

use super::logged_runs;
use super::runs::{EndKind, RunEnding};
use super::search::EndingSearch;
use super::unit_endings::{self, Candidate};
use crate::host::{JournalEntry, JournalTopic, ServiceResult, UnitId, UnitKind};
use crate::store::own_entry;

/// The most endings of one unit that are listed, so that a crash loop hides no other unit.
const ENDINGS_PER_UNIT: usize = 3;

/// Returns the endings that are worth listing, in no particular order.
pub fn candidates(search: &EndingSearch) -> Vec<Candidate> {
    let inquiry = search.inquiry;
    let mut by_unit: BTreeMap<UnitId, Vec<JournalEntry>> = BTreeMap::new();
    for entry in inquiry.journal_entries(JournalTopic::AllUnits { since: search.since }) {
        for unit in entry.subjects().chain(own_entry::unit(entry)) {
            if matches!(unit.kind(), UnitKind::Service | UnitKind::Scope)
                && !unit.name().starts_with("unitscope-")
            {
                by_unit.entry(unit).or_default().push(entry.clone());
            }
        }
    }

    let mut candidates = Vec::new();
    for (unit, entries) in by_unit {
        // This spares systemd the questions about the many units that have only started.
        let has_own_entry = entries.iter().any(own_entry::is_trusted);
        let logged = logged_runs::endings(&unit, &entries);
        if !has_own_entry && logged.iter().all(|ending| is_routine(&unit, ending)) {
            continue;
        }
        let newest_first = unit_endings::list(inquiry, &unit, &entries).into_iter().rev();
        let notable = newest_first.filter(|candidate| {
            !is_routine(&unit, &candidate.ending)
                || unit_endings::has_taken_along(candidate, &entries)
        });
        candidates.extend(notable.take(if search.since == 0 {
            ENDINGS_PER_UNIT
        } else {
            usize::MAX
        }));
    }
    candidates
}

fn is_routine(unit: &UnitId, ending: &RunEnding) -> bool {
    let has_gone_well = matches!(ending.result, None | Some(ServiceResult::Success));
    let is_part_of_login = unit.is_login_session()
        || ["user@", "user-runtime-dir@", "getty@"].iter().any(|it| unit.name().starts_with(it));
    match ending.kind() {
        EndKind::Skipped => true,
        // The stops of an earlier boot are mostly those of its shutdown.
        EndKind::Stop => has_gone_well && (is_part_of_login || !ending.is_in_this_boot),
        // An instance that exits cleanly has usually served one connection.
        EndKind::Exit => {
            let is_short_lived = ending.is_successful_oneshot()
                || unit.is_instance()
                || unit.stem().starts_with("run-")
                || (unit.kind() == UnitKind::Scope && !unit.name().starts_with("rescued-"));
            has_gone_well && is_short_lived
        }
        _ => false,
    }
}
