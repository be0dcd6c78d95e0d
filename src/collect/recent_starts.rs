//! The starts that count against a start limit. systemd does not publish the counter, but it logs the end of each start job.

use std::time::Duration;

use super::Collector;
use super::journalctl::Query;
use crate::host::{Fact, Manager, UnitId, message_id};

const ENTRY_LIMIT: usize = 20_000;

impl Collector {
    /// From one run of journalctl.
    pub(super) fn count_recent_starts(&mut self, manager: Manager, ids: &[UnitId]) {
        let interval_of = |id: &UnitId| Some(self.host.unit(id)?.start.get()?.limit_interval);
        let intervals: Vec<Option<Duration>> = ids.iter().map(interval_of).collect();
        let (clock, longest) = (
            self.host.clock,
            intervals
                .iter()
                .flatten()
                .max()
                .copied()
                .unwrap_or_default(),
        );
        let since = (clock.real / 1_000_000).saturating_sub(longest.as_secs().saturating_add(1));
        let mut arguments = vec!["--boot".to_owned(), format!("--since=@{since}")];
        arguments.extend(
            [message_id::STARTED, message_id::FAILED_TO_START].map(|id| format!("MESSAGE_ID={id}")),
        );
        arguments.extend(
            ids.iter()
                .map(|id| format!("{}={}", manager.journal_key(), id.name())),
        );
        let read = self.run_journalctl(&Query {
            arguments,
            limit: ENTRY_LIMIT,
            is_forward: false,
        });
        for (id, interval) in ids.iter().zip(intervals) {
            self.host.unit_mut(id).recent_starts = match (&read, interval) {
                (_, None) => Fact::failed("its start limit is unknown"),
                (Err(why), _) => Fact::failed(why.clone()),
                (Ok(excerpt), _)
                    if excerpt.is_full
                        || excerpt
                            .failure
                            .as_ref()
                            .is_some_and(|why| !why.is_forbidden()) =>
                {
                    Fact::failed("the journal shows too many to count")
                }
                (Ok(excerpt), Some(interval)) => {
                    let own = excerpt.entries.iter().filter(|entry| entry.is_about(id));
                    match own
                        .filter_map(|entry| entry.monotonic)
                        .filter(|at| clock.since(*at) <= interval)
                        .count()
                    {
                        // This is asked only after a recent start, so none means that the journal is off or closed to us.
                        0 => Fact::failed("the journal does not show them"),
                        count => Fact::known(u32::try_from(count).unwrap_or(u32::MAX)),
                    }
                }
            };
        }
    }
}
