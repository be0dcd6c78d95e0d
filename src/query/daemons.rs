//! Decides which processes are daemons.
//!
//! An operator should hear of the end of a daemon, whereas cron jobs, logins and workers come and
//! go. So an action such as a restart lists the daemons first, and afterwards reports those that
//! are gone.
//!
//! A *member* is a process in a unit's tree, and a *root* is a member with no ancestor there
//! (`depth == 0`). A *stray* is an *orphan*, which no longer descends from its unit's main process,
//! or a *leftover* from an earlier start of the unit. A *rescue* moves processes into a new scope.

use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use super::roles::{Member, Role, RoleEvidence};
use super::{logins, orphan_rules, program_behaviour, rescues};
use crate::host::{ActiveState, Manager, Pid, UnitId, UnitKind};

/// Why a process counts as a daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DaemonKind {
    /// The main process of a service, or a process that the start launched in a service that has
    /// no main process.
    Main,
    /// The root of an orphan or leftover tree.
    Orphan,
    /// The root of a tree that unitscope has moved into a scope.
    Rescued,
    /// The first process of a container.
    Container,
    /// A program that a known supervisor, such as supervisord, runs.
    Supervised,
    /// Any other process that listens on a socket which it did not get from its parent.
    Listener,
}

/// Returns every daemon on the host, apart from PID 1 and unitscope's own processes.
pub fn all_daemons(inquiry: &Inquiry) -> Vec<(Pid, DaemonKind)> {
    let mut daemons = Vec::new();
    for unit in inquiry.listed_units() {
        if unit.manager == Manager::System {
            daemons.extend(daemons_in(inquiry, unit));
        } else {
            // A user's manager that does not answer must not hold up an answer about the host.
            daemons.extend(inquiry.ignoring_gaps(|| daemons_in(inquiry, unit)));
        }
    }
    daemons
}

/// Returns the unit's processes that head a long-lived tree: the topmost strays, and the other
/// roots unless the unit is a login session or is still starting. Unlike [`all_daemons`], this
/// looks for no listening sockets, so it is cheap enough for a whole host.
pub fn long_lived_roots(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    if is_unitscope_scope(unit) || inquiry.host.members(unit).is_empty() {
        return Vec::new();
    }
    let is_long_lived = !unit.is_login_session() && !is_activating(inquiry, unit);
    let tree = inquiry.tree(unit);
    tree.members
        .iter()
        .filter(|member| {
            member.is_orphan_or_leftover_root() || (is_long_lived && is_non_control_root(member))
        })
        .map(|member| member.pid)
        .filter(|pid| !is_exempt(inquiry, *pid) && !program_behaviour::holds_no_work(inquiry, *pid))
        .collect()
}

/// Returns whether the unit is a scope in which unitscope runs a detached copy of itself. Such a
/// copy ends with the action or the pipe that it serves, so it is no daemon.
fn is_unitscope_scope(unit: &UnitId) -> bool {
    unit.kind() == UnitKind::Scope && unit.name().starts_with("unitscope-")
}

/// Returns whether the process is PID 1 or unitscope itself, which are never listed.
fn is_exempt(inquiry: &Inquiry, pid: Pid) -> bool {
    pid == 1 || Some(pid) == inquiry.host.machine.own_pid
}

/// Returns whether the member is a root other than a control process, such as an ExecStop= command.
fn is_non_control_root(member: &Member) -> bool {
    member.depth == 0 && member.role != Role::Control
}

/// Returns the daemons among the unit's processes.
pub fn daemons_in(inquiry: &Inquiry, unit: &UnitId) -> Vec<(Pid, DaemonKind)> {
    if is_unitscope_scope(unit) {
        return Vec::new();
    }
    let tree = inquiry.tree(unit);
    let members = tree.members.iter().filter(|member| !is_exempt(inquiry, member.pid));
    members.filter_map(|member| Some((member.pid, daemon_kind(inquiry, unit, member)?))).collect()
}

/// Returns why the member is a daemon, or `None` if it is not one.
fn daemon_kind(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> Option<DaemonKind> {
    let pid = member.pid;
    // An SSH connection or a cron job ends by itself, a key agent is started again on demand, and
    // for a container its first process is listed in place of its monitor.
    if program_behaviour::is_connection_or_scheduled_task(inquiry, pid)
        || program_behaviour::holds_no_work(inquiry, pid)
        || program_behaviour::is_container_monitor(inquiry, pid)
    {
        return None;
    }
    if is_container_init(inquiry, unit, member) {
        return Some(DaemonKind::Container);
    }
    if is_supervised(inquiry, pid) {
        return Some(DaemonKind::Supervised);
    }
    if member.depth == 0 && rescues::is_rescue_scope(inquiry, unit) {
        // The undo record lists the roots that were moved. Any other root in the scope has lost its
        // parent since the move.
        let origins = &rescues::undo_record_for_process(inquiry, pid)?.origins;
        let was_moved = origins.iter().any(|origin| origin.root.pid == pid);
        return Some(if was_moved { DaemonKind::Rescued } else { DaemonKind::Orphan });
    }
    // A root whose role cannot be read may be an orphan.
    if member.is_orphan_or_leftover_root() || (member.role == Role::Unknown && member.depth == 0) {
        return Some(DaemonKind::Orphan);
    }

    // The processes of a unit that is still starting may be no more than the steps of its start.
    if is_activating(inquiry, unit) {
        None
    } else if is_daemon_of_service(inquiry, unit, member) && is_long_running(inquiry, unit) {
        Some(DaemonKind::Main)
    } else if has_own_listener(inquiry, unit, member) {
        Some(DaemonKind::Listener)
    } else {
        None
    }
}

fn is_supervised(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| program_behaviour::is_supervisor(inquiry, stat.ppid))
}

