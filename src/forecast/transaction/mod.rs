//! The jobs that systemd queues for one request. This follows systemd's `transaction.c`, and the
//! comments name the functions that are mirrored. The "anchor" is the requested job, or its unit.
//!
//! `admit` makes the checks that come before a transaction. `build` then takes the steps of
//! `transaction_activate`: `builder` adds a job for each dependency to a `graph`, the jobs that
//! would change nothing are dropped, `ordering` looks for cycles, and `clashes` decides between the
//! jobs of a unit that would be both started and stopped.

mod builder;
mod clashes;
mod graph;
mod job;
mod ordering;

use crate::host::{ActiveState, JobMode, LoadState, UnitId};
use crate::query::{Gap, GapSubject, Inquiry};
use clashes::Unsettled;

pub(super) use builder::pulled_in_units;
pub(super) use job::{Job, NoJobs};
pub use job::{JobKind, JobRejection};

/// Makes the checks that systemd applies to a stop or restart request from outside, before it
/// builds a transaction. Mirrors `bus_unit_queue_job`.
pub(super) fn admit(inquiry: &Inquiry, unit: &UnitId, kind: JobKind) -> Result<(), NoJobs> {
    let (state, dependencies) =
        inquiry.state(unit).zip(inquiry.dependencies(unit)).ok_or(NoJobs::Unknown)?;
    let is_unloaded =
        matches!(state.load, LoadState::NotFound | LoadState::Error | LoadState::BadSetting);
    if dependencies.refuse_manual_stop {
        Err(JobRejection::RefuseManualStop.into())
    } else if dependencies.refuse_manual_start && kind == JobKind::Restart {
        Err(JobRejection::RefuseManualStart.into())
    } else if state.active == ActiveState::Inactive && is_unloaded {
        Err(JobRejection::NotLoaded(unit.clone()).into())
    } else {
        Ok(())
    }
}

/// Returns the jobs that systemd queues for a job of `kind` on `anchor`, the anchor's job first.
///
/// `has_stopped` tells which units an earlier step of the simulation has taken down.
pub(super) fn build(
    inquiry: &Inquiry,
    anchor: &UnitId,
    kind: JobKind,
    mode: JobMode,
    has_stopped: &dyn Fn(&UnitId) -> bool,
) -> Result<Vec<Job>, NoJobs> {
    let mut graph = builder::job_graph(inquiry, anchor, kind, mode, has_stopped)?;
    // This mode keeps only the anchor, which is the first node. The graph is empty for the stop of
    // a unit that does not exist.
    if mode == JobMode::IgnoreRequirements || graph.nodes.is_empty() {
        return Ok(graph.nodes.into_iter().take(1).map(|node| node.job).collect());
    }

    graph.mark_jobs_that_matter();
    graph.drop_redundant();
    graph.collect_garbage();
    ordering::verify(inquiry, &graph)?;
    match clashes::settle(&mut graph) {
        Ok(kept) => Ok(kept.into_iter().map(|index| graph.nodes[index].job.clone()).collect()),
        Err(Unsettled::Rejected(rejection)) => Err(rejection.into()),
        Err(Unsettled::Unknown(why)) => {
            inquiry.record_gap(&Gap { subject: GapSubject::Jobs(anchor.clone()), reason: why });
            Err(NoJobs::Unknown)
        }
    }
}
