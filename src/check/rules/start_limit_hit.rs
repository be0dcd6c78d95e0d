//! The `start-limit-hit` rule: a service has started too often, and systemd has given up on it.

use crate::check::checked_unit::CheckedUnit;
use crate::check::failures;
use crate::check::loaded_service::{LoadedService, describe_start_limit, has_start_limit};
use crate::host::ActiveState;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{journalctl, systemctl_for_unit};
use crate::text::words;

pub const START_LIMIT_HIT: Code = Code {
    rank: 430,
    name: "start-limit-hit",
    label: Some("gave up"),
    severity: Severity::Warning,
    documentation: "The service started too often, and systemd has given up on it. Remove the \
        cause, then run `systemctl reset-failed` and start the service.",
};

/// Returns a finding if the service has failed because of its start limit.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let service = LoadedService::read(checked, |state| state.active == ActiveState::Failed)?;
    let LoadedService { inquiry, unit, history, .. } = service;
    let is_limit_the_result = failures::is_start_limit(history.result.as_ref());
    // A limit that is hit during automatic restarts keeps the crash's own result, so that case is
    // inferred from the number of restarts.
    let restarts = history.restarts.unwrap_or(0);
    let was_restarting = service.has_restart_policy() && restarts > 0;
    if !(is_limit_the_result || was_restarting) {
        return None;
    }
    let settings = inquiry.start_settings(unit)?;
    // The first start counts towards the limit as well as the restarts.
    let has_reached_burst =
        has_start_limit(settings) && restarts.saturating_add(1) >= settings.limit_burst;
    if !is_limit_the_result && (!has_reached_burst || service.was_told_to_stop()) {
        return None;
    }

    let ago = inquiry.host.clock.ago(history.became_inactive_at);
    let message =
        format!("{unit} reached its start limit {ago} ago, and systemd has stopped trying.");
    let reset = words::shell_line(&systemctl_for_unit(inquiry.host, "reset-failed", unit));
    let start = words::shell_line(&systemctl_for_unit(inquiry.host, "start", unit));
    let finding = Finding::new(START_LIMIT_HIT, unit, message)
        .evidence([format!("The limit is {}.", describe_start_limit(settings))])
        .evidence(failures::describe_down_dependents(inquiry, unit))
        .evidence(failures::describe_last_run(inquiry, unit))
        .fix_command(journalctl(inquiry.host, unit))
        .advice(format!("Once the cause is fixed: `{reset} && {start}`."));
    Some(finding)
}
