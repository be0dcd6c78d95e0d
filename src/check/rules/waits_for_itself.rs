//! The `waits-for-itself` rule: a `systemctl` inside the unit waits for the unit's job, while the
//! job waits for that `systemctl` to end. `unitscope impact` reports the same, so the logic is
//! shared in `impact/findings/`.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::waits_for_itself;
use crate::output::finding::Finding;

/// Returns a finding if the unit has a job now, and that job is deadlocked in this way.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    waits_for_itself::check(checked.inquiry, checked.unit, checked.pending_job()?)
}
