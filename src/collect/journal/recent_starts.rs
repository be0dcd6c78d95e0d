//! Counts the starts that count against a unit's start limit.
//!
//! systemd does not publish its counter, but it logs the end of each start job. So the counter is
//! rebuilt from the journal: the starts within the limit's interval are counted back to the last
//! event that has reset the counter.

use std::time::Duration;

use super::journalctl::JournalQuery;
use super::queries::{BY_UNITSCOPE, by_manager, in_functions};
use crate::collect::collector::Collector;
use crate::host::{
    ActiveState, Behaviour, Fact, Host, JournalEntry, JournalExcerpt, Manager, RESET_ACTION,
    ReadError, UnitId, message_id,
};

const ENTRY_LIMIT: usize = 20_000;
/// The functions in which the various versions of systemd log that they refuse a start.
const LIMIT_HIT_FUNCTIONS: [&str; 3] =
    ["unit_test_start_limit", "unit_start_limit_test", "service_start_limit_test"];
/// The functions in which the various versions of systemd announce a daemon-reload.
const RELOAD_FUNCTIONS: [&str; 2] = ["invoke_main_loop", "main"];

/// What a journal entry means for a unit's start counter.
#[derive(Clone, Copy, PartialEq)]
enum CounterEvent {
    /// A start job has ended, whether well or badly.
    Start,
    /// systemd has refused a start over the limit. That job then fails, and so also shows as a
    /// `Start`.
    LimitHit,
    /// The counter has been set back to zero.
    Reset,
}

impl Collector {
    /// Counts the recent starts of all the units from one run of journalctl. The units' start
    /// settings must have been read.
    pub(in crate::collect) fn count_recent_starts(&mut self, manager: Manager, ids: &[UnitId]) {
        let starts = ids.iter().filter_map(|id| self.host.unit(id)?.start_settings.get());
        let longest_interval = starts.map(|start| start.limit_interval).max().unwrap_or_default();
        let excerpt =
            self.run_journalctl(&events_query(&self.host, manager, ids, longest_interval));
        for id in ids {
            self.host.unit_mut(id).recent_starts = match &excerpt {
                Ok(excerpt) => count_starts(&self.host, id, excerpt).into(),
                Err(why) => Fact::failed(why.clone()),
            };
        }
    }
}

/// Returns the query for every entry in the last `interval` that can be a [`CounterEvent`].
fn events_query(host: &Host, manager: Manager, ids: &[UnitId], interval: Duration) -> JournalQuery {
    let since = (host.clock.real / 1_000_000).saturating_sub(interval.as_secs().saturating_add(1));
    let units = ids.iter().cloned().chain(ids.iter().filter_map(UnitId::reset_failed_service));
    let unit_matches: Vec<String> =
        units.map(|id| format!("{}={}", manager.journal_key(), id.name())).collect();
    let functions = [&LIMIT_HIT_FUNCTIONS[..], &RELOAD_FUNCTIONS].concat();
    let groups = [
        format!(
            "MESSAGE_ID={} MESSAGE_ID={} {}",
            message_id::STARTED,
            message_id::FAILED_TO_START,
            unit_matches.join(" ")
        ),
        format!("{} {}", by_manager(manager), in_functions(&functions)),
        format!("{BY_UNITSCOPE} UNITSCOPE_ACTION={RESET_ACTION}"),
    ];
    JournalQuery::newest(ENTRY_LIMIT, &format!("--boot --since=@{since} {}", groups.join(" + ")))
}

fn count_starts(host: &Host, id: &UnitId, excerpt: &JournalExcerpt) -> Result<u32, ReadError> {
    let unit = host.unit(id).ok_or("its start limit is unknown")?;
    let start = unit.start_settings.get().ok_or("its start limit is unknown")?;
    // A lack of permission is no failure yet, because a user can still see their own units' starts.
    if excerpt.is_truncated || excerpt.failure.as_ref().is_some_and(|why| !why.is_forbidden()) {
        return Err("the journal shows too many to count".into());
    }
    let newest_first: Vec<CounterEvent> = (excerpt.entries.iter().rev())
        .filter(|entry| {
            entry.monotonic.is_some_and(|at| host.clock.since(at) <= start.limit_interval)
        })
        .filter_map(|entry| counter_event(host, id, entry))
        .collect();
    // The count is needed only after a recent start, so a journal without any start is either
    // turned off or closed to us.
    if !newest_first.contains(&CounterEvent::Start) {
        return Err("the journal does not show them".into());
    }

    let starts = newest_first.iter().take_while(|event| **event == CounterEvent::Start).count();
    let follows_limit_hit = newest_first.get(starts) == Some(&CounterEvent::LimitHit);
    let starts = u32::try_from(starts).unwrap_or(u32::MAX);
    let has_failed = unit.state.get().is_some_and(|state| state.active == ActiveState::Failed);
    Ok(match starts {
        // A refused unit stays failed until its counter is reset or its interval is over.
        0 | 1 if follows_limit_hit && has_failed => start.limit_burst,
        // The first start job after a refusal is the refused job itself.
        _ if follows_limit_hit => starts.saturating_sub(1),
        _ => starts,
    })
}

/// Returns what an entry from [`events_query`] means for this unit's counter, if anything.
fn counter_event(host: &Host, id: &UnitId, entry: &JournalEntry) -> Option<CounterEvent> {
    let function = entry.field("CODE_FUNC").unwrap_or_default();
    if entry.is_about(id) {
        let is_limit_hit = LIMIT_HIT_FUNCTIONS.contains(&function);
        return Some(if is_limit_hit { CounterEvent::LimitHit } else { CounterEvent::Start });
    }

    let behaviour = Behaviour::new(&host.machine, host.manager(id.manager)?);
    let is_resetting_reload = entry.manager() == Some(id.manager)
        && entry.text().starts_with("Reloading")
        && RELOAD_FUNCTIONS.contains(&function)
        && !behaviour.keeps_start_counters_on_reload();
    // `systemctl reset-failed` leaves no trace in the journal. The fix that unitscope suggests
    // therefore runs it in a transient service (`reset_failed_service`), whose start is logged.
    let is_suggested_reset = entry.field("MESSAGE_ID") == Some(message_id::STARTED)
        && entry.field("JOB_RESULT").is_none_or(|result| result == "done")
        && id.reset_failed_service().is_some_and(|resetter| entry.is_about(&resetter));
    let is_reset_by_unitscope = entry.uid == Some(0)
        && entry.field("UNITSCOPE_ACTION") == Some(RESET_ACTION)
        && entry.field("UNITSCOPE_UNIT") == Some(&id.to_string());
    if is_resetting_reload || is_suggested_reset || is_reset_by_unitscope {
        return Some(CounterEvent::Reset);
    }
    None
}
