//! The plan of a move as plain data: which processes go into which new scope, and which pipes get a
//! drain.
//!
//! A move takes processes out of their unit into new scopes, so that the unit's stop spares them.
//! It is also called a rescue. A drain is a helper process that reads a pipe in place of a reader
//! that has died, so that the writer gets no SIGPIPE.

use std::collections::BTreeSet;

use crate::forecast::scenario::WhatIf;
use crate::host::{FileKey, Pid, PipeEnd, ProcessId, UnitId};

/// What `unitscope move` does, or the rescue before a restart or a stop.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MovePlan {
    pub scopes: Vec<NewScope>,
    /// Processes that an earlier move has rescued, each with its scope. They stay there, and only
    /// get drains.
    pub already_moved: Vec<(Pid, UnitId)>,
    pub drains: Vec<Drain>,
}

/// A scope that a move creates, and the processes that go into it.
#[derive(Clone, Debug, PartialEq)]
pub struct NewScope {
    pub unit: UnitId,
    pub description: String,
    pub roots: Vec<MovedRoot>,
    /// The roots, and those of their descendants that were known when the plan was made.
    pub members: Vec<ProcessId>,
    /// Whether descendants follow the roots, including descendants that are born during the move.
    pub takes_descendants: bool,
    /// When the plan was made, in clock ticks since boot like the start time of a process.
    pub planned_at: u64,
    /// The children of members that are not moved: main and control processes, processes in other
    /// units, and with `--only` every child.
    pub staying: Vec<Pid>,
}

/// The top of a process tree that is moved.
#[derive(Clone, Debug, PartialEq)]
pub struct MovedRoot {
    pub id: ProcessId,
    /// The unit that the process leaves.
    pub from: UnitId,
    /// When the current run of `from` began, or 0 if that is unknown. An undo recognises the run by
    /// this time.
    pub run_started_at: u64,
}

/// A pipe that gets a helper process as its reader, so that its writer survives the loss of the
/// other readers.
#[derive(Clone, Debug, PartialEq)]
pub struct Drain {
    pub writer: ProcessId,
    /// The writer's end of the pipe.
    pub pipe: PipeEnd,
    /// The unit that the writer is in after the move.
    pub writer_unit: UnitId,
    /// The processes that read the pipe now. There are none if the pipe is broken already.
    pub readers: Vec<Pid>,
}

/// The part of a move that the operator agrees to. Descendants are left out, since they come and
/// go.
#[derive(Clone, Debug, PartialEq)]
pub struct MoveEssence {
    /// Each new scope, with each of its roots and the unit that the root leaves.
    scopes: BTreeSet<(UnitId, Vec<(ProcessId, UnitId)>)>,
    drained_pipes: BTreeSet<FileKey>,
}

impl MovePlan {
    /// Returns whether the plan neither moves a process nor starts a drain.
    pub fn is_empty(&self) -> bool {
        self.scopes.is_empty() && self.drains.is_empty()
    }

    /// Returns the processes that go into new scopes.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.scopes.iter().flat_map(NewScope::pids)
    }

    /// Returns the processes that an earlier move has rescued.
    pub fn already_moved_pids(&self) -> impl Iterator<Item = Pid> {
        self.already_moved.iter().map(|(pid, _)| *pid)
    }

    /// Returns the scopes that hold the processes afterwards: the new scopes, and then those of
    /// earlier moves.
    pub fn destinations(&self) -> Vec<&UnitId> {
        let new = self.scopes.iter().map(|scope| &scope.unit);
        let earlier = self.already_moved.iter().map(|(_, scope)| scope);
        let mut units: Vec<&UnitId> = new.chain(earlier).collect();
        units.dedup();
        units
    }

    /// Adds the moves and drains that were planned for another unit of a multi-unit restart or
    /// stop. Two jobs can reach the same unit, so whatever this plan does already is left out.
    pub fn merge(&mut self, other: Self) {
        let WhatIf { moved, drained, .. } = self.what_if();
        let new_scopes = other
            .scopes
            .into_iter()
            .filter(|scope| !scope.roots.iter().any(|root| moved.contains(&root.id.pid)));
        self.scopes.extend(new_scopes);
        self.drains
            .extend(other.drains.into_iter().filter(|drain| !drained.contains(&drain.pipe.key)));
    }

    /// Returns the changes that a forecast has to assume in order to see the host as the move
    /// leaves it.
    pub fn what_if(&self) -> WhatIf {
        WhatIf {
            moved: self.pids().collect(),
            drained: self.drains.iter().map(|drain| drain.pipe.key).collect(),
            ..WhatIf::default()
        }
    }

    /// Returns the part of the move that the operator agrees to.
    pub fn essence(&self) -> MoveEssence {
        let mut scopes = BTreeSet::new();
        for scope in &self.scopes {
            let roots = scope.roots.iter().map(|root| (root.id, root.from.clone()));
            scopes.insert((scope.unit.clone(), roots.collect()));
        }
        let drained_pipes = self.drains.iter().map(|drain| drain.pipe.key).collect();
        MoveEssence { scopes, drained_pipes }
    }
}

impl NewScope {
    /// Returns the PIDs of the roots.
    pub fn root_pids(&self) -> Vec<Pid> {
        self.roots.iter().map(|root| root.id.pid).collect()
    }

    /// Returns the PIDs of the members.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.iter().map(|id| id.pid)
    }

    /// Returns the units that the roots leave.
    pub fn origins(&self) -> BTreeSet<&UnitId> {
        self.roots.iter().map(|root| &root.from).collect()
    }
}
