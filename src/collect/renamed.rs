//! A unit that is renamed while it runs keeps the cgroup with its old name. Its `ControlGroup=` says so.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Collector;
use crate::host::{Fact, Manager, Pid, State, UnitId};
use crate::systemd::BusError;

impl Collector {
    /// Gives the processes in such a cgroup to the unit that has it. `listed` is the manager's present list of units.
    pub(super) fn follow_renamed_units(
        &mut self,
        manager: Manager,
        listed: &[(UnitId, Fact<State>)],
    ) -> Result<(), BusError> {
        let renamed = self.find_renamed_units(manager, listed)?;
        let mut all = self.hierarchy.renamed.clone();
        all.retain(|name, _| name.manager != manager);
        all.extend(renamed);
        if all == self.hierarchy.renamed {
            return Ok(());
        }
        let units =
            all.iter().chain(&self.hierarchy.renamed).flat_map(|(name, owner)| [name, owner]);
        let members: Vec<Pid> = units.flat_map(|unit| self.host.members(unit)).copied().collect();
        self.hierarchy.renamed = all;
        self.reread(members);
        Ok(())
    }

    /// systemd is asked only if some cgroup has processes while no unit of its name is running.
    fn find_renamed_units(
        &mut self,
        manager: Manager,
        listed: &[(UnitId, Fact<State>)],
    ) -> Result<BTreeMap<UnitId, UnitId>, BusError> {
        let running = listed
            .iter()
            .filter(|(_, state)| state.get().is_none_or(|state| !state.active.is_down()));
        let running: FxHashSet<&UnitId> = running.map(|(id, _)| id).collect();
        let populated = self.host.units.values().filter(|unit| !unit.members.is_empty());
        let unexplained = populated.map(|unit| &unit.id).filter(|id| !running.contains(id));
        let names = unexplained.chain(self.hierarchy.renamed.keys());
        let names: Vec<&UnitId> =
            names.filter(|id| id.manager == manager && id.kind().has_kill_mode()).collect();
        let may_be_an_owner = |id: &&UnitId| {
            names.iter().any(|name| name.kind() == id.kind())
                && (self.host.members(id).is_empty()
                    || self.hierarchy.renamed.values().any(|owner| owner == *id))
        };
        let candidates: Vec<&UnitId> =
            listed.iter().map(|(id, _)| id).filter(may_be_an_owner).collect();
        if candidates.is_empty() {
            return Ok(BTreeMap::new());
        }
        let paths =
            self.connections.call(manager, |systemd| systemd.control_groups(&candidates))?;
        let owners = paths
            .into_iter()
            .map(|(owner, path)| (self.hierarchy.namesake_of(path.bytes()), owner));
        Ok(owners.filter(|(name, owner)| name != owner && names.contains(&name)).collect())
    }
}
