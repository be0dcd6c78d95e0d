//! The rules that tell an orphan from a process that the service's start launched.
//!
//! An *orphan* was started from within a running service and then left to itself, so the next start
//! will not bring it back. Both kinds of process may have left the main process's tree or session,
//! and mostly the time decides: a process that began before the unit became active is no orphan.
//!
//! A *root* is a process with no ancestor in its unit. A *run* lasts from one start until the stop.

use super::detachment::{self, Detachment};
use super::inquiry::Inquiry;
use super::roles::{Member, Role, RoleEvidence};
use super::{program_behaviour, programs};
use crate::host::known_programs::SHELLS;
use crate::host::{Executable, Pid, Run, ServiceType, Signal, Stat, UnitId, UnitKind};
use crate::text::file_name;

/// For how long after a unit became active a new process still counts as launched by the start. A
/// daemon may still be forking when its start script has returned.
const SETTLING_MICROS: u64 = 1_000_000;

/// Returns when the current run became active, in microseconds on the boot clock, or `None` if it
/// has not become active yet.
fn became_active_at(inquiry: &Inquiry, unit: &UnitId, run: &Run) -> Option<u64> {
    let active_at = inquiry.history(unit)?.became_active_at;
    // Such a time belongs to an earlier run.
    if active_at < run.started_at {
        return None;
    }
    // systemd's clock stands still during a suspend, unlike the clock of processes' start times.
    Some(active_at.saturating_add(inquiry.host.clock.time_suspended()))
}

/// Returns whether the process began at least the settling time after `time`.
fn began_well_after(inquiry: &Inquiry, pid: Pid, time: u64) -> bool {
    let host = inquiry.host;
    host.stat(pid).is_some_and(|stat| host.started_at(stat) >= time.saturating_add(SETTLING_MICROS))
}

/// Returns whether the service's start launched this process beside the main process, which makes
/// it a *helper*. That can be told only for the types of service that say when their start is over.
pub(super) fn is_helper(
    inquiry: &Inquiry,
    unit: &UnitId,
    run: &Run,
    pid: Pid,
    stat: &Stat,
) -> bool {
    // The match below would give the same answer, but only after some twenty stop settings had been
    // read for every unit that has an orphan.
    if run.start_launches_only_main {
        return false;
    }
    let Some(settings) = inquiry.stop_settings(unit) else {
        return false;
    };
    let is_forking = match settings.service_type {
        Some(ServiceType::Forking) => true,
        // A unit that was masked or has lost its file no longer has a type.
        Some(ServiceType::Notify | ServiceType::NotifyReload | ServiceType::Dbus) | None => false,
        Some(
            ServiceType::Simple | ServiceType::Exec | ServiceType::Idle | ServiceType::Oneshot,
        ) => return false,
    };
    let Some(active_at) = became_active_at(inquiry, unit, run) else {
        return false;
    };

    let started_at = inquiry.host.started_at(stat);
    if started_at.saturating_add(inquiry.host.micros_per_tick()) <= active_at {
        return true;
    }
    // Within one clock tick the order is unknown. A daemon that has just said that it is ready may
    // already have run a command for somebody, so a process with the signs of nohup is no helper
    // there.
    started_at <= active_at && (is_forking || detachment::kind(inquiry, pid) != Detachment::Nohup)
}

/// Returns whether a root is a daemon's own fork, as nrpe makes for each connection. A shell's fork
/// is none, because it runs whatever its script puts in the background.
pub(super) fn is_fork_of(inquiry: &Inquiry, pid: Pid, main: Pid) -> bool {
    let Some((stat, main_stat)) = inquiry.host.stat(pid).zip(inquiry.host.stat(main)) else {
        return false;
    };
    if (stat.session, &stat.name) != (main_stat.session, &main_stat.name) {
        return false;
    }
    // A process that cannot be read stays an orphan, which is the safer mistake.
    inquiry.ignoring_gaps(|| {
        let is_shell = |it: &Executable| SHELLS.contains(file_name(it.path.bytes()));
        inquiry.command(pid).zip(inquiry.command(main)).is_some_and(|(own, mains)| own == mains)
            && inquiry.executable(pid).is_some_and(|executable| !is_shell(executable))
            && inquiry.exec_context(pid).is_some_and(|context| context.is_fork_without_exec)
    })
}

