//! `protection-broken`: a running service is protected, but its companion unit would not rescue the
//! service's orphans.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::protection_broken;
use crate::output::finding::Finding;

/// Returns the finding that the forecast of the service's stop would give.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    protection_broken::check(checked.inquiry, checked.unit)
}
