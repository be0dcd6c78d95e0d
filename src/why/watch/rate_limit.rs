//! Limits how many entries `unitscope watch` writes a minute, so that a crash loop cannot fill the
//! journal.
//!
//! `watch` writes one entry for each *run* that ends, which is one start of a unit until its stop.
//! Entries that are held back are counted, and the unit's next entry reports the count.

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
    /// Whether the run's end killed a lost daemon: an orphan or a leftover process that was some
    /// seconds old. Such an entry is never held back, and a tight loop is too fast to produce one.
    pub has_lost_daemon: bool,
}

/// The counts of entries in the current period. All instances of a template count as one unit.
#[derive(Default)]
pub struct RateLimit {
    period_start: Option<Instant>,
    /// The number of entries written, by the unit's name and by whether a job ended the run. A unit
    /// whose entries were all held back is listed too, with 0.
    written: BTreeMap<(String, bool), usize>,
    /// The number of entries held back since the unit's last written entry, by the unit's name.
    held_back: BTreeMap<String, usize>,
}

impl RateLimit {
    /// Counts an entry about the unit. Returns `None` if the entry must be held back, and otherwise
    /// how many of the unit's entries were held back since the last one that was written.
    pub fn admit(&mut self, unit: &UnitId, entry: EntrySummary, now: Instant) -> Option<usize> {
        if self.period_start.is_none_or(|start| now - start >= PERIOD) {
            self.start_period(now);
        }

        let name = unit.qualified().split('@').next().unwrap_or_default().to_owned();
        let host_count: usize = self.written.values().sum();
        let unit_count = self.written.entry((name.clone(), entry.had_job)).or_default();
        let unit_limit = if entry.had_job { JOBS_PER_UNIT } else { CRASHES_PER_UNIT };
        let is_over_limit = *unit_count >= unit_limit || host_count >= ENTRIES_PER_HOST;
        if is_over_limit && !entry.has_lost_daemon {
            *self.held_back.entry(name).or_default() += 1;
            return None;
        }
        *unit_count += 1;
        Some(self.held_back.remove(&name).unwrap_or(0))
    }

    /// Resets the counts of written entries. A unit with no entry in the last period, whether
    /// written or held back, also loses its count in `held_back`, so that the map does not grow for
    /// ever.
    fn start_period(&mut self, now: Instant) {
        self.period_start = Some(now);
        self.held_back.retain(|name, _| self.written.keys().any(|(active, _)| active == name));
        self.written.clear();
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

        let admitted_count = (0..50).filter_map(|_| limit.admit(&looping, CRASH, now)).count();
        assert_eq!(admitted_count, CRASHES_PER_UNIT);
        assert_eq!(limit.admit(&quiet, CRASH, now), Some(0));
        assert_eq!(limit.admit(&looping, CRASH_WITH_LOSS, now), Some(45));
        assert_eq!(limit.admit(&looping, CRASH, now), None);
        assert_eq!(limit.admit(&looping, CRASH, now + PERIOD), Some(1));
    }
}
