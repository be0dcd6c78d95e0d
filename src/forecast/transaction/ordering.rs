//! Finds ordering cycles among a transaction's jobs. Mirrors `transaction_verify_order`.
//!
//! A job is identified by its index in the `Graph`.

use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::job::{JobRejection, NoJobs};
use crate::forecast::edges;
use crate::host::Edge;
use crate::query::{Gap, GapReason, GapSubject, Inquiry};

/// Succeeds if the After= order of the jobs has no cycle.
///
/// systemd breaks a cycle by deleting a job that the requested job (the anchor) can do without, and
/// rejects the transaction if there is none. Which job it deletes cannot be foreseen, so the jobs
/// are then unknown.
pub fn verify(inquiry: &Inquiry, graph: &Graph) -> Result<(), NoJobs> {
    let mut waits_for = waiting_jobs(inquiry, graph);
    // Remove the jobs that can run, until only those in or behind a cycle are left.
    loop {
        let runnable: Vec<usize> = waits_for
            .iter()
            .filter(|(_, awaited)| !awaited.iter().any(|job| waits_for.contains_key(job)))
            .map(|(job, _)| *job)
            .collect();
        if runnable.is_empty() {
            break;
        }
        waits_for.retain(|job, _| !runnable.contains(job));
    }

    // `min` picks the unit to name in a way that does not depend on the hash order.
    let Some(unit) = waits_for.keys().map(|job| &graph.nodes[*job].job.unit).min() else {
        return Ok(());
    };
    if waits_for.keys().all(|job| graph.nodes[*job].matters_to_anchor) {
        return Err(JobRejection::OrderingCycle(unit.clone()).into());
    }
    inquiry
        .record_gap(&Gap { subject: GapSubject::JobOrder(unit.clone()), reason: GapReason::Cycle });
    Err(NoJobs::Unknown)
}

/// Returns each job that has to wait, with the jobs that it waits for. Only the newest job of each
/// unit takes part, because systemd looks only at the head of each unit's list of jobs.
fn waiting_jobs(inquiry: &Inquiry, graph: &Graph) -> FxHashMap<usize, Vec<usize>> {
    let mut waits_for: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for later in graph.live().filter(|index| graph.is_newest(*index)) {
        let job = &graph.nodes[later].job;
        for unit in edges::targets(inquiry, &job.unit, Edge::After) {
            let Some(earlier) = graph.jobs_of(unit).last() else {
                continue;
            };
            // A unit that starts later stops sooner.
            if job.kind.stops() {
                waits_for.entry(earlier).or_default().push(later);
            } else {
                waits_for.entry(later).or_default().push(earlier);
            }
        }
    }
    waits_for
}
