//! Limits how many entries `unitscope watch` writes a minute, so that a crash loop cannot fill the
//! journal.
//!
//! `watch` writes one entry for each *run* that ends, which is one start of a unit until its stop.
//! Entries that are held back are counted, and the counts are reported once a minute.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::host::UnitId;

/// The time for which each of the limits below holds.
const PERIOD: Duration = Duration::from_secs(60);
/// The most entries for the runs of one unit that ended without a job.
const CRASHES_PER_UNIT: usize = 5;
/// The most entries for the runs of one unit that a job ended. A script can loop over restarts too.
const JOBS_PER_UNIT: usize = 30;
/// The most entries for all units together.
const ENTRIES_PER_HOST: usize = 200;

/// What the rate limit needs to know about an entry.
#[derive(Clone, Copy)]
pub struct EntrySummary {
    /// Whether a job ended the run. Such entries are counted apart from those for crashes.
    pub had_job: bool,
    /// Whether the run's end took a daemon along. Such an entry is never held back.
    pub has_lost_daemon: bool,
}

/// The counts of entries in the current period. All instances of a template count as one unit.
#[derive(Default)]
pub struct RateLimit {
    period_start: Option<Instant>,
    /// The number of entries written, by the unit's name and by whether a job ended the run.
    written: BTreeMap<(String, bool), usize>,
    /// The number of entries held back, by the unit's name.
    held_back: BTreeMap<String, usize>,
}

impl RateLimit {
    /// Counts an entry about the unit, and returns whether it may be written.
    pub fn admit(&mut self, unit: &UnitId, entry: EntrySummary, now: Instant) -> bool {
        self.period_start.get_or_insert(now);
        let name = unit.template().as_ref().unwrap_or(unit).to_string();
        let host_count: usize = self.written.values().sum();
        let unit_count = self.written.entry((name.clone(), entry.had_job)).or_default();
        let unit_limit = if entry.had_job { JOBS_PER_UNIT } else { CRASHES_PER_UNIT };
        if (*unit_count >= unit_limit || host_count >= ENTRIES_PER_HOST) && !entry.has_lost_daemon {
            *self.held_back.entry(name).or_default() += 1;
            return false;
        }
        *unit_count += 1;
        true
    }

    /// Returns whether the current period has run out.
    pub fn is_period_over(&self, now: Instant) -> bool {
        self.period_start.is_some_and(|start| now - start >= PERIOD)
    }

    /// Ends the period, and returns how many entries it has held back, by the unit's name.
    pub fn end_period(&mut self) -> BTreeMap<String, usize> {
        std::mem::take(self).held_back
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Manager;

    const CRASH: EntrySummary = EntrySummary { had_job: false, has_lost_daemon: false };
    const CRASH_WITH_LOSS: EntrySummary = EntrySummary { has_lost_daemon: true, ..CRASH };

    #[test]
    fn a_crash_loop_is_counted_and_never_hides_a_lost_daemon_or_another_unit() {
        let looping = UnitId::new(Manager::System, "a.service").unwrap();
        let quiet = UnitId::new(Manager::System, "b.service").unwrap();
        let mut limit = RateLimit::default();
        let now = Instant::now();

        assert_eq!((0..50).filter(|_| limit.admit(&looping, CRASH, now)).count(), CRASHES_PER_UNIT);
        assert!(limit.admit(&quiet, CRASH, now));
        assert!(limit.admit(&looping, CRASH_WITH_LOSS, now));
        assert!(!limit.is_period_over(now) && limit.is_period_over(now + PERIOD));
        assert_eq!(limit.end_period(), [("a.service".to_owned(), 45)].into());
        assert!(limit.admit(&looping, CRASH, now + PERIOD));
    }
}
