//! Units that lose their main process in a simulation. Such a unit stops without a job, and so
//! Restart= applies.
//!
//! A "direct effect" is what a crash, a reload or a logout itself does to a process. A unit is "at
//! risk" if it only may stop. `Teardown` holds a unit's settings for the end of a run.

use super::dependencies::STOPPED_ALONG;
use super::jobs::Propagation;
use crate::forecast::affected::{AffectedUnit, JobReason, UnitAtRisk};
use crate::forecast::direct_effects::{DirectEffect, FatalEffect, PossiblyFatalEffect};
use crate::forecast::edges;
use crate::forecast::stop::Ending;
use crate::forecast::transaction::{JobKind, JobRejection, NoJobs};
use crate::host::{Edge, Pid, Restart, Signal, StopSettings, Teardown, UnitId, UnitKind};
use crate::query::rescues;
use crate::query::roles::Role;

/// How a main process has ended.
#[derive(Clone, Copy)]
pub(super) struct MainExit {
    /// The signal that killed the process, or `None` if it exited by itself.
    pub signal: Option<Signal>,
    /// systemd counts the end as a success.
    pub is_clean: bool,
}

impl Propagation<'_, '_> {
    /// Kills the unit's main process. The unit's stop follows as a consequence.
    pub(super) fn crash(&mut self, unit: &UnitId) -> Result<(), NoJobs> {
        let run = self.inquiry.run(unit).ok_or(NoJobs::Unknown)?;
        let main = run.main.filter(|main| self.inquiry.host.process(*main).is_some());
        let main = main.ok_or(JobRejection::NoMainProcess)?;
        self.affected.add_direct_effect(main, DirectEffect::Kills(FatalEffect::Crash));
        Ok(())
    }

    /// Ends the run of each unit that loses its main or its last process, and returns whether there
    /// is a new affected unit. A main process can also die in another unit's cgroup.
    pub(super) fn stop_units_that_lose_processes(&mut self) -> bool {
        let count_before = self.affected.units().len();
        for (unit, pid) in self.units_losing_processes() {
            let Some(settings) = self.inquiry.stop_settings(&unit) else {
                continue;
            };
            let exit = self.main_exit(&unit, settings, pid);
            // Under ExitType=cgroup, or if another parent reaps the main process, systemd acts only
            // once the cgroup is empty.
            let is_unnoticed = settings.exits_with_cgroup || self.reaping_parent(pid).is_some();
            let stays_active = (settings.remain_after_exit && exit.is_clean)
                || (is_unnoticed && !self.is_emptied(&unit));
            if !stays_active && self.affected.get(&unit).is_none() {
                self.end_run(&unit, JobReason::LosesProcess(pid), settings, exit);
            }
        }
        self.affected.units().len() > count_before
    }

    /// Stops a unit whose run ends without a job, stops what is bound to it, and applies Restart=.
    /// Mirrors `service_enter_dead`.
    pub(super) fn end_run(
        &mut self,
        unit: &UnitId,
        reason: JobReason,
        settings: &StopSettings,
        exit: MainExit,
    ) {
        self.add_consequent_stop(unit, reason);
        if let Some(entry) = self.affected.get_mut(unit) {
            entry.has_failed = !exit.is_clean;
        }
        self.simulate_stops();
        let stop = self.affected.get(unit).and_then(|entry| entry.stop.as_ref());
        let times_out = stop.is_some_and(|stop| stop.times_out);
        let is_seen_deactivating = stop.is_none_or(|stop| !stop.timeline.is_empty());

        let teardown = self.teardown(unit);
        let restart = restart_reason(settings.restart, &teardown, exit, times_out);
        let restarts_directly = restart.is_some() && teardown.restarts_directly;
        // A unit with BindsTo= on this one stops at once, and the restart does not bring it back.
        // RestartMode=direct avoids that, but only if the stop has no step to wait for.
        if is_seen_deactivating || !restarts_directly {
            self.stop_bound_units(unit, &STOPPED_ALONG);
        }
        if let Some(reason) = restart {
            if self.depends_on_stopped_unit(unit)
                && let Some(entry) = self.affected.get_mut(unit)
            {
                entry.start_races_with_stop = true;
            }
            // A restart job also restarts the dependent units, which RestartMode=direct is meant to
            // avoid.
            let job = if restarts_directly { JobKind::Start } else { JobKind::Restart };
            self.queue(unit, job, &reason);
        }
    }

