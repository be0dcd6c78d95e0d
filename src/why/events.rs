//! The events that ended a unit, a program or a PID.

use super::dependency_chain::{self, DependencyLink};
use super::notice::{CommandExit, ExitCause, ManagerMessage};
use super::runs::{self, EndKind, RunEnding};
use super::{SECOND, log, requesters, victims};
use crate::host::program::is_host_of_programs;
use crate::host::{Fact, JournalEntry, JournalExcerpt, JournalTopic, Manager, Need, Pid, UnitId};
use crate::query::progress;
use crate::query::progress::JobProgress;
use crate::query::{Gap, GapReason, GapSubject, Inquiry};
use crate::store::journal_record::{self, JournalRecord, ProcessRecord, Requester};

/// How long before an end the request for it may have been made, as by a long package run, and how long after it the
/// job that brought it along may end.
const BEFORE: u64 = 1800 * SECOND;
const AFTER: u64 = 600 * SECOND;
const LOG_LINES: usize = 10;

pub struct WhyQuery<'inquiry> {
    pub typed: &'inquiry str,
    pub manager: Manager,
    pub since: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndEvent {
    pub unit: UnitId,
    pub end: RunEnding,
    pub through: Vec<DependencyLink>,
    pub asked_by: Option<Requester>,
    /// Where nobody is known to have asked: what else was going on.
    pub meanwhile: Vec<String>,
    /// unitscope saw it, so `ended` is complete but for `left_out`.
    pub is_recorded: bool,
    pub ended: Vec<ProcessRecord>,
    pub left_out: usize,
    pub log: Vec<String>,
    /// The journal has lost it, and this is what systemd remembers.
    pub is_remembered: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WhyAnswer {
    /// Newest first.
    pub events: Vec<EndEvent>,
    pub has_older: bool,
    /// The processes that go by that name now.
    pub running: Vec<Pid>,
    /// The last line of one that is gone, where no end of its unit followed.
    pub last_trace: Option<JournalEntry>,
    pub is_a_unit: bool,
    /// A stop that has yet to end is no event.
    pub under_way: Option<JobProgress>,
}

/// An end that may be part of the answer.
struct Lead {
    unit: UnitId,
    end: RunEnding,
    is_remembered: bool,
}

impl WhyQuery<'_> {
    fn since(&self) -> u64 {
        self.since.unwrap_or(0)
    }

    fn limit(&self) -> usize {
        if self.since.is_some() { 200 } else { 10 }
    }

    fn notices<'h>(&self, inquiry: &Inquiry<'h>, unit: &UnitId) -> &'h [JournalEntry] {
        // From a little earlier, to see a stop that was under way by then from its beginning.
        inquiry.entries(JournalTopic::Notices {
            unit: unit.clone(),
            since: self.since().saturating_sub(BEFORE),
        })
    }

    /// Its ends, oldest first, with those that only `watch` saw: systemd says nothing when RemainAfterExit applies.
    fn ends(&self, inquiry: &Inquiry, unit: &UnitId) -> Vec<RunEnding> {
        let entries = self.notices(inquiry, unit);
        let mut ends = runs::ends(unit, entries);
        let watched =
            entries.iter().filter(|entry| journal_record::subject(entry).as_ref() == Some(unit));
        for (entry, at) in watched.filter_map(|entry| Some((entry, JournalRecord::of(entry)?.at?)))
        {
            if ends.iter().all(|end| at + SECOND < end.began_at || end.at + SECOND < at) {
                ends.push(RunEnding {
                    began_at: at,
                    at,
                    is_in_this_boot: entry.monotonic.is_some(),
                    ..RunEnding::default()
                });
            }
        }
        ends.sort_by_key(|end| end.at);
        ends
    }

    fn of_unit(&self, inquiry: &Inquiry, unit: &UnitId) -> Vec<Lead> {
        let (mut ends, entries) = (self.ends(inquiry, unit), self.notices(inquiry, unit));
        let lost_an_orphan = |end: &RunEnding| {
            requesters::record_of(unit, end, entries)
                .is_some_and(|record| record.ended.iter().any(|process| process.is_stray))
        };
        let remembered = inquiry
            .optional(|| RunEnding::remembered(inquiry, unit))
            .filter(|end| !end.went_well());
        let same = remembered
            .as_ref()
            .and_then(|known| ends.last_mut().filter(|last| known.at < last.at + SECOND));
        let unlogged = match (same, remembered.clone()) {
            (Some(last), Some(known)) if last.at < known.at + SECOND && last.job.is_none() => {
                last.exec = known.exec.filter(|_| last.exit == known.exit);
                // systemd logs no clean exit, and that includes a death by SIGTERM.
                last.exit =
                    last.exit.take().or(known.exit.filter(|_| last.kind() == EndKind::Exit));
                None
            }
            (Some(_), _) => None,
            (None, known) => known,
        };
        ends.retain(|end| !end.went_well() || lost_an_orphan(end));
        let lead = |is_remembered| move |end| Lead { unit: unit.clone(), end, is_remembered };
        ends.into_iter().map(lead(false)).chain(unlogged.map(lead(true))).collect()
    }

    fn of_records(&self, inquiry: &Inquiry, is_a_unit: bool) -> Vec<Lead> {
        let mut leads = Vec::new();
        for entry in inquiry.entries(JournalTopic::Records { since: self.since() }).iter().rev() {
            let Some(record) = JournalRecord::of(entry) else {
                continue;
            };
            let is_it = |process: &&ProcessRecord| {
                process.answers_to(self.typed) && (process.is_stray || !is_a_unit)
            };
            let unit = record
                .ended
                .iter()
                .find(is_it)
                .and_then(|process| UnitId::from_display(process.unit.as_ref()?));
            let at = record.at.unwrap_or(entry.at);
            if let Some(unit) = unit.filter(|_| leads.len() <= self.limit()) {
                let is_its_end = |end: &RunEnding| {
                    end.began_at <= at + SECOND / 10
                        && at < end.at + AFTER
                        && (record.at.is_some() || end.job.is_some())
                };
                let end = self
                    .ends(inquiry, &unit)
                    .into_iter()
                    .filter(is_its_end)
                    .min_by_key(|end| at.saturating_sub(end.at));
                leads.extend(end.map(|end| Lead { unit, end, is_remembered: false }));
            }
        }
        leads
    }

    /// systemd names each process that it has to send SIGKILL to.
    fn of_kills(&self, inquiry: &Inquiry) -> Vec<Lead> {
        let entries = inquiry.entries(JournalTopic::Records { since: self.since() }).iter().rev();
        let named = entries.filter_map(|entry| match ManagerMessage::of(entry)? {
            ManagerMessage::Kills(pid, name)
                if name.keyword() == self.typed || self.typed.parse() == Ok(pid) =>
            {
                Some((entry, entry.subjects().next()?))
            }
            _ => None,
        });
        let lead = |(entry, unit): (&JournalEntry, UnitId)| {
            let end = self
                .ends(inquiry, &unit)
                .into_iter()
                .find(|end| (end.began_at..=end.at).contains(&entry.at))?;
            Some(Lead { unit, end, is_remembered: false })
        };
        named.take(self.limit() + 1).filter_map(lead).collect()
    }

    /// The last line of each process by that name that is gone, newest first.
    fn traces<'h>(&self, inquiry: &Inquiry<'h>) -> Vec<&'h JournalEntry> {
        let entries =
            inquiry.entries(JournalTopic::Traces { name: self.typed.into(), since: self.since() });
        let is_it = |entry: &&JournalEntry| {
            let is_cut_name = entry.name.as_ref().is_some_and(|name| {
                name.bytes().len() == crate::host::program::NAME_LIMIT
                    && self.typed.as_bytes().starts_with(name.bytes())
            });
            // An interpreter's program may sign its lines, and then its command line has to bear that out.
            let is_signed = entry.field("SYSLOG_IDENTIFIER") == Some(self.typed)
                && entry.command.as_ref().is_some_and(|line| line.keyword().contains(self.typed));
            entry.unit.is_some()
                && (is_cut_name
                    || is_signed
                    || victims::writer(inquiry.host, entry)
                        .is_some_and(|process| process.answers_to(self.typed)))
        };
        let mut seen = rustc_hash::FxHashSet::default();
        let last = entries
            .iter()
            .rev()
            .filter(is_it)
            .filter(|entry| seen.insert((entry.pid, entry.monotonic.is_some())));
        last.filter(|entry| !victims::lives(inquiry.host, entry)).take(self.limit()).collect()
    }

    fn after_trace(&self, inquiry: &Inquiry, trace: &JournalEntry) -> Option<Lead> {
        let unit = trace.unit.clone()?;
        let end = self
            .ends(inquiry, &unit)
            .into_iter()
            .find(|end| end.covers(trace) && end.is_in_this_boot == trace.monotonic.is_some())?;
        Some(Lead { unit, end, is_remembered: false })
    }
}

