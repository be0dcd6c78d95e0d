//! Explains one *ending*, which is the end of one run of a unit, for `unitscope why`: through which
//! units the job arrived, who asked for the job, and which processes were lost.
//!
//! The service `unitscope watch`, and *actions* such as `unitscope restart`, write records to the
//! journal when they see a run end. Such a record is preferred. The rest is inferred from the
//! journal's entries around the ending. Times are microseconds since the epoch.

use super::dependency_chain::{self, DependencyLink};
use super::manager_message::CommandExit;
use super::runs::{EndKind, RunEnding};
use super::search::{self, Candidate, EndingSearch, LOOK_AHEAD, LOOK_BACK};
use super::{SECOND, ended_processes, log, records, requesters};
use crate::host::{JournalEntry, JournalExcerpt, JournalTopic, UnitId};
use crate::query::Inquiry;
use crate::store::journal_record::{ProcessRecord, Requester};

/// How many of the run's last log lines an event shows.
const LOG_LINES: usize = 10;

/// How far before an ending to read when something floods the journal. This is just enough to hold
/// a command that asked for the job.
const NARROW_LOOK_BACK: u64 = requesters::REQUEST_WINDOW + SECOND;
/// How far after an ending to read when something floods the journal.
const NARROW_LOOK_AHEAD: u64 = 100 * SECOND;

/// The end of one run, with its causes and its losses.
#[derive(Clone, Debug, PartialEq)]
pub struct EndEvent {
    pub unit: UnitId,
    pub ending: RunEnding,
    /// Whether only `ended_processes` ended, through unitscope's signal, and not the unit's run.
    pub has_unit_kept_running: bool,
    /// Whether the journal has lost the ending, so that it comes from the unit's properties.
    pub is_from_unit_history: bool,
    /// The units through which the job or the failure reached `unit`, nearest first.
    pub chain: Vec<DependencyLink>,
    pub requester: Option<Requester>,
    /// What else was going on, in words, if a job ended the run and its requester is unknown.
    pub concurrent_activity: Vec<String>,
    /// Whether unitscope saw the run end, so that `ended_processes` is recorded and not inferred.
    pub is_recorded: bool,
    /// The processes that ended. Those that match the query come first, and then the strays:
    /// orphans that no longer descended from the main process, and leftovers of earlier runs.
    pub ended_processes: Vec<ProcessRecord>,
    /// How many more processes ended, for which the record had no room.
    pub omitted_count: usize,
    /// The last lines that the unit's processes logged in the run.
    pub log: Vec<String>,
}

impl EndEvent {
    /// Returns whether a complete record shows that no process with this name or PID ended.
    pub fn is_known_to_have_spared(&self, subject: &str) -> bool {
        self.is_recorded
            && self.omitted_count == 0
            && !self.ended_processes.iter().any(|process| process.matches_name(subject))
    }
}

/// Returns the event for one candidate, which is an ending that the search has found.
///
/// `all_candidates`, newest first, lets the events of one answer share their reads of the journal.
/// If the query is about a program, `last_lines` holds the last log line of each of its vanished
/// processes. Those lines are used besides the unit's output to infer which processes ended.
pub fn explain(
    search: &EndingSearch,
    candidate: &Candidate,
    all_candidates: &[Candidate],
    last_lines: &[&JournalEntry],
) -> EndEvent {
    let inquiry = search.inquiry;
    let unit = &candidate.unit;
    let unit_entries = search.entries_about(unit);
    let period = surrounding_entries(inquiry, candidate, all_candidates);
    let output = unit_output(inquiry, candidate, all_candidates);

    let mut ending = candidate.ending.clone();
    let watch_record = records::watch_record(unit, &ending, unit_entries);
    // systemd does not log a clean exit, but `watch` has learnt of it over D-Bus.
    if let Some((was_killed, status)) = watch_record.as_ref().and_then(|record| record.main_exit)
        && ending.kind() == EndKind::Exit
    {
        ending.exit.get_or_insert(CommandExit::main_process(was_killed, status));
    }

    let chain = dependency_chain::trace(inquiry, unit, &ending, period);
    let requester = watch_record
        .as_ref()
        .and_then(|record| record.requester.clone())
        .or_else(|| requesters::find(inquiry, unit, &ending, &chain, period))
        .map(|requester| requesters::with_timer(inquiry, requester));
    let concurrent_activity = if requester.is_none() && ending.job.is_some() {
        requesters::concurrent_activity(inquiry, unit, &ending, period)
    } else {
        Vec::new()
    };

    // An action's records are matched largely by time. So they are believed only if a job ended the
    // run, and it is certain who asked for that job.
    let ended_in_action = records::ended_in_action(unit, &ending, period);
    let was_ended_by_action = ending.job.is_some()
        && !ended_in_action.is_empty()
        && requester.as_ref().is_some_and(|requester| requester.is_certain);
    let is_recorded = was_ended_by_action || watch_record.is_some();
    let omitted_count = watch_record.as_ref().map_or(0, |record| record.omitted_count);
    let mut ended_processes = if was_ended_by_action {
        ended_in_action
    } else if let Some(record) = watch_record {
        record.ended
    } else {
        let lines = output.iter().chain(last_lines.iter().copied());
        ended_processes::infer(inquiry.host, unit, &ending, lines)
    };
    ended_processes.sort_by_key(|process| {
        (!process.matches_name(search.subject), !process.is_orphan_or_leftover)
    });

    EndEvent {
        unit: unit.clone(),
        log: log::last_lines_of_run(unit, output, &ending, LOG_LINES),
        ending,
        has_unit_kept_running: false,
        is_from_unit_history: candidate.is_from_unit_history,
        chain,
        requester,
        concurrent_activity,
        is_recorded,
        ended_processes,
        omitted_count,
    }
}

