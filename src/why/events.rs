//! Answers `unitscope why` with the events that ended a unit's runs, a program, a PID or the
//! listener on a port, or with what has ended on the host lately.
//!
//! A *run* is one start of a unit until its stop, and an *event* is the explained end of a run. The
//! subject is first looked up as a unit. It is then looked up as a process, unless it is a unit's
//! full name. A *record* is what unitscope wrote to the journal when it saw processes end.

use std::cmp::Reverse;

use super::event::EndEvent;
use super::process_record::is_form_of;
use super::runs::EndKind;
use super::search::EndingSearch;
use super::unit_endings::Candidate;
use super::{coverage, end_event, lately, oom_kills, signalled};
use crate::host::program::is_interpreter_binary;
use crate::host::{JournalEntry, Manager, Pid, Process, State, SubState, UnitId};
use crate::query::progress::{self, JobProgress};
use crate::query::{Inquiry, names};

/// The most events in an answer without `--since`.
const EVENT_LIMIT: usize = 10;
/// The most events in an answer with `--since`.
const EVENT_LIMIT_WITH_SINCE: usize = 200;
/// How many of the running processes the report may have to name.
const NAMED_PROCESSES: usize = 4;

/// What the user asks `why` about.
pub struct WhyQuery<'a> {
    /// The name of a unit or a program, a PID or a `:PORT`, as the user typed it. It is empty if
    /// the user asks about the whole host.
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
    /// Whether the subject is a unit that is running.
    pub(super) is_running_unit: bool,
    /// Whether the subject is a unit that is active and has no process, as a SysV script can be.
    pub(super) is_empty_unit: bool,
    /// Whether `unitscope watch` is running.
    pub(super) has_recorder: bool,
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
    let is_name =
        !subject.is_empty() && !subject.starts_with(':') && subject.parse::<Pid>().is_err();
    let typed_id = UnitId::from_argument(query.manager, subject).filter(|_| is_name);
    // The subject need not be a unit at all, so a failed lookup does not make the answer
    // incomplete.
    let loaded_unit = typed_id.as_ref().and_then(|id| inquiry.ignoring_gaps(|| inquiry.unit(id)));
    // The typed name may be an alias, or that of a unit which only the journal still knows.
    let unit_id = loaded_unit.map(|unit| &unit.id).or(typed_id.as_ref());

    let mut answer = WhyAnswer { has_recorder: has_recorder(inquiry), ..WhyAnswer::default() };
    if let Some(unit) = loaded_unit {
        answer.is_unit = unit.state.get().is_some_and(State::exists);
        answer.is_empty_unit = unit.members.is_empty()
            && unit.state.get().is_some_and(|state| state.sub == SubState::Exited);
        answer.is_running_unit =
            !answer.is_empty_unit && unit.state.get().is_some_and(|state| !state.has_stopped());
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
    let Found { mut candidates, by_last_line, last_lines } = find(&search, unit_id, &mut answer);
    let mut kills = oom_kills::since(inquiry, search.since);
    let is_wanted = |kill: &oom_kills::OomKill| {
        subject.is_empty() || Some(&kill.unit) == unit_id || kill.is_of(subject)
    };
    for kill in kills.iter().filter(|kill| kill.is_of(subject)).take(search.limit) {
        candidates.extend(search.endings_of(&kill.unit, |it| kill.belongs_to(&kill.unit, it)));
    }

    let suggested: Vec<(UnitId, u64)> =
        by_last_line.iter().filter(|it| !candidates.contains(it)).map(key).collect();
    candidates.extend(by_last_line);
    candidates.retain(|candidate| candidate.ending.ended_at >= search.since);
    candidates
        .sort_by_key(|candidate| Reverse((candidate.ending.ended_at, candidate.unit.clone())));
    // Several of the searches can find the same ending.
    candidates.dedup_by_key(|candidate| key(candidate));
    kills.retain(|kill| !kill.add_to(&mut candidates) && is_wanted(kill));
    answer.has_older = candidates.len() > search.limit;
    candidates.truncate(search.limit);
    if !inquiry.has_no_needs() {
        return answer;
    }

    for candidate in &candidates {
        let event = end_event::explain(&search, candidate, &candidates, &last_lines);
        // A process's last log line only suggests that an ending killed the process.
        if !suggested.contains(&key(candidate)) || !event.has_spared(subject, &last_lines) {
            answer.events.push(event);
        }
    }
    answer.events.extend(kills.into_iter().map(oom_kills::OomKill::into_event));
    if !subject.is_empty() && unit_id.is_none_or(|unit| unit.name() != subject) {
        answer.events.extend(signalled::events(&search));
    }
    answer.events.sort_by_key(|event| Reverse(event.ending.ended_at));
    if subject.is_empty() {
        lately::limit_per_unit(&search, &mut answer.events);
    }
    answer.has_older |= answer.events.len() > search.limit;
    answer.events.truncate(search.limit);
    if answer.events.is_empty() {
        answer.unexplained_last_line = last_lines.first().copied().cloned();
    }
    note_gaps(&search, &mut answer);
    answer
}

/// Returns what tells one ending from every other.
fn key(candidate: &Candidate) -> (UnitId, u64) {
    (candidate.unit.clone(), candidate.ending.ended_at)
}

