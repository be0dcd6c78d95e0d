//! Finds the leftovers that run the same program as their unit's current run, such as an old copy
//! of a daemon that a restart failed to end.

use super::inquiry::Inquiry;
use super::package_managers::is_package_manager;
use super::program_behaviour;
use super::programs::{ProgramIdentity, identity};
use super::roles::{Member, ProcessTree, Role};
use crate::host::{Pid, UnitId};

/// Returns pairs of a leftover and the process of the current run whose program it also runs.
///
/// Only the topmost duplicate in a tree is listed. A leftover is no duplicate if it is meant to
/// outlive its unit, or is still finishing a job.
pub fn duplicate_leftovers(inquiry: &Inquiry, unit: &UnitId) -> Vec<(Pid, Pid)> {
    let tree = inquiry.tree(unit);
    if tree.members.iter().all(|member| member.role != Role::Leftover) {
        return Vec::new();
    }
    let current_programs = current_programs(inquiry, &tree);

    let mut pairs = Vec::new();
    // The members are in depth-first order, so a subtree ends where the depth returns to its
    // root's.
    let mut skip_below_depth = None;
    for leftover in tree.members.iter().filter(|member| member.role == Role::Leftover) {
        if skip_below_depth.is_some_and(|depth| leftover.depth > depth) {
            continue;
        }
        let program = identity(inquiry, leftover.pid);
        // Below a root only the main program counts, since any daemon may run the same tool as one
        // of the current workers.
        let counterpart = current_programs.iter().find(|(current_program, current)| {
            Some(current_program) == program.as_ref()
                && (leftover.depth == 0 || current.role == Role::Main)
        });

        if program_behaviour::survives_by_design(inquiry, leftover.pid).is_some() {
            skip_below_depth = Some(leftover.depth);
        } else if let Some((_, current)) = counterpart {
            skip_below_depth = Some(leftover.depth);
            if !is_running_job(inquiry, leftover.pid) {
                pairs.push((leftover.pid, current.pid));
            }
        } else {
            skip_below_depth = None;
        }
    }
    pairs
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
/// manager, or if it is a fork of the daemon that waits for another program, as atd's forks do.
fn is_running_job(inquiry: &Inquiry, pid: Pid) -> bool {
    let subtree = inquiry.subtree(pid, |_| true);
    if subtree.iter().any(|pid| is_package_manager(inquiry, *pid)) {
        return true;
    }
    let descendants = &subtree[1..];
    descendants.iter().any(|descendant| identity(inquiry, *descendant) != identity(inquiry, pid))
        && inquiry.launch(pid).is_none_or(|launch| launch.is_fork_without_exec)
        && inquiry.descriptors(pid).is_none_or(|descriptors| descriptors.listeners.is_empty())
}
