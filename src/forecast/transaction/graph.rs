//! A transaction's jobs, who asked for each, and the ways in which systemd takes jobs out again.

use rustc_hash::FxHashMap;

use super::job::Job;
use crate::host::{Edge, UnitId};

/// The job that was asked for.
pub const ANCHOR: usize = 0;

#[derive(Clone, Copy)]
pub struct PulledInBy {
    pub node: usize,
    pub edge: Edge,
    /// It fails without the job that it asked for.
    pub needs_it: bool,
}

pub struct Node {
    pub job: Job,
    /// The unit is already in the state that the job would bring it to.
    pub is_redundant: bool,
    /// The anchor fails without it.
    pub matters: bool,
    pub askers: Vec<PulledInBy>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Parallel to `nodes`, and all that settling a clash changes.
    pub is_live: Vec<bool>,
    by_unit: FxHashMap<UnitId, Vec<usize>>,
}

impl Graph {
    pub fn push(&mut self, node: Node) -> usize {
        let index = self.nodes.len();
        self.by_unit.entry(node.job.unit.clone()).or_default().push(index);
        self.nodes.push(node);
        self.is_live.push(true);
        index
    }

    pub fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|index| self.is_live[*index])
    }

    /// The live ones, oldest first.
    pub fn jobs_of(&self, unit: &UnitId) -> impl Iterator<Item = usize> {
        self.by_unit.get(unit).into_iter().flatten().copied().filter(|index| self.is_live[*index])
    }

    /// The live jobs that the anchor needs, directly or through other live ones.
    pub fn needed_by_anchor(&self) -> Vec<bool> {
        let mut is_needed = vec![false; self.nodes.len()];
        is_needed[ANCHOR] = true;
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for index in self.live() {
                let mut askers = self.nodes[index].askers.iter();
                if !is_needed[index] && askers.any(|asker| asker.needs_it && is_needed[asker.node])
                {
                    (is_needed[index], has_grown) = (true, true);
                }
            }
        }
        is_needed
    }

    /// Mirrors `transaction_find_jobs_that_matter_to_anchor`.
    pub fn mark_what_matters(&mut self) {
        for (is_needed, node) in self.needed_by_anchor().into_iter().zip(&mut self.nodes) {
            node.matters = is_needed;
        }
    }

    /// Mirrors `transaction_drop_redundant`.
    pub fn drop_redundant(&mut self) {
        let units = self.by_unit.keys();
        let settled = units.filter(|unit| {
            self.jobs_of(unit).all(|index| index != ANCHOR && self.nodes[index].is_redundant)
        });
        for index in settled.flat_map(|unit| self.jobs_of(unit)).collect::<Vec<_>>() {
            self.is_live[index] = false;
        }
    }

    /// This is why an inactive unit cuts a chain. Like `transaction_collect_garbage`, it spares jobs that ask for each other.
    pub fn collect_garbage(&mut self) {
        let mut has_shrunk = true;
        while std::mem::take(&mut has_shrunk) {
            for (index, node) in self.nodes.iter().enumerate().skip(ANCHOR + 1) {
                let is_newest = self.jobs_of(&node.job.unit).last() == Some(index);
                if is_newest && node.askers.iter().all(|asker| !self.is_live[asker.node]) {
                    (self.is_live[index], has_shrunk) = (false, true);
                }
            }
        }
    }

    /// Takes out a job and those that need it. Mirrors `transaction_delete_job`.
    pub fn delete(&mut self, index: usize) {
        let mut doomed = vec![index];
        while let Some(index) = doomed.pop() {
            if std::mem::take(&mut self.is_live[index]) {
                doomed.extend(
                    self.nodes[index]
                        .askers
                        .iter()
                        .filter(|asker| asker.needs_it)
                        .map(|asker| asker.node),
                );
            }
        }
    }

    /// One job for each unit, in the order in which they were added.
    pub fn merged(&self) -> Vec<usize> {
        let units = self.by_unit.keys();
        let mut kept: Vec<usize> = units
            .filter_map(|unit| {
                self.jobs_of(unit).max_by_key(|index| self.nodes[*index].job.kind.strength())
            })
            .collect();
        kept.sort_unstable();
        kept
    }
}
