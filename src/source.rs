//! Where a `Host` comes from, and the loop that reads what an analysis needs until it can answer.

use std::collections::BTreeSet;

use crate::check;
use crate::collect::Collector;
use crate::host::{Fact, Host, JournalEntry, JournalTopic, Manager, UnitId};
use crate::impact::reboot;
use crate::query::{Inquiry, Unread};
use crate::why::log;
use crate::why::notice::ManagerMessage;

/// Each round follows dependencies one step further, and a long chain of units takes one for each.
const ROUND_LIMIT: usize = 5000;

/// A manager that keeps hanging up gives an incomplete answer, not an endless one.
const RECOVERY_LIMIT: usize = 2;
/// The second reads what the first showed a need for.
const SNAPSHOT_ROUNDS: usize = 2;

pub enum Source {
    Live(Box<Collector>),
    /// With what to call it, "demo" or "snapshot".
    Saved(Box<Host>, String),
}

pub struct Answer<T> {
    pub value: T,
    pub unread: Vec<Unread>,
}

impl Source {
    pub fn host(&self) -> &Host {
        match self {
            Self::Live(collector) => &collector.host,
            Self::Saved(host, _) => host,
        }
    }

    pub fn why_unchangeable(&self, is_read_only: bool) -> Option<String> {
        match self {
            Self::Saved(_, name) => Some(format!("this is a {name}, so nothing can be changed")),
            Self::Live(_) => is_read_only.then(|| "--read-only forbids changes".into()),
        }
    }

    pub fn refresh(&mut self) {
        if let Self::Live(collector) = self {
            collector.refresh();
        }
    }

    pub fn glance(&mut self) {
        if let Self::Live(collector) = self {
            collector.glance();
        }
    }

    pub fn ask<T>(&mut self, analysis: impl Fn(&Inquiry) -> T) -> Answer<T> {
        match self {
            Self::Live(collector) => collector.ask(analysis),
            Self::Saved(host, _) => ask_without_reading(host, analysis),
        }
    }
}

pub fn ask_without_reading<T>(host: &Host, analysis: impl FnOnce(&Inquiry) -> T) -> Answer<T> {
    let inquiry = Inquiry::new(host, false);
    Answer { value: analysis(&inquiry), unread: inquiry.finish().1 }
}

impl Collector {
    pub fn ask<T>(&mut self, analysis: impl Fn(&Inquiry) -> T) -> Answer<T> {
        let mut recoveries = 0;
        for _ in 0..ROUND_LIMIT {
            let inquiry = Inquiry::new(&self.host, true);
            let value = analysis(&inquiry);
            let (needs, unread) = inquiry.finish();
            if needs.is_empty() || self.cancelled.is_set() {
                return Answer { value, unread };
            }
            drop(value);
            self.fulfil(needs);
            if recoveries < RECOVERY_LIMIT && self.recover_from_hangups() {
                recoveries += 1;
            }
        }
        ask_without_reading(&self.host, analysis)
    }

    /// Reads all that any command could ask for, since a snapshot cannot read more later.
    pub fn read_everything(&mut self, keeps_log_text: bool) -> Vec<Unread> {
        self.ask(|inquiry| inquiry.listed_units().len());
        for manager in self.host.managers.keys().copied().collect::<Vec<Manager>>() {
            self.list_aliases(manager);
        }
        for _ in 0..SNAPSHOT_ROUNDS {
            self.fulfil(self.host.needs_of_a_snapshot());
        }
        let everything = |inquiry: &Inquiry| {
            for unit in inquiry
                .host
                .units
                .keys()
                .filter(|unit| inquiry.optional(|| inquiry.state(unit)).is_some())
            {
                crate::forecast::start::prefetch(inquiry, unit);
            }
            for process in inquiry.host.processes.values().filter(|process| process.is_member()) {
                inquiry.descriptors(process.pid);
                crate::actions::promote::service_file::prefetch(inquiry, process.pid);
            }
            inquiry.optional(|| reboot::RebootForecast::of(inquiry));
            check::check(inquiry, None).len()
        };
        let unread = self.ask(everything).unread;
        // A boot pulls in units that were not loaded.
        self.fulfil(self.host.needs_of_a_snapshot());
        self.gather_the_journal(keeps_log_text);
        unread
    }

    /// The recent events, and the last lines of each unit that has one, as the one excerpt that a snapshot keeps.
    fn gather_the_journal(&mut self, keeps_log_text: bool) {
        self.ask(|inquiry| {
            let recent = inquiry.entries(JournalTopic::Recent).iter();
            let ended = recent.filter(|entry| {
                matches!(
                    ManagerMessage::of(entry),
                    Some(ManagerMessage::Result(_) | ManagerMessage::Stopped(_))
                )
            });
            let running = inquiry
                .listed_units()
                .into_iter()
                .filter(|unit| keeps_log_text && !inquiry.host.members(unit).is_empty());
            let units: BTreeSet<UnitId> =
                ended.flat_map(JournalEntry::subjects).chain(running.cloned()).collect();
            for unit in units {
                inquiry.journal(JournalTopic::Tail(unit));
            }
        });
        let recent = self.host.journal.remove(&JournalTopic::Recent).unwrap_or_default();
        let others = std::mem::take(&mut self.host.journal);
        let joined = recent.map(|recent| {
            log::for_a_snapshot(recent, others.values().filter_map(Fact::get), keeps_log_text)
        });
        self.host.journal.insert(JournalTopic::Recent, joined);
    }
}
