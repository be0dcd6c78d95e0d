//! The processes that do not share their unit's return.

use rustc_hash::FxHashMap;

use super::{BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::host::{Pid, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::known_programs;
use crate::query::roles::Role;

pub(super) fn add_exceptions(
    inquiry: &Inquiry,
    unit: &UnitId,
    exceptions: &mut FxHashMap<Pid, ReturnsAtBoot>,
) {
    if unit.kind() != UnitKind::Service {
        return;
    }
    let (tree, missing) = inquiry.watch(|| {
        // Without the main process, an orphan passes for a member.
        inquiry.run(unit).and_then(|run| inquiry.stat(run.main?));
        inquiry.tree(unit)
    });
    // A parent comes before its children.
    for member in &tree.members {
        let (pid, parent) = (member.pid, inquiry.host.stat(member.pid).map(|stat| stat.ppid));
        let inherited =
            parent.filter(|_| member.depth > 0).and_then(|parent| exceptions.get(&parent));
        let exception = match (member.role, inherited) {
            (Role::Main, _) => continue,
            (_, Some(inherited)) => inherited.clone(),
            _ if known_programs::is_kept_by_a_runtime(inquiry, pid) => {
                ReturnsAtBoot::Unknown(BootUncertainty::RuntimeDecides)
            }
            (Role::Orphan | Role::Leftover, _) => ReturnsAtBoot::No(WhyLost::Stray),
            (Role::Worker, _) if known_programs::survives_by_design(inquiry, pid).is_some() => {
                ReturnsAtBoot::No(WhyLost::Errand)
            }
            _ => match &missing.any {
                Some(gap) => ReturnsAtBoot::Unknown(BootUncertainty::Unread(gap.clone())),
                None => continue,
            },
        };
        exceptions.insert(pid, exception);
    }
}
