//! Directories that systemd deletes with a unit, from under whoever still uses them.

use std::collections::BTreeSet;
use std::path::Path;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{Pid, UnitId};
use crate::query::CachedAnswer;
use crate::query::rescues;
use crate::text::Text;

/// Each directory that goes, with its unit.
pub(super) struct RuntimeDirectories<'s>(CachedAnswer<Vec<(&'s Text, &'s UnitId)>>);

impl<'s> RuntimeDirectories<'s> {
    pub fn new(scene: &RiskContext<'s, '_>) -> Self {
        Self(scene.inquiry.remember(|| {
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

impl RiskRule for RuntimeDirectories<'_> {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        if scene.inquiry.recall(&self.0).is_empty() && scene.affected.departed.is_empty() {
            Vec::new()
        } else {
            scene.inquiry.holders().run_users.clone()
        }
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = scene.inquiry;
        let used_in = |directory: &Path| {
            let open = (!inquiry.is_service_manager(pid)).then(|| inquiry.descriptors(pid))??;
            open.used_under(directory).cloned()
        };
        let of_unit = |(directory, unit): &(&Text, &UnitId)| {
            Some(Risk::RuntimeDirectory {
                path: used_in(directory.path())?,
                directory: (*directory).clone(),
                unit: (*unit).clone(),
            })
        };
        let of_user = |uid: &u32| {
            used_in(Path::new(&format!("/run/user/{uid}"))).map(Risk::UsersRuntimeDirectory)
        };
        let of_units = inquiry.recall(&self.0);
        of_units
            .iter()
            .filter_map(of_unit)
            .chain(scene.affected.departed.iter().filter_map(of_user))
            .collect()
    }
}

/// The same for the directories behind PrivateTmp.
pub(super) struct PrivateTmps<'s>(CachedAnswer<BTreeSet<(&'s Text, &'s UnitId)>>);

impl<'s> PrivateTmps<'s> {
    pub fn new(scene: &RiskContext<'s, '_>) -> Self {
        let inquiry = scene.inquiry;
        Self(inquiry.remember(|| {
            let mut removed = BTreeSet::new();
            for (one, _) in scene.running_services().filter(|(_, settings)| settings.private_tmp) {
                let inside =
                    [inquiry.cgroup_members(&one.unit), rescues::rescued_from(inquiry, &one.unit)]
                        .concat()
                        .into_iter();
                let inside = inside.chain(one.treatments().iter().map(|found| found.pid));
                let inside = inside.filter(|pid| {
                    !scene.affected.dead.contains(pid)
                        || inquiry.host.members(&one.unit).binary_search(pid).is_ok()
                });
                let directories =
                    inside.filter_map(|pid| inquiry.descriptors(pid)?.private_tmp.as_ref());
                removed.extend(directories.map(|directory| (directory, &one.unit)));
            }
            removed.retain(|(directory, _)| !is_kept(scene, directory));
            removed
        }))
    }
}

/// With JoinsNamespaceOf it lasts for as long as one of the units runs.
fn is_kept(scene: &RiskContext, directory: &Text) -> bool {
    let holders = scene.inquiry.holders();
    let mut led =
        holders.of_private_tmp(directory).iter().filter_map(|pid| scene.inquiry.led_by(*pid));
    led.any(|(unit, _)| scene.affected.get(unit).is_none_or(|one| !one.stops()))
}

impl RiskRule for PrivateTmps<'_> {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        let removed = scene.inquiry.recall(&self.0);
        removed
            .iter()
            .flat_map(|(directory, _)| scene.inquiry.holders().of_private_tmp(directory).to_vec())
            .collect()
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let Some(own) = scene.inquiry.descriptors(pid).and_then(|open| open.private_tmp.as_ref())
        else {
            return Vec::new();
        };
        let removed = scene.inquiry.recall(&self.0);
        removed
            .iter()
            .filter(|(directory, _)| *directory == own)
            .map(|(_, unit)| Risk::PrivateTmp((*unit).clone()))
            .collect()
    }
}
