//! The process trees that are left in a unit from an earlier run.

use crate::host::{Pid, UnitId};
use crate::query::roles::{Member, Role, RoleEvidence};
use crate::query::{Inquiry, program_behaviour, strays};

/// The roots of a unit's leftover trees.
pub(super) struct LeftoverTrees {
    /// The roots that are meant to outlive a run, such as container shims and SSH connections.
    pub by_design: Vec<Member>,
    /// All other roots.
    pub unexpected: Vec<Member>,
}

impl LeftoverTrees {
    /// Finds the unit's leftover trees, counting only those for whose root `remains` is true.
    pub fn find(inquiry: &Inquiry, unit: &UnitId, remains: &dyn Fn(Pid) -> bool) -> Self {
        let roots = strays::stray_roots(inquiry, unit);
        for orphan in roots.iter().filter(|root| root.evidence == RoleEvidence::StartedDuringRun) {
            // This process counts as an orphan only for want of an invocation ID, which could show
            // it to be a leftover. Asking for the ID notes a gap if it cannot be read.
            inquiry.ignoring_forbidden(|| inquiry.invocation(orphan.pid));
        }
        let (by_design, unexpected) = roots
            .into_iter()
            .filter(|root| root.role == Role::Leftover && remains(root.pid))
            .partition(|root| program_behaviour::survives_by_design(inquiry, root.pid).is_some());
        Self { by_design, unexpected }
    }
}
