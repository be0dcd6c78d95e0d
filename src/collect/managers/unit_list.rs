//! Reads each manager's list of units into the `Host`, and looks up by name the units that are not
//! in the list.
//!
//! A unit's facts are its details that were read on demand, such as its dependencies. They are
//! forgotten when the unit changes, and the `Change` that is given decides which of them go. A
//! unit's members are the processes in its cgroup.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use crate::collect::collector::Collector;
use crate::host::{ActiveState, Change, Fact, LoadState, Manager, State, SubState, Unit, UnitId};
use crate::systemd::{BusError, CALL_TIMEOUT, ChangeSignal};

/// The pause between attempts to reach a manager that is re-executing itself.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// The state that is given to a cgroup for which the manager has no unit.
const UNLISTED_STATE: State = State {
    load: LoadState::NotFound,
    active: ActiveState::Inactive,
    sub: SubState::Dead,
    has_job: false,
};

impl Collector {
    /// Lists the units of PID 1, and of each user's manager that is still connected.
    pub(in crate::collect) fn refresh_managers(&mut self) {
        self.refresh_unit_list(Manager::System);
        let mut user_managers: Vec<Manager> = self.host.managers.keys().copied().collect();
        user_managers.retain(|manager| *manager != Manager::System);
        for manager in user_managers {
            if self.connections.is_up(manager) {
                self.refresh_unit_list(manager);
            } else {
                // The manager is tried again when an analysis next needs it.
                self.host.managers.remove(&manager);
            }
        }
    }

    /// Lists one manager's units, and connects first if need be.
    ///
    /// If PID 1 has answered before and now fails, its old list is kept and marked as stale. Any
    /// other failure leaves only those of the manager's units that have processes.
    pub(in crate::collect) fn refresh_unit_list(&mut self, manager: Manager) {
        let Err(why) = self.list_units_with_retries(manager) else {
            return;
        };
        let host = &mut self.host;
        match host.managers.get_mut(&manager).and_then(Fact::get_mut) {
            Some(info) if manager == Manager::System => {
                info.stale_since.get_or_insert(host.clock.monotonic);
            }
            _ => {
                host.managers.insert(manager, Fact::failed(why));
                host.units.retain(|id, unit| id.manager != manager || !unit.members.is_empty());
            }
        }
    }

