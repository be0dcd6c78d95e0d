//! Finds systemd's cgroup hierarchy, and works out which unit a process is in.
//!
//! The unit follows from the path of the process's cgroup. That works on every version of systemd,
//! and even while systemd does not answer. Only for a unit that was renamed while it ran does the
//! hierarchy rely on what systemd has said.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::collect::files::parse::lines;
use crate::collect::files::proc::{read_up_to, without_deleted_suffix};
use crate::host::{CgroupLayout, Manager, Pid, UnitId, UnitKind};
use crate::text::Text;

const MOUNT_POINT: &str = "/sys/fs/cgroup";
const CGROUP2_SUPER_MAGIC: u32 = 0x6367_7270;
/// The controllers field in /proc/PID/cgroup for systemd's own v1 hierarchy.
const SYSTEMD_V1: &[u8] = b"name=systemd";
/// The controllers field in /proc/PID/cgroup for the v2 hierarchy.
const UNIFIED: &[u8] = b"";
/// The cgroups below systemd's root in which its various versions keep PID 1.
const INIT_CGROUPS: [&[u8]; 4] = [b"/init.scope", b"/system.slice", b"/system", b"/"];

/// Where a cgroup is, in terms of units.
#[derive(Clone, Debug, PartialEq)]
pub struct CgroupLocation {
    /// The innermost unit that contains the cgroup.
    pub unit: UnitId,
    /// The path below the unit's own cgroup, or `None` for the unit's own cgroup.
    pub subgroup: Option<Text>,
}

/// The cgroup hierarchy that systemd keeps its units in.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    pub layout: CgroupLayout,
    /// The directory of systemd's root cgroup.
    directory: PathBuf,
    /// The path of systemd's root cgroup as /proc shows it. The path is empty except in a container
    /// without a cgroup namespace.
    root: Vec<u8>,
    /// A unit that is renamed while it runs keeps its cgroup. This map leads from the name of such
    /// a cgroup to the unit that has it.
    pub(in crate::collect) renamed_units: BTreeMap<UnitId, UnitId>,
}

/// Returns the contents of /proc/PID/cgroup.
pub fn read_memberships(pid: Pid) -> io::Result<Vec<u8>> {
    read_up_to(&format!("/proc/{pid}/cgroup"), 64 << 10)
}

/// Returns the controllers and the path from each line of a /proc/PID/cgroup file.
pub fn memberships(file: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    lines(file).filter_map(|line| {
        // Only the first two colons separate fields, because a unit's name may contain colons.
        let mut fields = line.splitn(3, |byte| *byte == b':').skip(1);
        Some((fields.next()?, without_deleted_suffix(fields.next()?)))
    })
}

impl Hierarchy {
    /// Finds out how cgroupfs is mounted on this host, and where systemd's root is in it.
    pub(in crate::collect) fn detect() -> Self {
        let init_cgroups = read_memberships(1).ok();
        let (layout, directory) = match &init_cgroups {
            Some(file) => detect_layout(file),
            // Under hidepid PID 1 is invisible, and our own cgroups have to do.
            None => detect_layout(&read_memberships(std::process::id()).unwrap_or_default()),
        };
        let mut hierarchy =
            Self { layout, directory, root: Vec::new(), renamed_units: BTreeMap::new() };

        if let Some(path) =
            init_cgroups.as_deref().and_then(|file| hierarchy.path_in_memberships(file))
        {
            // systemd's root is PID 1's cgroup without the ending that systemd has added.
            let root =
                INIT_CGROUPS.iter().find_map(|name| path.strip_suffix(*name)).unwrap_or(path);
            hierarchy.root = root.to_vec();
            let root_directory = hierarchy.directory.join(as_relative(root));
            if root_directory.is_dir() {
                hierarchy.directory = root_directory;
            }
        }
        hierarchy
    }