/// Marks the answer as incomplete where the journal may hide an event, or how an event came about.
fn note_gaps(search: &EndingSearch, answer: &mut WhyAnswer) {
    let inquiry = search.inquiry;
    let unknown = answer.events.iter().filter(|event| event.ending.kind() == EndKind::Unknown);
    for event in unknown.filter(|event| !event.ending.was_cut_off_by_boot) {
        coverage::note_gap(
            inquiry,
            &format!("it lacks some of systemd's lines about {}", event.unit),
        );
    }
    if coverage::is_search_truncated(inquiry) {
        if answer.events.is_empty() {
            coverage::note_too_many_entries(inquiry);
        }
        answer.has_older |= search.subject.is_empty();
    }
    // systemd's own timestamps show whether a running unit has ended since the boot.
    if answer.events.is_empty() && !answer.is_running_unit {
        coverage::require_whole_boot(inquiry, search.since);
    }
}

/// The endings that may concern a query's subject.
#[derive(Default)]
struct Found<'h> {
    candidates: Vec<Candidate>,
    /// The last line of each of the subject's processes that has vanished.
    last_lines: Vec<&'h JournalEntry>,
    /// The endings of the runs in which those lines were written.
    by_last_line: Vec<Candidate>,
}

/// Searches for the subject's endings, and fills in what `answer` says about its processes.
fn find<'h>(
    search: &EndingSearch<'_, 'h>,
    unit: Option<&UnitId>,
    answer: &mut WhyAnswer,
) -> Found<'h> {
    let (inquiry, subject) = (search.inquiry, search.subject);
    if subject.is_empty() {
        return Found { candidates: lately::candidates(search), ..Found::default() };
    }
    if subject.starts_with(':') {
        return Found { candidates: by_port(search, answer), ..Found::default() };
    }
    let candidates = unit.map(|unit| search.by_unit(unit)).unwrap_or_default();
    let mut found = Found { candidates, ..Found::default() };
    let has_unit_endings = !found.candidates.is_empty();
    if unit.is_some_and(|unit| unit.name() == subject) {
        if !has_unit_endings && !answer.is_unit {
            found.candidates = search.by_other_units();
        }
        return found;
    }

    // A short name such as "nginx" may mean a unit or a program. If the unit has endings, records
    // add only the processes of that name which the end of some unit has taken along.
    found.candidates.extend(search.by_records(has_unit_endings));
    // An idle unit may merely share its name with the program, which then ran elsewhere.
    if answer.is_running_unit || !inquiry.has_no_needs() {
        return found;
    }
    if found.candidates.is_empty() {
        found.candidates = search.by_other_units();
    }
    found.candidates.extend(search.by_instances());
    found.candidates.extend(search.by_kill_messages());
    found.last_lines = search.last_lines_of_vanished_processes();
    found.last_lines.retain(|line| !has_unit_endings || line.unit.as_ref() != unit);
    for &line in &found.last_lines {
        if let Some(candidate) = search.by_last_line(line) {
            found.by_last_line.push(candidate);
        } else if !has_unit_endings && answer.unexplained_last_line.is_none() {
            answer.unexplained_last_line = Some(line.clone());
        }
    }
    answer.running = running_processes(inquiry, subject);
    found
}

/// Returns the endings that a record shows to have ended the listener on the subject's port.
/// Without such a record, returns those of the units that listen there now.
fn by_port(search: &EndingSearch, answer: &mut WhyAnswer) -> Vec<Candidate> {
    let inquiry = search.inquiry;
    let units = inquiry
        .ignoring_gaps(|| names::resolve_name_pid_or_port(inquiry, Manager::System, search.subject))
        .unwrap_or_default();
    let port = search.subject[1..].parse().unwrap_or(0);
    let members = units.iter().flat_map(|unit| inquiry.host.members(unit)).copied();
    answer.running =
        members.filter(|pid| inquiry.host.listening_ports(*pid).contains(&port)).collect();
    inquiry.prefetch_names(answer.running.iter().copied().take(NAMED_PROCESSES));

    let recorded = search.by_records(false);
    if !recorded.is_empty() || !inquiry.has_no_needs() {
        return recorded;
    }
    // An orphan's unit has not started the orphan, so its earlier ends say nothing about the port.
    let is_units_own = answer.running.iter().all(|pid| inquiry.role(*pid).is_part_of_run());
    units.iter().filter(|_| is_units_own).flat_map(|unit| search.by_unit(unit)).collect()
}

/// Returns whether some process runs `unitscope watch`.
fn has_recorder(inquiry: &Inquiry) -> bool {
    inquiry.host.pids_named(|name| name.as_str() == "unitscope").into_iter().any(|pid| {
        let command = inquiry.ignoring_gaps(|| inquiry.command(pid));
        command.is_some_and(|command| command.args().skip(1).eq([b"watch".as_slice()]))
    })
}

/// Returns the living processes whose name, program or PID is the subject.
fn running_processes(inquiry: &Inquiry, subject: &str) -> Vec<Pid> {
    let host = inquiry.host;
    // An interpreter goes by the name of what it runs, so every interpreter has to be looked at.
    let mut pids = host.pids_named(|name| {
        is_form_of(name.as_str(), subject) || is_interpreter_binary(name.bytes())
    });
    pids.retain(|&pid| {
        host.stat(pid).is_some_and(|stat| stat.name.as_str() == subject)
            || is_form_of(&inquiry.name(pid), subject)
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
