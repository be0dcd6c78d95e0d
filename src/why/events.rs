//! Answers `unitscope why SUBJECT` with the events that ended a unit's runs, a program or a PID.
//!
//! A *run* is one start of a unit until its stop, and an *event* is the explained end of a run. The
//! subject is first looked up as a unit. It is then looked up as a process, unless it is a unit's
//! full name. A *record* is what unitscope wrote to the journal when it saw processes end.

use std::cmp::Reverse;

use super::end_event::{self, EndEvent};
use super::search::{Candidate, EndingSearch};
use super::signalled;
use crate::host::program::is_interpreter_binary;
use crate::host::{JournalEntry, Manager, Pid, Process, State, UnitId};
use crate::query::Inquiry;
use crate::query::progress::{self, JobProgress};

/// The most events in an answer without `--since`.
const EVENT_LIMIT: usize = 10;
/// The most events in an answer with `--since`.
const EVENT_LIMIT_WITH_SINCE: usize = 200;
/// How many of the running processes the report may have to name.
const NAMED_PROCESSES: usize = 4;

/// What the user asks `why` about.
pub struct WhyQuery<'a> {
    /// The name of a unit or a program, or a PID, as the user typed it.
    pub subject: &'a str,
    /// The manager in which the subject is looked up as a unit.
    pub manager: Manager,
    /// The time of the oldest event that is wanted, in microseconds since the epoch.
    pub since: Option<u64>,
}

/// What is known about the past and the present of a query's subject.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WhyAnswer {
    /// The events that ended the subject, newest first.
    pub(super) events: Vec<EndEvent>,
    /// Whether older events were left out.
    pub(super) has_older: bool,
    /// The processes that go by the subject's name now.
    pub(super) running: Vec<Pid>,
    /// The last line of a process of that name that is gone, if no event explains why it is gone.
    pub(super) unexplained_last_line: Option<JournalEntry>,
    /// Whether the subject is a unit that exists.
    pub(super) is_unit: bool,
    /// The unit's current job, if that job is a stop or waits for one. A stop becomes an event only
    /// when it has ended.
    pub(super) pending_job: Option<JobProgress>,
}

/// Returns the answer to a query.
///
/// The caller runs this function in rounds, and between rounds reads the facts that the function
/// asked for in vain (its *needs*). Each step chooses what to read from the result of the step
/// before, and all reads of the journal share a time limit. So the function returns early while
/// there are needs. That partial answer is thrown away, and the next round gets further.
pub fn answer_query(inquiry: &Inquiry, query: &WhyQuery) -> WhyAnswer {
    let subject = query.subject;
    let is_pid = subject.parse::<Pid>().is_ok();
    let typed_id = if is_pid { None } else { UnitId::from_argument(query.manager, subject) };
    // The subject need not be a unit at all, so a failed lookup does not make the answer
    // incomplete.
    let loaded_unit = typed_id.as_ref().and_then(|id| inquiry.ignoring_gaps(|| inquiry.unit(id)));
    // The typed name may be an alias, or that of a unit which only the journal still knows.
    let unit_id = loaded_unit.map(|unit| &unit.id).or(typed_id.as_ref());

    let mut answer = WhyAnswer::default();
    if let Some(unit) = loaded_unit {
        answer.is_unit = unit.state.get().is_some_and(State::exists);
        let job = inquiry.ignoring_gaps(|| progress::job_progress(inquiry, &unit.id));
        answer.pending_job = job.filter(|job| job.is_held_by_stop);
    }
    if !inquiry.has_no_needs() {
        return answer;
    }

    let search = EndingSearch {
        inquiry,
        subject,
        since: query.since.unwrap_or(0),
        limit: if query.since.is_some() { EVENT_LIMIT_WITH_SINCE } else { EVENT_LIMIT },
    };
    let (mut candidates, last_lines) = find_candidates(&search, unit_id, &mut answer);
    candidates.retain(|candidate| candidate.ending.ended_at >= search.since);
    candidates.sort_by_key(|candidate| Reverse(candidate.ending.ended_at));
    // Several of the searches can find the same ending.
    candidates.dedup_by(|a, b| a.unit == b.unit && a.ending.ended_at == b.ending.ended_at);
    answer.has_older = candidates.len() > search.limit;
    candidates.truncate(search.limit);
    if !inquiry.has_no_needs() {
        return answer;
    }

    for candidate in &candidates {
        let event = end_event::explain(&search, candidate, &candidates, &last_lines);
        // A process's last log line only suggests that an ending killed the process. The event is
        // dropped if a record shows that it did not.
        if last_lines.is_empty() || !event.is_known_to_have_spared(subject) {
            answer.events.push(event);
        }
    }
    if unit_id.is_none_or(|unit| unit.name() != subject) {
        answer.events.extend(signalled::events(&search));
        answer.events.sort_by_key(|event| Reverse(event.ending.ended_at));
        answer.has_older |= answer.events.len() > search.limit;
        answer.events.truncate(search.limit);
    }
    if answer.events.is_empty() {
        answer.unexplained_last_line = last_lines.first().copied().cloned();
        search.note_gap_if_truncated();
    }
    answer
}

/// Returns the endings that may concern the subject, and the last lines of the subject's vanished
/// processes. Also fills in what `answer` says about the subject's processes.
fn find_candidates<'h>(
    search: &EndingSearch<'_, 'h>,
    unit: Option<&UnitId>,
    answer: &mut WhyAnswer,
) -> (Vec<Candidate>, Vec<&'h JournalEntry>) {
    let mut candidates = unit.map(|unit| search.by_unit(unit)).unwrap_or_default();
    if unit.is_some_and(|unit| unit.name() == search.subject) {
        return (candidates, Vec::new());
    }

    // A short name such as "nginx" may mean a unit or a program. If the unit has endings, records
    // add only orphans and leftovers of that name, which the stop of any unit may have killed.
    let has_unit_endings = !candidates.is_empty();
    candidates.extend(search.by_records(has_unit_endings));
    // The remaining searches are for a subject that is no unit, and wait until the reads so far
    // have shown that.
    if has_unit_endings || answer.is_unit || !search.inquiry.has_no_needs() {
        return (candidates, Vec::new());
    }

    candidates.extend(search.by_kill_messages());
    let last_lines = search.last_lines_of_vanished_processes();
    for &line in &last_lines {
        if let Some(candidate) = search.by_last_line(line) {
            candidates.push(candidate);
        } else if answer.unexplained_last_line.is_none() {
            answer.unexplained_last_line = Some(line.clone());
        }
    }
    answer.running = running_processes(search.inquiry, search.subject);
    (candidates, last_lines)
}

/// Returns the living processes whose name, program or PID is the subject.
fn running_processes(inquiry: &Inquiry, subject: &str) -> Vec<Pid> {
    let host = inquiry.host;
    // An interpreter goes by the name of what it runs, so every interpreter has to be looked at.
    let mut pids =
        host.pids_named(|name| name.as_str() == subject || is_interpreter_binary(name.bytes()));
    // The second test lets "solr" match the name "solr.jar".
    pids.retain(|&pid| {
        host.stat(pid).is_some_and(|stat| stat.name.as_str() == subject)
            || inquiry.name(pid).split('.').next() == Some(subject)
            || inquiry.program(pid).as_str() == subject
    });
    if let Ok(pid) = subject.parse()
        && host.process(pid).is_some_and(Process::is_member)
    {
        pids.push(pid);
    }
    // The report can read nothing itself, so the names that it will show are read now.
    inquiry.prefetch_names(pids.iter().copied().take(NAMED_PROCESSES));
    pids
}
