//! Finds the processes that systemd names as the MainPID or ControlPID of a service.
//!
//! Such a process need not be in its service's cgroup. A PID file can name any process, and a
//! process can be moved. systemd signals it by its PID wherever it lives, so the search covers all
//! services.

use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use super::inquiry::Inquiry;
use super::roles::{MainAndControlIndex, Role};
use crate::host::{Host, MainAndControl, Manager, Pid, Run, UnitId, UnitKind};

impl<'h> Inquiry<'h> {
    /// Returns the unit whose main or control process this is, with the process's role there.
    ///
    /// Only PID 1 and the manager of the process's own cgroup are believed, so a user's manager has
    /// no say about a process in a system unit.
    pub fn unit_with_main_or_control(&self, pid: Pid) -> Option<(&'h UnitId, Role)> {
        let manager = self.host.process(pid)?.unit.manager;
        let in_system = self.service_naming(Manager::System, pid);
        if in_system.is_some() || manager == Manager::System {
            return in_system;
        }
        self.service_naming(manager, pid)
    }

    /// Returns whether the process is PID 1 or a user's service manager. Such a process adopts
    /// those whose parents have exited, and never kills a process merely for being its child.
    pub fn is_service_manager(&self, pid: Pid) -> bool {
        pid == 1
            || self
                .service_naming(Manager::System, pid)
                .is_some_and(|(unit, _)| unit.user_manager().is_some())
    }

    /// Returns the main and control processes of the unit's run that are alive, with their roles.
    pub fn live_main_and_control(
        &self,
        unit: &UnitId,
        run: &Run,
    ) -> impl Iterator<Item = (Pid, Role)> + use<'h> {
        let host = self.host;
        let manager = unit.manager;
        with_roles(run.main_and_control()).filter(move |(pid, _)| is_credible(host, manager, *pid))
    }

    /// Returns the units whose cgroups hold the main or control process of another unit. A unit may
    /// be listed more than once.
    pub fn units_holding_foreign_main_or_control(&self) -> Vec<&'h UnitId> {
        let mut units = Vec::new();
        for manager in self.host.managers.keys() {
            for (pid, (naming_unit, _)) in self.main_and_control_index(*manager).iter() {
                if let Some(process) = self.host.process(*pid)
                    && process.unit != **naming_unit
                {
                    units.push(&process.unit);
                }
            }
        }
        units
    }

    /// Returns the service of this manager that names the process as its MainPID or ControlPID,
    /// with the process's role there.
    fn service_naming(&self, manager: Manager, pid: Pid) -> Option<(&'h UnitId, Role)> {
        let entry = *self.main_and_control_index(manager).get(&pid)?;
        if is_credible(self.host, manager, pid) { Some(entry) } else { None }
    }

    fn main_and_control_index(&self, manager: Manager) -> Rc<MainAndControlIndex<'h>> {
        self.cached(&self.caches.main_and_control, &manager, || build_index(self, manager))
    }
}

/// Indexes the main and control processes of the manager's services that are not down, by PID.
fn build_index<'h>(inquiry: &Inquiry<'h>, manager: Manager) -> MainAndControlIndex<'h> {
    let units = &inquiry.host.units;
    let mut index = MainAndControlIndex::with_capacity_and_hasher(units.len(), FxBuildHasher);
    if inquiry.manager(manager).is_none() {
        return index;
    }
    for (id, unit) in units {
        if id.manager == manager
            && id.kind() == UnitKind::Service
            && inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down())
            && let Some(pids) = inquiry.listed_main_and_control(unit)
        {
            index.extend(with_roles(pids).map(|(pid, role)| (pid, (id, role))));
        }
    }
    index
}

fn with_roles(pids: MainAndControl) -> impl Iterator<Item = (Pid, Role)> {
    let slots = [(pids.main, Role::Main), (pids.control, Role::Control)];
    slots.into_iter().filter_map(|(pid, role)| Some((pid?, role)))
}

/// Returns whether a process that `manager` names as a MainPID or ControlPID is alive and can be
/// that manager's. A user's manager may name only that user's processes, since it can signal no
/// others.
fn is_credible(host: &Host, manager: Manager, pid: Pid) -> bool {
    host.process(pid).is_some_and(|process| {
        process.is_member()
            && (manager == Manager::System
                || process.unit.manager == manager
                || process.stat.get().map(|stat| stat.uid) == manager.uid())
    })
}
