//! Finds the *leaders* of units: the processes that systemd names as a MainPID or ControlPID.
//!
//! A leader need not be in its unit's cgroup. A PID file can name any process, and a process can be
//! moved. systemd signals a leader by its PID wherever it lives, so the search covers all services.

use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use super::inquiry::Inquiry;
use super::roles::{LeaderIndex, Role};
use crate::host::{Host, Leaders, Manager, Pid, Run, UnitId, UnitKind};

impl<'h> Inquiry<'h> {
    /// Returns the unit whose main or control process this is, with the process's role there.
    ///
    /// Only PID 1 and the manager of the process's own cgroup are believed, so a user's manager has
    /// no say about a process in a system unit.
    pub fn unit_led_by(&self, pid: Pid) -> Option<(&'h UnitId, Role)> {
        let manager = self.host.process(pid)?.unit.manager;
        let in_system = self.find_leader(Manager::System, pid);
        if in_system.is_some() || manager == Manager::System {
            return in_system;
        }
        self.find_leader(manager, pid)
    }

    /// Returns whether the process is PID 1 or a user's service manager. Such a process adopts
    /// orphans, and never kills a process merely for being its child.
    pub fn is_service_manager(&self, pid: Pid) -> bool {
        pid == 1
            || self
                .find_leader(Manager::System, pid)
                .is_some_and(|(unit, _)| unit.user_manager().is_some())
    }

    /// Returns the main and control processes of the unit's run that are alive, with their roles.
    pub fn live_leaders(
        &self,
        unit: &UnitId,
        run: &Run,
    ) -> impl Iterator<Item = (Pid, Role)> + use<'h> {
        let host = self.host;
        let manager = unit.manager;
        with_roles(run.leaders()).filter(move |(pid, _)| is_credible_leader(host, manager, *pid))
    }

    /// Returns the units whose cgroups hold the main or control process of another unit. A unit may
    /// be listed more than once.
    pub fn units_holding_foreign_leaders(&self) -> Vec<&'h UnitId> {
        let mut units = Vec::new();
        for manager in self.host.managers.keys() {
            for (pid, (led_unit, _)) in self.leader_index(*manager).iter() {
                if let Some(process) = self.host.process(*pid)
                    && process.unit != **led_unit
                {
                    units.push(&process.unit);
                }
            }
        }
        units
    }

    /// Returns the service of this manager that the process leads, with the process's role there.
    fn find_leader(&self, manager: Manager, pid: Pid) -> Option<(&'h UnitId, Role)> {
        let leader = *self.leader_index(manager).get(&pid)?;
        if is_credible_leader(self.host, manager, pid) { Some(leader) } else { None }
    }

    fn leader_index(&self, manager: Manager) -> Rc<LeaderIndex<'h>> {
        self.cached(&self.caches.leaders, &manager, || index_leaders(self, manager))
    }
}

fn index_leaders<'h>(inquiry: &Inquiry<'h>, manager: Manager) -> LeaderIndex<'h> {
    let units = &inquiry.host.units;
    let mut index = LeaderIndex::with_capacity_and_hasher(units.len(), FxBuildHasher);
    if inquiry.manager(manager).is_none() {
        return index;
    }
    for (id, unit) in units {
        if id.manager == manager
            && id.kind() == UnitKind::Service
            && inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down())
            && let Some(leaders) = inquiry.listed_leaders(unit)
        {
            index.extend(with_roles(leaders).map(|(pid, role)| (pid, (id, role))));
        }
    }
    index
}

fn with_roles(leaders: Leaders) -> impl Iterator<Item = (Pid, Role)> {
    let slots = [(leaders.main, Role::Main), (leaders.control, Role::Control)];
    slots.into_iter().filter_map(|(pid, role)| Some((pid?, role)))
}

/// Returns whether a process that `manager` names as a leader is alive and can be that manager's. A
/// user's manager may name only that user's processes, since it can signal no others.
fn is_credible_leader(host: &Host, manager: Manager, pid: Pid) -> bool {
    host.process(pid).is_some_and(|process| {
        process.is_member()
            && (manager == Manager::System
                || process.unit.manager == manager
                || process.stat.get().map(|stat| stat.uid) == manager.uid())
    })
}
