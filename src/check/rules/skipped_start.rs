//! The `skipped-start` rule: a condition skipped a daemon's start, and has become true since.

use crate::check::checked_unit::CheckedUnit;
use crate::check::loaded_service::LoadedService;
use crate::forecast::start::conditions_hold;
use crate::host::ActiveState;
use crate::output::finding::{Code, Finding, Severity};
use crate::text::words;

pub const SKIPPED_START: Code = Code {
    rank: 410,
    name: "skipped-start",
    label: Some("not started"),
    severity: Severity::Warning,
    documentation: "systemd skipped a daemon's start because a condition was false. The condition \
        holds now, but nothing retries the start. Start the unit. To wait for a file, use a path \
        unit instead of a condition.",
};

/// Returns a finding if the daemon's last start was skipped, its conditions hold now, and nothing
/// will start it.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let service =
        LoadedService::read_daemon(checked, |state| state.active == ActiveState::Inactive)?;
    let LoadedService { inquiry, unit, history, .. } = service;
    if !history.skipped_by_condition || !service.stays_down() {
        return None;
    }

    // An ExecCondition may be what skipped the start, and a check runs no commands.
    let start = inquiry.start_settings(unit).filter(|start| start.exec_condition.is_empty())?;
    let conditions: Vec<_> =
        start.conditions.iter().filter(|condition| !condition.is_assert()).collect();
    let results = conditions
        .iter()
        .map(|condition| (*condition, inquiry.test_result(unit, condition, &condition.test)));
    let (all_hold, _) = conditions_hold(results);
    if conditions.is_empty() || all_hold != Some(true) {
        return None;
    }

    let message = format!(
        "The start of {unit} was skipped by a condition that now holds, and nothing will retry it."
    );
    let finding = Finding::new(SKIPPED_START, unit, message).evidence([format!(
        "{}: true now. Restart= does not apply to a skipped start.",
        words::list(&conditions)
    )]);
    let finding = service.suggest_systemctl("start", finding);
    Some(finding.advice("To wait for a file, use a path unit instead of a condition."))
}