pub fn tell(inquiry: &Inquiry, question: &WhyQuery) -> WhyAnswer {
    let (typed, is_a_pid) = (question.typed, question.typed.parse::<Pid>().is_ok());
    let name = UnitId::from_argument(question.manager, typed).filter(|_| !is_a_pid);
    let found = name.as_ref().and_then(|name| inquiry.optional(|| inquiry.unit(name)));
    let unit = found.map(|found| &found.id).or(name.as_ref());
    let mut story = WhyAnswer {
        is_a_unit: found
            .is_some_and(|found| found.state.get().is_some_and(crate::host::State::exists)),
        under_way: found
            .and_then(|found| inquiry.optional(|| progress::progress(inquiry, &found.id)))
            .filter(|progress| progress.is_held_by_a_stop),
        ..WhyAnswer::default()
    };
    if !inquiry.is_settled() {
        return story;
    }
    let mut leads: Vec<Lead> = unit.map(|unit| question.of_unit(inquiry, unit)).unwrap_or_default();
    let (mut traces, has_own_events) = (Vec::new(), !leads.is_empty());
    if unit.is_none_or(|unit| unit.name() != typed) {
        leads.extend(question.of_records(inquiry, has_own_events));
        if !has_own_events && !story.is_a_unit && inquiry.is_settled() {
            leads.extend(question.of_kills(inquiry));
            traces = question.traces(inquiry);
            for trace in &traces {
                match question.after_trace(inquiry, trace) {
                    Some(lead) => leads.push(lead),
                    None => _ = story.last_trace.get_or_insert_with(|| (*trace).clone()),
                }
            }
            story.running = running(inquiry, typed);
        }
    }
    leads.retain(|lead| lead.end.at >= question.since());
    leads.sort_by_key(|lead| std::cmp::Reverse(lead.end.at));
    leads.dedup_by(|a, b| a.unit == b.unit && a.end.at == b.end.at);
    story.has_older = leads.len() > question.limit();
    leads.truncate(question.limit());
    if !inquiry.is_settled() {
        return story;
    }
    story.events =
        leads.iter().map(|lead| describe(inquiry, question, lead, &leads, &traces)).collect();
    // Where unitscope saw who ended, a process that had merely logged is not among them.
    let is_disproved = |event: &EndEvent| {
        !traces.is_empty()
            && event.is_recorded
            && event.left_out == 0
            && !event.ended.iter().any(|process| process.answers_to(typed))
    };
    story.events.retain(|event| !is_disproved(event));
    if story.events.is_empty() {
        story.last_trace = traces.first().map(|trace| (*trace).clone());
        doubt_the_silence(inquiry);
    }
    story
}