    /// Returns the controllers field by which /proc/PID/cgroup names this hierarchy.
    pub fn controllers(&self) -> &'static [u8] {
        if self.layout == CgroupLayout::Legacy { SYSTEMD_V1 } else { UNIFIED }
    }

    /// Returns the path that a /proc/PID/cgroup file gives for this hierarchy.
    pub fn path_in_memberships<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        path_for_controllers(file, self.controllers())
    }

    /// Reads where a process is now.
    pub fn locate_process(&self, pid: Pid) -> io::Result<CgroupLocation> {
        Ok(self.locate_memberships(&read_memberships(pid)?))
    }

    /// Returns where the process with this /proc/PID/cgroup file is.
    pub fn locate_memberships(&self, file: &[u8]) -> CgroupLocation {
        self.locate_below_root(self.strip_root(self.path_in_memberships(file).unwrap_or_default()))
    }

    /// Returns the unit that contains the cgroup with this path, as /proc shows it.
    pub fn unit_at(&self, path: &[u8]) -> UnitId {
        self.locate_below_root(self.strip_root(path)).unit
    }

    /// Works like [`Self::unit_at`], but goes by the cgroup's name alone, even if the unit of that
    /// name has been renamed.
    pub(in crate::collect) fn unit_named_by(&self, path: &[u8]) -> UnitId {
        locate_by_name(self.strip_root(path)).unit
    }

    /// Returns where a cgroup is, given its path from systemd's root.
    pub(super) fn locate_below_root(&self, path: &[u8]) -> CgroupLocation {
        let mut location = locate_by_name(path);
        if let Some(owner) = self.renamed_units.get(&location.unit) {
            location.unit = owner.clone();
        }
        location
    }

    /// Returns the part of a path below systemd's root. A path outside the root counts as the root.
    fn strip_root<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        path.strip_prefix(self.root.as_slice()).unwrap_or_default()
    }

    /// Opens the directory of systemd's root cgroup, if the host has such a hierarchy.
    pub(super) fn open_root(&self) -> Option<File> {
        if self.layout == CgroupLayout::Absent {
            return None;
        }
        File::open(&self.directory).ok()
    }

    /// Returns the cgroup.procs file for one line of /proc/PID/cgroup, or `None` if the hierarchy
    /// of that line is not mounted.
    pub fn procs_file(&self, controllers: &[u8], path: &[u8]) -> Option<PathBuf> {
        let mount = match (self.layout, controllers) {
            (CgroupLayout::Unified, UNIFIED) => PathBuf::from(MOUNT_POINT),
            (CgroupLayout::Hybrid, UNIFIED) => Path::new(MOUNT_POINT).join("unified"),
            (CgroupLayout::Unified | CgroupLayout::Absent, _) | (CgroupLayout::Legacy, UNIFIED) => {
                return None;
            }
            _ => Path::new(MOUNT_POINT)
                .join(OsStr::from_bytes(controllers.strip_prefix(b"name=").unwrap_or(controllers))),
        };
        if !mount.is_dir() {
            return None;
        }
        Some(mount.join(as_relative(path)).join("cgroup.procs"))
    }
}

/// Returns the layout and the mount point of systemd's hierarchy, given a /proc/PID/cgroup file. A
/// v2 tree at "unified" can exist although systemd ignores it, so that tree counts only if the
/// process has the same path there as in the v1 tree.
fn detect_layout(file: &[u8]) -> (CgroupLayout, PathBuf) {
    let mount = Path::new(MOUNT_POINT);
    let v1_path = path_for_controllers(file, SYSTEMD_V1);
    if is_cgroup2(mount) {
        (CgroupLayout::Unified, mount.to_owned())
    } else if is_cgroup2(&mount.join("systemd")) {
        (CgroupLayout::Hybrid, mount.join("systemd"))
    } else if is_cgroup2(&mount.join("unified")) && path_for_controllers(file, UNIFIED) == v1_path {
        (CgroupLayout::Hybrid, mount.join("unified"))
    } else if v1_path.is_some() {
        (CgroupLayout::Legacy, mount.join("systemd"))
    } else {
        (CgroupLayout::Absent, mount.to_owned())
    }
}

fn is_cgroup2(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|fs| u32::try_from(fs.f_type) == Ok(CGROUP2_SUPER_MAGIC))
}

fn path_for_controllers<'a>(file: &'a [u8], wanted: &[u8]) -> Option<&'a [u8]> {
    memberships(file).find(|(controllers, _)| *controllers == wanted).map(|(_, path)| path)
}

