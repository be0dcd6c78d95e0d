//! `waits-for-itself`: the unit's job is deadlocked with a `systemctl` that runs inside the unit.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::waits_for_itself;
use crate::output::finding::Finding;

/// Returns the finding that a forecast would give for the job that the unit has now.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    waits_for_itself::check(checked.inquiry, checked.unit, checked.pending_job()?)
}
