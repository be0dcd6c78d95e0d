//! Whether a process that has left the main process's tree or session is the unit's own. Mostly the time tells.

use super::inquiry::Inquiry;
use super::known_programs;
use super::programs;
use super::roles::{Member, Role, RoleEvidence};
use super::strays;
use super::strays::Detachment;
use crate::host::{Pid, Run, ServiceType, Signal, Stat, UnitId, UnitKind};

/// A daemon may still be forking when its start script has returned.
const SETTLING: u64 = 1_000_000;

/// On the boot clock, if the current run has become active.
fn became_active_at(inquiry: &Inquiry, unit: &UnitId, run: &Run) -> Option<u64> {
    let at = inquiry.history(unit)?.became_active_at;
    (at >= run.started_at).then(|| at.saturating_add(inquiry.time_suspended()))
}

/// For the types that say when their start is over.
pub(super) fn is_a_helper(
    inquiry: &Inquiry,
    unit: &UnitId,
    run: &Run,
    pid: Pid,
    stat: &Stat,
) -> bool {
    // The settings take twenty questions, for every unit that has an orphan.
    let Some(settings) = (!run.starts_only_main).then(|| inquiry.stop_settings(unit)).flatten()
    else {
        return false;
    };
    let forks = match settings.service_type {
        Some(ServiceType::Forking) => true,
        // A unit that was masked or lost its file has no type any more.
        Some(ServiceType::Notify | ServiceType::NotifyReload | ServiceType::Dbus) | None => false,
        Some(
            ServiceType::Simple | ServiceType::Exec | ServiceType::Idle | ServiceType::Oneshot,
        ) => return false,
    };
    let started_at = inquiry.host.started_at(stat);
    // Within the same clock tick, a daemon that has said that it is ready may already have begun a job.
    became_active_at(inquiry, unit, run).is_some_and(|active_at| {
        started_at.saturating_add(inquiry.host.tick()) <= active_at
            || started_at <= active_at
                && (forks || strays::how_started(inquiry, pid).0 != Detachment::Nohup)
    })
}

/// Without a main process, an orphan is a tree that began after the start and runs a program that the start did not.
pub(super) fn find_latecomers(inquiry: &Inquiry, unit: &UnitId, run: &Run, roots: &mut [Member]) {
    let began_after = |pid: Pid, at: u64| {
        let stat = inquiry.host.stat(pid);
        stat.is_some_and(|stat| inquiry.host.started_at(stat) >= at.saturating_add(SETTLING))
    };
    let is_candidate = |root: &Member, at| {
        root.evidence == RoleEvidence::NoMainProcess && began_after(root.pid, at)
    };
    if !roots.iter().any(|root| is_candidate(root, run.started_at)) {
        return;
    }
    let Some(active_at) = became_active_at(inquiry, unit, run) else {
        return;
    };
    let mut launched = inquiry.host.members(unit).to_vec();
    launched.retain(|pid| !began_after(*pid, active_at));
    for root in roots.iter_mut().filter(|root| is_candidate(root, active_at)) {
        // Alone in the unit, it is the daemon itself unless something says otherwise.
        if runs_another_program(inquiry, unit, root.pid, &launched)
            && (!launched.is_empty()
                || strays::how_started(inquiry, root.pid).0 == Detachment::Nohup)
        {
            (root.role, root.evidence) = (Role::Orphan, RoleEvidence::StartedAfterStart);
        }
    }
}

/// Whether the process began with the start of its unit, so that the next start will launch it again.
pub(super) fn began_with_the_start(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let Some((run, stat)) = inquiry.run(unit).zip(inquiry.host.stat(pid)) else {
        return false;
    };
    became_active_at(inquiry, unit, run)
        .is_none_or(|active_at| inquiry.host.started_at(stat) < active_at.saturating_add(SETTLING))
}

/// Whether a child in a service has left its parent's session to run another program, as a daemon does.
pub(super) fn has_detached(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let leads_a_session =
        inquiry.host.stat(pid).is_some_and(|stat| stat.session == pid && stat.terminal == 0);
    // A manager's children are the main processes of its own units.
    if !leads_a_session
        || unit.kind() != UnitKind::Service
        || unit.is_capsule()
        || unit.runs_manager().is_some()
    {
        return false;
    }
    let members = inquiry.host.members(unit);
    let above: Vec<Pid> =
        inquiry.host.ancestors(pid).filter(|above| members.binary_search(above).is_ok()).collect();
    let is_in_a_subgroup =
        inquiry.host.unit(unit).is_some_and(|unit| unit.subgroup_of(pid).is_some());
    !is_in_a_subgroup
        && !above.iter().any(|above| known_programs::detaches_by_design(inquiry, *above))
        && runs_another_program(inquiry, unit, pid, &above)
        && inquiry
            .if_permitted(|| inquiry.launch(pid))
            .is_none_or(|launch| !launch.forked_itself && !launch.is_in_a_container())
}

/// A detached child that the start itself launched is the unit's own, unless nohup says that it is meant to last.
pub(super) fn is_a_detached_orphan(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let ignores_hangups =
        inquiry.host.stat(pid).is_some_and(|stat| stat.masks.ignored.has(Signal::HUP));
    has_detached(inquiry, unit, pid)
        && (ignores_hangups || !began_with_the_start(inquiry, unit, pid))
}

fn runs_another_program(inquiry: &Inquiry, unit: &UnitId, pid: Pid, others: &[Pid]) -> bool {
    let program = inquiry.program(pid);
    others.iter().all(|other| inquiry.program(*other) != program)
        && inquiry.if_permitted(|| {
            let identity = programs::identity(inquiry, pid);
            let mut commands = inquiry.start(unit).into_iter().flat_map(|start| &start.exec_start);
            others
                .iter()
                .all(|other| identity.is_none() || programs::identity(inquiry, *other) != identity)
                && !commands.any(|exec| programs::runs_binary(inquiry, pid, exec))
        })
}
