//! `job-waiting`: the unit's start or stop takes long, or is queued behind a stop that does.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::job_waiting;
use crate::output::finding::Finding;

/// Returns the finding that a forecast would give for the job that the unit has now.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    job_waiting::check(checked.inquiry, checked.unit, checked.pending_job()?)
}
