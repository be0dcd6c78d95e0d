//! What follows when a simulated event stops a D-Bus message bus.
//!
//! systemd ends the Type=dbus services that hold a name on the bus. The other clients lose their
//! connection, which puts their units "at risk": they may stop, but that is not certain.

use super::exits::MainExit;
use super::jobs::Propagation;
use crate::forecast::affected::{JobReason, UnitAtRisk};
use crate::host::{Behaviour, Pid, ServiceType, StopSettings, UnitId, UnitKind};
use crate::query::roles::Role;

/// A running message bus that the events stop or restart.
struct StoppingBus {
    unit: UnitId,
    /// The path of the socket that its clients connect to.
    socket: String,
}

impl<'h> Propagation<'_, 'h> {
    /// Stops the Type=dbus services of each stopping bus, unless this version of systemd lets them
    /// take their names again. Returns whether any stops.
    pub(super) fn stop_bus_name_holders(&mut self) -> bool {
        let mut buses = self.stopping_buses();
        buses.retain(|bus| {
            !self.inquiry.behaviour(bus.unit.manager).is_some_and(Behaviour::tolerates_bus_restart)
        });
        let mut has_changed = false;
        for bus in buses {
            for (unit, settings) in self.name_holders(&bus.unit) {
                let reason = JobReason::LosesBusName(bus.unit.clone());
                // systemd treats the loss of the name like a clean exit, so Restart= applies.
                self.end_run(unit, reason, settings, MainExit { signal: None, is_clean: true });
                has_changed = true;
            }
        }
        has_changed
    }

    /// Returns the units of the remaining name holders and clients of each stopping bus. Many
    /// clients exit when the bus goes, and few connect again.
    pub(super) fn units_at_risk_from_buses(&self) -> Vec<UnitAtRisk> {
        let mut at_risk = Vec::new();
        for bus in self.stopping_buses() {
            for (unit, _) in self.name_holders(&bus.unit) {
                at_risk.push(UnitAtRisk {
                    unit: unit.clone(),
                    reason: JobReason::LosesBusName(bus.unit.clone()),
                    pids: self.inquiry.cgroup_members(unit),
                });
            }
            for pid in &self.inquiry.holders().bus_clients {
                at_risk.extend(self.client_at_risk(&bus, *pid));
            }
        }
        at_risk
    }

    /// Returns the process's unit, if the process is a client of the bus. A main process puts its
    /// whole unit at risk, and any other process only itself.
    fn client_at_risk(&self, bus: &StoppingBus, pid: Pid) -> Option<UnitAtRisk> {
        let inquiry = self.inquiry;
        let is_client =
            inquiry.descriptors(pid)?.buses.iter().any(|path| path.as_str() == bus.socket);
        let unit = &inquiry.host.process(pid)?.unit;
        // A service manager connects again, and the running unitscope process is not reported.
        if !is_client
            || inquiry.is_service_manager(pid)
            || Some(pid) == inquiry.host.machine.own_pid
        {
            return None;
        }
        let role = self.scenario.ignoring_gaps_if_untrusted(inquiry, unit, || inquiry.role(pid));
        Some(UnitAtRisk {
            unit: unit.clone(),
            reason: JobReason::LosesBus(bus.unit.clone()),
            pids: if role == Role::Main { inquiry.cgroup_members(unit) } else { vec![pid] },
        })
    }

    fn stopping_buses(&self) -> Vec<StoppingBus> {
        let mut buses = Vec::new();
        for entry in self.affected.stopping(self.scenario) {
            if let Some(socket) = entry.unit.bus_socket()
                && self.inquiry.is_running(&entry.unit)
            {
                buses.push(StoppingBus { unit: entry.unit.clone(), socket });
            }
        }
        buses
    }

    /// Returns the Type=dbus services of the bus's manager that are up, are not stopping yet, and
    /// would not stay active through RemainAfterExit=.
    fn name_holders(&self, bus: &UnitId) -> Vec<(&'h UnitId, &'h StopSettings)> {
        let inquiry = self.inquiry;
        let mut holders = Vec::new();
        for unit in inquiry.host.sorted_units() {
            if unit.id.manager == bus.manager
                && unit.id.kind() == UnitKind::Service
                && inquiry.listed_state(unit).is_some_and(|state| state.active.is_up())
                && !self.affected.stops(&unit.id)
                && let Some(settings) = inquiry.stop_settings(&unit.id)
                && settings.service_type == Some(ServiceType::Dbus)
                && !settings.remain_after_exit
            {
                holders.push((&unit.id, settings));
            }
        }
        holders
    }
}
