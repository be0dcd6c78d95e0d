//! `lost-at-reboot`: a rescued process lives in a scope, which no boot brings back.
//!
//! Following the whole boot costs too much for a check, so the other losses are left to the
//! forecast of a reboot.

use crate::check::checked_unit::CheckedUnit;
use crate::forecast::boot::{ReturnsAtBoot, WhyLost};
use crate::impact::findings::lost_at_reboot::finding_for_processes;
use crate::impact::long_lived;
use crate::output::finding::Finding;
use crate::query::rescues;

/// Returns a note if the unit is the scope of a rescue, and `promote --at-boot` has not given its
/// daemon a service.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if inquiry.host.members(unit).is_empty()
        || !rescues::is_rescue_scope(inquiry, unit)
        || rescues::successor_at_boot(inquiry, unit).is_some()
    {
        return None;
    }
    let roots = long_lived::roots_in_unit(inquiry, unit);
    if roots.is_empty() {
        return None;
    }
    let returns = ReturnsAtBoot::No(WhyLost::Rescued);
    Some(finding_for_processes(inquiry, unit, &roots, &returns).only_info())
}
