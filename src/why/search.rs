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
use super::process_record::is_form_of;
use super::runs::RunEnding;
use super::unit_endings::{self, Candidate, LOOK_AHEAD};
use super::{MILLISECOND, SECOND, ended_processes};
use crate::host::{Host, JournalEntry, JournalTopic, Manager, UnitId};
use crate::query::Inquiry;
use crate::store::journal_record::ProcessRecord;
use crate::store::own_entry::{self, OwnEntryKind};

/// The longest time from an action's entry about an ended process to its entry about itself.
const ACTION_ENTRY_LAG: u64 = 10 * SECOND;
/// The kernel's names for the commonest interpreters. A daemon that runs in one of them logs under
/// that name, and not under its own.
const COMMON_INTERPRETERS: [&str; 3] = ["java", "python3", "node"];

/// The search for one query's endings.
pub struct EndingSearch<'a, 'h> {
    pub inquiry: &'a Inquiry<'h>,
    /// The name of a unit or a program, a PID or a `:PORT`, as the user typed it. It is empty if
    /// the user asks about the whole host.
    pub subject: &'a str,
    /// The time of the oldest ending that is wanted.
    pub since: u64,
    /// The most events that the answer shows. A search goes on to one more candidate, so that the
    /// answer can say whether there are older events.
    pub limit: usize,
}

