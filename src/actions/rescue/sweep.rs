//! The second half of a move. A move takes processes out of their unit into new scopes, so that the
//! unit's stop spares them. Each scope has been started around one process, and the sweep brings in
//! the rest of its members: the roots that the operator named, and their descendants.
//!
//! A tree can fork while it is being moved, so the host is scanned again and again until no member
//! is left outside. One scan serves all the scopes of a move.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::move_plan::NewScope;
use crate::actions::common::actor::Actor;
use crate::actions::common::cgroup_procs::move_to_cgroups;
use crate::collect::liveness::is_alive;
use crate::host::{Behaviour, Host, Manager, Pid, ProcessId};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::words;

/// How often to scan for processes that are still to be moved. A tree that forks needs a few
/// rounds, and a process that cannot be moved uses them all.
pub const MAX_ROUNDS: usize = 25;
/// In how many of the first rounds systemd is asked to attach the processes. Later rounds write to
/// cgroup.procs, because some versions reject a process over a line break in its name.
const ROUNDS_THROUGH_SYSTEMD: usize = 5;

/// Returns whether this host's systemd can attach further processes to a running scope.
pub fn attaches_through_systemd(host: &Host) -> bool {
    host.manager(Manager::System)
        .is_some_and(|info| Behaviour::new(&host.machine, info).attaches_through_systemd())
}

/// Moves every remaining member into its scope. Succeeds only after a scan that began after the
/// last move and found no member outside.
///
/// Each scope comes with the /proc/PID/cgroup file of a process that is inside it already.
pub fn sweep(actor: &mut Actor, scopes: &[(&NewScope, &[u8])]) -> Result<(), Refusal> {
    let can_attach = attaches_through_systemd(actor.host());
    let mut outside: Vec<Pid> = Vec::new();
    for round in 0..MAX_ROUNDS {
        actor.collector.refresh();
        let members_by_scope: Vec<Vec<ProcessId>> = actor.query_host(|inquiry| {
            scopes.iter().map(|(scope, _)| members_outside(inquiry, scope)).collect()
        });

        outside.clear();
        for ((scope, cgroup_file), ids) in scopes.iter().zip(members_by_scope) {
            let pids: Vec<Pid> =
                ids.into_iter().filter(|id| is_alive(*id)).map(|id| id.pid).collect();
            if pids.is_empty() {
                continue;
            }
            outside.extend(&pids);

            // The next scan shows whether the move has worked, so errors do not matter here.
            let is_attached = can_attach
                && round < ROUNDS_THROUGH_SYSTEMD
                && actor
                    .collector
                    .call(Manager::System, |systemd| systemd.attach_processes(&scope.unit, &pids))
                    .is_ok();
            if !is_attached {
                for pid in pids {
                    let _ = move_to_cgroups(&actor.collector.hierarchy, pid, cgroup_file);
                }
            }
        }
        if outside.is_empty() {
            return Ok(());
        }
    }
    let message = format!("PID {} could not be moved", words::list(&outside));
    Err(Refusal::new(ErrorCode::MoveFailed, message))
}

/// Returns the processes that belong in the scope and are still in an old unit, including children
/// that were forked since the plan.
fn members_outside(inquiry: &Inquiry, scope: &NewScope) -> Vec<ProcessId> {
    let host = inquiry.host;
    let mut members: BTreeSet<Pid> =
        scope.members.iter().filter(|id| host.is_alive(**id)).map(|id| id.pid).collect();
    if scope.takes_descendants {
        // A process that is in the new scope already may have children that are still outside.
        members.extend(host.members(&scope.unit));
        members.extend(born_in_sessions(host, scope, &members));
        for member in members.clone() {
            let descendants = inquiry.subtree(member, |pid| {
                !members.contains(&pid) && can_be_moved(inquiry, scope, pid)
            });
            members.extend(descendants);
        }
    }
    members
        .into_iter()
        .filter(|pid| can_be_moved(inquiry, scope, *pid))
        .filter_map(|pid| host.process(pid)?.id())
        .collect()
}

/// Returns the processes of the old units that were born since the plan in a session that one of
/// `members` leads. A child that has been orphaned meanwhile has lost its ancestry, but not its
/// session.
fn born_in_sessions(host: &Host, scope: &NewScope, members: &BTreeSet<Pid>) -> Vec<Pid> {
    let sessions: FxHashSet<Pid> = members
        .iter()
        .copied()
        .filter(|pid| host.stat(*pid).is_some_and(|stat| stat.session == *pid))
        .collect();
    if sessions.is_empty() {
        return Vec::new();
    }
    let in_old_units = scope.roots.iter().flat_map(|root| host.members(&root.from)).copied();
    in_old_units
        .filter(|pid| {
            host.stat(*pid).is_some_and(|stat| {
                sessions.contains(&stat.session) && stat.start_time >= scope.planned_at
            })
        })
        .collect()
}

/// Returns whether a process is in a unit that the scope's roots leave, and is not a main or
/// control process.
fn can_be_moved(inquiry: &Inquiry, scope: &NewScope, pid: Pid) -> bool {
    let is_in_old_unit = inquiry
        .host
        .process(pid)
        .is_some_and(|process| scope.roots.iter().any(|root| process.unit == root.from));
    is_in_old_unit && inquiry.unit_with_main_or_control(pid).is_none()
}
