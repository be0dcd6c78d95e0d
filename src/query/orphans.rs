//! Lists a unit's orphans and leftovers, and chooses the name of a new service for one.
//!
//! An *orphan* is in a service's cgroup but no longer descends from the main process. A *leftover*
//! remains from an earlier start of the unit.

use super::inquiry::Inquiry;
use super::roles::Member;
use crate::host::{Pid, UnitId};

/// The endings that are dropped from a script's name when a service is named after it.
const SCRIPT_EXTENSIONS: [&str; 6] = [".jar", ".py", ".sh", ".pl", ".rb", ".js"];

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

/// Returns the name, without `.service`, that a service for this process gets unless the operator
/// gives one. The name is empty if the program's name has no letter or digit.
pub fn service_name_for(inquiry: &Inquiry, pid: Pid) -> String {
    let program = inquiry.name(pid);
    let stem = SCRIPT_EXTENSIONS.iter().find_map(|extension| program.strip_suffix(extension));
    let name =
        stem.unwrap_or(&program).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    name.trim_matches(['-', '_']).to_owned()
}
