//! The order in which to restart or stop several units that the user has named, one at a time and
//! none twice.
//!
//! The job of one unit may propagate to another of the named units. Such units form a group, and a
//! job is requested only for the group's "leader". The groups are then sorted by After=.

use rustc_hash::{FxHashMap, FxHashSet};

use super::affected::AffectedUnits;
use super::edges;
use super::scenario::Action;
use crate::host::{Edge, UnitId};
use crate::query::Inquiry;

/// The longest chain of After= dependencies that is followed.
const DEPTH_LIMIT: usize = 1000;

/// One unit's place in the order.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderedJob {
    pub unit: UnitId,
    /// The named unit whose job propagates to this unit, which then needs no request of its own.
    pub propagated_from: Option<UnitId>,
}

/// A named unit, and the units that its own job reaches.
type JobReach<'j> = (&'j UnitId, &'j AffectedUnits);

/// Returns the units in the order in which to apply `action` to them. Units that After= does not
/// order stay in the order of `jobs`.
pub fn sort_jobs(inquiry: &Inquiry, action: Action, jobs: &[JobReach]) -> Vec<OrderedJob> {
    let positions = jobs.iter().map(|(unit, _)| *unit).zip(0..).collect();
    let leaders = group_leaders(action, jobs, &positions);
    let mut followers = vec![Vec::new(); jobs.len()];
    for (job, leader) in leaders.iter().enumerate().filter(|(job, leader)| job != *leader) {
        followers[*leader].push(job);
    }
    let mut walk = OrderWalk {
        inquiry,
        jobs,
        positions,
        leaders: &leaders,
        followers,
        seen: FxHashSet::default(),
        sorted: Vec::new(),
    };

    // Stops run against the order of After=. Reversing the input as well as the result keeps the
    // unordered units as they were named.
    let mut units: Vec<&UnitId> = jobs.iter().map(|(unit, _)| *unit).collect();
    if action == Action::Stop {
        units.reverse();
    }
    for unit in units {
        walk.visit(unit, 0);
    }
    if action == Action::Stop {
        walk.sorted.reverse();
    }

    let mut ordered = Vec::new();
    for position in walk.sorted {
        let leader = leaders[position];
        ordered.push(OrderedJob {
            unit: jobs[position].0.clone(),
            propagated_from: if leader == position { None } else { Some(jobs[leader].0.clone()) },
        });
    }
    ordered
}

/// Returns, for each job, the position of the job that is requested for its group.
fn group_leaders(
    action: Action,
    jobs: &[JobReach],
    positions: &FxHashMap<&UnitId, usize>,
) -> Vec<usize> {
    // For each job, the other jobs that propagate to it, in ascending order.
    let mut sources = vec![Vec::new(); jobs.len()];
    for (from, (_, reached)) in jobs.iter().enumerate() {
        for affected in reached.units().iter().filter(|it| it.has_requested_job(action)) {
            if let Some(&to) = positions.get(&affected.unit)
                && to != from
            {
                sources[to].push(from);
            }
        }
    }
    // A job is requested unless another job propagates to it. Of jobs that propagate to each other,
    // the first one named is requested.
    let is_requested = |job: usize| {
        sources[job].iter().all(|&other| job < other && sources[other].binary_search(&job).is_ok())
    };
    (0..jobs.len())
        .map(|job| {
            let mut candidates = std::iter::once(job).chain(sources[job].iter().copied());
            candidates.find(|candidate| is_requested(*candidate)).unwrap_or(job)
        })
        .collect()
}

/// A depth-first walk along After=, which also passes through units that are not named.
struct OrderWalk<'w, 'h> {
    inquiry: &'w Inquiry<'h>,
    jobs: &'w [JobReach<'w>],
    /// The position of each named unit in `jobs`.
    positions: FxHashMap<&'w UnitId, usize>,
    /// For each job, the position of the job that is requested for its group.
    leaders: &'w [usize],
    /// For each job that is requested, the positions of the other jobs in its group.
    followers: Vec<Vec<usize>>,
    seen: FxHashSet<UnitId>,
    /// The positions of the jobs, in the order in which the units would start.
    sorted: Vec<usize>,
}

impl OrderWalk<'_, '_> {
    /// Appends the unit's group to `sorted`, after every group that it is ordered after.
    fn visit(&mut self, unit: &UnitId, depth: usize) {
        let group = self.group_of(unit);
        let mut units: Vec<&UnitId> = group.iter().map(|position| self.jobs[*position].0).collect();
        // A unit that is not named has no group, but the order can run through it.
        if units.is_empty() {
            units.push(unit);
        }
        // The first unit is the leader, and stands for its whole group in `seen`.
        if self.seen.contains(units[0]) || depth > DEPTH_LIMIT {
            return;
        }
        self.seen.insert(units[0].clone());

        let inquiry = self.inquiry;
        for member in units.into_iter().filter(|member| inquiry.host.unit(member).is_some()) {
            for earlier in edges::targets(inquiry, member, Edge::After) {
                self.visit(earlier, depth + 1);
            }
        }
        self.sorted.extend(group);
    }

    /// Returns the positions of the jobs in the unit's group, the requested job first. A unit that
    /// is not named has no group.
    fn group_of(&self, unit: &UnitId) -> Vec<usize> {
        let Some(position) = self.positions.get(unit) else {
            return Vec::new();
        };
        let leader = self.leaders[*position];
        [&[leader], self.followers[leader].as_slice()].concat()
    }
}
