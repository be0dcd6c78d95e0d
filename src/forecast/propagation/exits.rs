//! A unit that loses its main process stops without a job, and so Restart= applies.

use super::consequences::BOUND;
use super::queue::Propagation;
use crate::forecast::affected::{AffectedUnit, JobReason, UnitAtRisk};
use crate::forecast::direct_effects::{DirectEffect, FatalEffect, PossiblyFatalEffect};
use crate::forecast::stop::Ending;
use crate::forecast::transaction::{JobKind, JobRejection, NoJobs};
use crate::host::{Descriptors, Edge, Pid, Signal, StopSettings, Teardown, UnitId, UnitKind};
use crate::query::rescues;
use crate::query::roles::Role;

/// How a main process has ended.
#[derive(Clone, Copy)]
pub(super) struct MainExit {
    pub signal: Option<Signal>,
    pub is_clean: bool,
}

impl Propagation<'_, '_> {
    pub(super) fn crash(&mut self, unit: &UnitId) -> Result<(), NoJobs> {
        let run = self.inquiry.run(unit).ok_or(NoJobs::Unknown)?;
        let main = run.main.filter(|main| self.inquiry.host.process(*main).is_some());
        self.affected.strike(
            main.ok_or(JobRejection::NoMainProcess)?,
            DirectEffect::Kills(FatalEffect::Crash),
        );
        Ok(())
    }

    /// A main process can also die in another unit's cgroup.
    pub(super) fn stop_units_that_lose_their_processes(&mut self) -> bool {
        let (inquiry, count) = (self.inquiry, self.affected.units().len());
        for (unit, pid) in self.bereft_units() {
            let Some(settings) = inquiry.stop_settings(&unit) else {
                continue;
            };
            let exit = self.exit_of(&unit, settings, pid);
            let is_unnoticed = settings.exits_with_cgroup || self.keeper_of(pid).is_some();
            if settings.remain_after_exit && exit.is_clean
                || is_unnoticed && !self.is_emptied(&unit)
                || self.affected.get(&unit).is_some()
            {
                continue;
            }
            self.ends_by_itself(&unit, JobReason::Loses(pid), settings, exit);
        }
        self.affected.units().len() > count
    }

    /// The parent that reaps a main process in systemd's place.
    fn keeper_of(&self, pid: Pid) -> Option<Pid> {
        let parent = self.affected.blow(pid).and(self.inquiry.stat(pid))?.ppid;
        (!self.inquiry.is_service_manager(parent) && !self.affected.dead.contains(&parent))
            .then_some(parent)
    }

    pub(super) fn teardown(&self, unit: &UnitId) -> Teardown {
        self.inquiry.teardown(unit).cloned().unwrap_or_default()
    }

    /// Mirrors `service_sigchld_event`.
    fn exit_of(&self, unit: &UnitId, settings: &StopSettings, pid: Pid) -> MainExit {
        let mut treatments = self.affected.units().iter().flat_map(AffectedUnit::treatments);
        let signal = match (
            self.affected.blow(pid),
            treatments.find(|found| found.pid == pid && found.dies()),
        ) {
            (Some(blow), _) => blow.signal(),
            (None, Some(found)) => match found.ending {
                Ending::Killed(signal) => Some(signal),
                _ => None,
            },
            (None, None) => Some(Signal::KILL),
        };
        let is_forgiven = |signal: Signal| {
            let first_command = || self.inquiry.start(unit)?.exec_start.first();
            self.teardown(unit).success_signals.contains(&signal)
                || first_command().is_some_and(|exec| exec.may_fail)
        };
        let is_clean = signal.is_none_or(|signal| {
            unit.kind() != UnitKind::Service
                || signal.is_clean_exit() && settings.is_daemon()
                || is_forgiven(signal)
        });
        MainExit { signal, is_clean }
    }

    /// Mirrors `service_enter_dead` and `service_shall_restart`.
    pub(super) fn ends_by_itself(
        &mut self,
        unit: &UnitId,
        because: JobReason,
        settings: &StopSettings,
        exit: MainExit,
    ) {
        self.affected.add(self.inquiry, unit, JobKind::Stop, because, false);
        self.affected.edit(unit, |one| one.has_failed = !exit.is_clean);
        self.play_stops();
        let stop = self.affected.get(unit).and_then(|one| one.stop.as_ref());
        let (times_out, is_seen_stopping) =
            stop.map_or((false, true), |stop| (stop.times_out, !stop.timeline.is_empty()));
        let (policy, teardown) = (settings.restart, self.teardown(unit));
        let restarts = match exit.signal {
            Some(signal) if teardown.restart_prevent_signals.contains(&signal) => None,
            Some(signal) if teardown.restart_force_signals.contains(&signal) => {
                Some(JobReason::RestartForced(signal))
            }
            _ if exit.is_clean && times_out => {
                policy.follows_a_timeout().then_some(JobReason::RestartPolicy(policy))
            }
            _ => policy.follows_a_signal(exit.is_clean).then_some(JobReason::RestartPolicy(policy)),
        };
        let is_direct = restarts.is_some() && teardown.restarts_directly;
        // What is bound to it stops at once, and the restart then finds nothing there to restart.
        if is_seen_stopping || !is_direct {
            self.stop_those_bound_to(unit, &BOUND);
        }
        if let Some(because) = restarts {
            let is_called_off = self.is_reached_by_a_stop(unit);
            self.affected.edit(unit, |one| one.races_with_a_stop |= is_called_off);
            self.follow(unit, if is_direct { JobKind::Start } else { JobKind::Restart }, &because);
        }
    }

