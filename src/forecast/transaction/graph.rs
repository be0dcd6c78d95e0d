//! The jobs of a systemd transaction, which job asked for which, and the ways in which systemd
//! removes jobs again. The "anchor" is the requested job.
//!
//! A job is identified by its index in `Graph::nodes`. A removed job keeps its index and is only
//! marked as no longer "live", so that `clashes` can undo a removal.

use rustc_hash::FxHashMap;

use super::job::Job;
use crate::host::{Edge, UnitId};

/// The index of the requested job, which systemd calls the anchor.
pub const ANCHOR: usize = 0;

/// A link from a job to a job that asked for it.
#[derive(Clone, Copy)]
pub struct PulledInBy {
    /// The index of the job that asked.
    pub node: usize,
    pub edge: Edge,
    /// The job that asked fails without the job that it asked for.
    pub is_required: bool,
}

/// A job in the graph.
pub struct Node {
    pub job: Job,
    /// The unit is already in the state that the job would bring it to.
    pub is_redundant: bool,
    /// A chain of requirements led from the anchor to this job before any job was removed. Like
    /// systemd's flag of this name, it is set once and never updated.
    pub matters_to_anchor: bool,
    pub requesters: Vec<PulledInBy>,
}

impl Node {
    /// Returns the jobs that fail without this job.
    pub fn required_by(&self) -> impl Iterator<Item = usize> {
        self.requesters.iter().filter(|link| link.is_required).map(|link| link.node)
    }

    /// Returns the jobs that asked for this job through Conflicts=.
    pub fn conflicting_jobs(&self) -> impl Iterator<Item = usize> {
        self.requesters.iter().filter(|link| link.edge == Edge::Conflicts).map(|link| link.node)
    }
}

/// The jobs of one transaction.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// For each node, whether its job is still in the transaction. A copy of this list is enough to
    /// undo any removal.
    pub is_live: Vec<bool>,
    by_unit: FxHashMap<UnitId, Vec<usize>>,
}

impl Graph {
    /// Adds a live job, and returns its index.
    pub fn push(&mut self, node: Node) -> usize {
        let index = self.nodes.len();
        self.by_unit.entry(node.job.unit.clone()).or_default().push(index);
        self.nodes.push(node);
        self.is_live.push(true);
        index
    }

    /// Returns the jobs that have not been removed.
    pub fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|index| self.is_live[*index])
    }

    /// Returns the unit's live jobs, oldest first.
    pub fn jobs_of(&self, unit: &UnitId) -> impl Iterator<Item = usize> {
        self.by_unit.get(unit).into_iter().flatten().copied().filter(|index| self.is_live[*index])
    }

    /// Returns whether the job is the newest live job of its unit.
    pub fn is_newest(&self, index: usize) -> bool {
        self.jobs_of(&self.nodes[index].job.unit).last() == Some(index)
    }

    /// Returns, for each job, whether a chain of requirements leads to it from the anchor now,
    /// through live jobs only. Unlike `matters_to_anchor`, this changes as jobs are removed.
    pub fn needed_by_anchor(&self) -> Vec<bool> {
        let mut is_needed = vec![false; self.nodes.len()];
        is_needed[ANCHOR] = true;
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for index in self.live() {
                if !is_needed[index] && self.nodes[index].required_by().any(|job| is_needed[job]) {
                    is_needed[index] = true;
                    has_changed = true;
                }
            }
        }
        is_needed
    }

    /// Sets `matters_to_anchor`. Mirrors `transaction_find_jobs_that_matter_to_anchor`.
    pub fn mark_jobs_that_matter(&mut self) {
        for (is_needed, node) in self.needed_by_anchor().into_iter().zip(&mut self.nodes) {
            node.matters_to_anchor = is_needed;
        }
    }

    /// Removes the jobs of each unit that has only redundant jobs. Mirrors
    /// `transaction_drop_redundant`.
    pub fn drop_redundant(&mut self) {
        let mut redundant = Vec::new();
        for unit in self.by_unit.keys() {
            if self.jobs_of(unit).all(|index| index != ANCHOR && self.nodes[index].is_redundant) {
                redundant.extend(self.jobs_of(unit));
            }
        }
        for index in redundant {
            self.is_live[index] = false;
        }
    }

    /// Removes the jobs that no live job asks for, which is why a stop does not pass through an
    /// inactive unit. Like `transaction_collect_garbage`, this keeps jobs that ask for each other.
    pub fn collect_garbage(&mut self) {
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for (index, node) in self.nodes.iter().enumerate().skip(ANCHOR + 1) {
                // systemd looks only at the head of each unit's list of jobs, which is the newest.
                if self.is_newest(index) && node.requesters.iter().all(|by| !self.is_live[by.node])
                {
                    self.is_live[index] = false;
                    has_changed = true;
                }
            }
        }
    }

    /// Removes a job, and the jobs that fail without it. Mirrors `transaction_delete_job`.
    pub fn delete(&mut self, index: usize) {
        let mut pending = vec![index];
        while let Some(index) = pending.pop() {
            if self.is_live[index] {
                self.is_live[index] = false;
                pending.extend(self.nodes[index].required_by());
            }
        }
    }

    /// Returns the job of highest precedence for each unit, in the order in which the jobs were
    /// added.
    pub fn merged(&self) -> Vec<usize> {
        let mut kept: Vec<usize> = self
            .by_unit
            .keys()
            .filter_map(|unit| {
                self.jobs_of(unit).max_by_key(|index| self.nodes[*index].job.kind.precedence())
            })
            .collect();
        kept.sort_unstable();
        kept
    }
}
