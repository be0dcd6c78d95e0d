//! Small questions about units that many features share: which units there are, whether one runs,
//! what it contains and what starts it.

use rustc_hash::FxHashMap;

use super::inquiry::Inquiry;
use crate::host::{
    ActiveState, Edge, JournalTopic, KillMode, Manager, Pid, SubState, Unit, UnitId, UnitKind,
};

impl<'h> Inquiry<'h> {
    /// Returns every loaded service and scope, and any other unit that holds processes. They are in
    /// the order in which reports list them.
    pub fn listed_units(&self) -> Vec<&'h UnitId> {
        // Asking for a manager has its units listed. If PID 1 does not answer, the result is
        // incomplete.
        self.manager(Manager::System);
        self.prefetch_user_managers();
        let units = self.host.sorted_units().into_iter();
        units.filter(|unit| is_worth_listing(unit)).map(|unit| &unit.id).collect()
    }

    /// Asks for each running user's manager, so that its units are listed when the analysis runs
    /// again.
    pub fn prefetch_user_managers(&self) {
        let mut managers: Vec<Manager> = (self.host.units.values())
            .filter(|unit| !unit.members.is_empty())
            .filter_map(|unit| unit.id.user_manager())
            .collect();
        managers.sort_unstable();
        for manager in managers {
            // A manager that does not answer leaves the result complete. If one of its units
            // matters, asking about that unit makes the result incomplete.
            self.ignoring_gaps(|| self.manager(manager));
        }
    }

    /// Returns the manager's active units of one kind, sorted.
    pub fn active_units(&self, manager: Manager, kind: UnitKind) -> Vec<&'h UnitId> {
        let mut units: Vec<&UnitId> = (self.host.units.values())
            .filter(|unit| unit.id.manager == manager && unit.id.kind() == kind)
            .filter(|unit| self.listed_state(unit).is_some_and(|state| state.active.is_up()))
            .map(|unit| &unit.id)
            .collect();
        units.sort_unstable();
        units
    }

    /// Returns whether the unit has been started and has not yet fully stopped. An unknown state
    /// gives `false`.
    pub fn is_running(&self, unit: &UnitId) -> bool {
        self.state(unit).is_some_and(|state| !state.has_stopped())
    }

    /// Returns whether any of the manager's units is in the `failed` state.
    pub fn has_failed_units(&self, manager: Manager) -> bool {
        *self.cached(&self.caches.has_failed_units, &manager, || {
            let units = self.host.units.values().filter(|unit| unit.id.manager == manager);
            units
                .filter_map(|unit| unit.state.get())
                .any(|state| state.active == ActiveState::Failed)
        })
    }

    /// Returns the unit's processes, sorted. For `user@UID.service` they include the processes of
    /// all of that user's units, which lie below its cgroup.
    pub fn cgroup_members(&self, unit: &UnitId) -> Vec<Pid> {
        let mut pids = self.host.members(unit).to_vec();
        if let Some(manager) = unit.user_manager() {
            let user_units = self.host.units.values().filter(|unit| unit.id.manager == manager);
            pids.extend(user_units.flat_map(|unit| &unit.members));
            pids.sort_unstable();
        }
        pids
    }

    /// Returns the active timers, paths and sockets that start this unit, sorted.
    pub fn triggers_of(&self, unit: &UnitId) -> Vec<&'h UnitId> {
        let manager = unit.manager;
        let index = self.cached(&self.caches.triggers, &manager, || index_triggers(self, manager));
        index.get(unit).cloned().unwrap_or_default()
    }
}

/// Returns whether the unit holds processes, or is a service or scope that may really exist.
/// systemd also lists names that other units merely refer to.
fn is_worth_listing(unit: &Unit) -> bool {
    let may_exist = match unit.state.outcome() {
        Some(Ok(state)) => state.is_loaded() || state.active != ActiveState::Inactive,
        Some(Err(_)) => true,
        None => false,
    };
    !unit.members.is_empty()
        || (may_exist && matches!(unit.id.kind(), UnitKind::Service | UnitKind::Scope))
}

/// Returns the manager's active timers, paths and sockets by the unit that they start.
fn index_triggers<'h>(
    inquiry: &Inquiry<'h>,
    manager: Manager,
) -> FxHashMap<&'h UnitId, Vec<&'h UnitId>> {
    let mut index: FxHashMap<&UnitId, Vec<&UnitId>> = FxHashMap::default();
    for unit in inquiry.host.units.values() {
        if unit.id.manager == manager
            && unit.id.kind().is_trigger()
            && let Some(state) = inquiry.listed_state(unit)
            && state.active.is_up()
            // An elapsed timer is still active, but has nothing left to start.
            && state.sub != SubState::Elapsed
            && let Some(trigger) = inquiry.trigger(&unit.id)
        {
            for started in &trigger.starts {
                index.entry(started).or_default().push(&unit.id);
            }
        }
    }
    for triggers in index.values_mut() {
        triggers.sort_unstable();
    }
    index
}

/// Returns the KillMode that systemd has loaded, which may differ from the unit file. `None` means
/// that it is unknown, or that this kind of unit has none.
pub fn loaded_kill_mode(inquiry: &Inquiry, unit: &UnitId) -> Option<KillMode> {
    if unit.kind().has_kill_mode() { inquiry.run(unit)?.kill_mode } else { None }
}

/// Returns when a daemon-reload left this active socket without a descriptor for one of its
/// addresses, in microseconds on the monotonic clock. `None` means that no such thing is known to
/// have happened since the socket was started.
///
/// The journal shows this with a line that says the unit is not "functional" until restarted.
pub fn socket_closed_at(inquiry: &Inquiry, socket: &UnitId) -> Option<u64> {
    if !inquiry.state(socket)?.active.is_up() {
        return None;
    }
    let entries = inquiry
        .ignoring_gaps(|| inquiry.journal_entries(JournalTopic::ManagerWarnings(socket.manager)));
    let warning = entries.iter().rfind(|entry| {
        entry.field("CODE_FUNC") == Some("socket_coldplug")
            && entry.is_about(socket)
            && entry.text().contains("functional")
    })?;
    let closed_at = warning.monotonic?;
    if inquiry.history(socket)?.became_active_at < closed_at { Some(closed_at) } else { None }
}

/// Returns the unit, followed by all units below it: those in a slice, and those of a user's
/// manager that have processes.
pub fn units_within(inquiry: &Inquiry, unit: &UnitId) -> Vec<UnitId> {
    let mut units = vec![unit.clone()];
    let mut next = 0;
    while let Some(outer) = units.get(next) {
        let mut inner = units_directly_within(inquiry, outer);
        inner.retain(|unit| !units.contains(unit));
        units.extend(inner.into_iter().cloned());
        next += 1;
    }
    units
}

fn units_directly_within<'h>(inquiry: &Inquiry<'h>, outer: &UnitId) -> Vec<&'h UnitId> {
    if let Some(manager) = outer.user_manager() {
        let units = inquiry.host.sorted_units().into_iter();
        units
            .filter(|unit| unit.id.manager == manager && !unit.members.is_empty())
            .map(|unit| &unit.id)
            .collect()
    } else if outer.kind() == UnitKind::Slice
        && let Some(dependencies) = inquiry.dependencies(outer)
    {
        // systemd makes every unit require the slice that it is in.
        dependencies.units(Edge::RequiredBy).collect()
    } else {
        Vec::new()
    }
}
