//! The `host-action` rule: a restart of the unit that the operator named may set off a setting such
//! as `FailureAction=reboot`. The findings come from simulating that restart.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::host_action::HOST_ACTION;
use crate::output::finding::Finding;

/// Returns a finding for each such setting, in the unit or in any unit that its restart reaches.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    checked.forecast_findings(HOST_ACTION)
}
