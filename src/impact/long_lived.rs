//! The process trees that somebody started to last, and so would miss after a logout or a reboot.
//!
//! A tree is named by its root. "The caller" is the running unitscope process.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{logout, victims};
use crate::forecast::effects::ProcessOutcomes;
use crate::host::{Manager, Pid, UnitId, UnitKind};
use crate::query::roles::Role;
use crate::query::{Inquiry, logins};

/// Returns the roots of all process trees in the unit, except for the caller.
pub fn roots_in_unit(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    inquiry
        .tree(unit)
        .members
        .iter()
        .filter(|member| member.depth == 0 && Some(member.pid) != inquiry.host.machine.own_pid)
        .map(|member| member.pid)
        .collect()
}

/// Returns the lasting trees in every unit that has a process among the outcomes of a logout.
pub fn roots_at_logout(inquiry: &Inquiry, outcomes: &ProcessOutcomes) -> Vec<Pid> {
    let units: BTreeSet<&UnitId> = outcomes
        .all()
        .iter()
        .filter_map(|outcome| Some(&inquiry.host.process(outcome.pid)?.unit))
        .collect();
    units
        .into_iter()
        .flat_map(|unit| match unit.manager {
            _ if unit.is_login_session() => session_jobs(inquiry, unit),
            Manager::User(_) if !logins::is_user_daemon(inquiry, unit) => Vec::new(),
            Manager::System if unit.user_manager().is_some() => Vec::new(),
            _ => roots_in_unit(inquiry, unit),
        })
        .collect()
}

/// Returns the unit's lasting trees that are no part of a service, sorted by PID.
///
/// `callers_processes` are never returned, but their children may be: the caller's tmux does not
/// count, and what runs in its other windows does.
pub fn roots_at_reboot(
    inquiry: &Inquiry,
    unit: &UnitId,
    callers_processes: &FxHashSet<Pid>,
) -> Vec<Pid> {
    let members = inquiry.host.members(unit);
    let mut pending = match unit.kind() {
        _ if unit.is_login_session() => {
            let mut roots = session_jobs(inquiry, unit);
            roots.extend(members.iter().filter(|pid| is_foreground_server(inquiry, **pid)));
            roots
        }
        UnitKind::Service => victims::worth_saving(inquiry, unit),
        _ if unit.name().starts_with("unitscope-") => Vec::new(),
        _ if unit.manager != Manager::System && !logins::is_user_daemon(inquiry, unit) => {
            Vec::new()
        }
        _ => roots_in_unit(inquiry, unit),
    };

    let mut lasting = Vec::new();
    while let Some(pid) = pending.pop() {
        if callers_processes.contains(&pid) || is_login_machinery(inquiry, pid) {
            let children = inquiry.host.children(pid).iter();
            pending.extend(children.filter(|child| members.binary_search(child).is_ok()));
        } else {
            lasting.push(pid);
        }
    }
    lasting.sort_unstable();
    lasting.dedup();

    // A process below another lasting process is part of the same tree.
    lasting
        .iter()
        .copied()
        .filter(|pid| {
            !inquiry.host.ancestors(*pid).any(|ancestor| lasting.binary_search(&ancestor).is_ok())
        })
        .collect()
}

/// Returns the roots of a login session's orphans and background jobs.
fn session_jobs(inquiry: &Inquiry, session: &UnitId) -> Vec<Pid> {
    let tree = inquiry.tree(session);
    let mut roots = victims::worth_saving(inquiry, session);
    for member in &tree.members {
        if member.role == Role::Member
            && Some(member.pid) != inquiry.host.machine.own_pid
            && logout::is_background_job(inquiry, member.pid)
        {
            roots.push(member.pid);
        }
    }
    roots
}

/// Returns whether an ordinary member of a session listens on a port, as a server does that was
/// started by hand.
fn is_foreground_server(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.role(pid) == Role::Member
        && !logins::is_ssh_server(inquiry, pid)
        && inquiry.ignoring_forbidden(|| inquiry.descriptors(pid)).is_some_and(|descriptors| {
            descriptors.listeners.iter().any(|listener| listener.port.is_some())
        })
}

/// Returns whether the process only provides a login, so that nobody would miss the process itself.
fn is_login_machinery(inquiry: &Inquiry, pid: Pid) -> bool {
    logins::is_ssh_server(inquiry, pid)
        || logins::is_interactive_shell(inquiry, pid)
        || logins::is_login_wrapper(inquiry, pid)
}
