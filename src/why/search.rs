//! Finds the endings that may concern the *subject* of `unitscope why`: a unit, a program or a PID.
//!
//! An *ending* is the end of one run of a unit, and is found in the messages of the unit's manager.
//! The journal has no message for the end of an ordinary process, so a program or a PID is found in
//! three other ways: in systemd's messages about SIGKILL, by the last line that the process logged,
//! and in the *records* that `unitscope watch` and actions such as `unitscope restart` write.
//!
//! A *stray* is an orphan, which no longer descends from its service's main process, or a leftover,
//! which remains from an earlier run. Times are microseconds since the epoch.

use rustc_hash::FxHashSet;

use super::manager_message::ManagerMessage;
use super::runs::{self, EndKind, RunEnding};
use super::{MILLISECOND, SECOND, ended_processes, records};
use crate::host::program::COMM_LIMIT;
use crate::host::{Host, JournalEntry, JournalTopic, Need, UnitId};
use crate::query::{Gap, GapReason, GapSubject, Inquiry};
use crate::store::journal_record::ProcessRecord;
use crate::store::own_entry::{self, OwnEntryKind};

/// The longest time from a request to the ending that it causes. A package upgrade can run this
/// long before it restarts a service.
pub const LOOK_BACK: u64 = 1800 * SECOND;
/// The longest time from an ending until the job that caused the ending has finished.
pub const LOOK_AHEAD: u64 = 600 * SECOND;
/// The longest time from an action's entry about an ended process to its entry about itself.
const ACTION_ENTRY_LAG: u64 = 10 * SECOND;

/// An ending that may become an event of the answer.
pub struct Candidate {
    pub unit: UnitId,
    pub ending: RunEnding,
    /// Whether the journal has lost the ending, so that it comes from the unit's properties.
    pub is_from_unit_history: bool,
}

impl Candidate {
    fn from_journal(unit: UnitId, ending: RunEnding) -> Self {
        Self { unit, ending, is_from_unit_history: false }
    }
}

/// The search for one query's endings.
pub struct EndingSearch<'a, 'h> {
    pub inquiry: &'a Inquiry<'h>,
    /// The name of a unit or a program, or a PID, as the user typed it.
    pub subject: &'a str,
    /// The time of the oldest ending that is wanted.
    pub since: u64,
    /// The most events that the answer shows. A search goes on to one more candidate, so that the
    /// answer can say whether there are older events.
    pub limit: usize,
}

