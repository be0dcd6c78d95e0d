//! The starts that count against a start limit. systemd does not publish the counter, but it logs the end of each start job.

use std::time::Duration;

use super::Collector;
use super::journal::{OUR_OWN, by};
use super::journalctl::JournalQuery;
use crate::host::{
    ActiveState, Behaviour, Fact, JournalEntry, JournalExcerpt, Manager, RESET_ACTION, ReadError,
    UnitId, message_id,
};

const ENTRY_LIMIT: usize = 20_000;
/// The functions in which the versions of systemd refuse a start over its limit.
const REFUSALS: [&str; 3] =
    ["unit_test_start_limit", "unit_start_limit_test", "service_start_limit_test"];
/// The functions in which they announce a daemon-reload.
const MAIN_LOOPS: [&str; 2] = ["invoke_main_loop", "main"];

#[derive(Clone, Copy, PartialEq)]
enum CounterEvent {
    Start,
    /// The start job that systemd has refused then fails, and so also shows as a `Start`.
    Refusal,
    Reset,
}

impl Collector {
    /// From one run of journalctl.
    pub(super) fn count_recent_starts(&mut self, manager: Manager, ids: &[UnitId]) {
        let starts = ids.iter().filter_map(|id| self.host.unit(id)?.start.get());
        let longest = starts.map(|start| start.limit_interval).max().unwrap_or_default();
        let read = self.run_journalctl(&self.query_for_starts(manager, ids, longest));
        for id in ids {
            let count = read
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|excerpt| self.count_starts(id, excerpt));
            self.host.unit_mut(id).recent_starts = Fact::from(count);
        }
    }

    fn query_for_starts(
        &self,
        manager: Manager,
        ids: &[UnitId],
        interval: Duration,
    ) -> JournalQuery {
        let since =
            (self.host.clock.real / 1_000_000).saturating_sub(interval.as_secs().saturating_add(1));
        let units = ids.iter().cloned().chain(ids.iter().filter_map(UnitId::counter_resetter));
        let units: Vec<String> =
            units.map(|id| format!("{}={}", manager.journal_key(), id.name())).collect();
        let (started, failed) = (message_id::STARTED, message_id::FAILED_TO_START);
        let functions = [&REFUSALS[..], &MAIN_LOOPS].concat().join(" CODE_FUNC=");
        let arguments = format!(
            "--boot --since=@{since} MESSAGE_ID={started} MESSAGE_ID={failed} {} + {} CODE_FUNC={functions} + {OUR_OWN} UNITSCOPE_ACTION={RESET_ACTION}",
            units.join(" "),
            by(manager)
        );
        JournalQuery {
            arguments: arguments.split(' ').map(String::from).collect(),
            limit: ENTRY_LIMIT,
            is_forward: false,
        }
    }

    fn count_starts(&self, id: &UnitId, excerpt: &JournalExcerpt) -> Result<u32, ReadError> {
        let unit = self.host.unit(id).ok_or("its start limit is unknown")?;
        let start = unit.start.get().ok_or("its start limit is unknown")?;
        if excerpt.is_full || excerpt.failure.as_ref().is_some_and(|why| !why.is_forbidden()) {
            return Err("the journal shows too many to count".into());
        }
        let is_recent = |entry: &&JournalEntry| {
            entry.monotonic.is_some_and(|at| self.host.clock.since(at) <= start.limit_interval)
        };
        let recent = excerpt.entries.iter().filter(is_recent);
        let events: Vec<CounterEvent> =
            recent.filter_map(|entry| self.counter_event(id, entry)).collect();
        // This is asked only after a recent start, so none means that the journal is off or closed to us.
        if !events.contains(&CounterEvent::Start) {
            return Err("the journal does not show them".into());
        }
        let starts = events.iter().rev().take_while(|event| **event == CounterEvent::Start).count();
        let follows_a_refusal = events.iter().rev().nth(starts) == Some(&CounterEvent::Refusal);
        let starts = u32::try_from(starts).unwrap_or(u32::MAX);
        let has_failed = unit.state.get().is_some_and(|state| state.active == ActiveState::Failed);
        // A unit that was refused stays failed until its counter is reset or its interval is over.
        Ok(match starts {
            0 | 1 if follows_a_refusal && has_failed => start.limit_burst,
            _ if follows_a_refusal => starts.saturating_sub(1),
            _ => starts,
        })
    }

    fn counter_event(&self, id: &UnitId, entry: &JournalEntry) -> Option<CounterEvent> {
        let function = entry.field("CODE_FUNC").unwrap_or_default();
        if entry.is_about(id) {
            return Some(if REFUSALS.contains(&function) {
                CounterEvent::Refusal
            } else {
                CounterEvent::Start
            });
        }
        let behaviour = Behaviour::of(&self.host.machine, self.host.manager(id.manager)?);
        let by_a_reload = entry.manager() == Some(id.manager)
            && entry.text().starts_with("Reloading")
            && MAIN_LOOPS.contains(&function)
            && !behaviour.keeps_start_counters_in_a_reload();
        let by_a_fix = entry.field("MESSAGE_ID") == Some(message_id::STARTED)
            && entry.field("JOB_RESULT").is_none_or(|result| result == "done")
            && id.counter_resetter().is_some_and(|resetter| entry.is_about(&resetter));
        let by_an_action = entry.uid == Some(0)
            && entry.field("UNITSCOPE_ACTION") == Some(RESET_ACTION)
            && entry.field("UNITSCOPE_UNIT") == Some(&id.to_string());
        (by_a_reload || by_a_fix || by_an_action).then_some(CounterEvent::Reset)
    }
}
