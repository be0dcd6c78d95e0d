//! The `last-run-failed` rule: the service of a timer has failed, while the timer itself looks
//! healthy.

use crate::check::checked_unit::CheckedUnit;
use crate::check::failures;
use crate::host::ActiveState;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::journalctl;

pub const LAST_RUN_FAILED: Code = Code {
    rank: 370,
    name: "last-run-failed",
    label: Some("run failed"),
    severity: Severity::Warning,
    documentation: "The service that a timer starts failed in its last run, while the timer itself \
        is active and looks healthy. Read the service's log.",
};

/// Returns a finding if a timer starts the unit, and the unit has failed.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let timer = checked.timer()?;
    if inquiry.state(unit)?.active != ActiveState::Failed {
        return None;
    }

    let ago = inquiry.host.clock.ago(inquiry.history(unit)?.became_inactive_at);
    let message =
        format!("{} is active, but the last run of {unit} failed {ago} ago.", timer.name());
    let finding = Finding::new(LAST_RUN_FAILED, unit, message)
        .evidence(failures::describe_last_run(inquiry, unit))
        .fix_command(journalctl(inquiry.host, unit));
    Some(finding)
}
