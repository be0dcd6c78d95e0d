//! When the first process of a PID namespace dies, the kernel kills all the others in it.

use rustc_hash::FxHashSet;

use crate::forecast::affected::Affected;
use crate::host::Pid;
use crate::query::Inquiry;

pub(super) fn end(q: &Inquiry, affected: &mut Affected) {
    let mut inits: Vec<Pid> =
        affected.dead.iter().copied().filter(|pid| is_init(q, *pid)).collect();
    while let Some(init) = inits.pop() {
        for pid in inside(q, init).into_iter().filter(|pid| affected.dead.insert(*pid)) {
            affected.lost_with_namespace.insert(pid, init);
            inits.extend(is_init(q, pid).then_some(pid));
        }
    }
}

fn is_init(q: &Inquiry, pid: Pid) -> bool {
    q.signal_state(pid).is_some_and(|state| state.is_namespace_init)
}

/// Its descendants, and those that have entered the namespace from outside with theirs.
fn inside(q: &Inquiry, init: Pid) -> FxHashSet<Pid> {
    q.require_every_stat();
    let namespace_of = |pid: Pid| q.signal_state(pid)?.pid_namespace;
    let namespace = namespace_of(init);
    let members =
        q.host.processes.values().filter(|process| process.is_member()).map(|process| process.pid);
    let mut inside = FxHashSet::default();
    for head in
        members.filter(|pid| namespace.is_some() && namespace_of(*pid) == namespace).chain([init])
    {
        if inside.insert(head) {
            let below = q.subtree(head, |pid| !inside.contains(&pid));
            inside.extend(below);
        }
    }
    inside
}
