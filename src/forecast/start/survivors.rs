//! Checks for survivors (processes that outlive a unit's stop) that are in the way of its next
//! start. A problem is an "obstacle" if the start is certain to fail, and a "doubt" if it may.
//!
//! The new run is expected to want the ports and locks that the daemon has now. The "owners" are
//! the processes that show which those are: the main process, and others that run the same program.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::StartContext;
use super::problems::{HeldResource, StartDoubt, StartObstacle, StartProblem};
use crate::forecast::stop::Ending;
use crate::host::{ActiveState, Descriptors, FileKey, Pid, ServiceResult, UnitKind};
use crate::query::instances::running_elsewhere;
use crate::query::roles::Role;
use crate::query::{Inquiry, program_behaviour, programs, rescues};
use crate::text::Text;

/// If the owners have more open files than this, it is cheaper to begin with the survivors' locks
/// than with the owners' locks.
const MANY_FILES: usize = 4096;

/// Checks for processes left in the cgroup of a service with SendSIGKILL=no, which systemd then
/// refuses to start. Mirrors the check in `service_spawn`.
pub(super) fn leftovers(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    let ended_by_command = context.ended_by_stop_command();
    let mut remaining = inquiry.host.members(unit).to_vec();
    remaining.retain(|pid| {
        !after.dead.contains(pid)
            && !ended_by_command.contains(pid)
            && !after.what_if.moved.contains(pid)
    });
    if remaining.is_empty()
        || !inquiry.behaviour(unit.manager)?.leftovers_block_start()
        || context.service_settings()?.send_sigkill
        || !after.what_if.kill_mode_of(inquiry, unit)?.kills_whole_cgroup()
    {
        return None;
    }

    // The report names these processes.
    inquiry.prefetch_names(remaining.iter().copied());
    let may_exit: FxHashSet<Pid> = context
        .process_stops()
        .filter(|stop| stop.ending != Ending::Spared)
        .map(|stop| stop.pid)
        .collect();
    if remaining.iter().all(|pid| may_exit.contains(pid)) {
        Some(StartDoubt::LeftoversMayExit(remaining).into())
    } else {
        Some(StartProblem::job_fails(StartObstacle::Leftovers(remaining)))
    }
}

/// Checks for survivors that hold a port or a lock which the new run will want.
pub(super) fn held_resources(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    // A process that unitscope has moved out of the unit ("rescued") survives too.
    let has_survivors = inquiry.host.members(unit).iter().any(|pid| !after.dead.contains(pid))
        || !rescues::rescued_from(inquiry, unit).is_empty();
    // The search can read every process on the host. Unless the start is about to happen, it is
    // skipped if the stop ends all the unit's processes.
    if !after.is_imminent && !has_survivors && !after.dead.is_empty() {
        return None;
    }

    let mut held = held_by_survivors(context);
    let ended_by_command = context.ended_by_stop_command();
    held.retain(|(pid, _)| !ended_by_command.contains(pid));
    // The problem names one resource, and the holders of all. `held` is sorted by PID.
    let what = held.first()?.1.clone();
    let mut by: Vec<Pid> = held.into_iter().map(|(pid, _)| pid).collect();
    by.dedup();
    inquiry.prefetch_names(by.iter().copied());

    // A process that handles its stop signal may end its descendants, as nginx does its workers. A
    // separate daemon that merely inherited the socket is beyond its reach.
    let handlers = context.process_stops().filter(|stop| stop.handled.is_some());
    let may_exit: FxHashSet<Pid> =
        handlers.flat_map(|stop| inquiry.subtree(stop.pid, |_| true)).collect();
    if by.iter().all(|pid| may_exit.contains(pid)) {
        Some(StartDoubt::ResourceMayBeHeld { what, by }.into())
    } else {
        Some(StartProblem::Obstacle(
            context.failure_of_main(),
            StartObstacle::ResourceHeld { what, by },
        ))
    }
}

/// Returns a doubt if the service's daemon runs outside the service. A second copy may refuse to
/// start even if the two share no port and no lock.
pub(super) fn copy_outside(context: &StartContext) -> Option<StartProblem> {
    let mut copies = running_elsewhere(context.inquiry, context.unit);
    copies.retain(|pid| !context.after.dead.contains(pid));
    context.inquiry.prefetch_names(copies.iter().copied());
    (!copies.is_empty()).then(|| StartDoubt::CopyOutside(copies).into())
}

/// Returns an obstacle if a socket unit has failed, and another socket unit or a process listens on
/// one of its ports. The failure shows that their addresses clash too.
pub(super) fn port_of_failed_socket(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    if inquiry.state(unit)?.active != ActiveState::Failed {
        return None;
    }
    let ports = &inquiry.trigger(unit)?.ports;
    if ports.is_empty() || inquiry.history(unit)?.result != Some(ServiceResult::Resources) {
        return None;
    }
    // Every socket is asked about before one is chosen, so that one round of reading serves all.
    let sockets: Vec<_> = (inquiry.active_units(unit.manager, UnitKind::Socket).into_iter())
        .filter(|socket| !(after.stops)(socket))
        .filter_map(|socket| Some((socket, inquiry.trigger(socket)?)))
        .collect();
    let obstacle = ports.iter().find_map(|port| {
        if let Some((socket, _)) = sockets.iter().find(|(_, other)| other.ports.contains(port)) {
            return Some(StartObstacle::PortOfSocket(*port, (*socket).clone()));
        }
        // Asking has every process's descriptors read, which `listening_ports` needs.
        inquiry.ignoring_permission_gaps(|| inquiry.holders());
        let mut by = inquiry.host.pids_named(|_| true);
        by.retain(|pid| {
            !after.dead.contains(pid) && inquiry.host.listening_ports(*pid).contains(port)
        });
        inquiry.prefetch_names(by.iter().copied());
        let what = HeldResource::Address(format!(":{port}").into());
        (!by.is_empty()).then_some(StartObstacle::ResourceHeld { what, by })
    });
    obstacle.map(StartProblem::job_fails)
}

