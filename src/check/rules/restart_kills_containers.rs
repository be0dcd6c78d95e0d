//! The `restart-kills-containers` rule: a restart of the unit that the operator named would stop
//! Docker's containers.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::restart_kills_containers::RESTART_KILLS_CONTAINERS;
use crate::output::finding::Finding;

/// Returns the findings from the simulated restart.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    checked.forecast_findings(RESTART_KILLS_CONTAINERS)
}
