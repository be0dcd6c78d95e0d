//! Finds duplicate instances, such as an old copy of a daemon that a restart failed to end.
//!
//! A *run* lasts from one start of a unit until its stop, and a *leftover* is a process that
//! remains from an earlier run. A *duplicate* is a leftover that runs the same program as the
//! current run.

use super::inquiry::Inquiry;
use super::package_managers::is_package_manager;
use super::programs::{ProgramIdentity, identity};
use super::roles::{Member, ProcessTree, Role};
use super::{orphans, program_behaviour, rescues};
use crate::host::{Pid, UnitId};
use crate::text::words;

/// Returns each duplicate, paired with the process of the current run that runs the same program.
///
/// Only the topmost duplicate in a tree is listed. A leftover is no duplicate if it is meant to
/// outlive its unit, as a tmux server is, or if it is still finishing a task.
pub fn duplicate_leftovers(inquiry: &Inquiry, unit: &UnitId) -> Vec<(Pid, Pid)> {
    let tree = inquiry.tree(unit);
    if tree.members.iter().all(|member| member.role != Role::Leftover) {
        return Vec::new();
    }
    let current_programs = current_programs(inquiry, &tree);

    let mut pairs = Vec::new();
    // This skips the descendants of a leftover that has been dealt with. The members are in
    // depth-first order, so those descendants are the deeper members that directly follow it.
    let mut skip_below_depth = None;
    for leftover in tree.members.iter().filter(|member| member.role == Role::Leftover) {
        if skip_below_depth.is_some_and(|depth| leftover.depth > depth) {
            continue;
        }
        let program = identity(inquiry, leftover.pid);
        // A leftover that is not the top of its tree is compared only with the main process, since
        // any daemon may run the same tool as one of the current workers.
        let counterpart = current_programs.iter().find(|(current_program, current)| {
            Some(current_program) == program.as_ref()
                && (leftover.depth == 0 || current.role == Role::Main)
        });

        if program_behaviour::survives_by_design(inquiry, leftover.pid).is_some() {
            skip_below_depth = Some(leftover.depth);
        } else if let Some((_, current)) = counterpart {
            skip_below_depth = Some(leftover.depth);
            if !is_finishing_task(inquiry, leftover.pid) {
                pairs.push((leftover.pid, current.pid));
            }
        } else {
            skip_below_depth = None;
        }
    }
    pairs
}

/// Returns each set of processes that several runs of the unit have launched with the same command
/// line, user and directory, oldest first. All but those of the current run have been rescued:
/// moved into scopes of their own.
pub fn rescued_copies(inquiry: &Inquiry, unit: &UnitId) -> Vec<Vec<Pid>> {
    let host = inquiry.host;
    // Each process is paired with the time at which the run that launched it began.
    let mut roots: Vec<(Pid, u64)> = (host.known_rescues().flat_map(|rescue| &rescue.origins))
        .filter(|origin| origin.unit == *unit && host.is_alive(origin.root))
        .filter(|origin| rescues::undo_record_for_process(inquiry, origin.root.pid).is_some())
        .map(|origin| (origin.root.pid, origin.unit_started_at))
        .collect();
    if roots.is_empty() {
        return Vec::new();
    }
    let run_started_at = inquiry.run(unit).map_or(0, |run| run.started_at);
    let orphans = orphans::orphan_and_leftover_roots(inquiry, unit).into_iter();
    roots.extend(orphans.map(|orphan| (orphan.pid, run_started_at)));
    roots.sort_by_key(|(pid, run_started_at)| (*run_started_at, *pid));

    let keyed = roots.into_iter().filter_map(|root @ (pid, _)| {
        let descriptors = inquiry.ignoring_permission_gaps(|| inquiry.descriptors(pid));
        let directory = descriptors.map(|open| &open.working_directory);
        Some(((&inquiry.command(pid)?.raw, host.stat(pid)?.uid, directory), root))
    });
    let groups = words::group_by_key(keyed).into_iter().map(|(_, copies)| copies);
    groups
        .filter(|copies| copies.iter().any(|(_, run)| *run != copies[0].1))
        .map(|copies| copies.into_iter().map(|(pid, _)| pid).collect())
        .collect()
}

/// Returns each program of the current run once, with the first process that runs it.
fn current_programs(inquiry: &Inquiry, tree: &ProcessTree) -> Vec<(ProgramIdentity, Member)> {
    let mut programs: Vec<(ProgramIdentity, Member)> = Vec::new();
    for member in &tree.members {
        if matches!(member.role, Role::Main | Role::Worker | Role::Helper)
            && let Some(program) = identity(inquiry, member.pid)
            && programs.iter().all(|(seen, _)| *seen != program)
        {
            programs.push((program, *member));
        }
    }
    programs
}

/// Returns whether ending the process would lose work. That is so if its tree holds a package
/// manager, or if the process is a fork of the daemon that waits for another program and listens on
/// no socket, as atd's forks do. A fact that is unknown counts in favour of a task.
fn is_finishing_task(inquiry: &Inquiry, pid: Pid) -> bool {
    let subtree = inquiry.subtree(pid, |_| true);
    if subtree.iter().any(|pid| is_package_manager(inquiry, *pid)) {
        return true;
    }
    // The subtree begins with `pid` itself.
    let descendants = &subtree[1..];
    descendants.iter().any(|descendant| identity(inquiry, *descendant) != identity(inquiry, pid))
        && inquiry.exec_context(pid).is_none_or(|exec_context| exec_context.is_fork_without_exec)
        && inquiry.descriptors(pid).is_none_or(|descriptors| descriptors.listeners.is_empty())
}
