//! When the first process of a PID namespace dies, the kernel kills all the others in it.

use rustc_hash::FxHashSet;

use crate::forecast::affected::AffectedUnits;
use crate::host::Pid;
use crate::query::Inquiry;

pub(super) fn end(inquiry: &Inquiry, affected: &mut AffectedUnits) {
    let mut inits: Vec<Pid> =
        affected.dead.iter().copied().filter(|pid| is_init(inquiry, *pid)).collect();
    while let Some(init) = inits.pop() {
        for pid in inside(inquiry, init).into_iter().filter(|pid| affected.dead.insert(*pid)) {
            affected.lost_with_namespace.insert(pid, init);
            inits.extend(is_init(inquiry, pid).then_some(pid));
        }
    }
}

fn is_init(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.signal_state(pid).is_some_and(|state| state.is_namespace_init)
}

/// Its descendants, and those that have entered the namespace from outside with theirs.
fn inside(inquiry: &Inquiry, init: Pid) -> FxHashSet<Pid> {
    inquiry.require_every_stat();
    let namespace_of = |pid: Pid| inquiry.signal_state(pid)?.pid_namespace;
    let namespace = namespace_of(init);
    let members = inquiry
        .host
        .processes
        .values()
        .filter(|process| process.is_member())
        .map(|process| process.pid);
    let mut inside = FxHashSet::default();
    for head in
        members.filter(|pid| namespace.is_some() && namespace_of(*pid) == namespace).chain([init])
    {
        if inside.insert(head) {
            let below = inquiry.subtree(head, |pid| !inside.contains(&pid));
            inside.extend(below);
        }
    }
    inside
}
