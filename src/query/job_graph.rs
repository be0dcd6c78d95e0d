//! Which of a manager's queued jobs wait for which, as plain data. `job_queue` asks the questions.
//!
//! systemd does not say which jobs a job waits for, so that is worked out from After= here, as
//! systemd's `job_compare` does. A job is *ahead* of those that have to wait for it, and they are
//! *behind* it.

use rustc_hash::FxHashMap;

use crate::host::{QueuedJob, UnitId};

/// A unit that has a job.
pub(super) struct UnitWithJob<'h> {
    pub unit: &'h UnitId,
    pub job: &'h QueuedJob,
    /// The units that this unit has After= on.
    pub earlier_units: Vec<&'h UnitId>,
}

/// The jobs of one manager. The lists of numbers hold positions in `units`.
pub(super) struct JobGraph<'h> {
    /// Each unit that has a job, sorted by name.
    units: Vec<&'h UnitId>,
    positions: FxHashMap<&'h UnitId, usize>,
    /// For any unit, the stop jobs of the units that are ordered after it.
    stops_of_later_units: FxHashMap<&'h UnitId, Vec<usize>>,
    /// For each job, the jobs that it waits for directly.
    ahead: Vec<Vec<usize>>,
    /// For each job, the jobs that wait for it directly.
    behind: Vec<Vec<usize>>,
}

impl<'h> JobGraph<'h> {
    pub fn new(mut jobs: Vec<UnitWithJob<'h>>) -> Self {
        jobs.sort_unstable_by_key(|entry| entry.unit);
        let mut graph = Self {
            units: jobs.iter().map(|entry| entry.unit).collect(),
            positions: jobs.iter().map(|entry| entry.unit).zip(0..).collect(),
            stops_of_later_units: FxHashMap::default(),
            ahead: vec![Vec::new(); jobs.len()],
            behind: vec![Vec::new(); jobs.len()],
        };
        for (position, entry) in jobs.iter().enumerate().filter(|(_, it)| it.job.kind.stops_unit())
        {
            for earlier in &entry.earlier_units {
                graph.stops_of_later_units.entry(earlier).or_default().push(position);
            }
        }
        for (position, entry) in jobs.iter().enumerate().filter(|(_, it)| !it.job.is_running) {
            let awaited = if entry.job.kind.stops_unit() { &[] } else { &entry.earlier_units[..] };
            graph.ahead[position] = graph.ahead_of_job(entry.unit, awaited);
            for ahead in &graph.ahead[position] {
                graph.behind[*ahead].push(position);
            }
        }
        graph
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    /// Returns the jobs that a job of the unit has to wait for directly. Units stop in the reverse
    /// of their order, so any job waits for the stop of a later unit. A start also waits for the
    /// jobs of `earlier_units`, and a stop passes none.
    pub fn ahead_of_job(&self, unit: &UnitId, earlier_units: &[&UnitId]) -> Vec<usize> {
        let mut ahead = self.stops_of_later_units.get(unit).cloned().unwrap_or_default();
        ahead.extend(earlier_units.iter().filter_map(|earlier| self.positions.get(earlier)));
        ahead.retain(|position| self.units[*position] != unit);
        ahead.sort_unstable();
        ahead.dedup();
        ahead
    }

    /// Returns the jobs that the unit's own job is waiting for directly.
    pub fn directly_ahead(&self, unit: &UnitId) -> &[usize] {
        self.positions.get(unit).map_or(&[], |position| &self.ahead[*position])
    }

    /// Returns the units of the jobs `first`, and of all jobs ahead of those, other than `unit`.
    pub fn with_all_ahead(&self, unit: &UnitId, first: &[usize]) -> Vec<&'h UnitId> {
        self.reachable(unit, first, &self.ahead)
    }

    /// Returns the units whose jobs wait for the unit's job, directly or in turn.
    pub fn all_behind(&self, unit: &UnitId) -> Vec<&'h UnitId> {
        let first = self.positions.get(unit).map_or(&[][..], |position| &self.behind[*position]);
        self.reachable(unit, first, &self.behind)
    }

    /// Returns the units of `first`, and of every job that `edges` lead to from there, nearest
    /// first. `unit` itself is left out.
    fn reachable(&self, unit: &UnitId, first: &[usize], edges: &[Vec<usize>]) -> Vec<&'h UnitId> {
        let mut is_seen = vec![false; self.units.len()];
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
        self.units_at(&reached)
    }

    pub fn units_at(&self, positions: &[usize]) -> Vec<&'h UnitId> {
        positions.iter().map(|position| self.units[*position]).collect()
    }
}
