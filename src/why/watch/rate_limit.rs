//! Keeps a crash loop from filling the journal.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::host::UnitId;

const PERIOD: Duration = Duration::from_secs(60);
const PER_UNIT: usize = 5;
const PER_HOST: usize = 200;

#[derive(Default)]
pub struct RateLimit {
    began: Option<Instant>,
    /// A template's instances count as one, and requested ends apart from crashes.
    written: BTreeMap<(String, bool), usize>,
    held_back: BTreeMap<String, usize>,
}

impl RateLimit {
    /// How many of this unit's entries have been held back, if this one may be written. One that names a lost daemon
    /// always may: a run has to last for that.
    pub fn admit(
        &mut self,
        unit: &UnitId,
        had_job: bool,
        has_lost_a_daemon: bool,
        now: Instant,
    ) -> Option<usize> {
        if self.began.is_none_or(|began| now - began >= PERIOD) {
            self.began = Some(now);
            self.held_back
                .retain(|name, _| self.written.keys().any(|(written, _)| written == name));
            self.written.clear();
        }
        let name = unit.qualified().split('@').next().unwrap_or_default().to_owned();
        let total: usize = self.written.values().sum();
        let count = self.written.entry((name.clone(), had_job)).or_default();
        // A script can loop over restarts too.
        if !has_lost_a_daemon
            && (*count >= if had_job { 6 * PER_UNIT } else { PER_UNIT } || total >= PER_HOST)
        {
            *self.held_back.entry(name).or_default() += 1;
            return None;
        }
        *count += 1;
        Some(self.held_back.remove(&name).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_loop_is_counted_and_never_hides_a_lost_daemon_or_another_unit() {
        let unit = |name| UnitId::new(crate::host::Manager::System, name).unwrap();
        let (mut limit, now, looping) = (RateLimit::default(), Instant::now(), unit("a.service"));
        assert_eq!(
            (0..50).filter_map(|_| limit.admit(&looping, false, false, now)).count(),
            PER_UNIT
        );
        assert_eq!(limit.admit(&unit("b.service"), false, false, now), Some(0));
        assert_eq!(limit.admit(&looping, false, true, now), Some(45));
        assert_eq!(limit.admit(&looping, false, false, now), None);
        assert_eq!(limit.admit(&looping, false, false, now + PERIOD), Some(1));
    }
}
