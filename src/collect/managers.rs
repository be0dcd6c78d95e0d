//! Each manager's list of units, and what its signals make stale.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::Collector;
use crate::host::{ActiveState, Change, Fact, LoadState, Manager, State, SubState, Unit, UnitId};
use crate::systemd::{ANSWER_DEADLINE, BusError, JobOrUnitSignal, Systemd};

impl Collector {
    pub(super) fn refresh_managers(&mut self) {
        self.list_units(Manager::System);
        let users: Vec<Manager> = self
            .host
            .managers
            .keys()
            .copied()
            .filter(|manager| *manager != Manager::System)
            .collect();
        for manager in users {
            if self.connections.get(manager).is_ok() {
                self.list_units(manager);
            } else {
                // It is tried again when an analysis next needs it.
                self.host.managers.remove(&manager);
            }
        }
    }

    pub(super) fn list_units(&mut self, manager: Manager) {
        let Err(why) = self.list_across_a_reexec(manager) else {
            return;
        };
        let now = self.host.clock.monotonic;
        match self.host.managers.get_mut(&manager).and_then(Fact::get_mut) {
            Some(info) if manager == Manager::System => {
                info.stale_since.get_or_insert(now);
            }
            _ => {
                self.host.managers.insert(manager, Fact::failed(why));
                self.host
                    .units
                    .retain(|id, unit| id.manager != manager || !unit.members.is_empty());
            }
        }
    }

    /// A daemon-reexec ends the old connection, and for a moment there is no socket to make a new one to.
    fn list_across_a_reexec(&mut self, manager: Manager) -> Result<(), BusError> {
        const RETRY_EVERY: Duration = Duration::from_millis(20);
        let until = Instant::now() + self.timeout.min(ANSWER_DEADLINE);
        let mut has_hung_up = false;
        loop {
            let Err(why) = self.try_to_list(manager) else {
                return Ok(());
            };
            has_hung_up |= why.is_a_hangup();
            let may_be_between_runs =
                why.is_a_hangup() || has_hung_up && matches!(why, BusError::Io(_));
            if !may_be_between_runs || Instant::now() > until {
                return Err(why);
            }
            std::thread::sleep(RETRY_EVERY);
        }
    }

    /// Connects again to each manager that hung up in the middle of a read, and drops what then failed.
    pub fn recover_from_hangups(&mut self) -> bool {
        let managers = self.connections.hung_up();
        for manager in managers.iter().copied() {
            self.list_units(manager);
            self.host.aliases.retain(|_, found| found.failure().is_none());
            for unit in self.host.units.values_mut().filter(|unit| unit.id.manager == manager) {
                Unit::forget(unit, Change::Refresh);
            }
        }
        !managers.is_empty()
    }

    fn try_to_list(&mut self, manager: Manager) -> Result<(), BusError> {
        if !self.host.machine.runs_systemd {
            return Err(BusError::NoSystemd);
        }
        let service = manager.service().and_then(|service| self.host.unit(&service));
        let main = service.and_then(|service| service.run.get()?.main);
        if manager != Manager::System && service.is_none_or(|service| service.members.is_empty()) {
            self.connections.forget(manager);
            return Err(BusError::NotRunning);
        }
        let is_new = self.connections.connect(manager, main, self.timeout)?;
        let (listed, notices, info) = self.connections.call(manager, |systemd: &mut Systemd| {
            Ok((systemd.list_units()?, systemd.take_notices(), systemd.info.clone()))
        })?;
        self.follow_renamed_units(manager, &listed)?;
        self.host.managers.insert(manager, Fact::known(info));
        self.take_in(
            manager,
            listed,
            &notices,
            is_new || notices.contains(&JobOrUnitSignal::Reloaded),
        );
        Ok(())
    }

    fn take_in(
        &mut self,
        manager: Manager,
        listed: Vec<(UnitId, Fact<State>)>,
        notices: &[JobOrUnitSignal],
        all_changed: bool,
    ) {
        let announced: FxHashSet<&str> = notices
            .iter()
            .filter_map(|notice| {
                if let JobOrUnitSignal::UnitChanged { name } = notice {
                    Some(name.as_str())
                } else {
                    None
                }
            })
            .collect();
        let names: FxHashSet<UnitId> = listed.iter().map(|(id, _)| id.clone()).collect();
        let count = self.host.units.len();
        self.host.units.retain(|id, unit| {
            id.manager != manager || !unit.members.is_empty() || names.contains(id)
        });
        let mut set_changed = self.host.units.len() != count;
        // A cgroup whose unit the manager does not have.
        let unlisted = self
            .host
            .units
            .keys()
            .filter(|id| id.manager == manager && !names.contains(id))
            .cloned();
        let foreign = State {
            load: LoadState::NotFound,
            active: ActiveState::Inactive,
            sub: SubState::Dead,
            has_job: false,
        };
        let unlisted: Vec<(UnitId, Fact<State>)> =
            unlisted.map(|id| (id, Fact::known(foreign.clone()))).collect();
        for (id, state) in listed.into_iter().chain(unlisted) {
            let before =
                self.host.unit(&id).map(|unit| &unit.state).filter(|state| state.is_read());
            set_changed |= before.is_none();
            if all_changed || before != Some(&state) || announced.contains(id.name()) {
                self.host.unit_mut(&id).state = state;
                self.host.forget(&id, Change::Announced);
                self.changed.push(id);
                self.journal.unit_changed_at = Some(Instant::now());
            }
        }
        if set_changed {
            for unit in self.host.units.values_mut().filter(|unit| unit.id.manager == manager) {
                Unit::forget(unit, Change::UnitList);
            }
        }
    }

    pub(super) fn look_up(&mut self, name: UnitId) {
        let found =
            self.connections.call(name.manager, |systemd| systemd.look_up(&name)).map(|found| {
                let (id, state) = found?;
                self.host.unit_mut(&id).state = Fact::known(state);
                Some(id)
            });
        self.host.aliases.insert(name, found.into());
    }

    /// Reads every alias of every loaded unit.
    pub fn list_aliases(&mut self, manager: Manager) {
        let units: Vec<&UnitId> =
            self.host.units.keys().filter(|id| id.manager == manager).collect();
        let aliases =
            self.connections.call(manager, |systemd| systemd.aliases(&units)).unwrap_or_default();
        self.host
            .aliases
            .extend(aliases.into_iter().map(|(alias, unit)| (alias, Fact::known(Some(unit)))));
    }
}