/// Drops the leading slash of a cgroup's path, so that the path can be joined to a mount point.
fn as_relative(path: &[u8]) -> &OsStr {
    OsStr::from_bytes(path.get(1..).unwrap_or_default())
}

/// Returns the location that a path from systemd's root spells out.
///
/// The first component that is not a slice names the unit, and whatever lies deeper is a subgroup
/// of that unit. The exception is user@UID.service, below which the user's manager has its own
/// units. That manager itself, in its init.scope, still counts as part of user@UID.service.
fn locate_by_name(path: &[u8]) -> CgroupLocation {
    let components: Vec<&[u8]> =
        path.split(|byte| *byte == b'/').filter(|part| !part.is_empty()).collect();
    let (mut unit, mut rest) = split_off_unit(Manager::System, &components)
        .unwrap_or_else(|| (UnitId::root_slice(), &components));
    if let Some(manager) = unit.user_manager()
        && let Some((user_unit, below)) = split_off_unit(manager, rest)
        && user_unit.kind() != UnitKind::Slice
        && user_unit.name() != "init.scope"
    {
        unit = user_unit;
        rest = below;
    }
    let subgroup = if rest.is_empty() { None } else { Some(rest.join(&b'/').as_slice().into()) };
    CgroupLocation { unit, subgroup }
}

/// Descends through the slices at the start of a path. Returns the innermost unit of `manager` that
/// is reached, with the components below that unit.
fn split_off_unit<'a>(
    manager: Manager,
    components: &'a [&'a [u8]],
) -> Option<(UnitId, &'a [&'a [u8]])> {
    let mut innermost = None;
    for (depth, component) in components.iter().enumerate() {
        // systemd puts '_' before a name that could clash with one of the kernel's files.
        let name = component.strip_prefix(b"_").unwrap_or(component);
        let Some(unit) = UnitId::new(manager, str::from_utf8(name).unwrap_or_default()) else {
            break;
        };
        let is_slice = unit.kind() == UnitKind::Slice;
        // Only slices and the kinds of unit that run processes have cgroups.
        if is_slice || unit.kind().has_kill_mode() {
            innermost = Some((unit, &components[depth + 1..]));
        }
        if !is_slice {
            break;
        }
    }
    innermost
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn described(path: &str) -> String {
        let location = locate_by_name(path.as_bytes());
        format!("{} {}", location.unit, location.subgroup.unwrap_or_default()).trim().to_owned()
    }

    #[test]
    fn paths_lead_to_the_innermost_unit() {
        assert_eq!(described("/system.slice/_cpu.service"), "cpu.service");
        assert_eq!(
            described("/system.slice/a.service/jobs/decoy.service"),
            "a.service jobs/decoy.service"
        );
        assert_eq!(
            described("/user.slice/user-7.slice/user@7.service/app.slice/b.service"),
            "b.service (user 7)"
        );
        assert_eq!(
            described("/user.slice/user-7.slice/user@7.service/init.scope"),
            "user@7.service init.scope"
        );
        assert_eq!(
            described("/user.slice/user@7.service/\x1b[2J.service"),
            "user@7.service \\x1b[2J.service"
        );
        assert_eq!(
            described("/docker/abc/system.slice/c.service"),
            "-.slice docker/abc/system.slice/c.service"
        );
        assert_eq!(described("/../outside.service"), "-.slice ../outside.service");
    }

    #[test]
    fn a_containers_root_and_foreign_hierarchies_are_set_aside() {
        let hierarchy = Hierarchy {
            layout: CgroupLayout::Legacy,
            directory: PathBuf::new(),
            root: b"/lxc/web".to_vec(),
            renamed_units: BTreeMap::new(),
        };
        let file = b"3:cpu:/\n1:name=systemd:/lxc/web/system.slice/job@a:b.service (deleted)\n0::/other.scope\n";
        assert_eq!(hierarchy.locate_memberships(file).unit.name(), "job@a:b.service");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_below_a_service_changes_its_unit(below in prop::collection::vec(any::<u8>(), 0..40)) {
            prop_assert_eq!(locate_by_name(&[b"/system.slice/a.service/", &below[..]].concat()).unit.to_string(), "a.service");
        }
    }
}
