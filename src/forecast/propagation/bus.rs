//! When a message bus stops, systemd ends the services that hold a name on it, and its other clients are cut off.

use super::exits::MainExit;
use super::queue::Propagation;
use crate::forecast::affected::{JobReason, UnitAtRisk};
use crate::host::{Behaviour, ServiceType, StopSettings, UnitId, UnitKind};
use crate::query::roles::Role;

impl<'h> Propagation<'_, 'h> {
    /// Each with its socket.
    fn stopping_buses(&self) -> Vec<(UnitId, String)> {
        let buses = self
            .affected
            .stopping(self.scenario)
            .filter_map(|one| Some((one.unit.clone(), one.unit.runs_bus()?)));
        buses.filter(|(bus, _)| self.inquiry.is_running(bus)).collect()
    }

    fn name_holders(&self, bus: &UnitId) -> Vec<(&'h UnitId, &'h StopSettings)> {
        let inquiry = self.inquiry;
        let services = inquiry.host.sorted_units().into_iter().filter(|unit| {
            unit.id.manager == bus.manager
                && unit.id.kind() == UnitKind::Service
                && inquiry.listed_state(unit).is_some_and(|state| state.active.is_up())
                && self.affected.get(&unit.id).is_none_or(|one| !one.stops())
        });
        let with_settings =
            services.filter_map(|unit| Some((&unit.id, inquiry.stop_settings(&unit.id)?)));
        with_settings
            .filter(|(_, settings)| {
                settings.service_type == Some(ServiceType::Dbus) && !settings.remain_after_exit
            })
            .collect()
    }

    fn forgives(&self, bus: &UnitId) -> bool {
        self.inquiry.behaviour(bus.manager).is_some_and(Behaviour::forgives_a_lost_bus)
    }

    pub(super) fn stop_what_loses_its_bus_name(&mut self) -> bool {
        let mut has_changed = false;
        for (bus, _) in self
            .stopping_buses()
            .into_iter()
            .filter(|(bus, _)| !self.forgives(bus))
            .collect::<Vec<_>>()
        {
            for (unit, settings) in self.name_holders(&bus) {
                self.ends_by_itself(
                    unit,
                    JobReason::LosesBusName(bus.clone()),
                    settings,
                    MainExit { signal: None, is_clean: true },
                );
                has_changed = true;
            }
        }
        has_changed
    }

    /// Many clients exit when the bus goes, and few connect again. The service managers do.
    pub(super) fn threats_of_buses(&self) -> Vec<UnitAtRisk> {
        let (inquiry, mut threats) = (self.inquiry, Vec::new());
        for (bus, socket) in self.stopping_buses() {
            threats.extend(self.name_holders(&bus).into_iter().map(|(unit, _)| UnitAtRisk {
                unit: unit.clone(),
                because: JobReason::LosesBusName(bus.clone()),
                pids: inquiry.cgroup_members(unit),
            }));
            for pid in inquiry.holders().bus_clients.iter().copied() {
                let is_client = inquiry
                    .descriptors(pid)
                    .is_some_and(|open| open.buses.iter().any(|path| path.keyword() == socket));
                let Some(process) = inquiry.host.process(pid).filter(|_| {
                    is_client
                        && !inquiry.is_service_manager(pid)
                        && Some(pid) != inquiry.host.machine.caller
                }) else {
                    continue;
                };
                let is_main = self.scenario.ask_about(inquiry, &process.unit, || inquiry.role(pid))
                    == Role::Main;
                threats.push(UnitAtRisk {
                    unit: process.unit.clone(),
                    because: JobReason::LosesBus(bus.clone()),
                    pids: if is_main { inquiry.cgroup_members(&process.unit) } else { vec![pid] },
                });
            }
        }
        threats
    }
}
