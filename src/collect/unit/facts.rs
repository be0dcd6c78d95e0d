//! Reads one kind of fact for a batch of units, and stores it in the `Host`. A fact is a detail
//! that is read only on demand, such as a unit's dependencies, and it holds either the value or why
//! the read failed.
//!
//! Most facts are just D-Bus properties (`store`). Some are completed from the file system
//! (`store_completed`), with a `Behaviour` that says what differs between versions of systemd.

use super::files::read_unit_files;
use super::setup::complete_setups;
use super::start::{complete_starts, test_path_watches};
use crate::collect::collector::Collector;
use crate::collect::process::scan::rescan;
use crate::host::{Behaviour, Fact, Manager, Pid, Unit, UnitFact, UnitId};
use crate::systemd::{BusError, FromProperties, Systemd};

/// A fact for each unit of a batch, or the error that has failed the whole batch.
type CompletedFacts<T> = Result<Vec<Fact<T>>, BusError>;

impl Collector {
    /// Reads a fact for each of these units, which all belong to `manager`.
    pub(in crate::collect) fn read_unit_fact(
        &mut self,
        manager: Manager,
        fact: UnitFact,
        ids: &[UnitId],
    ) {
        match fact {
            UnitFact::Run => {
                self.store(manager, ids, |unit| &mut unit.run);
                self.rescan_restarted_units(ids);
            }
            UnitFact::MainAndControl => {
                // The fact `run` includes the main and control PIDs, so a unit whose run has just
                // been read is not asked again.
                let mut ids = ids.to_vec();
                ids.retain(|id| self.host.unit(id).is_some_and(|unit| !unit.run.is_read()));
                self.store(manager, &ids, |unit| &mut unit.main_and_control);
                self.rescan_restarted_units(&ids);
            }
            UnitFact::StopSettings => self.store(manager, ids, |unit| &mut unit.stop_settings),
            UnitFact::Dependencies => self.store(manager, ids, |unit| &mut unit.dependencies),
            UnitFact::History => self.store(manager, ids, |unit| &mut unit.history),
            UnitFact::RestartCount => self.store(manager, ids, |unit| &mut unit.restart_count),
            UnitFact::Limits => self.store(manager, ids, |unit| &mut unit.limits),
            UnitFact::Enabled => self.store(manager, ids, |unit| &mut unit.enabled),
            UnitFact::Teardown => self.store(manager, ids, |unit| &mut unit.teardown),
            UnitFact::ReloadSettings => self.store(manager, ids, |unit| &mut unit.reload_settings),
            UnitFact::Trigger => {
                self.store_completed(manager, ids, test_path_watches, |unit| &mut unit.trigger);
            }
            UnitFact::StartSettings => self.store_completed(
                manager,
                ids,
                |systemd, behaviour, declared| complete_starts(systemd, behaviour, &declared),
                |unit| &mut unit.start_settings,
            ),
            UnitFact::Setup => self.store_completed(
                manager,
                ids,
                |systemd, _, declared| complete_setups(systemd, &declared),
                |unit| &mut unit.setup,
            ),
            UnitFact::Files => self.store_completed(
                manager,
                ids,
                |systemd, behaviour, loaded| read_unit_files(systemd, behaviour, ids, &loaded),
                |unit| &mut unit.files,
            ),
            UnitFact::FileTexts => self.read_file_texts(ids),
            UnitFact::RecentStarts => self.count_recent_starts(manager, ids),
            // This is whether a unit from `unitscope protect` still has a working binary to run.
            UnitFact::Rescuer => self.check_companion_programs(ids),
            UnitFact::Job => self.read_jobs(manager, ids),
        }
    }

    /// Reads a fact that consists only of properties, and stores it in `field` of each unit.
    fn store<T: FromProperties>(
        &mut self,
        manager: Manager,
        ids: &[UnitId],
        field: fn(&mut Unit) -> &mut Fact<T>,
    ) {
        self.store_completed(manager, ids, |_, _, facts| Ok(facts), field);
    }

    /// Reads each unit's properties as a `P`, lets `complete` turn those into the facts with
    /// whatever else the host has to say, and stores the facts in `field`.
    fn store_completed<P: FromProperties, T>(
        &mut self,
        manager: Manager,
        ids: &[UnitId],
        complete: impl FnOnce(&mut Systemd, Behaviour, Vec<Fact<P>>) -> CompletedFacts<T>,
        field: fn(&mut Unit) -> &mut Fact<T>,
    ) {
        let units: Vec<&Unit> = ids.iter().filter_map(|id| self.host.unit(id)).collect();
        if units.len() != ids.len() {
            // A unit has been unloaded since the fact was requested. The analysis will ask again
            // for the units that remain.
            return;
        }
        let outcome = self.connections.call(manager, |systemd| {
            let from_properties = systemd.read_facts(&units, self.host.clock)?;
            let behaviour = Behaviour::new(&self.host.machine, &systemd.info);
            complete(systemd, behaviour, from_properties)
        });
        let facts = outcome.unwrap_or_else(|why| vec![Fact::failed(why); ids.len()]);
        for (id, fact) in ids.iter().zip(facts) {
            *field(self.host.unit_mut(id)) = fact;
        }
    }

    fn read_jobs(&mut self, manager: Manager, ids: &[UnitId]) {
        let jobs = self.connections.call(manager, Systemd::list_jobs);
        for id in ids {
            self.host.unit_mut(id).job = match &jobs {
                Ok(jobs) => Fact::known(jobs.get(id).cloned()),
                Err(why) => Fact::failed(why.clone()),
            };
        }
    }

    /// Reads the processes of each unit that names a main or control process that the scan has not
    /// seen. Such a unit has restarted since the scan, and its old processes may be gone.
    fn rescan_restarted_units(&mut self, ids: &[UnitId]) {
        let mut to_rescan: Vec<Pid> = Vec::new();
        for unit in ids.iter().filter_map(|id| self.host.unit(id)) {
            let Some(named) = unit.known_main_and_control() else {
                continue;
            };
            let pids = [named.main, named.control].into_iter().flatten();
            let unseen: Vec<Pid> = pids.filter(|pid| self.host.process(*pid).is_none()).collect();
            if !unseen.is_empty() {
                to_rescan.extend(unseen.iter().chain(&unit.members));
            }
        }
        if !to_rescan.is_empty() {
            self.changed_units.extend(rescan(&mut self.host, &self.hierarchy, to_rescan));
        }
    }
}
