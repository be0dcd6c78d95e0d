//! Finds the mounts that a service needs and that a boot may not make.

use super::dependencies::BootDependencies;
use crate::host::{Edge, Manager, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::text::Text;

/// Returns the mount point above a path that a system unit needs, if the boot does not pull that
/// mount in and it was made after the boot's early part. The initrd, a container's manager and ZFS
/// all make their mounts without a unit, but before basic.target.
pub(super) fn late_mount(
    inquiry: &Inquiry,
    boot: &BootDependencies,
    unit: &UnitId,
    path: &Text,
) -> Option<Text> {
    if unit.manager != Manager::System {
        return None;
    }
    let mut directories = path.path().ancestors().filter(|directory| directory.parent().is_some());
    let (directory, mount) = directories.find_map(|directory| {
        let mount = UnitId::from_argument(Manager::System, directory.to_str()?)?;
        let is_mounted = mount.kind() == UnitKind::Mount
            && inquiry.host.unit(&mount)?.state.get()?.active.is_up();
        is_mounted.then_some((directory, mount))
    })?;
    // An automount triggers its mount whenever the path is used.
    if boot.at_boot.contains(&mount)
        || inquiry.dependencies(&mount)?.units(Edge::TriggeredBy).next().is_some()
    {
        return None;
    }
    let basic = UnitId::new(Manager::System, "basic.target")?;
    let (mounted, booted) = inquiry.history(&mount).zip(inquiry.history(&basic))?;
    (mounted.became_active_at > booted.became_active_at).then(|| directory.into())
}