/// Marks the orphans among the roots of a service that has no main process. Such an orphan began
/// well after the start, and runs a program that the start did not launch.
pub(super) fn mark_late_orphans(inquiry: &Inquiry, unit: &UnitId, run: &Run, roots: &mut [Member]) {
    // The history is read only if some root is young enough for it to matter.
    if !roots.iter().any(|root| is_late_without_main(inquiry, root, run.started_at)) {
        return;
    }
    let Some(active_at) = became_active_at(inquiry, unit, run) else {
        return;
    };

    let mut launched_by_start = inquiry.host.members(unit).to_vec();
    launched_by_start.retain(|pid| !began_well_after(inquiry, *pid, active_at));
    for root in roots.iter_mut().filter(|root| is_late_without_main(inquiry, root, active_at)) {
        // If no process is left from the start, the root is taken for the service's daemon, unless
        // nohup started the root.
        if runs_another_program(inquiry, unit, root.pid, &launched_by_start)
            && (!launched_by_start.is_empty()
                || detachment::kind(inquiry, root.pid) == Detachment::Nohup)
        {
            root.role = Role::Orphan;
            root.evidence = RoleEvidence::StartedAfterStart;
        }
    }
}

/// Returns whether the root is in a unit that has no main process, and began well after `time`.
fn is_late_without_main(inquiry: &Inquiry, root: &Member, time: u64) -> bool {
    root.evidence == RoleEvidence::NoMainProcess && began_well_after(inquiry, root.pid, time)
}

/// Returns whether the process began with the start of its unit, so that the next start can be
/// expected to launch it again. While the start is under way, that is true of every process.
pub(super) fn began_with_start(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let Some(run) = inquiry.run(unit) else {
        return false;
    };
    inquiry.host.stat(pid).is_some()
        && became_active_at(inquiry, unit, run)
            .is_none_or(|active_at| !began_well_after(inquiry, pid, active_at))
}

/// Returns whether a child in a service has left its parent's session to run another program, as a
/// daemon does. The children of programs that do this in their ordinary work do not count.
pub(super) fn has_detached(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let host = inquiry.host;
    let leads_session =
        host.stat(pid).is_some_and(|stat| stat.session == pid && stat.terminal == 0);
    // A capsule and `user@UID.service` run a service manager, whose children are the main processes
    // of its own units.
    if !leads_session
        || unit.kind() != UnitKind::Service
        || unit.is_capsule()
        || unit.user_manager().is_some()
    {
        return false;
    }
    // A process that the service has placed in a sub-cgroup does not count.
    if host.unit(unit).is_some_and(|unit| unit.subgroup_of(pid).is_some()) {
        return false;
    }

    let members = host.members(unit);
    let ancestors: Vec<Pid> =
        host.ancestors(pid).filter(|ancestor| members.binary_search(ancestor).is_ok()).collect();
    // A fork that has executed nothing still runs the service's own code. The child's `ExecContext`
    // is closed to other users, who get an answer without that test.
    !ancestors.iter().any(|ancestor| program_behaviour::detaches_by_design(inquiry, *ancestor))
        && runs_another_program(inquiry, unit, pid, &ancestors)
        && inquiry.ignoring_permission_gaps(|| inquiry.exec_context(pid)).is_none_or(
            |exec_context| !exec_context.is_fork_without_exec && !exec_context.is_in_container(),
        )
}

/// Returns whether a child has detached itself and is an orphan. A detached child that the start
/// launched is part of the service, unless the child ignores SIGHUP as it would under nohup.
pub(super) fn is_detached_orphan(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let ignores_sighup =
        inquiry.host.stat(pid).is_some_and(|stat| stat.masks.ignored.has(Signal::HUP));
    has_detached(inquiry, unit, pid) && (ignores_sighup || !began_with_start(inquiry, unit, pid))
}

/// Returns whether the process runs a program that none of `others` runs, and that is not in the
/// unit's ExecStart=.
fn runs_another_program(inquiry: &Inquiry, unit: &UnitId, pid: Pid, others: &[Pid]) -> bool {
    let name = inquiry.program(pid);
    if others.iter().any(|other| inquiry.program(*other) == name) {
        return false;
    }
    // The names differ, so the executables are compared too, as far as the user may read them.
    inquiry.ignoring_permission_gaps(|| {
        let identity = programs::identity(inquiry, pid);
        let mut exec_start =
            inquiry.start_settings(unit).into_iter().flat_map(|start| &start.exec_start);
        let is_shared = identity.is_some()
            && others.iter().any(|other| programs::identity(inquiry, *other) == identity);
        !is_shared && !exec_start.any(|exec| programs::runs_binary(inquiry, pid, exec))
    })
}
