//! Finds the *long-lived* processes: those that somebody meant to keep running, and would miss
//! after a logout or a reboot. A login shell is not long-lived, but a server that was started from
//! it is.
//!
//! Each function returns *roots*, the topmost processes of whole trees. A *stray* is a process that
//! has detached from its service or shell, as with nohup, or remains from an earlier run of its
//! unit. A *user daemon* is a unit of a user's manager that does not simply come with every login
//! or desktop.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{logout, victims};
use crate::forecast::effects::ProcessOutcomes;
use crate::host::{Manager, Pid, UnitId, UnitKind};
use crate::query::roles::Role;
use crate::query::{Inquiry, logins};

/// Returns the roots of all process trees in the unit, except for the running unitscope process.
pub fn roots_in_unit(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    inquiry
        .tree(unit)
        .members
        .iter()
        .filter(|member| member.depth == 0 && Some(member.pid) != inquiry.host.machine.own_pid)
        .map(|member| member.pid)
        .collect()
}

/// Returns the long-lived roots in the units that a simulated logout reaches, whether or not the
/// logout ends them. `outcomes` says what the logout does to each process of those units.
pub fn roots_at_logout(inquiry: &Inquiry, outcomes: &ProcessOutcomes) -> Vec<Pid> {
    let units: BTreeSet<&UnitId> = outcomes
        .all()
        .iter()
        .filter_map(|outcome| Some(&inquiry.host.process(outcome.pid)?.unit))
        .collect();
    units
        .into_iter()
        .flat_map(|unit| {
            if unit.is_login_session() {
                roots_in_session(inquiry, unit)
            } else if unit.user_manager().is_some() || comes_with_login(inquiry, unit) {
                // `user@UID.service` and the standard units of a login return with the next login.
                Vec::new()
            } else {
                roots_in_unit(inquiry, unit)
            }
        })
        .collect()
}

/// Returns the long-lived roots in the unit, sorted by PID. What a service itself runs is left out.
///
/// `excluded` holds the running unitscope process, its ancestors and its pipeline. They are never
/// returned, but their children may be: the tmux server that unitscope runs in does not count, and
/// what runs in its other windows does.
pub fn roots_at_reboot(inquiry: &Inquiry, unit: &UnitId, excluded: &FxHashSet<Pid>) -> Vec<Pid> {
    // The unit's processes are sorted by PID, which the binary search below relies on.
    let members = inquiry.host.members(unit);
    let mut pending = if unit.is_login_session() {
        // A server counts here even if it runs in the foreground. It does not in a logout, where
        // the user expects it to end.
        let mut roots = roots_in_session(inquiry, unit);
        roots.extend(members.iter().filter(|pid| is_server_in_session(inquiry, **pid)));
        roots
    } else if unit.kind() == UnitKind::Service {
        // Whether the service itself returns is a separate question. Only its strays count here.
        victims::worth_saving(inquiry, unit)
    } else if unit.name().starts_with("unitscope-") || comes_with_login(inquiry, unit) {
        // The prefix marks the scopes of unitscope's own background processes.
        Vec::new()
    } else {
        roots_in_unit(inquiry, unit)
    };

    // Replace each process that nobody would miss with its children in the same unit.
    let mut roots = Vec::new();
    while let Some(pid) = pending.pop() {
        if excluded.contains(&pid) || is_login_machinery(inquiry, pid) {
            let children = inquiry.host.children(pid).iter();
            pending.extend(children.filter(|child| members.binary_search(child).is_ok()));
        } else {
            roots.push(pid);
        }
    }
    roots.sort_unstable();
    roots.dedup();

    // A process below another long-lived process is part of the same tree.
    roots
        .iter()
        .copied()
        .filter(|pid| {
            !inquiry.host.ancestors(*pid).any(|ancestor| roots.binary_search(&ancestor).is_ok())
        })
        .collect()
}

/// Returns whether the unit belongs to a user's manager, and is no user daemon.
fn comes_with_login(inquiry: &Inquiry, unit: &UnitId) -> bool {
    unit.manager != Manager::System && !logins::is_user_daemon(inquiry, unit)
}

/// Returns the roots of a login session's strays and background shell jobs.
fn roots_in_session(inquiry: &Inquiry, session: &UnitId) -> Vec<Pid> {
    let tree = inquiry.tree(session);
    let mut roots = victims::worth_saving(inquiry, session);
    for member in &tree.members {
        // `Role::Member` is the role of the session's processes that are no strays.
        if member.role == Role::Member
            && Some(member.pid) != inquiry.host.machine.own_pid
            && logout::is_background_job(inquiry, member.pid)
        {
            roots.push(member.pid);
        }
    }
    roots
}

/// Returns whether a session's process that is no stray listens on a port, as a server does that
/// was started by hand. The session's sshd does not count, although it listens on forwarded ports.
///
/// An ordinary user may not read other users' descriptors. That alone does not make the answer
/// incomplete.
fn is_server_in_session(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.role(pid) == Role::Member
        && !logins::is_ssh_server(inquiry, pid)
        && inquiry.ignoring_permission_gaps(|| inquiry.descriptors(pid)).is_some_and(
            |descriptors| descriptors.listeners.iter().any(|listener| listener.port.is_some()),
        )
}

/// Returns whether the process only provides a login, so that nobody would miss the process itself.
fn is_login_machinery(inquiry: &Inquiry, pid: Pid) -> bool {
    logins::is_ssh_server(inquiry, pid)
        || logins::is_interactive_shell(inquiry, pid)
        || logins::is_login_wrapper(inquiry, pid)
}
