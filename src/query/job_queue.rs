//! Questions about the jobs that systemd has queued. A job is *ahead* of those that have to wait
//! for it, and they are *behind* it.

use std::rc::Rc;

use super::inquiry::Inquiry;
use super::job_graph::{JobGraph, UnitWithJob};
use crate::host::{Edge, Manager, QueuedJob, UnitId};

/// Returns the unit's job, or `None` if it has none or that could not be read.
pub(super) fn queued_job<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Option<&'h QueuedJob> {
    if inquiry.state(unit)?.has_job { inquiry.job(unit)?.as_ref() } else { None }
}

/// Returns the units whose jobs the unit's own job is waiting for: first those that it waits for
/// directly, and then all of them.
pub(super) fn awaited_jobs<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
) -> (Vec<&'h UnitId>, Vec<&'h UnitId>) {
    if queued_job(inquiry, unit).is_none_or(|job| job.is_running) {
        return (Vec::new(), Vec::new());
    }
    let graph = job_graph(inquiry, unit.manager);
    let directly_ahead = graph.directly_ahead(unit);
    (graph.units_at(directly_ahead), graph.with_all_ahead(unit, directly_ahead))
}

/// Returns the units whose queued jobs a new job on `unit` would have to wait for directly.
/// `is_stop` says whether that job is a stop or a start.
pub fn jobs_ahead<'h>(inquiry: &Inquiry<'h>, unit: &UnitId, is_stop: bool) -> Vec<&'h UnitId> {
    let graph = job_graph(inquiry, unit.manager);
    graph.units_at(&ahead_of_new_job(inquiry, &graph, unit, is_stop))
}

/// Returns the units whose jobs a new start of this unit would wait for, directly or in turn.
pub fn all_jobs_ahead_of_start<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    let graph = job_graph(inquiry, unit.manager);
    graph.with_all_ahead(unit, &ahead_of_new_job(inquiry, &graph, unit, /* is_stop */ false))
}

/// Returns the units whose jobs cannot run until this unit's job has ended, directly or in turn.
pub fn jobs_behind<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    job_graph(inquiry, unit.manager).all_behind(unit)
}

fn ahead_of_new_job(
    inquiry: &Inquiry,
    graph: &JobGraph,
    unit: &UnitId,
    is_stop: bool,
) -> Vec<usize> {
    // While nothing is queued, the unit's dependencies need not be read.
    let awaited =
        if is_stop || graph.is_empty() { Vec::new() } else { earlier_units(inquiry, unit) };
    graph.ahead_of_job(unit, &awaited)
}

/// Returns the manager's jobs, which are worked out once in each pass of an analysis.
fn job_graph<'h>(inquiry: &Inquiry<'h>, manager: Manager) -> Rc<JobGraph<'h>> {
    inquiry.cached(&inquiry.caches.job_graphs, &manager, || {
        let jobs = (inquiry.host.units.values())
            .filter(|unit| unit.id.manager == manager)
            .filter(|unit| unit.state.get().is_some_and(|state| state.has_job))
            .filter_map(|unit| {
                let earlier_units = earlier_units(inquiry, &unit.id);
                Some(UnitWithJob {
                    unit: &unit.id,
                    job: queued_job(inquiry, &unit.id)?,
                    earlier_units,
                })
            });
        JobGraph::new(jobs.collect())
    })
}

fn earlier_units<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    inquiry.dependencies(unit).into_iter().flat_map(|edges| edges.units(Edge::After)).collect()
}
