//! When the first process of a PID namespace (its init) dies, the kernel kills all the others in
//! it. This file adds those deaths to a simulation.

use rustc_hash::FxHashSet;

use crate::forecast::affected::AffectedUnits;
use crate::host::Pid;
use crate::query::Inquiry;

/// Adds to the dead processes the members of each PID namespace whose init is dead.
pub(super) fn kill_members(inquiry: &Inquiry, affected: &mut AffectedUnits) {
    let mut inits: Vec<Pid> =
        affected.dead.iter().copied().filter(|pid| is_init(inquiry, *pid)).collect();
    while let Some(init) = inits.pop() {
        for pid in namespace_members(inquiry, init) {
            if affected.dead.insert(pid) {
                affected.killed_with_namespace.insert(pid, init);
                if is_init(inquiry, pid) {
                    inits.push(pid);
                }
            }
        }
    }
}

fn is_init(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.signal_state(pid).is_some_and(|state| state.is_namespace_init)
}

/// Returns the init, the processes that have entered its namespace from outside, and the
/// descendants of both.
fn namespace_members(inquiry: &Inquiry, init: Pid) -> FxHashSet<Pid> {
    // A process that cannot be read could be a descendant, so it makes the answer incomplete.
    inquiry.require_every_stat();
    let namespace = inquiry.signal_state(init).and_then(|state| state.pid_namespace);
    // `is_member` leaves out zombies and kernel threads.
    let processes = inquiry.host.processes.values().filter(|process| process.is_member());
    let in_namespace = processes.map(|process| process.pid).filter(|pid| {
        namespace.is_some()
            && inquiry.signal_state(*pid).is_some_and(|state| state.pid_namespace == namespace)
    });

    let mut members = FxHashSet::default();
    for root in in_namespace.chain([init]) {
        if members.insert(root) {
            let descendants = inquiry.subtree(root, |pid| !members.contains(&pid));
            members.extend(descendants);
        }
    }
    members
}
