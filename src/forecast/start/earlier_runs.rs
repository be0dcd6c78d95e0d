//! Checks what a unit's earlier runs say about its next start. They can raise only a "doubt": a
//! reason why the start may fail.

use super::context::StartContext;
use super::problems::{StartDoubt, StartLimit, StartProblem};
use crate::host::{ActiveState, ServiceResult};
use crate::query::promotions;

/// Returns a doubt if the unit may have used up its StartLimitBurst=. systemd does not publish the
/// counter, so it is estimated from the journal.
pub(super) fn start_limit(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, start, after } = *context;
    let clock = inquiry.host.clock;
    if after.what_if.counters_reset.contains(unit)
        || start.limit_burst == 0
        || !start.counts_against_limit(inquiry.run(unit)?.started_at, clock)
    {
        return None;
    }

    // The journal is needed only if an earlier run also ended within the limit's interval.
    // Otherwise the current run is the only start that counts.
    let has_earlier_run =
        start.counts_against_limit(inquiry.history(unit)?.became_inactive_at, clock);
    let recent_starts =
        if has_earlier_run { inquiry.recent_starts(unit).copied() } else { Some(1) };
    let limit = StartLimit { burst: start.limit_burst, interval: start.limit_interval };
    match recent_starts {
        Some(starts) if starts < limit.burst => None,
        Some(starts) if starts == limit.burst => Some(StartDoubt::StartLimitSpent(limit).into()),
        // More starts than the limit allows show that the counter has been reset, but not when.
        Some(_) | None => Some(StartDoubt::StartsUncounted(limit).into()),
    }
}

/// Returns a doubt if the unit's last run failed. The cause may lie where no check looks, such as
/// in the program's own configuration.
pub(super) fn failed_last_run(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, .. } = *context;
    let state = inquiry.state(unit)?;
    if state.active != ActiveState::Failed && !state.awaits_auto_restart() {
        return None;
    }
    let (history, run) = inquiry.history(unit).zip(inquiry.run(unit))?;
    // A requested stop that timed out says nothing about the start.
    if history.result == Some(ServiceResult::Success) || history.was_told_to_stop(run) {
        return None;
    }
    Some(StartDoubt::LastRunFailed(history.result.clone()).into())
}

/// Returns a doubt if the service's only run so far is a daemon that `unitscope promote` took over.
pub(super) fn untried_command(context: &StartContext) -> Option<StartProblem> {
    let is_untried = promotions::has_adopted_run(context.inquiry, context.unit);
    if is_untried { Some(StartDoubt::CommandUntried.into()) } else { None }
}
