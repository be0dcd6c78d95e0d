//! The processes that do not share their unit's return.

use rustc_hash::FxHashMap;

use super::{Loss, Returns, Unsure};
use crate::host::{Pid, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::roles::Role;

pub(super) fn add_exceptions(q: &Inquiry, unit: &UnitId, exceptions: &mut FxHashMap<Pid, Returns>) {
    if unit.kind() != UnitKind::Service {
        return;
    }
    let (tree, missing) = q.watch(|| {
        // Without the main process, an orphan passes for a member.
        q.run(unit).and_then(|run| q.stat(run.main?));
        q.tree(unit)
    });
    // A parent comes before its children.
    for member in &tree.members {
        let (pid, parent) = (member.pid, q.host.stat(member.pid).map(|stat| stat.ppid));
        let inherited =
            parent.filter(|_| member.depth > 0).and_then(|parent| exceptions.get(&parent));
        let exception = match (member.role, inherited) {
            (Role::Main, _) => continue,
            (_, Some(inherited)) => inherited.clone(),
            _ if q.is_kept_by_a_runtime(pid) => Returns::Unknown(Unsure::RuntimeDecides),
            (Role::Orphan | Role::Leftover, _) => Returns::No(Loss::Stray),
            (Role::Worker, _) if q.survives_by_design(pid).is_some() => Returns::No(Loss::Errand),
            _ => match &missing.any {
                Some(gap) => Returns::Unknown(Unsure::Unread(gap.clone())),
                None => continue,
            },
        };
        exceptions.insert(pid, exception);
    }
}
