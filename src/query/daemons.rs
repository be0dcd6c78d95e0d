//! Which processes are daemons. The end of a daemon is a loss, while jobs, logins and workers come and go.

use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use super::known_programs;
use super::launches;
use super::logins;
use super::rescues;
use super::roles::{Member, Role, RoleEvidence};
use crate::host::{ActiveState, Manager, Pid, UnitId, UnitKind};

/// Why a process counts as a daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DaemonKind {
    /// The main process of a service, or a process that the start launched in a service that has none.
    Main,
    /// The root of an orphaned or leftover tree.
    Orphan,
    /// The root of a tree that unitscope has moved.
    Rescued,
    /// The first process of a container.
    Container,
    /// A program that a known supervisor runs.
    Supervised,
    /// Any other process that listens on a socket which it did not get from its parent.
    Listener,
}

/// Every daemon on the host, unitscope's own processes aside.
pub fn all(inquiry: &Inquiry) -> Vec<(Pid, DaemonKind)> {
    let mut daemons = Vec::new();
    for unit in inquiry.listed_units() {
        if unit.manager == Manager::System {
            daemons.extend(in_unit(inquiry, unit));
        } else {
            // A user's manager that does not answer must not hold up an answer about the host.
            daemons.extend(inquiry.optional(|| in_unit(inquiry, unit)));
        }
    }
    daemons
}

/// A drain ends with its writer, and a helper with its action.
fn is_unitscopes_own(unit: &UnitId) -> bool {
    unit.kind() == UnitKind::Scope && unit.name().starts_with("unitscope-")
}

/// The processes at the top of the unit's long-lived trees. This reads no descriptors, so it is cheap for a whole host.
pub fn roots_in(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    if is_unitscopes_own(unit) || inquiry.host.members(unit).is_empty() {
        return Vec::new();
    }
    let lasts = !unit.is_login_session() && !is_a_one_off_run(inquiry, unit);
    let is_a_root = |member: &&Member| {
        member.is_stray_root() || lasts && member.depth == 0 && member.role != Role::Control
    };
    let tree = inquiry.tree(unit);
    let roots = tree.members.iter().filter(is_a_root).map(|member| member.pid);
    roots
        .filter(|pid| {
            *pid != 1
                && Some(*pid) != inquiry.host.machine.caller
                && !known_programs::holds_no_work(inquiry, *pid)
        })
        .collect()
}

fn in_unit(inquiry: &Inquiry, unit: &UnitId) -> Vec<(Pid, DaemonKind)> {
    if is_unitscopes_own(unit) {
        return Vec::new();
    }
    let tree = inquiry.tree(unit);
    let others = tree
        .members
        .iter()
        .filter(|member| Some(member.pid) != inquiry.host.machine.caller && member.pid != 1);
    others.filter_map(|member| Some((member.pid, kind_of(inquiry, unit, member)?))).collect()
}

fn kind_of(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> Option<DaemonKind> {
    let pid = member.pid;
    if known_programs::heads_a_login_or_job(inquiry, pid)
        || known_programs::holds_no_work(inquiry, pid)
        || known_programs::monitors_a_container(inquiry, pid)
    {
        return None;
    }
    if is_a_containers_first(inquiry, unit, member) {
        return Some(DaemonKind::Container);
    }
    if is_supervised(inquiry, pid) {
        return Some(DaemonKind::Supervised);
    }
    if member.depth == 0 && rescues::is_a_rescue(inquiry, unit) {
        let is_an_origin =
            rescues::rescue_of(inquiry, pid)?.origins.iter().any(|origin| origin.root.pid == pid);
        return Some(if is_an_origin { DaemonKind::Rescued } else { DaemonKind::Orphan });
    }
    // A process whose role cannot be read may be an orphan.
    if member.is_stray_root() || member.role == Role::Unknown && member.depth == 0 {
        return Some(DaemonKind::Orphan);
    }
    if is_a_one_off_run(inquiry, unit) {
        return None;
    }
    if is_the_services_daemon(inquiry, unit, member) && runs_for_good(inquiry, unit) {
        return Some(DaemonKind::Main);
    }
    listens_by_itself(inquiry, unit, member).then_some(DaemonKind::Listener)
}

fn is_supervised(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| known_programs::is_a_supervisor(inquiry, stat.ppid))
}

