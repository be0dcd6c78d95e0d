//! The `job-waiting` rule: the unit's start or stop job takes long, or is queued behind a stop that
//! does. `unitscope impact` reports the same, so the logic is shared in `impact/findings/`.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::job_waiting;
use crate::output::finding::Finding;

/// Returns a finding if the unit has a job now, and that job has waited too long.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    job_waiting::check(checked.inquiry, checked.unit, checked.pending_job()?)
}
