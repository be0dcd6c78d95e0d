//! Finds the *victims* of a stop: the strays that the stop ends, and that somebody would miss.
//!
//! A *stray* is an *orphan*, which is in a service's cgroup but no longer descends from the main
//! process, or a *leftover* from an earlier run. A victim is a whole process tree, and is
//! represented by its root, the topmost process.

use std::collections::BTreeSet;

use crate::forecast::effects::Effects;
use crate::host::known_programs::SHELLS;
use crate::host::{Pid, UnitId};
use crate::query::roles::Role;
use crate::query::{Inquiry, duplicates, orphans, program_behaviour};

/// Returns the victims of a simulated event, in every unit that the event reaches. A process counts
/// as ended if it is targeted, which means that it dies or that systemd tells it to.
/// A container that is stopped as a whole is no victim.
pub fn in_forecast(inquiry: &Inquiry, effects: &Effects) -> Vec<Pid> {
    let outcomes = &effects.processes;
    let is_ended = |pid| outcomes.is_targeted(pid) && !effects.affected.reaches_container_of(pid);
    let units: BTreeSet<&UnitId> = outcomes
        .all()
        .iter()
        .filter(|outcome| outcome.is_targeted && outcome.role.is_orphan_or_leftover())
        .filter_map(|outcome| Some(&inquiry.host.process(outcome.pid)?.unit))
        .collect();
    units.into_iter().flat_map(|unit| in_unit(inquiry, unit, is_ended)).collect()
}

/// Returns the roots of all orphan and leftover trees in the unit that are worth saving.
pub fn worth_saving(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    in_unit(inquiry, unit, |_| true)
}

/// Returns the roots of the unit's orphan and leftover trees that are worth saving, and that have a
/// process for which `is_ended` is true.
pub fn in_unit(inquiry: &Inquiry, unit: &UnitId, is_ended: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let tree = inquiry.tree(unit);
    let roots = orphans::orphan_and_leftover_roots(inquiry, unit);
    if roots.is_empty() {
        return Vec::new();
    }

    let duplicates = duplicates::duplicate_leftovers(inquiry, unit);
    let mut victims = Vec::new();
    for root in roots.into_iter().map(|root| root.pid) {
        let family = inquiry.subtree(root, |pid| tree.get(pid).is_some());
        // A wrapper such as mysqld_safe looks like an orphan, because it is above the main process
        // and not below it.
        let wraps_main =
            family.iter().any(|pid| tree.get(*pid).is_some_and(|member| member.role == Role::Main));
        // A duplicate is a leftover that runs the same program as the current run. A shell above a
        // duplicate is only its wrapper.
        let is_duplicate = duplicates.iter().any(|(duplicate, _)| {
            *duplicate == root || (is_shell(inquiry, root) && family.contains(duplicate))
        });
        // A lone process that holds no work, such as ssh-agent, is started again on demand.
        let is_dispensable = wraps_main
            || is_duplicate
            || ends_with_dockerd(inquiry, root)
            || (family.len() == 1 && program_behaviour::holds_no_work(inquiry, root));
        if !is_dispensable && family.into_iter().any(&is_ended) {
            victims.push(root);
        }
    }
    victims
}

/// Returns whether the process is a shim in the unit of its own dockerd, as with rootless Docker.
/// A move would not save it, because dockerd stops its container unless live-restore is on.
fn ends_with_dockerd(inquiry: &Inquiry, pid: Pid) -> bool {
    let unit_of = |pid| inquiry.host.process(pid).map(|process| &process.unit);
    inquiry.host.is_oci_monitor(pid)
        && inquiry.containers().iter().filter(|it| it.monitor == pid).any(|container| {
            container.dockerd.as_ref().is_some_and(|dockerd| {
                dockerd.has_live_restore != Some(true) && unit_of(dockerd.pid) == unit_of(pid)
            })
        })
}

fn is_shell(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| SHELLS.contains(stat.name.bytes()))
}