    /// Lists the units, and keeps trying across a daemon-reexec. A re-execution ends the old
    /// connection, and for a moment there is no socket to make a new connection to.
    fn list_units_with_retries(&mut self, manager: Manager) -> Result<(), BusError> {
        let deadline = Instant::now() + self.connect_timeout.min(CALL_TIMEOUT);
        let mut has_hung_up = false;
        loop {
            let Err(why) = self.try_list_units(manager) else {
                return Ok(());
            };
            has_hung_up |= why.is_hangup();
            let may_be_reexecuting =
                why.is_hangup() || (has_hung_up && matches!(why, BusError::Io(_)));
            if !may_be_reexecuting || Instant::now() > deadline {
                return Err(why);
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    fn try_list_units(&mut self, manager: Manager) -> Result<(), BusError> {
        if !self.host.machine.runs_systemd {
            return Err(BusError::NoSystemd);
        }
        // A user's manager runs in user@UID.service.
        let service = manager.service().and_then(|service| self.host.unit(&service));
        if manager != Manager::System && service.is_none_or(|service| service.members.is_empty()) {
            self.connections.close(manager);
            return Err(BusError::NotRunning);
        }
        let is_new_connection = !self.connections.is_up(manager);
        if is_new_connection {
            let main_pid = service.and_then(|service| service.run.get()?.main);
            self.connections.connect(manager, main_pid, self.connect_timeout)?;
        }

        let (listed, mut changes, info) = self.connections.call(manager, |systemd| {
            Ok((systemd.list_units()?, systemd.take_changes(), systemd.info.clone()))
        })?;
        if is_new_connection {
            // Signals may have been missed, so nothing that was read earlier can be trusted.
            changes.push(ChangeSignal::Reloaded);
        }
        self.follow_renamed_units(manager, &listed)?;
        self.host.managers.insert(manager, Fact::known(info));
        self.apply_unit_list(manager, listed, &changes);
        Ok(())
    }

    /// Makes the host's units match a manager's list. A unit loses its facts if its state has
    /// changed, or if one of the signals in `changes` concerns it.
    fn apply_unit_list(
        &mut self,
        manager: Manager,
        listed: Vec<(UnitId, Fact<State>)>,
        changes: &[ChangeSignal],
    ) {
        let has_reloaded = changes.contains(&ChangeSignal::Reloaded);
        let mut signalled_names: FxHashSet<&str> = FxHashSet::default();
        for change in changes {
            if let ChangeSignal::UnitChanged { name } = change {
                signalled_names.insert(name);
            }
        }

        // A unit that is no longer listed stays only if its cgroup has processes.
        let listed_ids: FxHashSet<UnitId> = listed.iter().map(|(id, _)| id.clone()).collect();
        let count_before = self.host.units.len();
        self.host.units.retain(|id, unit| {
            id.manager != manager || !unit.members.is_empty() || listed_ids.contains(id)
        });
        let mut has_list_changed = self.host.units.len() != count_before;
        let unlisted: Vec<(UnitId, Fact<State>)> = (self.host.units.keys())
            .filter(|id| id.manager == manager && !listed_ids.contains(id))
            .map(|id| (id.clone(), Fact::known(UNLISTED_STATE)))
            .collect();

        for (id, state) in listed.into_iter().chain(unlisted) {
            let known = self.host.unit(&id).map(|unit| &unit.state).filter(|state| state.is_read());
            has_list_changed |= known.is_none();
            if has_reloaded || known != Some(&state) || signalled_names.contains(id.name()) {
                self.host.unit_mut(&id).state = state;
                self.host.forget_unit_facts(&id, Change::Announced);
                self.changed_units.push(id);
                self.journal_cache.note_unit_change();
            }
        }
        if has_list_changed {
            self.forget_in_all_units(manager, Change::UnitList);
        }
    }

    fn forget_in_all_units(&mut self, manager: Manager, change: Change) {
        for unit in self.host.units.values_mut().filter(|unit| unit.id.manager == manager) {
            Unit::forget(unit, change);
        }
    }

    /// Connects again to each manager that hung up in the middle of a read, and forgets the facts
    /// that have failed so that they are read again. Returns whether any manager had hung up.
    pub fn recover_from_hangups(&mut self) -> bool {
        let managers = self.connections.hung_up_managers();
        for manager in &managers {
            self.refresh_unit_list(*manager);
            self.host.aliases.retain(|_, lookup| lookup.failure().is_none());
            self.forget_in_all_units(*manager, Change::Refresh);
        }
        !managers.is_empty()
    }

    /// Asks the manager which unit a name stands for, and records the answer and that unit's state.
    pub(in crate::collect) fn look_up(&mut self, name: UnitId) {
        let answer = self.connections.call(name.manager, |systemd| systemd.look_up(&name));
        let unit = answer.map(|unit| {
            let (id, state) = unit?;
            self.host.unit_mut(&id).state = Fact::known(state);
            Some(id)
        });
        self.host.aliases.insert(name, unit.into());
    }

    /// Reads every alias of every loaded unit. A snapshot, which is a host saved to a file, needs
    /// them all because it cannot look a name up later.
    pub fn read_aliases(&mut self, manager: Manager) {
        let units: Vec<&UnitId> =
            self.host.units.keys().filter(|id| id.manager == manager).collect();
        let aliases = self.connections.call(manager, |systemd| systemd.aliases(&units));
        for (alias, unit) in aliases.unwrap_or_default() {
            self.host.aliases.insert(alias, Fact::known(Some(unit)));
        }
    }
}
