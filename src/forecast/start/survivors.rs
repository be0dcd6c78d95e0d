//! Processes that outlive the stop and are in the new run's way.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::StartContext;
use super::problems::{Doubt, FailureMode, HeldResource, Obstacle, StartProblem};
use crate::forecast::stop::Ending;
use crate::host::{Descriptors, FileKey, Pid};
use crate::query::instances::running_elsewhere;
use crate::query::known_programs;
use crate::query::programs;
use crate::query::rescues;
use crate::query::roles::Role;
use crate::text::Text;

/// Mirrors the check of `service_spawn` that SendSIGKILL=no brings.
pub(super) fn leftovers(exam: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *exam;
    let mut remaining = inquiry.host.members(unit).to_vec();
    let stopped = exam.stopped_by_command();
    remaining.retain(|pid| {
        !after.dead.contains(pid) && !stopped.contains(pid) && !after.what_if.moved.contains(pid)
    });
    if remaining.is_empty()
        || !inquiry.behaviour(unit.manager)?.leftovers_block_start()
        || exam.service_settings()?.send_sigkill
        || !after.what_if.kill_mode_of(inquiry, unit)?.reaches_the_cgroup()
    {
        return None;
    }
    inquiry.prefetch_names(remaining.iter().copied());
    let may_exit: FxHashSet<Pid> = exam
        .treatments()
        .filter(|found| found.ending != Ending::Spared)
        .map(|found| found.pid)
        .collect();
    Some(if remaining.iter().all(|pid| may_exit.contains(pid)) {
        Doubt::LeftoversMayExit(remaining).into()
    } else {
        StartProblem::Obstacle(FailureMode::JobFails, Obstacle::Leftovers(remaining))
    })
}

pub(super) fn held_ports(exam: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *exam;
    let leaves_someone = inquiry.host.members(unit).iter().any(|pid| !after.dead.contains(pid))
        || !rescues::rescued_from(inquiry, unit).is_empty();
    if !(after.is_imminent || leaves_someone || after.dead.is_empty()) {
        return None;
    }
    let (mut held, stopped) = (still_held(exam), exam.stopped_by_command());
    held.retain(|(pid, _)| !stopped.contains(pid));
    let what = held.first()?.1.clone();
    let mut by: Vec<Pid> = held.into_iter().map(|(pid, _)| pid).collect();
    by.dedup();
    inquiry.prefetch_names(by.iter().copied());
    let handlers = exam.treatments().filter(|found| found.handled.is_some());
    let may_exit: FxHashSet<Pid> =
        handlers.flat_map(|found| inquiry.subtree(found.pid, |_| true)).collect();
    // nginx and its kind end their own workers; a daemon that merely inherited the socket is beyond them.
    Some(if by.iter().all(|pid| may_exit.contains(pid)) {
        Doubt::MayBeHeld { what, by }.into()
    } else {
        StartProblem::Obstacle(exam.failure_of_main(), Obstacle::Held { what, by })
    })
}

/// What the new run will want and a survivor will have, sorted.
fn still_held(exam: &StartContext) -> Vec<(Pid, HeldResource)> {
    let inquiry = exam.inquiry;
    let owners = owners(exam);
    let wanted: Vec<&Descriptors> =
        owners.iter().filter_map(|pid| inquiry.descriptors(*pid)).collect();
    // A socket's path is normally unlinked and bound anew.
    let listeners = wanted
        .iter()
        .flat_map(|open| &open.listeners)
        .filter(|found| !found.address.path().is_absolute());
    let sockets: FxHashMap<u64, &Text> =
        listeners.map(|found| (found.inode, &found.address)).collect();
    let sockets = sockets.into_iter().map(|(inode, address)| {
        (inquiry.holders().of_listener(inode).to_vec(), HeldResource::Address(address.clone()))
    });
    let locks = shared_locks(exam, &owners, &wanted);
    let mut held = Vec::new();
    // What the manager itself holds, it hands to the new run.
    for (pids, what) in sockets
        .chain(locks)
        .filter(|(pids, _)| !pids.iter().any(|pid| inquiry.is_service_manager(*pid)))
    {
        let survivors = pids.iter().filter(|pid| {
            !exam.after.dead.contains(pid)
                && known_programs::survives_by_design(inquiry, **pid).is_none()
        });
        held.extend(survivors.map(|pid| (*pid, what.clone())));
    }
    held.sort_unstable();
    held.dedup();
    held
}

/// Each lock that an owner holds, with those who hold it and do not die.
fn shared_locks(
    exam: &StartContext,
    owners: &[Pid],
    open: &[&Descriptors],
) -> Vec<(Vec<Pid>, HeldResource)> {
    /// Beyond so many open files, it is cheaper to begin with the survivors' locks than with the owners'.
    const MANY_FILES: usize = 4096;
    let inquiry = exam.inquiry;
    let owned = |is_wanted: &dyn Fn(u64) -> bool| -> FxHashMap<FileKey, &Text> {
        let locks = owners.iter().flat_map(|pid| inquiry.locks_on(*pid, is_wanted));
        locks.map(|(key, path)| (*key, path)).collect()
    };
    let files = || open.iter().flat_map(|open| &open.lockable).copied();
    let inodes: FxHashSet<u64> = if files().count() > MANY_FILES {
        files().collect()
    } else {
        owned(&|_| true).into_keys().map(|(_, inode)| inode).collect()
    };
    if inodes.is_empty() {
        return Vec::new();
    }
    let mut holders: FxHashMap<FileKey, Vec<Pid>> = FxHashMap::default();
    for pid in inquiry.holders().file_users.iter().filter(|pid| !exam.after.dead.contains(pid)) {
        for (key, _) in inquiry.locks_on(*pid, |inode| inodes.contains(&inode)) {
            holders.entry(*key).or_default().push(*pid);
        }
    }
    let held: FxHashSet<u64> = holders.keys().map(|(_, inode)| *inode).collect();
    let wanted = owned(&|inode| held.contains(&inode)).into_iter();
    wanted
        .filter_map(|(key, path)| Some((holders.remove(&key)?, HeldResource::Lock(path.clone()))))
        .collect()
}

/// Those whose sockets and locks the new run will want: the main process, and whatever runs its program.
fn owners(exam: &StartContext) -> Vec<Pid> {
    let (inquiry, tree) = (exam.inquiry, exam.inquiry.tree(exam.unit));
    let main =
        tree.members.iter().find(|member| member.role == Role::Main).map(|member| member.pid);
    let elsewhere =
        running_elsewhere(inquiry, exam.unit).into_iter().map(|pid| (pid, Role::Member));
    let candidates = tree.members.iter().map(|member| (member.pid, member.role)).chain(elsewhere);
    candidates.filter(|(pid, role)| is_owner(exam, *pid, *role, main)).map(|(pid, _)| pid).collect()
}

fn is_owner(exam: &StartContext, pid: Pid, role: Role, main: Option<Pid>) -> bool {
    let inquiry = exam.inquiry;
    if exam.after.dead.contains(&pid) && !matches!(role, Role::Main | Role::Worker | Role::Helper) {
        return false;
    }
    inquiry.descriptors(pid).is_some_and(|open| !open.listeners.is_empty() || open.may_hold_locks())
        && (matches!(role, Role::Main | Role::Helper)
            || main.is_some_and(|main| {
                programs::identity(inquiry, pid)
                    .is_some_and(|identity| Some(identity) == programs::identity(inquiry, main))
            })
            || exam.start.exec_start.iter().any(|exec| programs::runs_command(inquiry, pid, exec)))
}
