//! One row of the Members pane, which lists a unit's processes. A row may stand for several
//! processes.

use crate::host::Pid;
use crate::query::roles::Member;

/// A process of the selected unit, with the processes that share its row.
#[derive(Clone, Debug)]
pub struct MemberRow {
    /// The process that the row shows, with its role in the unit and its depth in the tree.
    pub member: Member,
    /// The identical siblings of the process, which have no rows of their own.
    pub siblings: Vec<Pid>,
    /// The descendants of the process if the operator has folded them into this row. Otherwise
    /// empty.
    pub folded: Vec<Pid>,
}

impl MemberRow {
    /// Returns a row for this process alone.
    pub fn new(member: Member) -> Self {
        Self { member, siblings: Vec::new(), folded: Vec::new() }
    }

    /// Returns the processes that a key such as mark or signal acts on: the process and its
    /// siblings.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        std::iter::once(self.member.pid).chain(self.siblings.iter().copied())
    }

    /// Returns every process that the row stands for, including folded descendants.
    pub fn covered_pids(&self) -> impl Iterator<Item = Pid> {
        self.pids().chain(self.folded.iter().copied())
    }
}
