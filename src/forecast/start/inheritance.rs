//! How a failed start passes to a unit that requires the failed one.
//!
//! The simulations of a restart (`requirements`) and of a boot (`boot`) both use this rule. An
//! `Edge` is a kind of dependency.

use super::problems::FailureMode;
use crate::host::Edge;

/// The dependencies without which a unit does not start, in the order in which they are checked.
pub const REQUIREMENTS: [Edge; 3] = [Edge::Requires, Edge::BindsTo, Edge::Requisite];

/// The longest chain of requirements that is followed.
pub const REQUIREMENT_DEPTH_LIMIT: usize = 500;

/// What the failed start of a required unit means for the unit that requires it.
#[derive(Clone, Copy)]
pub enum InheritedFailure {
    /// The requiring unit fails too, in this way.
    Certain(FailureMode),
    /// The two jobs race, so the requiring unit may or may not fail.
    Possible,
}

/// Returns what becomes of a unit whose requirement along `edge` ends in `failure`, or `None` if
/// the unit starts regardless. `is_ordered` says whether it also has After= on the required unit.
///
/// Mirrors `job_fail_dependencies` and `unit_verify_deps`.
pub fn inherited_failure(
    failure: FailureMode,
    edge: Edge,
    is_ordered: bool,
) -> Option<InheritedFailure> {
    let job_fails = matches!(failure, FailureMode::JobFails | FailureMode::DependencyFails);
    let is_bound = edge == Edge::BindsTo;
    if is_ordered && (job_fails || (is_bound && failure == FailureMode::Skipped)) {
        // The unit's job waits for the result, and then never runs.
        Some(InheritedFailure::Certain(FailureMode::DependencyFails))
    } else if is_bound {
        // The unit starts, and is stopped as soon as the unit that it is bound to is seen to be
        // down.
        Some(InheritedFailure::Certain(FailureMode::DiesAtOnce))
    } else if job_fails {
        // Without After=, the unit may have started before the required job fails.
        Some(InheritedFailure::Possible)
    } else {
        // The required unit's job succeeds, even though nothing runs afterwards.
        None
    }
}