/// Returns what the manager, sudo, cron and unitscope wrote around an ending. Endings that are
/// close together get the same period, so that they share one read.
fn surrounding_entries<'h>(
    inquiry: &Inquiry<'h>,
    candidate: &Candidate,
    all_candidates: &[Candidate],
) -> &'h [JournalEntry] {
    let ending = &candidate.ending;
    let mut from = ending.began_at;
    let mut to = ending.ended_at;
    // The pass in each direction lets the period grow over a whole series of endings.
    for neighbour in all_candidates.iter().chain(all_candidates.iter().rev()) {
        if neighbour.ending.began_at <= to + LOOK_BACK
            && from <= neighbour.ending.ended_at + LOOK_BACK
        {
            from = from.min(neighbour.ending.began_at);
            to = to.max(neighbour.ending.ended_at);
        }
    }

    let manager = candidate.unit.manager;
    let mut excerpt = inquiry.journal(JournalTopic::Period {
        manager,
        from: from.saturating_sub(LOOK_BACK),
        to: to + LOOK_AHEAD,
    });
    if excerpt.is_some_and(|excerpt| is_truncated_before(excerpt, ending)) {
        // Something floods the journal, so read only the moment of the ending itself.
        excerpt = inquiry.journal(JournalTopic::Period {
            manager,
            from: ending.began_at.saturating_sub(NARROW_LOOK_BACK),
            to: ending.ended_at + NARROW_LOOK_AHEAD,
        });
        if excerpt.is_some_and(|excerpt| is_truncated_before(excerpt, ending)) {
            search::note_too_many_entries(inquiry);
        }
    }
    excerpt.map(|excerpt| excerpt.entries.as_slice()).unwrap_or_default()
}

/// Returns whether a read of the journal, which goes forwards in time, reached its limit of entries
/// before it was past the ending.
fn is_truncated_before(excerpt: &JournalExcerpt, ending: &RunEnding) -> bool {
    excerpt.is_truncated
        && excerpt.entries.last().is_some_and(|last| last.at < ending.ended_at + SECOND)
}

/// Returns the lines that the unit's processes had written by the time of an ending. One read
/// serves all the unit's endings, unless later runs have written so much that they fill that read.
fn unit_output<'h>(
    inquiry: &Inquiry<'h>,
    candidate: &Candidate,
    all_candidates: &[Candidate],
) -> &'h [JournalEntry] {
    let Candidate { unit, ending, .. } = candidate;
    let newest = all_candidates.iter().find(|newest| newest.unit == *unit).unwrap_or(candidate);
    let shared_topic =
        JournalTopic::Output { unit: unit.clone(), until: newest.ending.ended_at + SECOND };
    let Some(shared) = inquiry.journal(shared_topic) else {
        return &[];
    };
    // This read keeps the newest lines. If even the first of them is too new, read again.
    if shared.is_truncated && shared.entries.first().is_some_and(|first| first.at > ending.began_at)
    {
        return inquiry
            .journal_entries(JournalTopic::Output { unit: unit.clone(), until: ending.ended_at });
    }
    &shared.entries
}
