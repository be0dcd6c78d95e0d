//! Reads everything that a snapshot (a host saved to a file) has to hold.
//!
//! The `Collector` reads a fact of the live host only when an analysis asks for that fact, but a
//! snapshot cannot read more later. So this file runs the analyses of the commands and discards
//! their results: the point is that their facts get read. `store::snapshot` has the file's format.

use std::collections::BTreeSet;

use crate::check;
use crate::collect::Collector;
use crate::forecast::start;
use crate::host::{Fact, JournalEntry, JournalTopic, Manager, UnitId};
use crate::impact::reboot::RebootForecast;
use crate::query::{Inquiry, Unread, containers};
use crate::service_file;
use crate::why::manager_message::ManagerMessage;
use crate::why::{oom_kills, snapshot_journal};

/// How many times the facts that a snapshot lacks are listed and read. A unit's state, from the
/// first round, decides which of its other facts the second round reads.
const ROUNDS: usize = 2;

impl Collector {
    /// Reads all that any command could ask for, and returns what those commands will lack. A
    /// fact whose read fails is stored with its error.
    ///
    /// `keeps_log_text` is `--with-logs`. Without it, the journal's entries lose every message that
    /// no analysis reads, since a message can hold secrets.
    pub fn read_for_snapshot(&mut self, keeps_log_text: bool) -> Vec<Unread> {
        // Listing the units makes the collector read the system manager and each user's manager.
        self.ask(|inquiry| drop(inquiry.listed_units()));
        let managers: Vec<Manager> = self.host.managers.keys().copied().collect();
        for manager in managers {
            self.read_aliases(manager);
        }
        for _ in 0..ROUNDS {
            self.read_needed(self.host.snapshot_needs());
        }

        let unread = self.ask(prefetch_for_commands).unread;
        // The forecast of a reboot has pulled in units that were not loaded before.
        self.read_needed(self.host.snapshot_needs());

        self.ask(|inquiry| prefetch_journal(inquiry, keeps_log_text));
        self.merge_journal_excerpts(keeps_log_text);
        unread
    }

    /// Merges the results of all journal queries into the single excerpt that a snapshot keeps.
    fn merge_journal_excerpts(&mut self, keeps_log_text: bool) {
        let recent = self.host.journal.remove(&JournalTopic::Recent).unwrap_or_default();
        let others = std::mem::take(&mut self.host.journal);
        let merged = recent.map(|recent| {
            snapshot_journal::merge(recent, others.values().filter_map(Fact::get), keeps_log_text)
        });
        self.host.journal.insert(JournalTopic::Recent, merged);
    }
}

/// Runs the analyses that need more than the facts about units and processes, such as the files
/// that a unit's start would use.
///
/// A fact that cannot be read makes the snapshot incomplete, except inside `ignoring_gaps`.
fn prefetch_for_commands(inquiry: &Inquiry) {
    for unit in inquiry.host.units.keys() {
        if inquiry.ignoring_gaps(|| inquiry.state(unit)).is_some() {
            start::prefetch(inquiry, unit);
            containers::prefetch_stop_scripts(inquiry, unit);
        }
    }
    for process in inquiry.host.processes.values().filter(|process| process.is_member()) {
        inquiry.descriptors(process.pid);
        service_file::prefetch(inquiry, process.pid);
    }
    inquiry.ignoring_gaps(|| RebootForecast::foresee(inquiry));
    check::check(inquiry, None);
}

/// Asks for the journal's recent events and OOM kills, and for the last lines of each unit that
/// ended in them. With `keeps_log_text`, also asks for the last lines of each unit that has
/// processes.
fn prefetch_journal(inquiry: &Inquiry, keeps_log_text: bool) {
    oom_kills::since(inquiry, 0);
    let recent = inquiry.journal_entries(JournalTopic::Recent).iter();
    let mut units: BTreeSet<UnitId> =
        recent.filter(|entry| reports_end_of_run(entry)).flat_map(JournalEntry::subjects).collect();
    for unit in inquiry.listed_units() {
        if keeps_log_text && !inquiry.host.members(unit).is_empty() {
            units.insert(unit.clone());
        }
    }
    for unit in units {
        inquiry.journal(JournalTopic::Tail(unit));
    }
}

/// Returns whether the entry is systemd's message that a unit has stopped or has a result.
fn reports_end_of_run(entry: &JournalEntry) -> bool {
    matches!(
        ManagerMessage::parse(entry),
        Some(ManagerMessage::Result(_) | ManagerMessage::Stopped(_))
    )
}
