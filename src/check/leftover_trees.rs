//! Finds a unit's *leftovers*: the processes that remain in its cgroup from an earlier run. Each
//! tree of such processes is represented by its root, the topmost process.

use crate::host::{Pid, UnitId};
use crate::query::roles::{Member, Role, RoleEvidence};
use crate::query::{Inquiry, orphans, program_behaviour};

/// The roots of a unit's leftover trees.
pub(super) struct LeftoverTrees {
    /// The roots that are meant to outlive a run, such as container shims and SSH connections.
    pub by_design: Vec<Member>,
    /// The roots that no such intention is known for.
    pub unintended: Vec<Member>,
}

impl LeftoverTrees {
    /// Finds the unit's leftover trees. `remains` is asked about each root, and is false for a tree
    /// that is about to be ended and so should not count.
    pub fn find(inquiry: &Inquiry, unit: &UnitId, remains: &dyn Fn(Pid) -> bool) -> Self {
        let roots = orphans::orphan_and_leftover_roots(inquiry, unit);
        for orphan in roots.iter().filter(|root| root.evidence == RoleEvidence::StartedDuringRun) {
            // This root was taken for a process of the current run by its start time alone. Its
            // INVOCATION_ID could show it to be a leftover, so the ID is asked for only to mark the
            // check as incomplete if reading fails. A lack of permission is excused.
            inquiry.ignoring_permission_gaps(|| inquiry.invocation(orphan.pid));
        }
        let (by_design, unintended) = roots
            .into_iter()
            .filter(|root| root.role == Role::Leftover && remains(root.pid))
            .partition(|root| program_behaviour::survives_by_design(inquiry, root.pid).is_some());
        Self { by_design, unintended }
    }
}
