//! Where a `Host` comes from, and the loop that reads what an analysis needs until it can answer.
//!
//! A `Host` holds what is known about a machine, as *facts* that the `Collector` reads on demand.
//! An *analysis* is a pure function of an `Inquiry`, through which it asks for facts. On a live
//! host it runs in rounds: each round notes the facts that it asked for in vain (its *needs*), the
//! collector reads those, and the next round starts afresh. The round without needs gives the
//! answer.

use crate::collect::{Collector, learn_user_name};
use crate::host::Host;
use crate::query::{Inquiry, Unread};

/// The most rounds that one analysis gets. The limit is high because each round follows
/// dependencies only one step further, so a long chain of units takes a round for each unit.
const ROUND_LIMIT: usize = 5000;

/// How often one analysis connects again after a service manager has closed its connection. A
/// manager that keeps doing so thus gives an incomplete answer, not an endless loop.
const RECOVERY_LIMIT: usize = 2;

/// The host that a command or the screen looks at.
pub enum Source {
    /// The running machine, whose facts are read on demand.
    Live(Box<Collector>),
    /// A host from a file, to which no fact can be added, and the word for it in messages: "demo"
    /// or "snapshot".
    Saved(Box<Host>, String),
}

/// The result of an analysis.
pub struct Answer<T> {
    pub value: T,
    /// What the analysis asked for and could not get. The answer is complete if this list is empty.
    pub unread: Vec<Unread>,
}

impl Source {
    /// Returns the facts that are known so far.
    pub fn host(&self) -> &Host {
        match self {
            Self::Live(collector) => &collector.host,
            Self::Saved(host, _) => host,
        }
    }

    /// Returns why no action may change this host, or `None` if actions are allowed.
    /// `is_read_only` says whether `--read-only` was given.
    pub fn read_only_reason(&self, is_read_only: bool) -> Option<String> {
        match self {
            Self::Saved(_, name) => Some(format!("this is a {name}, so nothing can be changed")),
            Self::Live(_) if is_read_only => Some("--read-only forbids changes".into()),
            Self::Live(_) => None,
        }
    }

    /// Asks the name services of a live host for a user whom the operator has named.
    pub fn learn_user(&mut self, name: &str) {
        if let Self::Live(collector) = self {
            learn_user_name(&mut collector.host.machine, &name.into());
        }
    }

    /// Reads the processes and units of a live host afresh.
    pub fn refresh(&mut self) {
        if let Self::Live(collector) = self {
            collector.refresh();
        }
    }

    /// Reads the units of a live host, and finds its processes from cgroupfs alone. The result is
    /// good enough for a listing, but not for a decision to change the host.
    pub fn refresh_for_listing(&mut self) {
        if let Self::Live(collector) = self {
            collector.refresh_quickly();
        }
    }

    /// Runs an analysis. On a live host it runs several times, with reads in between.
    pub fn ask<T>(&mut self, analysis: impl Fn(&Inquiry) -> T) -> Answer<T> {
        match self {
            Self::Live(collector) => collector.ask(analysis),
            Self::Saved(host, _) => ask_without_reading(host, analysis),
        }
    }
}

/// Runs an analysis once on the facts that the host already has. Any other fact that the analysis
/// asks for is listed in [`Answer::unread`].
pub fn ask_without_reading<T>(host: &Host, analysis: impl FnOnce(&Inquiry) -> T) -> Answer<T> {
    let inquiry = Inquiry::new(host, /* can_read */ false);
    let value = analysis(&inquiry);
    let (_needs, unread) = inquiry.finish();
    Answer { value, unread }
}

impl Collector {
    /// Runs an analysis and reads the facts that it lacked, again and again until it lacks none or
    /// the collector is cancelled.
    pub fn ask<T>(&mut self, analysis: impl Fn(&Inquiry) -> T) -> Answer<T> {
        let mut recoveries = 0;
        for _ in 0..ROUND_LIMIT {
            let inquiry = Inquiry::new(&self.host, /* can_read */ true);
            let value = analysis(&inquiry);
            let (needs, unread) = inquiry.finish();
            if needs.is_empty() || self.cancelled.is_set() {
                return Answer { value, unread };
            }

            // This round's result rests on missing facts, and is not kept during the reads.
            drop(value);
            self.read_needed(needs);
            if recoveries < RECOVERY_LIMIT && self.recover_from_hangups() {
                recoveries += 1;
            }
        }
        // The rounds are used up, so whatever is still missing makes the answer incomplete.
        ask_without_reading(&self.host, analysis)
    }
}