fn running(inquiry: &Inquiry, typed: &str) -> Vec<Pid> {
    // An interpreter goes by the name of what it runs.
    let mut pids =
        inquiry.host.named(|name| name.keyword() == typed || is_host_of_programs(name.bytes()));
    pids.retain(|pid| {
        let own = inquiry.host.stat(*pid).is_some_and(|stat| stat.name.keyword() == typed);
        own || inquiry.name(*pid).split('.').next() == Some(typed)
            || inquiry.program(*pid).keyword() == typed
    });
    pids.extend(
        typed
            .parse::<Pid>()
            .ok()
            .filter(|pid| inquiry.host.process(*pid).is_some_and(crate::host::Process::is_member)),
    );
    inquiry.prefetch_names(pids.iter().copied().take(4));
    pids
}

/// No event is an answer only if no read was cut short.
fn doubt_the_silence(inquiry: &Inquiry) {
    let is_cut = |(topic, excerpt): (&JournalTopic, &Fact<JournalExcerpt>)| {
        matches!(
            topic,
            JournalTopic::Notices { .. }
                | JournalTopic::Records { .. }
                | JournalTopic::Traces { .. }
                | JournalTopic::Recent
        ) && excerpt.get().is_some_and(|excerpt| excerpt.is_full)
    };
    if inquiry.host.journal.iter().any(is_cut) {
        too_much(inquiry);
    }
}

fn too_much(inquiry: &Inquiry) {
    inquiry.note(&Gap {
        about: GapSubject::Fact(Need::Journal(JournalTopic::Recent)),
        why: GapReason::Failed("it has more entries than one read takes".into()),
    });
}