    /// Whether it depends on a unit that stops, whose job then calls the automatic restart off.
    fn is_reached_by_a_stop(&self, unit: &UnitId) -> bool {
        let mut needed = self
            .inquiry
            .dependencies(unit)
            .into_iter()
            .flat_map(|found| found.any_of(&Edge::PASS_ON_JOBS));
        needed.any(|(_, other)| self.has_stopped(other))
    }

    /// The running units that lose their main process, or their last one if they have none, each with that process.
    fn bereft_units(&self) -> Vec<(UnitId, Pid)> {
        let inquiry = self.inquiry;
        let mut bereft = Vec::new();
        for process in self.affected.dead.iter().filter_map(|pid| inquiry.host.process(*pid)) {
            let home = &process.unit;
            if self.scenario.heeds(home)
                && let Some((led, Role::Main)) = inquiry.led_by(process.pid)
            {
                bereft.push((led, process.pid));
            }
            if self.affected.get(home).is_none()
                && matches!(home.kind(), UnitKind::Service | UnitKind::Scope)
                && self.is_emptied(home)
                && inquiry.run(home).is_some_and(|run| run.main.is_none())
            {
                bereft.push((home, process.pid));
            }
        }
        bereft.retain(|(unit, _)| self.affected.get(unit).is_none() && inquiry.is_running(unit));
        bereft.sort_unstable();
        bereft.into_iter().map(|(unit, pid)| (unit.clone(), pid)).collect()
    }

    fn is_emptied(&self, unit: &UnitId) -> bool {
        self.inquiry.host.members(unit).iter().all(|pid| self.affected.dead.contains(pid))
    }

    /// The unit's processes, and those rescued from it, that use a directory which systemd deletes if the unit stops.
    fn users_of_its_directories(&self, unit: &UnitId) -> Vec<Pid> {
        let inquiry = self.inquiry;
        let Some(settings) = inquiry.stop_settings(unit) else {
            return Vec::new();
        };
        let removed = settings.removed_directories(false);
        if removed.is_empty() && !settings.private_tmp {
            return Vec::new();
        }
        let loses_one = |open: &Descriptors| {
            settings.private_tmp && open.private_tmp.is_some()
                || removed.iter().any(|directory| open.used_under(directory.path()).is_some())
        };
        let mut pids =
            [inquiry.cgroup_members(unit), rescues::rescued_from(inquiry, unit)].concat();
        pids.retain(|pid| inquiry.descriptors(*pid).is_some_and(loses_one));
        pids
    }

    /// The units whose main process may end, or ends where only its parent notices.
    pub(super) fn threats_of_exits(&self) -> Vec<UnitAtRisk> {
        let inquiry = self.inquiry;
        let threat = |(pid, impact): (&Pid, &DirectEffect)| {
            let because = match impact {
                DirectEffect::Kills(_) => JobReason::KeeperDecides(self.keeper_of(*pid)?),
                DirectEffect::MayKill(
                    PossiblyFatalEffect::MayBeReplaced | PossiblyFatalEffect::LosesItsTerminal,
                )
                | DirectEffect::Harmless(_) => {
                    return None;
                }
                DirectEffect::MayKill(_) => JobReason::MayLose(*pid),
            };
            let home = &inquiry.host.process(*pid)?.unit;
            let unit = match inquiry.led_by(*pid) {
                Some((led, Role::Main)) => led,
                _ if home.kind() == UnitKind::Service && inquiry.role(*pid) == Role::Member => home,
                _ => return None,
            };
            if self.affected.get(unit).is_some() {
                return None;
            }
            let is_swept = self.scenario.what_if.kill_mode_of(inquiry, unit)?.reaches_the_cgroup();
            let mut pids = match because {
                _ if is_swept => inquiry.cgroup_members(unit),
                JobReason::KeeperDecides(keeper) => vec![keeper],
                _ => vec![*pid],
            };
            pids.extend(self.users_of_its_directories(unit));
            Some(UnitAtRisk { unit: unit.clone(), because, pids })
        };
        self.affected.direct_effects.iter().filter_map(threat).collect()
    }
}