impl<'h> EndingSearch<'_, 'h> {
    /// Returns what the unit's manager and unitscope have written about the unit. The entries begin
    /// before `since`, so that a stop that was in progress at that time is seen whole.
    pub fn entries_about(&self, unit: &UnitId) -> &'h [JournalEntry] {
        let since = self.since.saturating_sub(LOOK_BACK);
        self.inquiry.journal_entries(JournalTopic::AboutUnit { unit: unit.clone(), since })
    }

    /// Returns the unit's endings in the journal, oldest first. They include the endings that only
    /// `watch` saw, since systemd logs no ending when RemainAfterExit applies.
    fn logged_endings(&self, unit: &UnitId) -> Vec<RunEnding> {
        let entries = self.entries_about(unit);
        let mut endings = runs::endings(unit, entries);
        for entry in entries.iter().filter(|entry| own_entry::is_about(entry, unit)) {
            let Some(recorded_at) = own_entry::record(entry).and_then(|record| record.ended_at)
            else {
                continue;
            };
            let is_known = endings.iter().any(|ending| {
                ending.began_at <= recorded_at + SECOND && recorded_at <= ending.ended_at + SECOND
            });
            if !is_known {
                endings.push(RunEnding {
                    began_at: recorded_at,
                    ended_at: recorded_at,
                    is_in_this_boot: entry.monotonic.is_some(),
                    ..RunEnding::default()
                });
            }
        }
        endings.sort_by_key(|ending| ending.ended_at);
        endings
    }

    /// Returns the endings of the unit's runs. A oneshot run that succeeded is left out, unless its
    /// end killed a stray.
    pub fn by_unit(&self, unit: &UnitId) -> Vec<Candidate> {
        let mut endings = self.logged_endings(unit);
        let entries = self.entries_about(unit);

        // The unit's properties also describe its last ending. They only supplement the journal, so
        // a failure to read them does not make the answer incomplete.
        let mut unlogged_ending = None;
        let from_history =
            self.inquiry.ignoring_gaps(|| RunEnding::from_unit_history(self.inquiry, unit));
        if let Some(from_history) = from_history.filter(|ending| !ending.is_successful_oneshot()) {
            match endings.last_mut() {
                // The journal has this ending already, or a later one.
                Some(last) if from_history.ended_at < last.ended_at + SECOND => {
                    complete_from_history(last, from_history);
                }
                _ => unlogged_ending = Some(from_history),
            }
        }

        endings.retain(|ending| {
            !ending.is_successful_oneshot()
                || records::watch_record(unit, ending, entries).is_some_and(|record| {
                    record.ended.iter().any(|process| process.is_orphan_or_leftover)
                })
        });
        let mut candidates: Vec<Candidate> = endings
            .into_iter()
            .map(|ending| Candidate::from_journal(unit.clone(), ending))
            .collect();
        if let Some(ending) = unlogged_ending {
            candidates.push(Candidate { unit: unit.clone(), ending, is_from_unit_history: true });
        }
        candidates
    }

    /// Returns the endings at which unitscope recorded the loss of a process that goes by the
    /// subject's name. With `strays_only`, other processes do not count.
    pub fn by_records(&self, strays_only: bool) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        let topic = JournalTopic::EndedProcesses { since: self.since };
        for entry in self.inquiry.journal_entries(topic).iter().rev() {
            if candidates.len() > self.limit {
                break;
            }
            let Some(record) = own_entry::record(entry) else {
                continue;
            };
            let process = record.ended.iter().find(|process| {
                process.matches_name(self.subject)
                    && (process.is_orphan_or_leftover || !strays_only)
            });
            let Some(unit) =
                process.and_then(|process| UnitId::from_display(process.unit.as_ref()?))
            else {
                continue;
            };

            if self.signalling_action(entry, &unit).is_some() {
                continue;
            }

            // Only `watch` puts a time in its records. A record without a time comes from an
            // action, so it can belong only to an ending that a job caused.
            let recorded_at = record.ended_at.unwrap_or(entry.at);
            let possible_endings = self.logged_endings(&unit).into_iter().filter(|ending| {
                ending.began_at <= recorded_at + 100 * MILLISECOND
                    && recorded_at < ending.ended_at + LOOK_AHEAD
                    && (record.ended_at.is_some() || ending.job.is_some())
            });
            let nearest =
                possible_endings.min_by_key(|ending| recorded_at.saturating_sub(ending.ended_at));
            if let Some(ending) = nearest {
                candidates.push(Candidate::from_journal(unit, ending));
            }
        }
        candidates
    }

    /// For unitscope's entry about an ended process of the unit, returns the entry and the command
    /// of the action that signalled that process. Returns `None` if a job ended the process.
    pub fn signalling_action(
        &self,
        ended: &JournalEntry,
        unit: &UnitId,
    ) -> Option<(&'h JournalEntry, &'static str)> {
        if own_entry::kind(ended) != Some(OwnEntryKind::ProcessEnded) {
            return None;
        }
        // The action's own entry is the next that unitscope writes about the unit.
        let action = self.entries_about(unit).iter().find(|entry| {
            (ended.at..ended.at + ACTION_ENTRY_LAG).contains(&entry.at)
                && own_entry::is_about(entry, unit)
                && !matches!(
                    own_entry::kind(entry),
                    Some(OwnEntryKind::ProcessEnded | OwnEntryKind::RunEnded)
                )
        })?;
        match own_entry::kind(action)? {
            OwnEntryKind::Reaped => Some((action, "unitscope reap")),
            OwnEntryKind::Retired => Some((action, "unitscope promote --restart")),
            _ => None,
        }
    }

    /// Returns the endings in which systemd had to kill a process with the subject's name or PID.
    pub fn by_kill_messages(&self) -> Vec<Candidate> {
        let entries =
            self.inquiry.journal_entries(JournalTopic::EndedProcesses { since: self.since });
        let kills = entries.iter().rev().filter(|entry| self.reports_kill_of_subject(entry));
        // `subjects` gives the unit that the manager's entry is about.
        let kills = kills.filter_map(|entry| Some((entry.at, entry.subjects().next()?)));

        let mut candidates = Vec::new();
        for (killed_at, unit) in kills.take(self.limit + 1) {
            let mut endings = self.logged_endings(&unit).into_iter();
            if let Some(ending) =
                endings.find(|ending| (ending.began_at..=ending.ended_at).contains(&killed_at))
            {
                candidates.push(Candidate::from_journal(unit, ending));
            }
        }
        candidates
    }

    fn reports_kill_of_subject(&self, entry: &JournalEntry) -> bool {
        let Some(ManagerMessage::KillingProcess(pid, name)) = ManagerMessage::parse(entry) else {
            return false;
        };
        name.as_str() == self.subject || self.subject.parse() == Ok(pid)
    }

    /// Returns the last line of each process that went by the subject's name and is gone now,
    /// newest first.
    pub fn last_lines_of_vanished_processes(&self) -> Vec<&'h JournalEntry> {
        let host = self.inquiry.host;
        let topic = JournalTopic::ProgramOutput { name: self.subject.into(), since: self.since };
        // A PID in this boot and the same PID in an earlier boot are different writers. Only an
        // entry of this boot has a `monotonic` time.
        let mut seen_writers = FxHashSet::default();
        let newest_first = self.inquiry.journal_entries(topic).iter().rev();
        newest_first
            .filter(|entry| entry.unit.is_some() && is_written_by(host, entry, self.subject))
            .filter(|entry| seen_writers.insert((entry.pid, entry.monotonic.is_some())))
            .filter(|entry| !ended_processes::is_writer_alive(host, entry))
            .take(self.limit)
            .collect()
    }

    /// Returns the ending of the run during which a vanished process wrote its last line.
    pub fn by_last_line(&self, line: &JournalEntry) -> Option<Candidate> {
        let unit = line.unit.clone()?;
        let ending = self.logged_endings(&unit).into_iter().find(|ending| {
            ending.covers(line) && ending.is_in_this_boot == line.monotonic.is_some()
        })?;
        Some(Candidate::from_journal(unit, ending))
    }

    /// Marks the answer as incomplete if one of the search's reads of the journal reached its limit
    /// of entries. Finding no event proves nothing then.
    pub fn note_gap_if_truncated(&self) {
        let is_truncated = self.inquiry.host.journal.iter().any(|(topic, excerpt)| {
            let is_searched = matches!(
                topic,
                JournalTopic::AboutUnit { .. }
                    | JournalTopic::EndedProcesses { .. }
                    | JournalTopic::ProgramOutput { .. }
                    | JournalTopic::Recent
            );
            is_searched && excerpt.get().is_some_and(|excerpt| excerpt.is_truncated)
        });
        if is_truncated {
            note_too_many_entries(self.inquiry);
        }
    }
}

