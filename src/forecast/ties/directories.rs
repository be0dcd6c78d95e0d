//! Directories that systemd deletes with a unit, from under whoever still uses them.

use std::collections::BTreeSet;
use std::path::Path;

use super::scene::{Rule, Scene};
use super::tie::Tie;

use crate::host::{Pid, UnitId};
use crate::query::Remembered;
use crate::text::Text;

/// Each directory that goes, with its unit.
pub(super) struct RuntimeDirectories<'s>(Remembered<Vec<(&'s Text, &'s UnitId)>>);

impl<'s> RuntimeDirectories<'s> {
    pub fn new(scene: &Scene<'s, '_>) -> Self {
        Self(scene.q.remember(|| {
            let mut removed = Vec::new();
            for (one, settings) in scene.running_services() {
                // A start that fails ends the restart, and with it what was only kept for that.
                let directories =
                    settings.removed_directories(one.is_between_runs() && !one.ends_down());
                removed.extend(directories.iter().map(|directory| (directory, &one.unit)));
            }
            removed
        }))
    }
}

impl Rule for RuntimeDirectories<'_> {
    fn suspects(&self, scene: &Scene) -> Vec<Pid> {
        if scene.q.recall(&self.0).is_empty() && scene.affected.departed.is_empty() {
            Vec::new()
        } else {
            scene.q.holders().run_users.clone()
        }
    }

    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let q = scene.q;
        let used_in = |directory: &Path| {
            let open = (!q.is_service_manager(pid)).then(|| q.descriptors(pid))??;
            open.used_under(directory).cloned()
        };
        let of_unit = |(directory, unit): &(&Text, &UnitId)| {
            Some(Tie::RuntimeDirectory {
                path: used_in(directory.path())?,
                directory: (*directory).clone(),
                unit: (*unit).clone(),
            })
        };
        let of_user = |uid: &u32| {
            used_in(Path::new(&format!("/run/user/{uid}"))).map(Tie::UsersRuntimeDirectory)
        };
        let of_units = q.recall(&self.0);
        of_units
            .iter()
            .filter_map(of_unit)
            .chain(scene.affected.departed.iter().filter_map(of_user))
            .collect()
    }
}

/// The same for the directories behind PrivateTmp.
pub(super) struct PrivateTmps<'s>(Remembered<BTreeSet<(&'s Text, &'s UnitId)>>);

impl<'s> PrivateTmps<'s> {
    pub fn new(scene: &Scene<'s, '_>) -> Self {
        let q = scene.q;
        Self(q.remember(|| {
            let mut removed = BTreeSet::new();
            for (one, _) in scene.running_services().filter(|(_, settings)| settings.private_tmp) {
                let inside =
                    [q.cgroup_members(&one.unit), q.rescued_from(&one.unit)].concat().into_iter();
                let inside = inside.chain(one.treatments().iter().map(|found| found.pid));
                let inside = inside.filter(|pid| {
                    !scene.affected.dead.contains(pid)
                        || q.host.members(&one.unit).binary_search(pid).is_ok()
                });
                let directories = inside.filter_map(|pid| q.descriptors(pid)?.private_tmp.as_ref());
                removed.extend(directories.map(|directory| (directory, &one.unit)));
            }
            removed.retain(|(directory, _)| !is_kept(scene, directory));
            removed
        }))
    }
}

/// With JoinsNamespaceOf it lasts for as long as one of the units runs.
fn is_kept(scene: &Scene, directory: &Text) -> bool {
    let holders = scene.q.holders();
    let mut led = holders.of_private_tmp(directory).iter().filter_map(|pid| scene.q.led_by(*pid));
    led.any(|(unit, _)| scene.affected.get(unit).is_none_or(|one| !one.stops()))
}

impl Rule for PrivateTmps<'_> {
    fn suspects(&self, scene: &Scene) -> Vec<Pid> {
        let removed = scene.q.recall(&self.0);
        removed
            .iter()
            .flat_map(|(directory, _)| scene.q.holders().of_private_tmp(directory).to_vec())
            .collect()
    }

    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let Some(own) = scene.q.descriptors(pid).and_then(|open| open.private_tmp.as_ref()) else {
            return Vec::new();
        };
        let removed = scene.q.recall(&self.0);
        removed
            .iter()
            .filter(|(directory, _)| *directory == own)
            .map(|(_, unit)| Tie::PrivateTmp((*unit).clone()))
            .collect()
    }
}
