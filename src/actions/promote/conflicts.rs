//! The warning of `unitscope promote` that something else starts the daemon too, so that its new
//! service would be a second copy.

use crate::check::rules::duplicate_instance::DUPLICATE_INSTANCE;
use crate::impact::findings::runs_outside_unit::RUNS_OUTSIDE_UNIT;
use crate::output::finding::{Finding, Severity};
use crate::output::fixes::systemctl_for_unit;
use crate::query::{Inquiry, enabled_services};
use crate::service_file::draft::ServiceDraft;
use crate::text::words;

/// Returns a finding if another unit starts the daemon: its present unit, or any enabled service.
pub fn other_starter(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let label = inquiry.label(draft.pid);
    let is_launched_by_its_unit = enabled_services::is_launched_by_its_unit(inquiry, draft.pid);

    if let Some(unit) = enabled_services::find(inquiry, draft.pid) {
        let message = format!(
            "{unit} is enabled and runs the same program as {label}, so a second service would \
             compete with it at every boot."
        );
        let advice = if unit == draft.unit && is_launched_by_its_unit {
            format!("Leave it in {unit}, which is its service.")
        } else {
            let restart = words::shell_line(&systemctl_for_unit(inquiry.host, "restart", unit));
            format!(
                "Use that service: check that its configuration is the daemon's, end the daemon, \
                 and run `{restart}`."
            )
        };
        let finding = Finding::new(RUNS_OUTSIDE_UNIT, unit, message).pids([draft.pid]);
        return Some(finding.advice(advice).with_severity(Severity::Critical));
    }

    if !is_launched_by_its_unit {
        return None;
    }
    let message =
        format!("{} launches {label} at each start, and would then run a second copy.", draft.unit);
    let finding = draft.finding(DUPLICATE_INSTANCE, message, "Take it out of that unit's start.");
    // An enabled unit starts at every boot, beside the new service.
    let is_enabled = inquiry.ignoring_gaps(|| inquiry.enabled(draft.unit)) == Some(&true);
    Some(if is_enabled { finding.with_severity(Severity::Critical) } else { finding })
}
