//! What the simulated events do to containers, whose processes are in no cgroup of the units that
//! run them. A unit reaches a container through its commands, or by being Docker's daemon.

use super::jobs::Propagation;
use crate::forecast::affected::AffectedUnit;
use crate::forecast::direct_effects::{
    DirectEffect, FatalEffect, HarmlessEffect, PossiblyFatalEffect,
};
use crate::host::{Container, Dockerd, Exec, UnitId, UnitKind};
use crate::query::containers::{self, CommandReach};

/// A stopping service that has to do with containers.
struct ContainerUnit {
    unit: UnitId,
    /// The commands that this stop runs.
    commands: Vec<Exec>,
}

impl Propagation<'_, '_> {
    /// Records the effects on the processes of each container that the stops reach. Returns whether
    /// any effect is new.
    pub(super) fn stop_containers(&mut self) -> bool {
        let inquiry = self.inquiry;
        let stopping = self.affected.stopping(self.scenario);
        let units: Vec<ContainerUnit> = stopping.filter_map(|it| self.container_unit(it)).collect();
        let dockerds = inquiry.host.dockerds();
        if units.is_empty() && !dockerds.iter().any(|pid| self.affected.dead.contains(pid)) {
            return false;
        }

        let mut has_changed = false;
        for container in inquiry.containers() {
            // A unit that requires Docker stops before it, so that unit's effect comes first.
            let mut effects: Vec<DirectEffect> =
                units.iter().filter_map(|unit| self.effect_of_unit(unit, container)).collect();
            effects.extend(
                container.dockerd.as_ref().and_then(|dockerd| self.effect_of_dockerd(dockerd)),
            );
            for effect in effects {
                for pid in containers::processes(inquiry, container) {
                    // A monitor that systemd itself kills ends for that reason.
                    if !self.affected.dead.contains(&pid) {
                        has_changed |= self.affected.add_direct_effect(pid, effect.clone());
                    }
                }
            }
        }
        has_changed
    }

    fn container_unit(&self, entry: &AffectedUnit) -> Option<ContainerUnit> {
        let Self { inquiry, .. } = *self;
        let unit = &entry.unit;
        if unit.kind() != UnitKind::Service || !inquiry.is_running(unit) {
            return None;
        }
        let settings = inquiry.stop_settings(unit)?;
        let exec_stop = settings.exec_stop.iter().filter(|_| !entry.has_failed);
        let commands: Vec<Exec> = exec_stop.chain(&settings.exec_stop_post).cloned().collect();
        if containers::uses_client(inquiry, unit, &commands) {
            Some(ContainerUnit { unit: unit.clone(), commands })
        } else {
            None
        }
    }

    fn effect_of_unit(
        &self,
        stopping: &ContainerUnit,
        container: &Container,
    ) -> Option<DirectEffect> {
        let ContainerUnit { unit, commands } = stopping;
        Some(match containers::reach_of_stop(self.inquiry, unit, commands, container) {
            CommandReach::Named => DirectEffect::Kills(FatalEffect::ContainerStopped),
            _ if containers::is_attached_to(self.inquiry, unit, container) => {
                DirectEffect::MayKill(PossiblyFatalEffect::AttachedUnitStops(unit.clone()))
            }
            CommandReach::NamedInScript => {
                DirectEffect::MayKill(PossiblyFatalEffect::NamedInStopScript(unit.clone()))
            }
            CommandReach::Perhaps => {
                DirectEffect::MayKill(PossiblyFatalEffect::ContainerMayBeStopped(unit.clone()))
            }
            CommandReach::Nothing => return None,
        })
    }

    /// Returns what becomes of a container if its Docker daemon ends. Without live-restore, a
    /// daemon stops its containers on the way out. After a crash, the next daemon does so.
    fn effect_of_dockerd(&self, dockerd: &Dockerd) -> Option<DirectEffect> {
        let inquiry = self.inquiry;
        if !self.affected.dead.contains(&dockerd.pid) {
            return None;
        }
        let unit = &inquiry.host.process(dockerd.pid)?.unit;
        let has_crashed = self.affected.fatal_effect(dockerd.pid).is_some();
        Some(match dockerd.has_live_restore {
            Some(true) if self.has_loaded_its_settings(unit, dockerd) => {
                DirectEffect::Harmless(HarmlessEffect::LiveRestore)
            }
            Some(true) | None => DirectEffect::MayKill(PossiblyFatalEffect::LiveRestoreUnknown),
            Some(false)
                if has_crashed
                    && !self.affected.get(unit).is_some_and(AffectedUnit::is_started) =>
            {
                DirectEffect::MayKill(PossiblyFatalEffect::NextDockerd)
            }
            Some(false) => DirectEffect::Kills(FatalEffect::DockerdEnds),
        })
    }

    /// Returns whether the daemon's unit has been started or reloaded since daemon.json changed.
    fn has_loaded_its_settings(&self, unit: &UnitId, dockerd: &Dockerd) -> bool {
        dockerd.configured_at.is_none_or(|configured_at| {
            let history = self.inquiry.history(unit);
            history
                .is_some_and(|it| configured_at <= self.inquiry.host.clock.to_real(it.changed_at))
        })
    }
}
