//! The `protection-broken` rule: the protection that `unitscope protect` installed for a running
//! service does not work.
//!
//! The protection is a *companion* unit. Before each stop of the service, it moves the processes
//! that have detached from the service into scopes of their own, so that the stop spares them.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::protection_broken;
use crate::output::finding::Finding;

/// Returns a finding if the service has a companion that is flawed, or that nothing would start
/// again.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    protection_broken::check(checked.inquiry, checked.unit)
}