/// The entries around an end. Ends that are close together share a read.
fn period<'h>(inquiry: &Inquiry<'h>, lead: &Lead, all: &[Lead]) -> &'h [JournalEntry] {
    let (mut from, mut to) = (lead.end.began_at, lead.end.at);
    for other in all.iter().chain(all.iter().rev()) {
        if other.end.began_at <= to + BEFORE && from <= other.end.at + BEFORE {
            (from, to) = (from.min(other.end.began_at), to.max(other.end.at));
        }
    }
    let manager = lead.unit.manager;
    let read = |from: u64, to: u64| inquiry.journal(JournalTopic::Period { manager, from, to });
    let is_cut_before = |excerpt: &JournalExcerpt| {
        excerpt.is_full && excerpt.entries.last().is_some_and(|last| last.at < lead.end.at + SECOND)
    };
    let mut excerpt = read(from.saturating_sub(BEFORE), to + AFTER);
    if excerpt.is_some_and(is_cut_before) {
        // Something floods the journal, so look only at the moment itself.
        excerpt = read(lead.end.began_at.saturating_sub(11 * SECOND), lead.end.at + 100 * SECOND);
        if excerpt.is_some_and(is_cut_before) {
            too_much(inquiry);
        }
    }
    excerpt.map_or(&[], |excerpt| &excerpt.entries)
}

/// What the unit had written by this end. One read serves all its ends, unless a later run has written too much.
fn output<'h>(inquiry: &Inquiry<'h>, lead: &Lead, all: &[Lead]) -> &'h [JournalEntry] {
    let read = |until| inquiry.journal(JournalTopic::Output { unit: lead.unit.clone(), until });
    let newest = all.iter().find(|newest| newest.unit == lead.unit).unwrap_or(lead);
    let shared = read(newest.end.at + SECOND);
    let falls_short = |excerpt: &JournalExcerpt| {
        excerpt.is_full && excerpt.entries.first().is_some_and(|first| first.at > lead.end.began_at)
    };
    let excerpt = if shared.is_some_and(falls_short) { read(lead.end.at) } else { shared };
    excerpt.map_or(&[], |excerpt| &excerpt.entries)
}

fn describe(
    inquiry: &Inquiry,
    question: &WhyQuery,
    lead: &Lead,
    all: &[Lead],
    traces: &[&JournalEntry],
) -> EndEvent {
    let Lead { unit, end, is_remembered } = lead;
    let (notices, period) = (question.notices(inquiry, unit), period(inquiry, lead, all));
    let output = output(inquiry, lead, all);
    let watched = requesters::record_of(unit, end, notices);
    let mut end = end.clone();
    if let Some((was_killed, status)) =
        watched.as_ref().and_then(|record| record.main_exit).filter(|_| end.kind() == EndKind::Exit)
    {
        end.exit.get_or_insert(CommandExit {
            command: None,
            status: ExitCause::of(was_killed, status),
        });
    }
    let through = dependency_chain::chain(inquiry, unit, &end, period);
    let seen = watched.as_ref().and_then(|record| record.asked_by.clone());
    let asked_by = seen
        .or_else(|| requesters::of(inquiry, unit, &end, &through, period))
        .map(|asker| requesters::with_timer(inquiry, asker));
    let by_action = victims::seen_by_an_action(unit, &end, period);
    let is_our_action = end.job.is_some()
        && !by_action.is_empty()
        && asked_by.as_ref().is_some_and(|asker| asker.certain);
    let (is_recorded, left_out) =
        (watched.is_some() || is_our_action, watched.as_ref().map_or(0, |record| record.left_out));
    let mut ended = match watched {
        _ if is_our_action => by_action,
        Some(record) => record.ended,
        None => {
            victims::inferred(inquiry.host, unit, &end, output.iter().chain(traces.iter().copied()))
        }
    };
    ended.sort_by_key(|process| (!process.answers_to(question.typed), !process.is_stray));
    let is_unexplained = asked_by.is_none() && end.job.is_some();
    EndEvent {
        unit: unit.clone(),
        meanwhile: if is_unexplained {
            requesters::meanwhile(inquiry, unit, &end, period)
        } else {
            Vec::new()
        },
        log: log::own_lines(unit, output, &end, LOG_LINES),
        end,
        through,
        asked_by,
        is_recorded,
        ended,
        left_out,
        is_remembered: *is_remembered,
    }
}
