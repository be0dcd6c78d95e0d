//! The `left-failed` rule: a unit has failed and is still down. The table of rules skips this rule
//! if a more exact one, such as `crash-loop`, has explained the failure.

use crate::check::checked_unit::CheckedUnit;
use crate::check::failures;
use crate::host::{ActiveState, ServiceResult};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{journalctl, systemctl_for_unit};
use crate::query::progress::LONG_WAIT;
use crate::text::words;
use crate::why::wording::describe_ending;

pub const LEFT_FAILED: Code = Code {
    rank: 200,
    name: "left-failed",
    label: Some("failed"),
    severity: Severity::Warning,
    documentation: "A unit has failed and is still down, or has been waiting at least 5 s for \
        Restart= to start it after a failure. This is reported for an enabled service, socket, \
        timer or path, and for any unit that you name, unless a more exact finding explains the \
        failure. Read the log, remove the cause and start the unit.",
};

/// Returns a finding if a unit that is enabled, or that the operator named, has failed or waits
/// long for its automatic restart.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, is_named, .. } = *checked;
    let state = inquiry.state(unit)?;
    // With a long RestartSec a service is down for that long, and never shows as failed.
    let waits_to_restart = state.awaits_auto_restart()
        && inquiry.history(unit).is_some_and(|history| {
            history.result != Some(ServiceResult::Success)
                && inquiry.host.clock.since(history.changed_at) >= LONG_WAIT
        });
    let is_down = waits_to_restart || (state.active == ActiveState::Failed && !state.has_job);
    if !is_down || !(is_named || checked.is_enabled()) {
        return None;
    }

    let mut evidence = Vec::new();
    if waits_to_restart && let Some(settings) = inquiry.start_settings(unit) {
        let delay = words::duration(settings.restart_delay);
        evidence.push(format!("systemd starts it again {delay} after the failure."));
    }
    // Where the history cannot be read, `inquiry` marks the whole check as incomplete.
    let ago = inquiry.host.clock.ago(inquiry.history(unit)?.changed_at);
    let cause = failures::last_ending(inquiry, unit)
        .map(|ending| format!(": {}", describe_ending(&ending)))
        .unwrap_or_default();
    evidence.extend(failures::describe_down_dependents(inquiry, unit));
    evidence.extend(failures::last_log_lines(inquiry, unit));

    let finding = Finding::new(LEFT_FAILED, unit, format!("{unit} failed {ago} ago{cause}."))
        .evidence(evidence)
        .fix_command(journalctl(inquiry.host, unit));
    // A unit that does not load cannot be started, so the advice to start it is left out.
    if !state.is_loaded() {
        return Some(finding);
    }
    let command = words::shell_line(&systemctl_for_unit(inquiry.host, "start", unit));
    Some(finding.advice(format!("Once the cause is fixed: `{command}`.")))
}