fn is_a_containers_first(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> bool {
    let Some(stat) = inquiry.host.stat(member.pid) else {
        return false;
    };
    if known_programs::monitors_a_container(inquiry, stat.ppid) {
        let mut siblings =
            inquiry.host.children(stat.ppid).iter().filter_map(|pid| inquiry.host.stat(*pid));
        return siblings.all(|sibling| sibling.start_time >= stat.start_time);
    }
    member.depth == 0
        && member.role == Role::Member
        && !unit.is_login_session()
        && inquiry
            .optional(|| inquiry.signal_state(member.pid))
            .is_some_and(|state| state.is_namespace_init)
}

/// A oneshot is `activating` for as long as its run lasts.
fn is_a_one_off_run(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.state(unit).is_some_and(|state| state.active == ActiveState::Activating)
}

fn is_the_services_daemon(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> bool {
    member.role == Role::Main
        || member.evidence == RoleEvidence::NoMainProcess
            && unit.kind() == UnitKind::Service
            && launches::began_with_the_start(inquiry, unit, member.pid)
}

/// False for the services that stand for one login, one connection or one job.
fn runs_for_good(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let is_a_login = unit.runs_manager().is_some() || unit.stem().contains("getty");
    // systemd-run calls a command so if it is given no name.
    let is_unnamed = unit.stem().starts_with("run-");
    let starts_one_job = |trigger: &UnitId| match trigger.kind() {
        UnitKind::Timer => inquiry.trigger(trigger).is_some_and(|timer| timer.period.is_some()),
        UnitKind::Socket => unit.is_instance(),
        _ => false,
    };
    !is_a_login
        && !is_unnamed
        && !inquiry.triggers_of(unit).into_iter().any(starts_one_job)
        && (unit.manager == Manager::System || logins::is_a_users_daemon(inquiry, unit))
}

fn listens_by_itself(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> bool {
    let is_a_root =
        member.depth == 0 && !unit.is_login_session() && unit.manager == Manager::System;
    let Some(open) = inquiry.optional(|| inquiry.descriptors(member.pid)) else {
        return false;
    };
    let parent = inquiry.host.stat(member.pid).map(|stat| stat.ppid);
    let inherited = parent.and_then(|parent| inquiry.optional(|| inquiry.descriptors(parent)));
    let inherited = inherited.map_or(&[][..], |open| &open.listeners);
    // Workers and a login's programs open Unix sockets for their own use.
    let mut own = open.listeners.iter().filter(|listener| !inherited.contains(listener));
    own.any(|listener| listener.port.is_some() || is_a_root)
}

/// The processes that run programs of their own in the unit, beside any main process: those of a supervisor, detached
/// children, and the roots of a service that has no main process.
pub fn programs_in(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let tree = inquiry.tree(unit);
    let is_a_program = |member: &&Member| {
        member.role != Role::Leftover
            && (is_supervised(inquiry, member.pid)
                || member.depth == 0 && member.role != Role::Control
                || launches::has_detached(inquiry, unit, member.pid))
    };
    tree.members.iter().filter(is_a_program).map(|member| member.pid).collect()
}

/// Those of `programs_in` that a new run of the unit is expected to start again.
pub fn programs_that_return(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let mut returning: Vec<Pid> = Vec::new();
    for pid in programs_in(inquiry, unit) {
        let Some(member) = inquiry.member(pid).filter(|member| member.role.is_own()) else {
            continue;
        };
        let is_launched = (member.depth > 0 || member.evidence == RoleEvidence::NoMainProcess)
            && launches::began_with_the_start(inquiry, unit, pid);
        // How many copies of one program a start launches can vary.
        let is_first_of_its_kind =
            || returning.iter().all(|other| inquiry.program(*other) != inquiry.program(pid));
        if is_supervised(inquiry, pid)
            || unit.kind() == UnitKind::Service && is_launched && is_first_of_its_kind()
        {
            returning.push(pid);
        }
    }
    returning
}
