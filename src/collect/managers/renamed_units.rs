//! Finds the units that were renamed while they ran. Such a unit keeps the cgroup with its old
//! name, and only its property ControlGroup tells that the cgroup's processes belong to it.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::collect::collector::Collector;
use crate::host::{Fact, Manager, Pid, State, UnitId};
use crate::systemd::BusError;

impl Collector {
    /// Gives the processes in a cgroup with an old name to the unit that has that cgroup. `listed`
    /// is the manager's present list of units.
    pub(super) fn follow_renamed_units(
        &mut self,
        manager: Manager,
        listed: &[(UnitId, Fact<State>)],
    ) -> Result<(), BusError> {
        let mut renamed = self.hierarchy.renamed_units.clone();
        renamed.retain(|old_name, _| old_name.manager != manager);
        renamed.extend(self.find_renamed_units(manager, listed)?);
        if renamed == self.hierarchy.renamed_units {
            return Ok(());
        }

        // Every process whose unit may have changed is read again, and so located with the new map.
        let old_and_new = renamed.iter().chain(&self.hierarchy.renamed_units);
        let units = old_and_new.flat_map(|(old_name, owner)| [old_name, owner]);
        let members: Vec<Pid> = units.flat_map(|unit| self.host.members(unit)).copied().collect();
        self.hierarchy.renamed_units = renamed;
        self.reread(members);
        Ok(())
    }

    /// Returns a map from each cgroup's old name to the unit that has the cgroup. systemd is asked
    /// only if some cgroup has processes while no unit of its name is running.
    fn find_renamed_units(
        &mut self,
        manager: Manager,
        listed: &[(UnitId, Fact<State>)],
    ) -> Result<BTreeMap<UnitId, UnitId>, BusError> {
        let known = &self.hierarchy.renamed_units;
        let running: FxHashSet<&UnitId> = listed
            .iter()
            .filter(|(_, state)| state.get().is_none_or(|state| !state.active.is_down()))
            .map(|(id, _)| id)
            .collect();
        // A cgroup is unexplained if it has processes (`members`) while no unit of its name runs.
        // The known old names are checked again, because their processes already count for the
        // owners.
        let unexplained_cgroups: Vec<&UnitId> = (self.host.units.values())
            .filter(|unit| !unit.members.is_empty() && !running.contains(&unit.id))
            .map(|unit| &unit.id)
            .chain(known.keys())
            .filter(|id| id.manager == manager && id.kind().has_kill_mode())
            .collect();

        // The owner of such a cgroup is of the same kind, and has no processes under its own name.
        let possible_owners: Vec<&UnitId> = listed
            .iter()
            .map(|(id, _)| id)
            .filter(|id| unexplained_cgroups.iter().any(|cgroup| cgroup.kind() == id.kind()))
            .filter(|id| {
                self.host.members(id).is_empty() || known.values().any(|owner| owner == *id)
            })
            .collect();
        if possible_owners.is_empty() {
            return Ok(BTreeMap::new());
        }

        let paths =
            self.connections.call(manager, |systemd| systemd.control_groups(&possible_owners))?;
        let mut renamed = BTreeMap::new();
        for (owner, path) in paths {
            let cgroup_name = self.hierarchy.unit_named_by(path.bytes());
            if cgroup_name != owner && unexplained_cgroups.contains(&&cgroup_name) {
                renamed.insert(cgroup_name, owner);
            }
        }
        Ok(renamed)
    }
}
