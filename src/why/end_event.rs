//! Explains one *ending*, which is the end of one run of a unit, for `unitscope why`: through which
//! units the job arrived, who asked for the job, and which processes were lost.
//!
//! The service `unitscope watch`, and *actions* such as `unitscope restart`, write records to the
//! journal when they see a run end. Such a record is preferred. The rest is inferred from the
//! journal's entries around the ending. Times are microseconds since the epoch.

use super::event::{EndEvent, JobCause};
use super::manager_message::CommandExit;
use super::runs::{EndKind, RunEnding};
use super::search::EndingSearch;
use super::unit_endings::{self, Candidate, LOOK_AHEAD, LOOK_BACK};
use super::{
    SECOND, aftermath, coverage, dependency_chain, ended_processes, log, logouts, records,
    requesters,
};
use crate::host::{JournalEntry, JournalExcerpt, JournalTopic, Restart, UnitId};
use crate::query::Inquiry;
use crate::store::journal_record::{JournalRecord, ProcessRecord};

/// How many of the run's last log lines an event shows.
const LOG_LINES: usize = 10;

/// How far before an ending to read when something floods the journal. This is just enough to hold
/// a command that asked for the job.
const NARROW_LOOK_BACK: u64 = requesters::REQUEST_WINDOW + SECOND;
/// How far after an ending to read when something floods the journal.
const NARROW_LOOK_AHEAD: u64 = 100 * SECOND;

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
    let unit_entries = unit_endings::entries_about(inquiry, unit, search.since);
    let period = surrounding_entries(inquiry, candidate, all_candidates);
    let output = unit_output(inquiry, candidate, all_candidates);

    let mut event = EndEvent::new(unit.clone(), candidate.ending.clone());
    event.is_from_unit_history = candidate.is_from_unit_history;
    let record = records::watch_record(unit, &event.ending, unit_entries);
    // systemd does not log a clean exit, but `watch` has learnt of it over D-Bus.
    if let Some((was_killed, status)) = record.as_ref().and_then(|record| record.main_exit)
        && event.ending.kind() == EndKind::Exit
    {
        event.ending.exit.get_or_insert(CommandExit::main_process(was_killed, status));
    }

    let ending = &event.ending;
    event.cause = trace_cause(inquiry, unit, ending, record.as_ref(), period);
    let is_cause_open = event.cause.requester.is_none()
        && event.cause.logged_out_user.is_none()
        && !ending.was_cut_off_by_boot
        && (ending.job.is_some() || matches!(ending.kind(), EndKind::Killed | EndKind::Unknown));
    if is_cause_open {
        event.concurrent_activity = requesters::concurrent_activity(inquiry, unit, ending, period);
    }
    let has_restart_policy = || {
        let settings = inquiry.ignoring_gaps(|| inquiry.stop_settings(unit));
        settings.is_none_or(|settings| settings.restart != Restart::No)
    };
    event.restart_cancelled_by = (ending.cancelling_stop.as_ref())
        .filter(|_| has_restart_policy())
        .map(|stop| trace_cause(inquiry, unit, stop, None, period));

    let is_newest = all_candidates.iter().find(|it| it.unit == *unit) == Some(candidate);
    event.has_unit_kept_running = event.ending.has_outlived_oom_kill() && record.is_none();
    if !event.has_unit_kept_running {
        aftermath::add(inquiry, &mut event, is_newest, unit_entries, period);
        // A protection may have moved a daemon long before the time that the query asks about.
        let all_entries = unit_endings::entries_about(inquiry, unit, 0);
        let moves = records::moves_during_run(unit, &event.ending, all_entries);
        event.rescued = moves.roots;
        if !add_recorded_processes(&mut event, record, period) {
            let lines = output.iter().chain(last_lines.iter().copied());
            event.ended_processes =
                ended_processes::infer(inquiry, unit, &event.ending, lines, &moves.pids);
        }
    }
    for (pid, name) in &event.ending.oom_victims {
        if event.ended_processes.iter().all(|process| process.pid != *pid) {
            event.ended_processes.push(ProcessRecord::from_name(*pid, name));
        }
    }
    event.rescued.retain(|moved| event.ended_processes.iter().all(|it| it.pid != moved.pid));
    event
        .ended_processes
        .sort_by_key(|process| (!process.matches_name(search.subject), !process.was_taken_along()));
    event.log = log::last_lines_of_run(unit, output, &event.ending, LOG_LINES);
    event
}

/// Finds where the job or the failure behind an ending came from. `record` is the one that `watch`
/// wrote about the ending.
fn trace_cause(
    inquiry: &Inquiry,
    unit: &UnitId,
    ending: &RunEnding,
    record: Option<&JournalRecord>,
    period: &[JournalEntry],
) -> JobCause {
    let chain = if record.is_some_and(|record| record.is_shutdown && record.had_job) {
        Vec::from_iter(dependency_chain::shutdown_link())
    } else {
        dependency_chain::trace(inquiry, unit, ending, period)
    };
    let requester = record
        .and_then(|record| record.requester.clone())
        .or_else(|| requesters::find(inquiry, unit, ending, &chain, period))
        .map(|requester| requesters::with_timer_and_package(inquiry, requester, unit, ending));
    let mut cause = JobCause { chain, requester, ..JobCause::default() };
    if cause.requester.is_some() || ending.job.is_none() {
        return cause;
    }

    if let Some((service, stop)) = logouts::stop_of_manager(unit, ending, period) {
        let record = records::watch_record(&service, &stop, period);
        let cause = trace_cause(inquiry, &service, &stop, record.as_ref(), period);
        // A chain of that service, such as a shutdown, is no chain of this unit's.
        return JobCause { chain: Vec::new(), has_manager_stopped: true, ..cause };
    }
    if !dependency_chain::is_shutdown(&cause.chain) {
        cause.logged_out_user = logouts::user_behind(inquiry, unit, ending, period);
    }
    cause
}

/// Gives the event the processes that an action or `watch` saw end. Returns whether either saw the
/// ending.
fn add_recorded_processes(
    event: &mut EndEvent,
    watch_record: Option<JournalRecord>,
    period: &[JournalEntry],
) -> bool {
    // An action's records are matched largely by time. So they are believed only if a job ended the
    // run, and it is certain who asked for that job.
    let ended_in_action = records::ended_in_action(&event.unit, &event.ending, period);
    let is_certain = event.cause.requester.as_ref().is_some_and(|it| it.is_certain);
    if event.ending.job.is_some() && is_certain && !ended_in_action.is_empty() {
        event.ended_processes = ended_in_action;
    } else if let Some(record) = watch_record {
        event.ended_processes = record.ended;
        event.omitted_count = record.omitted_count;
    } else {
        return false;
    }
    event.is_recorded = true;
    true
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
    let mut to = ending.cancelling_stop.as_deref().unwrap_or(ending).ended_at;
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
            coverage::note_too_many_entries(inquiry);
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