    /// Returns the units whose main process may end, or ends where only its parent notices.
    pub(super) fn units_at_risk_from_exits(&self) -> Vec<UnitAtRisk> {
        let effects = self.affected.direct_effects.iter();
        effects.filter_map(|(pid, effect)| self.unit_at_risk(*pid, effect)).collect()
    }

    /// Returns the unit that the direct effect on this process may take down, if any.
    fn unit_at_risk(&self, pid: Pid, effect: &DirectEffect) -> Option<UnitAtRisk> {
        let inquiry = self.inquiry;
        // A certain death that systemd notices has stopped the unit already, and is no mere risk.
        let reason = match effect {
            _ if effect.is_on_container() => return None,
            DirectEffect::Kills(_) => JobReason::MainReapedBy(self.reaping_parent(pid)?),
            DirectEffect::MayKill(
                PossiblyFatalEffect::MayBeReplaced | PossiblyFatalEffect::LosesTerminal,
            )
            | DirectEffect::Harmless(_) => return None,
            DirectEffect::MayKill(_) => JobReason::MayLoseProcess(pid),
        };
        let home = &inquiry.host.process(pid)?.unit;
        let unit = match inquiry.unit_with_main_or_control(pid) {
            Some((unit, Role::Main)) => unit,
            // `Role::Member` means that the service has no main process, so any process may be its
            // last.
            _ if home.kind() == UnitKind::Service && inquiry.role(pid) == Role::Member => home,
            _ => return None,
        };
        if self.affected.get(unit).is_some() {
            return None;
        }

        // These are the processes that the unit's stop would signal.
        let mut pids = if self.scenario.what_if.kill_mode_of(inquiry, unit)?.kills_whole_cgroup() {
            inquiry.cgroup_members(unit)
        } else if let JobReason::MainReapedBy(parent) = reason {
            vec![parent]
        } else {
            vec![pid]
        };
        pids.extend(self.users_of_removed_directories(unit));
        Some(UnitAtRisk { unit: unit.clone(), reason, pids })
    }

    /// Returns the running units without a job that lose their main process, or their last process
    /// if they have no main one. Each comes with that process.
    fn units_losing_processes(&self) -> Vec<(UnitId, Pid)> {
        let inquiry = self.inquiry;
        let mut losses = Vec::new();
        for process in self.affected.dead.iter().filter_map(|pid| inquiry.host.process(*pid)) {
            let home = &process.unit;
            if self.scenario.trusts_manager_of(home)
                && let Some((unit, Role::Main)) = inquiry.unit_with_main_or_control(process.pid)
            {
                losses.push((unit, process.pid));
            }
            // A container's scope is only its runtime's way to hold it, and no loss of its own.
            if self.affected.get(home).is_none()
                && !(home.kind() == UnitKind::Scope
                    && self.affected.reaches_container_of(process.pid))
                && matches!(home.kind(), UnitKind::Service | UnitKind::Scope)
                && self.is_emptied(home)
                && inquiry.run(home).is_some_and(|run| run.main.is_none())
            {
                losses.push((home, process.pid));
            }
        }
        losses.retain(|(unit, _)| self.affected.get(unit).is_none() && inquiry.is_running(unit));
        losses.sort_unstable();
        losses.into_iter().map(|(unit, pid)| (unit.clone(), pid)).collect()
    }

    /// Returns how systemd sees the death of the unit's main process. Mirrors
    /// `service_sigchld_event`.
    fn main_exit(&self, unit: &UnitId, settings: &StopSettings, pid: Pid) -> MainExit {
        let signal = self.fatal_signal(pid);
        // A process that exits by itself is assumed to succeed, and only a service can fail by a
        // signal. Death by a signal such as SIGTERM is clean, except for a oneshot.
        let is_clean = signal.is_none_or(|signal| {
            unit.kind() != UnitKind::Service
                || (signal.is_clean_exit() && settings.is_daemon())
                || self.teardown(unit).success_signals.contains(&signal)
                || self.ignores_failure_of_main(unit)
        });
        MainExit { signal, is_clean }
    }

