//! The roles that a process can have in its unit, and a unit's processes as a tree with their
//! roles. `role_assignment.rs` has the rules that decide the roles.
//!
//! A *run* lasts from one start of a unit until its stop. A *root* is a process with no ancestor in
//! its unit. A *stray* is an orphan or a leftover: a process that is in a unit's cgroup without
//! being part of what the unit runs.

use rustc_hash::FxHashMap;
use strum::{Display, IntoStaticStr};

use crate::host::{Pid, UnitId};

/// What a process is to its unit. A tree's roots are listed in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, IntoStaticStr)]
pub enum Role {
    /// The process is a unit's MainPID.
    #[strum(serialize = "main")]
    Main,
    /// The process is a unit's ControlPID: a start, stop or reload command that is running now.
    #[strum(serialize = "control")]
    Control,
    /// The process descends from a main or control process.
    #[strum(serialize = "worker")]
    Worker,
    /// The unit's start launched the process beside the main process, and the next start will too.
    #[strum(serialize = "helper")]
    Helper,
    /// The unit has no main process to compare the process with, as in a scope or a SysV script.
    #[strum(serialize = "member")]
    Member,
    /// The process was started from within the unit's current run and then left to itself, like a
    /// daemon that was started with nohup.
    #[strum(serialize = "orphan")]
    Orphan,
    /// The process comes from an earlier run of the unit, or the unit has stopped.
    #[strum(serialize = "leftover")]
    Leftover,
    /// The facts that decide the role could not be read.
    #[strum(serialize = "unknown")]
    Unknown,
}

impl Role {
    /// Returns whether the process is an orphan or a leftover.
    pub fn is_orphan_or_leftover(self) -> bool {
        matches!(self, Self::Orphan | Self::Leftover)
    }

    /// Returns whether the process is known to be part of what the unit runs.
    pub fn is_part_of_run(self) -> bool {
        !self.is_orphan_or_leftover() && self != Self::Unknown
    }
}

/// Why a process was given its role. Reports show this, since most roles are inferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleEvidence {
    /// systemd names the process as a MainPID or ControlPID.
    NamedBySystemd,
    /// The role follows from that of this ancestor, the nearest with evidence of its own.
    DescendsFrom(Pid),
    /// The unit's run is over.
    UnitHasStopped,
    /// The process's INVOCATION_ID is that of another run.
    OtherInvocation,
    /// The process's INVOCATION_ID is that of the current run.
    SameInvocation,
    /// There is no INVOCATION_ID to compare, and the process is older than the current run.
    StartedBeforeRun,
    /// There is no INVOCATION_ID to compare, and the process began during the current run.
    StartedDuringRun,
    /// The process began before the unit became active.
    LaunchedByStart,
    /// The process is a fork of the main process that has lost its parent, but not its session.
    ForkOfMain,
    /// `unitscope promote` moved the process into the service, together with the main process.
    PromotedWithMain,
    /// The service has no main process, and this process began well after the start had ended.
    StartedAfterStart,
    /// The process is in the same session as this leftover.
    SharesSessionWith(Pid),
    /// The process writes to the same journal stream as this leftover.
    SharesJournalWith(Pid),
    /// The process is in a login session, and a service manager has adopted it.
    Reparented,
    /// The process is in a login session and still below its shell, but nohup started it.
    StartedByNohup,
    /// The process still has its parent, but runs another program in a session of its own.
    DetachedFromParent,
    /// The unit has no main process.
    NoMainProcess,
    /// The process has the session or the binary of this main process, which has exited in the stop
    /// that is under way.
    LikeExitedMain(Pid),
    /// The unit's manager has not answered, or the process could not be read.
    ManagerSilent,
}

/// One process in a unit's tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    /// The process.
    pub pid: Pid,
    /// What the process is to the unit.
    pub role: Role,
    /// Why the process has that role.
    pub evidence: RoleEvidence,
    /// How many of the process's ancestors are in the tree. A root has depth 0.
    pub depth: u32,
}

impl Member {
    /// Returns whether the process is an orphan or a leftover in its own right, and not by descent
    /// from another.
    pub fn is_orphan_or_leftover_root(&self) -> bool {
        self.role.is_orphan_or_leftover() && !matches!(self.evidence, RoleEvidence::DescendsFrom(_))
    }
}

/// A unit's processes with their roles.
#[derive(Debug, Default, PartialEq)]
pub struct ProcessTree {
    /// The processes in depth-first order, beginning with the main process's tree.
    pub members: Vec<Member>,
    /// Each PID with its index in `members`, sorted by PID.
    by_pid: Vec<(Pid, usize)>,
}

impl ProcessTree {
    /// Creates a tree from members that are in depth-first order.
    pub(super) fn new(members: Vec<Member>) -> Self {
        let mut by_pid: Vec<(Pid, usize)> =
            members.iter().enumerate().map(|(index, member)| (member.pid, index)).collect();
        by_pid.sort_unstable();
        Self { members, by_pid }
    }

    /// Returns the member with this PID.
    pub fn get(&self, pid: Pid) -> Option<&Member> {
        let position = self.by_pid.binary_search_by_key(&pid, |(pid, _)| *pid).ok()?;
        let (_, index) = self.by_pid[position];
        self.members.get(index)
    }
}

/// The main and control processes of one manager's services, each with its service and its role.
pub(super) type MainAndControlIndex<'h> = FxHashMap<Pid, (&'h UnitId, Role)>;
