//! A stop that has begun. A second request joins it and sends nothing, so its timers run on.

use std::time::Duration;

use crate::host::{Exec, StopSettings};
use crate::query::progress::{StopUnderWay, TimeLeft, Wait};

/// How much longer it can take than a play in which each process reacts to its signal at once. Whoever still holds it has
/// shown that they do not, and so can sit out this timer and each that follows.
pub(super) fn longest(
    standing: StopUnderWay,
    settings: &StopSettings,
    timeout: Option<Duration>,
) -> Option<Duration> {
    let TimeLeft::Until(left) = standing.left else {
        return None;
    };
    let phase = standing.phase;
    let later = |commands: &[Exec]| commands.len().saturating_sub(1);
    let timers = match phase.wait {
        Wait::ForCommand if phase.is_final => later(&settings.exec_stop_post),
        Wait::ForCommand => later(&settings.exec_stop),
        Wait::AfterStopSignal | Wait::AfterWatchdogSignal => 0,
        Wait::AfterKill if phase.is_final => 0,
        Wait::AfterKill => 2,
    };
    Some(left.saturating_add(timeout?.saturating_mul(u32::try_from(timers).ok()?)))
}