/// Returns whether the member is a container's first process: the oldest child of a known monitor
/// such as conmon, or a root that is PID 1 of its own PID namespace.
fn is_container_init(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> bool {
    let host = inquiry.host;
    let Some(stat) = host.stat(member.pid) else {
        return false;
    };
    if program_behaviour::is_container_monitor(inquiry, stat.ppid) {
        let mut siblings = host.children(stat.ppid).iter().filter_map(|pid| host.stat(*pid));
        return siblings.all(|sibling| sibling.start_time >= stat.start_time);
    }
    // `Role::Member` means that the unit has no main process, as in a container's scope.
    member.depth == 0
        && member.role == Role::Member
        && !unit.is_login_session()
        && inquiry
            .ignoring_gaps(|| inquiry.signal_state(member.pid))
            .is_some_and(|state| state.is_namespace_init)
}

/// Returns whether the unit is `activating`, as a oneshot service is while its command runs.
fn is_activating(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.state(unit).is_some_and(|state| state.active == ActiveState::Activating)
}

/// Returns whether the member is a main process, or was launched by the start of a service that has
/// no main process.
fn is_daemon_of_service(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> bool {
    member.role == Role::Main
        || (member.evidence == RoleEvidence::NoMainProcess
            && unit.kind() == UnitKind::Service
            && orphan_rules::began_with_start(inquiry, unit, member.pid))
}

/// Returns whether the service is meant to keep running, and does not stand for one login, one
/// connection or one task. A user's service must also be more than a standard part of a desktop.
fn is_long_running(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let is_login = unit.user_manager().is_some() || unit.stem().contains("getty");
    // systemd-run gives this prefix to a command for which no name was chosen.
    let is_unnamed = unit.stem().starts_with("run-");
    !is_login
        && !is_unnamed
        && !inquiry
            .triggers_of(unit)
            .iter()
            .any(|trigger| starts_short_runs(inquiry, trigger, unit))
        && (unit.manager == Manager::System || logins::is_user_daemon(inquiry, unit))
}

/// Returns whether the trigger is a repeating timer, or a socket that starts an instance of the
/// service for each connection.
fn starts_short_runs(inquiry: &Inquiry, trigger: &UnitId, service: &UnitId) -> bool {
    match trigger.kind() {
        UnitKind::Timer => inquiry.trigger(trigger).is_some_and(|timer| timer.period.is_some()),
        UnitKind::Socket => service.is_instance(),
        _ => false,
    }
}

/// Returns whether the member listens on a socket that its parent does not hold.
fn has_own_listener(inquiry: &Inquiry, unit: &UnitId, member: &Member) -> bool {
    // A process whose descriptors are unreadable is taken not to listen, and the answer still
    // counts as complete.
    let Some(descriptors) = inquiry.ignoring_gaps(|| inquiry.descriptors(member.pid)) else {
        return false;
    };
    let parent = (inquiry.host.stat(member.pid))
        .and_then(|stat| inquiry.ignoring_gaps(|| inquiry.descriptors(stat.ppid)));
    // Workers and the programs of a login open Unix sockets for their own use, so for them only a
    // port counts.
    let counts_unix_sockets =
        member.depth == 0 && !unit.is_login_session() && unit.manager == Manager::System;
    descriptors.listeners.iter().any(|listener| {
        (listener.port.is_some() || counts_unix_sockets)
            && parent.is_none_or(|parent| !parent.listeners.contains(listener))
    })
}

/// Returns the processes that each run a program of their own in the unit: the roots, the children
/// of a supervisor, and the children that have left their parent's session. Leftovers and control
/// processes are left out.
pub fn independent_programs(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let tree = inquiry.tree(unit);
    let mut pids = Vec::new();
    for member in tree.members.iter().filter(|member| member.role != Role::Leftover) {
        if is_supervised(inquiry, member.pid)
            || is_non_control_root(member)
            || orphan_rules::has_detached(inquiry, unit, member.pid)
        {
            pids.push(member.pid);
        }
    }
    pids
}

/// Returns those of the [`independent_programs`] that the unit's next start is expected to launch
/// again, besides the main process.
pub fn programs_expected_back(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let mut expected: Vec<Pid> = Vec::new();
    for pid in independent_programs(inquiry, unit) {
        let Some(member) = inquiry.member(pid).filter(|member| member.role.is_part_of_run()) else {
            continue;
        };
        // A root counts only in a unit that has no main process, while a child counts in any unit.
        let is_from_start = (member.depth > 0 || member.evidence == RoleEvidence::NoMainProcess)
            && orphan_rules::began_with_start(inquiry, unit, pid);
        // The number of copies that a start launches can vary, so only the first copy is expected.
        if is_supervised(inquiry, pid)
            || (unit.kind() == UnitKind::Service
                && is_from_start
                && expected.iter().all(|earlier| inquiry.program(*earlier) != inquiry.program(pid)))
        {
            expected.push(pid);
        }
    }
    expected
}