    /// Returns the signal that a dying process dies of, or `None` if it exits by itself.
    fn fatal_signal(&self, pid: Pid) -> Option<Signal> {
        if let Some(fatal) = self.affected.fatal_effect(pid) {
            return fatal.signal();
        }
        let mut stops = self.affected.units().iter().flat_map(AffectedUnit::process_stops);
        match stops.find(|stop| stop.pid == pid && stop.dies()).map(|stop| stop.ending) {
            Some(Ending::Killed(signal)) => Some(signal),
            Some(_) => None,
            // The kernel kills the process with its PID namespace.
            None => Some(Signal::KILL),
        }
    }

    /// Returns whether the unit's ExecStart line has the prefix `-`.
    fn ignores_failure_of_main(&self, unit: &UnitId) -> bool {
        let command = self.inquiry.start_settings(unit).and_then(|start| start.exec_start.first());
        command.is_some_and(|exec| exec.may_fail)
    }

    /// Returns the surviving parent that reaps the process in systemd's place. It is `None` unless
    /// the event itself kills the process.
    fn reaping_parent(&self, pid: Pid) -> Option<Pid> {
        let parent = self.inquiry.stat(pid)?.ppid;
        self.affected.fatal_effect(pid)?;
        if self.inquiry.is_service_manager(parent) || self.affected.dead.contains(&parent) {
            return None;
        }
        Some(parent)
    }

    /// Returns whether the unit depends on a unit that stops. That stop job reaches the unit, and
    /// cancels its automatic restart.
    fn depends_on_stopped_unit(&self, unit: &UnitId) -> bool {
        edges::targets_of_any(self.inquiry, unit, &Edge::STOPPED_WITH)
            .any(|(_, dependency)| self.has_stopped(dependency))
    }

    /// Returns whether every process in the unit dies.
    fn is_emptied(&self, unit: &UnitId) -> bool {
        self.inquiry.host.members(unit).iter().all(|pid| self.affected.dead.contains(pid))
    }

    /// Returns the processes that use a directory which systemd deletes if the unit stops. It
    /// considers the unit's processes, and those that unitscope has moved out of it ("rescued").
    fn users_of_removed_directories(&self, unit: &UnitId) -> Vec<Pid> {
        let inquiry = self.inquiry;
        let Some(settings) = inquiry.stop_settings(unit) else {
            return Vec::new();
        };
        let is_restart = false;
        let removed = settings.removed_directories(is_restart);
        if removed.is_empty() && !settings.private_tmp {
            return Vec::new();
        }
        let mut pids = inquiry.cgroup_members(unit);
        pids.extend(rescues::rescued_from(inquiry, unit));
        pids.retain(|pid| {
            inquiry.descriptors(*pid).is_some_and(|open| {
                (settings.private_tmp && open.private_tmp.is_some())
                    || removed
                        .iter()
                        .any(|directory| open.path_used_under(directory.path()).is_some())
            })
        });
        pids
    }
}

/// Returns why systemd restarts a service after this end of its main process, or `None` if it does
/// not. `times_out` says whether the stop that follows times out. Mirrors `service_shall_restart`.
fn restart_reason(
    policy: Restart,
    teardown: &Teardown,
    exit: MainExit,
    times_out: bool,
) -> Option<JobReason> {
    if let Some(signal) = exit.signal {
        if teardown.restart_prevent_signals.contains(&signal) {
            return None;
        }
        if teardown.restart_force_signals.contains(&signal) {
            return Some(JobReason::RestartForced(signal));
        }
    }
    // The first failure sets the unit's result, so a timeout counts only after a clean exit.
    let applies = if exit.is_clean && times_out {
        policy.restarts_after_timeout()
    } else {
        policy.restarts_after_signal(exit.is_clean)
    };
    if applies { Some(JobReason::RestartPolicy(policy)) } else { None }
}
