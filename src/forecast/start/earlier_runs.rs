//! What a unit's earlier runs say about its next.

use super::context::StartContext;
use super::problems::{Doubt, StartLimit};
use crate::host::{ActiveState, ServiceResult};

/// systemd does not publish the limit's counter, so it is estimated from the journal.
pub(super) fn start_limit(exam: &StartContext) -> Option<Doubt> {
    let StartContext { inquiry, unit, start, after } = *exam;
    if after.what_if.counters_reset.contains(unit)
        || start.limit_burst == 0
        || !start.counts_against_limit(inquiry.run(unit)?.started_at, inquiry.host.clock)
    {
        return None;
    }
    let had_earlier_run =
        start.counts_against_limit(inquiry.history(unit)?.became_inactive_at, inquiry.host.clock);
    let limit = StartLimit { burst: start.limit_burst, interval: start.limit_interval };
    match if had_earlier_run { inquiry.recent_starts(unit).copied() } else { Some(1) } {
        Some(starts) if starts < limit.burst => None,
        Some(starts) if starts == limit.burst => Some(Doubt::StartLimitSpent(limit)),
        // More starts than the limit allows show that the counter has been reset, but not when.
        Some(_) | None => Some(Doubt::StartsUncounted(limit)),
    }
}

/// Whatever made it fail may be where no check looks, as in its own configuration.
pub(super) fn last_run(exam: &StartContext) -> Option<Doubt> {
    let StartContext { inquiry, unit, .. } = *exam;
    let state = inquiry.state(unit)?;
    if state.active != ActiveState::Failed && !state.awaits_auto_restart() {
        return None;
    }
    let (history, run) = inquiry.history(unit).zip(inquiry.run(unit))?;
    // A requested stop that timed out says nothing about the start.
    let has_failed =
        history.result != Some(ServiceResult::Success) && !history.was_told_to_stop(run);
    has_failed.then(|| Doubt::LastRunFailed(history.result.clone()))
}