/// Marks the answer as incomplete, because the limit on one read of the journal may have hidden
/// entries that the answer needs. A *gap* is any such thing that could not be read.
pub fn note_too_many_entries(inquiry: &Inquiry) {
    inquiry.record_gap(&Gap {
        subject: GapSubject::Fact(Need::Journal(JournalTopic::Recent)),
        reason: GapReason::Failed("it has more entries than one read takes".into()),
    });
}

/// Adds to an ending from the journal what only the unit's properties say about that ending: the
/// command that failed, or a clean exit. An ending that a job caused is left as it is.
fn complete_from_history(logged: &mut RunEnding, from_history: RunEnding) {
    let is_same_ending = logged.ended_at < from_history.ended_at + SECOND;
    if !is_same_ending || logged.job.is_some() {
        return;
    }
    if logged.exit == from_history.exit {
        logged.exec = from_history.exec;
    }
    // systemd does not log a clean exit, and it counts a death by SIGTERM as clean.
    if logged.exit.is_none() && logged.kind() == EndKind::Exit {
        logged.exit = from_history.exit;
    }
}

/// Returns whether the process that wrote the entry goes by this name or PID.
fn is_written_by(host: &Host, entry: &JournalEntry, subject: &str) -> bool {
    // The kernel cuts a process's name short.
    let has_truncated_name = entry.name.as_ref().is_some_and(|name| {
        name.bytes().len() == COMM_LIMIT && subject.as_bytes().starts_with(name.bytes())
    });
    // A script may log under its own name. Any process can choose that identifier, so the
    // command line has to bear it out.
    let has_identifier = entry.field("SYSLOG_IDENTIFIER") == Some(subject)
        && entry.command.as_ref().is_some_and(|line| line.as_str().contains(subject));
    has_truncated_name
        || has_identifier
        || ProcessRecord::from_log_line(host, entry)
            .is_some_and(|process| process.matches_name(subject))
}