impl<'h> EndingSearch<'_, 'h> {
    /// Returns what the unit's manager and unitscope have written about the unit.
    fn entries_about(&self, unit: &UnitId) -> &'h [JournalEntry] {
        unit_endings::entries_about(self.inquiry, unit, self.since)
    }

    /// Returns the unit's endings for which `is_wanted` is true, oldest first.
    pub fn endings_of(
        &self,
        unit: &UnitId,
        is_wanted: impl Fn(&RunEnding) -> bool,
    ) -> Vec<Candidate> {
        let mut candidates = unit_endings::list(self.inquiry, unit, self.entries_about(unit));
        candidates.retain(|candidate| is_wanted(&candidate.ending));
        candidates
    }

    /// Returns the endings of the unit's runs. Of the oneshot runs that went well and took no
    /// process along, only the latest is among them.
    pub fn by_unit(&self, unit: &UnitId) -> Vec<Candidate> {
        let mut candidates = self.endings_of(unit, |_| true);
        let latest = candidates.pop();
        candidates.retain(|it| !unit_endings::is_routine(it, self.entries_about(unit)));
        candidates.extend(latest);
        candidates
    }

    /// Returns the endings of the scopes and the users' units that go by the subject's name, and of
    /// the scopes into which unitscope has moved a process of that name.
    pub fn by_other_units(&self) -> Vec<Candidate> {
        let topic = JournalTopic::ProgramOutput { name: self.subject.into(), since: self.since };
        let named =
            self.inquiry.journal_entries(topic).iter().rev().flat_map(JournalEntry::subjects);
        let named = named.filter(|unit| [unit.stem(), unit.name()].contains(&self.subject));

        let moves =
            self.inquiry.journal_entries(JournalTopic::EndedProcesses { since: self.since });
        let rescued = moves.iter().rev().filter_map(own_entry::record).flat_map(|it| it.rescued);
        let scopes = rescued
            .filter(|it| is_form_of(&it.name, self.subject) || self.subject.parse() == Ok(it.pid))
            .filter_map(|process| UnitId::new(Manager::System, &process.scope));

        let mut seen = FxHashSet::default();
        let units = named.chain(scopes).filter(|unit| seen.insert(unit.clone()));
        units.take(self.limit).flat_map(|unit| self.by_unit(&unit)).collect()
    }

    /// Returns the endings of the loaded instances of a template with the subject's name, such as
    /// `postgresql@15-main.service` for `postgresql`.
    pub fn by_instances(&self) -> Vec<Candidate> {
        let prefix = format!("{}@", self.subject);
        let units = self.inquiry.host.sorted_units().into_iter().map(|unit| &unit.id);
        let instances = units
            .filter(|unit| unit.manager == Manager::System && unit.name().starts_with(&prefix));
        instances.take(self.limit).flat_map(|unit| self.by_unit(unit)).collect()
    }

    /// Returns the entries of two topics. Any user can flood the second, which has the entries of
    /// the users' managers, so it is read by itself.
    pub fn entries_of_all_managers(
        &self,
        by_root: JournalTopic,
        by_users: JournalTopic,
    ) -> impl DoubleEndedIterator<Item = &'h JournalEntry> + use<'h> {
        // A snapshot answers both topics with the same entries.
        let is_users =
            |entry: &&JournalEntry| entry.manager().is_some_and(|it| it != Manager::System);
        let of_users = self.inquiry.journal_entries(by_users).iter().filter(is_users);
        of_users.chain(self.inquiry.journal_entries(by_root).iter().filter(move |it| !is_users(it)))
    }

    /// Returns the endings at which unitscope recorded the loss of a process that goes by the
    /// subject's name. With `only_taken_along`, a process that was part of the run does not count.
    pub fn by_records(&self, only_taken_along: bool) -> Vec<Candidate> {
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
                    && (process.was_taken_along() || !only_taken_along)
            });
            let Some(unit) = process.and_then(|process| match &process.unit {
                Some(unit) if !process.is_foreign => UnitId::from_display(unit),
                _ => own_entry::unit(entry),
            }) else {
                continue;
            };
            if self.signalling_action(entry, &unit).is_some() {
                continue;
            }

            // Only `watch` puts a time in its records. A record without a time comes from an
            // action, so it can belong only to an ending that a job caused.
            let recorded_at = record.ended_at.unwrap_or(entry.at);
            let possible = self.endings_of(&unit, |ending| {
                ending.began_at <= recorded_at + 100 * MILLISECOND
                    && recorded_at < ending.ended_at + LOOK_AHEAD
                    && (record.ended_at.is_some() || ending.job.is_some())
            });
            let distance = |it: &Candidate| recorded_at.saturating_sub(it.ending.ended_at);
            candidates.extend(possible.into_iter().min_by_key(distance));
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
        let since = self.since;
        let entries = self.entries_of_all_managers(
            JournalTopic::EndedProcesses { since },
            JournalTopic::UserKills { since },
        );
        let kills = entries.rev().filter_map(|entry| {
            let process = match ManagerMessage::parse(entry)? {
                ManagerMessage::KillingProcess(pid, name) => (pid, name),
                ManagerMessage::SignalledOnRequest(_, process) => process?,
                _ => return None,
            };
            let is_subject =
                ProcessRecord::from_name(process.0, &process.1).matches_name(self.subject);
            // `subjects` gives the unit that the manager's entry is about.
            is_subject.then_some((entry.subjects().next()?, process))
        });
        let endings = |(unit, process)| {
            self.endings_of(&unit, |ending| ending.killed_processes.contains(&process))
        };
        kills.take(self.limit + 1).flat_map(endings).collect()
    }

    /// Returns the last line of each process that went by the subject's name and is gone now,
    /// newest first.
    pub fn last_lines_of_vanished_processes(&self) -> Vec<&'h JournalEntry> {
        let lines = self.last_lines_under_name(self.subject);
        let is_name = self.subject.starts_with(char::is_alphabetic);
        if !lines.is_empty() || !is_name || !self.inquiry.has_no_needs() {
            return lines;
        }
        COMMON_INTERPRETERS.iter().flat_map(|name| self.last_lines_under_name(name)).collect()
    }

    /// Does the same among the entries that were logged under this name.
    fn last_lines_under_name(&self, name: &str) -> Vec<&'h JournalEntry> {
        let host = self.inquiry.host;
        let topic = JournalTopic::ProgramOutput { name: name.into(), since: self.since };
        // A PID in this boot and the same PID in an earlier boot are different writers. Only an
        // entry of this boot has a `monotonic` time.
        let mut seen_writers = FxHashSet::default();
        let newest_first = self.inquiry.journal_entries(topic).iter().rev();
        newest_first
            .filter(|entry| entry.unit.is_some() && entry.name.is_some())
            .filter(|entry| is_written_by(host, entry, self.subject))
            .filter(|entry| seen_writers.insert((entry.pid, entry.monotonic.is_some())))
            .filter(|entry| !ended_processes::is_writer_alive(host, entry))
            .take(self.limit)
            .collect()
    }

    /// Returns the ending of the run during which a vanished process wrote its last line.
    pub fn by_last_line(&self, line: &JournalEntry) -> Option<Candidate> {
        let endings = self.endings_of(line.unit.as_ref()?, |ending| {
            ending.covers(line) && ending.is_in_this_boot == line.monotonic.is_some()
        });
        endings.into_iter().next()
    }
}

/// Returns whether the process that wrote the entry goes by this name or PID.
fn is_written_by(host: &Host, entry: &JournalEntry, subject: &str) -> bool {
    // A script may log under its own name. Any process can choose that identifier, so the
    // command line has to bear it out.
    let has_identifier = entry.field("SYSLOG_IDENTIFIER") == Some(subject)
        && entry.command.as_ref().is_some_and(|line| line.as_str().contains(subject));
    has_identifier
        || ProcessRecord::from_log_line(host, entry)
            .is_some_and(|process| process.matches_name(subject))
}
