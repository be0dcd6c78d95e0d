//! Which of a manager's queued jobs wait for which.
//!
//! systemd does not say which jobs a job waits for, so that is worked out from After= here, as
//! systemd's `job_compare` does. A job is *ahead* of those that have to wait for it, and they are
//! *behind* it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::inquiry::Inquiry;
use crate::host::{Edge, Manager, QueuedJob, UnitId};

/// The jobs of one manager. The lists of numbers hold positions in `jobs`.
pub(super) struct JobQueue<'h> {
    /// Each unit that has a job, sorted by name.
    jobs: Vec<(&'h UnitId, &'h QueuedJob)>,
    positions: FxHashMap<&'h UnitId, usize>,
    /// For any unit, the stop jobs of the units that are ordered after it.
    stops_of_later_units: FxHashMap<&'h UnitId, Vec<usize>>,
    /// For each job, the jobs that it waits for directly.
    ahead: Vec<Vec<usize>>,
    /// For each job, the jobs that wait for it directly.
    behind: Vec<Vec<usize>>,
}

impl<'h> JobQueue<'h> {
    /// Returns the manager's queue, which is worked out once in each pass of an analysis.
    pub fn for_manager(inquiry: &Inquiry<'h>, manager: Manager) -> Rc<Self> {
        inquiry.cached(&inquiry.caches.job_queues, &manager, || Self::new(inquiry, manager))
    }

    fn new(inquiry: &Inquiry<'h>, manager: Manager) -> Self {
        let mut jobs: Vec<(&UnitId, &QueuedJob)> = (inquiry.host.units.values())
            .filter(|unit| unit.id.manager == manager)
            .filter(|unit| unit.state.get().is_some_and(|state| state.has_job))
            .filter_map(|unit| Some((&unit.id, queued_job(inquiry, &unit.id)?)))
            .collect();
        jobs.sort_unstable_by_key(|(unit, _)| *unit);

        let mut stops_of_later_units: FxHashMap<&UnitId, Vec<usize>> = FxHashMap::default();
        for (position, (unit, job)) in jobs.iter().enumerate() {
            if job.kind.stops_unit() {
                for earlier in earlier_units(inquiry, unit) {
                    stops_of_later_units.entry(earlier).or_default().push(position);
                }
            }
        }

        let mut queue = Self {
            positions: jobs.iter().map(|(unit, _)| *unit).zip(0..).collect(),
            stops_of_later_units,
            ahead: vec![Vec::new(); jobs.len()],
            behind: vec![Vec::new(); jobs.len()],
            jobs,
        };
        for (position, (unit, job)) in queue.jobs.iter().enumerate() {
            if !job.is_running {
                queue.ahead[position] = queue.ahead_of_job(inquiry, unit, job.kind.stops_unit());
                for ahead in &queue.ahead[position] {
                    queue.behind[*ahead].push(position);
                }
            }
        }
        queue
    }

    /// Returns the jobs that a stop, or else a start, of the unit has to wait for directly.
    fn ahead_of_job(&self, inquiry: &Inquiry, unit: &UnitId, is_stop: bool) -> Vec<usize> {
        // Units stop in the reverse of their order, so any job waits for the stop of a later unit.
        // Only a start also waits for the job of an earlier unit.
        let mut ahead = self.stops_of_later_units.get(unit).cloned().unwrap_or_default();
        if !is_stop && !self.jobs.is_empty() {
            ahead.extend(earlier_units(inquiry, unit).filter_map(|it| self.positions.get(it)));
        }
        ahead.retain(|position| self.jobs[*position].0 != unit);
        ahead.sort_unstable();
        ahead.dedup();
        ahead
    }

    /// Returns the units whose jobs the unit's own job is waiting for directly.
    pub fn directly_ahead(&self, unit: &UnitId) -> Vec<&'h UnitId> {
        self.units_at(self.neighbours(unit, &self.ahead))
    }

    /// Returns the units whose jobs the unit's own job is waiting for, directly or in turn.
    pub fn all_ahead(&self, unit: &UnitId) -> Vec<&'h UnitId> {
        self.units_at(&self.reachable(unit, self.neighbours(unit, &self.ahead), &self.ahead))
    }

    fn neighbours<'e>(&self, unit: &UnitId, edges: &'e [Vec<usize>]) -> &'e [usize] {
        self.positions.get(unit).map_or(&[], |position| &edges[*position])
    }

    /// Returns `first` and every job that `edges` lead to from there, nearest first. The job of
    /// `unit` itself is left out.
    fn reachable(&self, unit: &UnitId, first: &[usize], edges: &[Vec<usize>]) -> Vec<usize> {
        let mut is_seen = vec![false; self.jobs.len()];
        for position in first.iter().chain(self.positions.get(unit)) {
            is_seen[*position] = true;
        }
        let mut reached = first.to_vec();
        let mut next = 0;
        while let Some(position) = reached.get(next).copied() {
            for &neighbour in &edges[position] {
                if !std::mem::replace(&mut is_seen[neighbour], true) {
                    reached.push(neighbour);
                }
            }
            next += 1;
        }
        reached
    }

    fn units_at(&self, positions: &[usize]) -> Vec<&'h UnitId> {
        positions.iter().map(|position| self.jobs[*position].0).collect()
    }
}

fn earlier_units<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
) -> impl Iterator<Item = &'h UnitId> + use<'h> {
    inquiry.dependencies(unit).into_iter().flat_map(|dependencies| dependencies.units(Edge::After))
}

/// Returns the unit's job, or `None` if it has none or that could not be read.
pub(super) fn queued_job<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Option<&'h QueuedJob> {
    if inquiry.state(unit)?.has_job { inquiry.job(unit)?.as_ref() } else { None }
}

/// Returns the units whose queued jobs a new job on `unit` would have to wait for directly.
/// `is_stop` says whether that job is a stop or a start.
pub fn jobs_ahead<'h>(inquiry: &Inquiry<'h>, unit: &UnitId, is_stop: bool) -> Vec<&'h UnitId> {
    let queue = JobQueue::for_manager(inquiry, unit.manager);
    queue.units_at(&queue.ahead_of_job(inquiry, unit, is_stop))
}

/// Returns the units whose jobs a new start of this unit would wait for, directly or in turn.
pub fn all_jobs_ahead_of_start<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    let queue = JobQueue::for_manager(inquiry, unit.manager);
    let directly_ahead = queue.ahead_of_job(inquiry, unit, /* is_stop */ false);
    queue.units_at(&queue.reachable(unit, &directly_ahead, &queue.ahead))
}

/// Returns the units whose jobs cannot run until this unit's job has ended, directly or in turn.
pub fn jobs_behind<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    let queue = JobQueue::for_manager(inquiry, unit.manager);
    queue.units_at(&queue.reachable(unit, queue.neighbours(unit, &queue.behind), &queue.behind))
}
