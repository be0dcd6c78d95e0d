//! Reads excerpts of the journal into the `Host`, within a time budget. An excerpt holds the
//! entries for one `JournalTopic`, which is a question such as "the last lines of this unit" (the
//! unit's tail).

use std::time::{Duration, Instant};

use super::cache::JournalCache;
use super::journalctl::{self, JournalQuery, OUT_OF_TIME, OutputFields};
use super::queries::{TAIL_LENGTH, query_for, unit_log};
use super::rejected_lines::keep_current_complaints;
use crate::collect::collector::Collector;
use crate::host::{
    Behaviour, COMMANDS_ERROR_FIELD, Fact, JournalEntry, JournalExcerpt, JournalTopic, Manager,
    ReadError, UnitId,
};
use crate::store::command_lines::CommandLineReader;
use crate::systemd::Systemd;

/// How long all runs of journalctl between two refreshes may take together.
const TIME_BUDGET: Duration = Duration::from_secs(2);
/// The same limit for a command that has nothing to say without the journal.
const TIME_BUDGET_AS_MAIN_SOURCE: Duration = Duration::from_secs(8);
/// The most units whose tails one run of journalctl reads.
const TAILS_PER_RUN: usize = 200;

impl Collector {
    /// Reads an excerpt for each topic, or records why that has failed.
    pub(in crate::collect) fn read_journal(&mut self, topics: Vec<JournalTopic>) {
        let mut tail_units = Vec::new();
        let mut other_topics = Vec::new();
        for topic in topics {
            self.journal_cache.note_read(topic.clone());
            match topic {
                JournalTopic::Tail(unit) => tail_units.push(unit),
                topic => other_topics.push(topic),
            }
        }

        // The newest period is read first, in case the time runs out.
        other_topics.sort_unstable_by(|a, b| b.cmp(a));
        for topic in other_topics {
            let mut excerpt = self.run_journalctl(&query_for(&topic));
            // A warning about a unit file may have been mended since it was logged.
            if let (JournalTopic::ManagerWarnings(manager), Ok(excerpt)) = (&topic, &mut excerpt) {
                let loaded_at = self.connections.call(*manager, Systemd::units_loaded_at);
                keep_current_complaints(*manager, loaded_at.ok().flatten(), &mut excerpt.entries);
            }
            self.host.journal.insert(topic, excerpt.into());
        }
        self.read_tails(tail_units);
    }

    /// Reads the last entries of many units in one run. If some units have written so much that
    /// they fill that run, the other units get another run without them.
    fn read_tails(&mut self, mut units: Vec<UnitId>) {
        while !units.is_empty() {
            let batch: Vec<UnitId> = units.drain(..units.len().min(TAILS_PER_RUN)).collect();
            let matches: Vec<String> = batch.iter().map(unit_log).collect();
            let query = JournalQuery::newest(TAIL_LENGTH * batch.len(), &matches.join(" + "));
            let combined = match self.run_journalctl(&query) {
                Ok(combined) => combined,
                Err(why) => {
                    for unit in batch {
                        self.host
                            .journal
                            .insert(JournalTopic::Tail(unit), Fact::failed(why.clone()));
                    }
                    continue;
                }
            };

            let tails: Vec<JournalExcerpt> =
                batch.iter().map(|unit| extract_tail(&combined, unit)).collect();
            // A tail is truncated if it is full. When the combined limit was reached too, the full
            // tails may have crowded out entries of the other units.
            let is_crowded = combined.is_truncated && tails.iter().any(|tail| tail.is_truncated);
            for (unit, tail) in batch.into_iter().zip(tails) {
                if is_crowded && !tail.is_truncated {
                    units.push(unit);
                } else {
                    self.host.journal.insert(JournalTopic::Tail(unit), Fact::known(tail));
                }
            }
        }
    }

    /// Runs a query within what is left of the time budget. If we may read only our own user's
    /// entries, the excerpt has those, and its failure says that access was denied.
    pub(super) fn run_journalctl(
        &mut self,
        query: &JournalQuery,
    ) -> Result<JournalExcerpt, ReadError> {
        let began = Instant::now();
        let cache = &mut self.journal_cache;
        let budget = if cache.is_main_source { TIME_BUDGET_AS_MAIN_SOURCE } else { TIME_BUDGET };
        let deadline = began + budget.checked_sub(cache.time_spent).ok_or(OUT_OF_TIME)?;
        let machine = &self.host.machine;
        let fields = match self.host.manager(Manager::System) {
            Some(info) if Behaviour::new(machine, info).selects_journal_fields() => {
                OutputFields::Needed
            }
            _ => OutputFields::All,
        };
        // journalctl shows an ordinary user their own entries, and does not say that there are
        // others. So one entry of PID 1 is requested, and `is_truncated` means that it came.
        let has_full_access = *cache.has_full_access.get_or_insert_with(|| {
            machine.reader_uid == 0
                || journalctl::run(&JournalQuery::newest(1, "_PID=1"), fields, deadline)
                    .is_ok_and(|excerpt| excerpt.is_truncated)
        });

        let mut excerpt = journalctl::run(query, fields, deadline)?;
        restore_command_lines(&mut excerpt.entries);
        cache.time_spent += began.elapsed();
        if !has_full_access {
            excerpt.failure = Some(ReadError::Denied);
        }
        Ok(excerpt)
    }

    /// Drops the excerpts that may lack new entries, and renews the time budget.
    pub(in crate::collect) fn forget_stale_excerpts(&mut self) {
        self.journal_cache.begin_refresh(&mut self.host);
    }

    /// Gives the reads of the journal more time, for a command that has no other source.
    pub fn rely_on_journal(&mut self) {
        self.journal_cache.is_main_source = true;
    }

    /// Drops every excerpt, so that the next analysis sees what an action has just caused.
    pub fn forget_journal(&mut self) {
        self.journal_cache = JournalCache::default();
        self.host.journal.clear();
    }
}

/// Puts the command lines back into the entries that unitscope itself has logged as root. Such an
/// entry has a record of an event in UNITSCOPE_RECORD, without command lines. Its field
/// UNITSCOPE_COMMANDS refers to the whole record, in a store that only root can read.
fn restore_command_lines(entries: &mut [JournalEntry]) {
    let mut store = CommandLineReader::default();
    for entry in entries.iter_mut().filter(|entry| entry.uid == Some(0)) {
        let Some(reference) = entry.field("UNITSCOPE_COMMANDS") else {
            continue;
        };
        match store.read_record(reference) {
            Ok(whole_record) => {
                entry.fields.retain(|(key, _)| key.as_str() != "UNITSCOPE_RECORD");
                entry.fields.push(("UNITSCOPE_RECORD".into(), whole_record.into()));
            }
            Err(why) => entry.fields.push((COMMANDS_ERROR_FIELD.into(), why.to_string().into())),
        }
    }
}

/// Returns one unit's last entries from an excerpt that covers several units.
fn extract_tail(combined: &JournalExcerpt, unit: &UnitId) -> JournalExcerpt {
    let newest_first = combined.entries.iter().rev().filter(|entry| entry.is_from_or_about(unit));
    let mut entries: Vec<JournalEntry> = newest_first.take(TAIL_LENGTH).cloned().collect();
    entries.reverse();
    let is_full = entries.len() == TAIL_LENGTH;
    JournalExcerpt { entries, is_truncated: is_full, failure: combined.failure.clone() }
}
