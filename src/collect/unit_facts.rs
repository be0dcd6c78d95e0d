//! Facts about units that are read only when an analysis asks.

use super::{Collector, setups, starts, unit_files};
use crate::host::{Behaviour, Fact, Manager, Trigger, Unit, UnitFact, UnitId};
use crate::systemd::{BusError, FileList, FromProperties, Systemd};

impl Collector {
    pub(super) fn read_unit_fact(&mut self, manager: Manager, fact: UnitFact, ids: &[UnitId]) {
        #[expect(clippy::unnecessary_wraps, reason = "it stands in for steps that can fail")]
        fn as_read<T>(
            _: &mut Systemd,
            _: Behaviour,
            facts: Vec<Fact<T>>,
        ) -> Result<Vec<Fact<T>>, BusError> {
            Ok(facts)
        }
        match fact {
            UnitFact::Run => {
                self.store(manager, ids, as_read, |unit| &mut unit.run);
                self.find_new_leaders(ids);
            }
            UnitFact::Leaders => {
                // A run that was asked for in the same round has just been read, and says the same.
                let mut ids = ids.to_vec();
                ids.retain(|id| self.host.unit(id).is_some_and(|unit| !unit.run.is_read()));
                self.store(manager, &ids, as_read, |unit| &mut unit.leaders);
                self.find_new_leaders(&ids);
            }
            UnitFact::StopSettings => {
                self.store(manager, ids, as_read, |unit| &mut unit.stop_settings);
            }
            UnitFact::Dependencies => {
                self.store(manager, ids, as_read, |unit| &mut unit.dependencies);
            }
            UnitFact::History => self.store(manager, ids, as_read, |unit| &mut unit.history),
            UnitFact::Limits => self.store(manager, ids, as_read, |unit| &mut unit.limits),
            UnitFact::Enabled => self.store(manager, ids, as_read, |unit| &mut unit.enabled),
            UnitFact::Trigger => self.store(manager, ids, test_watches, |unit| &mut unit.trigger),
            UnitFact::Start => {
                let finish = |systemd: &mut Systemd, behaviour, named: Vec<_>| {
                    starts::evaluate(systemd, behaviour, &named)
                };
                self.store(manager, ids, finish, |unit| &mut unit.start);
            }
            UnitFact::Setup => {
                let finish =
                    |systemd: &mut Systemd, _, declared: Vec<_>| setups::finish(systemd, &declared);
                self.store(manager, ids, finish, |unit| &mut unit.setup);
            }
            UnitFact::Teardown => self.store(manager, ids, as_read, |unit| &mut unit.teardown),
            UnitFact::Reload => self.store(manager, ids, as_read, |unit| &mut unit.reload),
            UnitFact::Files => {
                let read = |systemd: &mut Systemd, behaviour, lists: Vec<Fact<FileList>>| {
                    unit_files::read(systemd, ids, &lists, behaviour)
                };
                self.store(manager, ids, read, |unit| &mut unit.files);
            }
            UnitFact::FileTexts => self.read_file_texts(ids),
            UnitFact::RecentStarts => self.count_recent_starts(manager, ids),
            UnitFact::Rescuer => self.look_at_rescuers(ids),
            UnitFact::Job => {
                let jobs = self.connections.call(manager, Systemd::list_jobs);
                for id in ids {
                    let job = jobs.as_ref().map(|jobs| jobs.get(id).cloned());
                    self.host.unit_mut(id).job = job.map_err(Clone::clone).into();
                }
            }
        }
    }

    fn store<R: FromProperties, T>(
        &mut self,
        manager: Manager,
        ids: &[UnitId],
        finish: impl FnOnce(&mut Systemd, Behaviour, Vec<Fact<R>>) -> Result<Vec<Fact<T>>, BusError>,
        slot: fn(&mut Unit) -> &mut Fact<T>,
    ) {
        let units: Vec<&Unit> = ids.iter().filter_map(|id| self.host.unit(id)).collect();
        if units.len() != ids.len() {
            // The list of units changed in this very round. The analysis will ask again for those that remain.
            return;
        }
        let clock = self.host.clock;
        let outcome = self.connections.call(manager, |systemd| {
            let facts = systemd.read(&units, clock)?;
            let behaviour = Behaviour::of(&self.host.machine, &systemd.info);
            finish(systemd, behaviour, facts)
        });
        let facts = outcome.unwrap_or_else(|why| vec![Fact::failed(why); ids.len()]);
        for (id, fact) in ids.iter().zip(facts) {
            *slot(self.host.unit_mut(id)) = fact;
        }
    }

    /// A unit that restarted since the scan names a main process that we have not seen, and its old ones are gone.
    fn find_new_leaders(&mut self, ids: &[UnitId]) {
        let mut doubtful = Vec::new();
        for unit in ids.iter().filter_map(|id| self.host.unit(id)) {
            let leaders = unit
                .known_leaders()
                .into_iter()
                .flat_map(|leaders| [leaders.main, leaders.control])
                .flatten();
            let unseen: Vec<_> = leaders.filter(|pid| self.host.process(*pid).is_none()).collect();
            if !unseen.is_empty() {
                doubtful.extend(unseen.iter().chain(&unit.members));
            }
        }
        if !doubtful.is_empty() {
            self.changed.extend(super::scan::rescan(&mut self.host, &self.hierarchy, doubtful));
        }
    }
}

fn test_watches(
    systemd: &mut Systemd,
    behaviour: Behaviour,
    mut facts: Vec<Fact<Trigger>>,
) -> Result<Vec<Fact<Trigger>>, BusError> {
    let triggers = facts.iter_mut().filter_map(Fact::get_mut);
    starts::test_conditions(
        systemd,
        behaviour,
        triggers.flat_map(|trigger| &mut trigger.standing_watches).collect(),
    )?;
    Ok(facts)
}
