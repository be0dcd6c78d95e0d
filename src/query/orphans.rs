//! Lists a unit's orphans and leftovers.
//!
//! An *orphan* is in a service's cgroup but no longer descends from the main process. A *leftover*
//! remains from an earlier start of the unit.

use super::inquiry::Inquiry;
use super::roles::Member;
use crate::host::UnitId;

/// Returns the process at the top of each orphan or leftover tree in the unit. unitscope's own
/// process is never listed, however it was started.
pub fn orphan_and_leftover_roots(inquiry: &Inquiry, unit: &UnitId) -> Vec<Member> {
    let own_pid = inquiry.host.machine.own_pid;
    let tree = inquiry.tree(unit);
    let members = tree.members.iter().copied();
    members
        .filter(|member| member.is_orphan_or_leftover_root() && Some(member.pid) != own_pid)
        .collect()
}
