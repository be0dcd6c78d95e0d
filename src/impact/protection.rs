//! Works out what a protected service's *companion* rescues before the service stops.
//!
//! The companion is a unit that `unitscope protect` installs. Its ExecStop *rescues* the processes
//! that have detached from the service or remain from an earlier run, by moving each tree of them
//! into a scope of its own. It also starts *drains*, which read the pipes whose readers the stop
//! ends. That ExecStop and every simulation take the answer from here, so that they cannot
//! disagree.

use std::time::Duration;

use super::{drains, victims};
use crate::forecast::affected::{AffectedUnit, JobReason};
use crate::forecast::effects::Effects;
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{ActiveState, KillMode, Pid, UnitId};
use crate::query::protection::{Protection, existing_companion, is_transient, protection};
use crate::query::{Inquiry, orphans, program_behaviour, programs, units};

/// The most process trees that a companion rescues. Its ExecStop has only a few seconds, and has to
/// start a scope for each tree.
const MAX_TREES: usize = 300;

/// The age at which the mover, the resident part of a protection, rescues an orphan. A younger one
/// may be a short task, which is better left in its unit.
pub const MOVE_AGE: Duration = Duration::from_secs(6);

/// The result of a simulation in which the companions of the stopping units have done their work.
pub struct ProtectedEffects {
    pub effects: Effects,
    /// The assumptions of the simulation, including the companions' moves and drains.
    pub what_if: WhatIf,
    /// The roots of the trees that the companions rescue.
    pub rescued_roots: Vec<Pid>,
}

/// Returns the topmost process of each tree that the unit's companion moves out before the unit's
/// stop. `what_if` has the moves and drains that are assumed to have happened already.
pub fn roots_to_rescue(inquiry: &Inquiry, unit: &UnitId, what_if: &WhatIf) -> Vec<Pid> {
    if orphans::orphan_and_leftover_roots(inquiry, unit).is_empty() {
        return Vec::new();
    }
    let effects = simulate(inquiry, &[Event::StopAlone(unit.clone())], what_if);
    let mut victims = victims::in_unit(inquiry, unit, |pid| effects.processes.is_targeted(pid));
    if existing_companion(inquiry, unit).is_some_and(|it| is_transient(inquiry, &it)) {
        victims.retain(|root| !is_fork_of_main(inquiry, unit, *root));
    }
    victims.truncate(MAX_TREES);
    victims
}

/// Simulates the events, with the rescues that working companions would make first.
pub fn simulate_with_protection(
    inquiry: &Inquiry,
    events: &[Event],
    what_if: &WhatIf,
) -> ProtectedEffects {
    let unprotected = simulate(inquiry, events, what_if);

    let mut with_rescues = what_if.clone();
    let mut rescued_roots = Vec::new();
    let stopping =
        unprotected.affected.units().iter().filter(|affected| is_stopped_by_job(affected));
    for AffectedUnit { unit, .. } in stopping {
        // In a shutdown the companion rescues nothing, because a new scope would be stopped at
        // once.
        if protection(inquiry, unit) != Protection::Works || unprotected.shuts_down() {
            continue;
        }
        for root in roots_to_rescue(inquiry, unit, &with_rescues) {
            with_rescues.moved.extend(inquiry.subtree(root, |pid| can_move(inquiry, unit, pid)));
            rescued_roots.push(root);
        }
        let pipes = drains::pipes_to_drain(inquiry, &Event::StopAlone(unit.clone()), &with_rescues);
        with_rescues.drained.extend(pipes.iter().map(|pipe| pipe.end.key));
    }

    let effects = if with_rescues == *what_if {
        unprotected
    } else {
        simulate(inquiry, events, &with_rescues)
    };
    ProtectedEffects { effects, what_if: with_rescues, rescued_roots }
}

/// Returns whether a job stops the unit. Only then is the companion stopped first: a unit whose
/// main process ends gets no job.
fn is_stopped_by_job(affected: &AffectedUnit) -> bool {
    use JobReason::{BoundToInactive, Dependency, Requested, Unneeded};
    affected.stops()
        && !affected.has_failed
        && matches!(affected.reason, Requested | Dependency(..) | BoundToInactive(..) | Unneeded)
}

/// Returns whether a descendant moves with its root: it is in the unit, and is not the main or
/// control process of any unit.
fn can_move(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    inquiry.tree(unit).get(pid).is_some() && inquiry.unit_with_main_or_control(pid).is_none()
}

/// Returns the topmost process of each tree that the mover takes out of the unit, once that process
/// has lived for [`MOVE_AGE`]. `is_named` says that the operator has protected this very unit, and
/// not the whole host.
pub fn roots_to_move_beforehand(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Vec<Pid> {
    let Some(state) = inquiry.state(unit).filter(|_| inquiry.host.members(unit).len() > 1) else {
        return Vec::new();
    };
    let mut roots = victims::worth_saving(inquiry, unit);
    // While a daemon starts, reloads or stops, its own processes can pass for orphans.
    let is_steady = || match state.active {
        ActiveState::Active => !state.has_job,
        // With RemainAfterExit, what a oneshot starts is the unit's own daemon.
        ActiveState::Activating => {
            inquiry.stop_settings(unit).is_some_and(|it| !it.is_daemon() && !it.remain_after_exit)
        }
        _ => false,
    };
    if roots.is_empty() || !is_steady() {
        return Vec::new();
    }
    // Where the KillMode spares the orphans, only `systemctl kill` reaches them.
    if !units::loaded_kill_mode(inquiry, unit).is_some_and(KillMode::kills_whole_cgroup) {
        roots.retain(|pid| {
            is_named && program_behaviour::survives_by_design(inquiry, *pid).is_none()
        });
    }
    // systemd stops a service that is left empty.
    let tree = inquiry.tree(unit);
    if !tree.members.iter().any(|member| member.role.is_part_of_run()) {
        return Vec::new();
    }
    roots.retain(|root| is_named || !is_fork_of_main(inquiry, unit, *root));
    roots.truncate(MAX_TREES);
    roots
}

/// Returns whether every process of the tree runs the main process's program. Some daemons detach
/// their own workers, which `protect --all` has to leave where they are.
fn is_fork_of_main(inquiry: &Inquiry, unit: &UnitId, root: Pid) -> bool {
    let main = inquiry.run(unit).and_then(|run| programs::identity(inquiry, run.main?));
    let family = inquiry.subtree(root, |_| true);
    main.is_some() && family.into_iter().all(|pid| programs::identity(inquiry, pid) == main)
}
