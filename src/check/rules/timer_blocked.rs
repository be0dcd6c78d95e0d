//! The `timer-blocked` rule: a repeating timer cannot fire, because its service is still active.
//! The timer itself looks healthy.

use std::time::Duration;

use crate::check::checked_unit::CheckedUnit;
use crate::host::{ActiveState, SubState};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl_for_unit;
use crate::text::words;

pub const TIMER_BLOCKED: Code = Code {
    rank: 380,
    name: "timer-blocked",
    label: Some("timer stuck"),
    severity: Severity::Warning,
    documentation: "A repeating timer cannot fire, because its service is still active. Either \
        RemainAfterExit keeps the service active, or its run has lasted longer than the timer's \
        period. Stop the service, then remove RemainAfterExit or set a timeout.",
};

/// A run that is shorter than this never counts as hung, however short the timer's period is.
const MIN_HUNG_RUN: Duration = Duration::from_secs(1);

/// Returns a finding if a repeating timer starts the unit, and the unit remains active after its
/// run or has run for longer than the timer's period.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let timer = checked.timer()?;
    // `last-run-failed` reports a service that has failed.
    let state = inquiry.state(unit).filter(|state| state.active != ActiveState::Failed)?;
    // A timer without a period fires once, which is a way to start a daemon late.
    let period = inquiry.trigger(timer)?.period?;
    if state.active.is_down() {
        return None;
    }

    let lasted = inquiry.host.clock.since(inquiry.run(unit)?.started_at);
    let (cause, advice) = if state.sub == SubState::Exited {
        let cause = "RemainAfterExit=yes keeps it active after its run".to_owned();
        (cause, "Then remove RemainAfterExit, or it blocks again after one run.")
    } else if lasted > period.max(MIN_HUNG_RUN) {
        let cause = format!(
            "its run has lasted {}, longer than the timer's period of {}",
            words::duration(lasted),
            words::duration(period)
        );
        (cause, "Give it a TimeoutStartSec or RuntimeMaxSec, so that a hung run ends by itself.")
    } else {
        return None;
    };

    let message = format!(
        "{} is active, but has no next run while {unit} stays active: {cause}.",
        timer.name()
    );
    let finding = Finding::new(TIMER_BLOCKED, unit, message)
        .pids(inquiry.host.members(unit).iter().copied())
        .fix_command(systemctl_for_unit(inquiry.host, "stop", unit))
        .advice(advice);
    Some(finding)
}