/// Returns each survivor with each wanted resource that it holds, sorted.
fn held_by_survivors(context: &StartContext) -> Vec<(Pid, HeldResource)> {
    let inquiry = context.inquiry;
    let owners = owners(context);
    let descriptors: Vec<&Descriptors> =
        owners.iter().filter_map(|pid| inquiry.descriptors(*pid)).collect();
    let locks = shared_locks(context, &owners, &descriptors);

    // A socket with a path is normally unlinked and bound again, so it is in nobody's way.
    let addresses: FxHashMap<u64, &Text> = descriptors
        .iter()
        .flat_map(|open| &open.listeners)
        .filter(|listener| !listener.address.path().is_absolute())
        .map(|listener| (listener.inode, &listener.address))
        .collect();
    let sockets = addresses.into_iter().map(|(inode, address)| {
        (HeldResource::Address(address.clone()), inquiry.holders().sharing_listener(inode).to_vec())
    });

    let mut held = Vec::new();
    for (resource, holders) in sockets.chain(locks) {
        // A service manager hands what it holds to the new run.
        if holders.iter().any(|pid| inquiry.is_service_manager(*pid)) {
            continue;
        }
        // A process that is meant to outlive the daemon, such as an SSH connection, is not counted.
        for pid in holders {
            if !context.after.dead.contains(&pid)
                && program_behaviour::survives_by_design(inquiry, pid).is_none()
            {
                held.push((pid, resource.clone()));
            }
        }
    }
    held.sort_unstable();
    held.dedup();
    held
}

/// Returns each lock that an owner holds, with the survivors that hold it too. `descriptors` are
/// those of the owners.
fn shared_locks(
    context: &StartContext,
    owners: &[Pid],
    descriptors: &[&Descriptors],
) -> Vec<(HeldResource, Vec<Pid>)> {
    let inquiry = context.inquiry;
    let open_files = descriptors.iter().flat_map(|open| &open.lockable_inodes).copied();
    // These are the inodes that an owner has locked, or may have.
    let candidates: FxHashSet<u64> = if open_files.clone().count() > MANY_FILES {
        open_files.collect()
    } else {
        locks_held_by(inquiry, owners, &|_| true).into_keys().map(|(_, inode)| inode).collect()
    };
    if candidates.is_empty() {
        return Vec::new();
    }

    let mut survivors: FxHashMap<FileKey, Vec<Pid>> = FxHashMap::default();
    for pid in inquiry.holders().file_users.iter().filter(|pid| !context.after.dead.contains(pid)) {
        for (key, _) in inquiry.locks_on(*pid, |inode| candidates.contains(&inode)) {
            survivors.entry(*key).or_default().push(*pid);
        }
    }
    let still_locked: FxHashSet<u64> = survivors.keys().map(|(_, inode)| *inode).collect();
    locks_held_by(inquiry, owners, &|inode| still_locked.contains(&inode))
        .into_iter()
        .filter_map(|(key, path)| Some((HeldResource::Lock(path.clone()), survivors.remove(&key)?)))
        .collect()
}

/// Returns the path of each file that one of the processes has locked, among the inodes that
/// `is_wanted` accepts.
fn locks_held_by<'h>(
    inquiry: &Inquiry<'h>,
    pids: &[Pid],
    is_wanted: &dyn Fn(u64) -> bool,
) -> FxHashMap<FileKey, &'h Text> {
    let locks = pids.iter().flat_map(|pid| inquiry.locks_on(*pid, is_wanted));
    locks.map(|(key, path)| (*key, path)).collect()
}

/// Returns the processes whose sockets and locks the new run will want. They include any copy of
/// the daemon that runs outside the unit.
fn owners(context: &StartContext) -> Vec<Pid> {
    let tree = context.inquiry.tree(context.unit);
    let main =
        tree.members.iter().find(|member| member.role == Role::Main).map(|member| member.pid);
    let members = tree.members.iter().map(|member| (member.pid, member.role));
    let elsewhere = running_elsewhere(context.inquiry, context.unit);
    members
        .chain(elsewhere.into_iter().map(|pid| (pid, Role::Member)))
        .filter(|(pid, role)| is_owner(context, *pid, *role, main))
        .map(|(pid, _)| pid)
        .collect()
}

/// Returns whether the process is a part of the daemon and has a listening socket or may hold a
/// lock.
fn is_owner(context: &StartContext, pid: Pid, role: Role, main: Option<Pid>) -> bool {
    let inquiry = context.inquiry;
    // Of the processes that die, the new run replaces only those that the unit's start launches.
    if context.after.dead.contains(&pid)
        && !matches!(role, Role::Main | Role::Worker | Role::Helper)
    {
        return false;
    }
    if inquiry
        .descriptors(pid)
        .is_none_or(|open| open.listeners.is_empty() && !open.may_hold_locks())
    {
        return false;
    }
    matches!(role, Role::Main | Role::Helper)
        || main.is_some_and(|main| {
            programs::identity(inquiry, pid)
                .is_some_and(|identity| Some(identity) == programs::identity(inquiry, main))
        })
        || context.start.exec_start.iter().any(|exec| programs::runs_command(inquiry, pid, exec))
}
