//! The `lost-at-reboot` rule: a process was *rescued*, which means that unitscope moved it out of
//! its service into a transient scope, and no boot brings a scope back.
//!
//! Simulating the whole boot costs too much for a check, so everything else that a reboot loses is
//! left to `unitscope impact --reboot`.

use crate::check::checked_unit::CheckedUnit;
use crate::forecast::boot::{ReturnsAtBoot, WhyLost};
use crate::impact::findings::lost_at_reboot::finding_for_processes;
use crate::impact::long_lived;
use crate::output::finding::Finding;
use crate::query::rescues;

/// Returns a finding of severity info if the unit is such a scope, unless `promote --at-boot`
/// in unitscope 0.1 has written a service that starts the scope's daemon at the next boot.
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
