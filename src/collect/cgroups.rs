//! Which unit a process is in, from cgroupfs and /proc: that works on every systemd, and without its answer. Only the
//! cgroup of a renamed unit takes systemd's word.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::proc_files::read_up_to;
use crate::host::{CgroupLayout, Manager, Pid, UnitId, UnitKind};
use crate::text::Text;

const MOUNT: &str = "/sys/fs/cgroup";
const CGROUP2_MAGIC: u32 = 0x6367_7270;
const NAMED: &[u8] = b"name=systemd";

#[derive(Clone, Debug, PartialEq)]
pub struct CgroupLocation {
    pub unit: UnitId,
    /// The path below the unit's own cgroup.
    pub subgroup: Option<Text>,
}

/// The hierarchy that systemd keeps its units in.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    pub layout: CgroupLayout,
    directory: PathBuf,
    /// PID 1's root, which is not `/` in a container without a cgroup namespace.
    root: Vec<u8>,
    /// A unit that is renamed while it runs keeps its cgroup. This maps the name of such a cgroup to the unit.
    pub(super) renamed: BTreeMap<UnitId, UnitId>,
}

/// The lines of a /proc/PID/cgroup file, as controllers and path. Unit names may contain colons.
pub fn memberships(file: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    file.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut parts = line.splitn(3, |byte| *byte == b':').skip(1);
        let (controllers, path) = (parts.next()?, parts.next()?);
        Some((controllers, path.strip_suffix(b" (deleted)").unwrap_or(path)))
    })
}

pub fn read_memberships(pid: Pid) -> io::Result<Vec<u8>> {
    read_up_to(&format!("/proc/{pid}/cgroup"), 1 << 16)
}

fn path_in<'f>(file: &'f [u8], wanted: &[u8]) -> Option<&'f [u8]> {
    memberships(file).find(|(controllers, _)| *controllers == wanted).map(|(_, path)| path)
}

impl Hierarchy {
    pub fn detect() -> Self {
        let is_v2 = |path: &Path| {
            rustix::fs::statfs(path).is_ok_and(|fs| u32::try_from(fs.f_type) == Ok(CGROUP2_MAGIC))
        };
        let init = read_memberships(1).ok();
        // Under hidepid PID 1 is invisible, and our own lines have to do.
        let lines =
            init.clone().or_else(|| read_memberships(std::process::id()).ok()).unwrap_or_default();
        let mount = Path::new(MOUNT);
        let (layout, mount) = if is_v2(mount) {
            (CgroupLayout::Unified, mount.to_owned())
        } else if is_v2(&mount.join("systemd")) {
            (CgroupLayout::Hybrid, mount.join("systemd"))
        } else if is_v2(&mount.join("unified")) && path_in(&lines, b"") == path_in(&lines, NAMED) {
            (CgroupLayout::Hybrid, mount.join("unified"))
        } else if path_in(&lines, NAMED).is_some() {
            (CgroupLayout::Legacy, mount.join("systemd"))
        } else {
            (CgroupLayout::Absent, mount.to_owned())
        };
        let mut hierarchy =
            Self { layout, directory: mount, root: Vec::new(), renamed: BTreeMap::new() };
        if let Some(path) = init.as_deref().and_then(|init| hierarchy.path_of(init)) {
            let suffixes: [&[u8]; 4] = [b"/init.scope", b"/system.slice", b"/system", b"/"];
            hierarchy.root = suffixes
                .iter()
                .find_map(|suffix| path.strip_suffix(*suffix))
                .unwrap_or(path)
                .to_vec();
            let below = hierarchy
                .directory
                .join(OsStr::from_bytes(hierarchy.root.get(1..).unwrap_or_default()));
            if below.is_dir() {
                hierarchy.directory = below;
            }
        }
        hierarchy
    }

    /// How /proc/PID/cgroup names this hierarchy.
    pub fn own_controllers(&self) -> &'static [u8] {
        if self.layout == CgroupLayout::Legacy { NAMED } else { b"" }
    }

    pub fn path_of<'f>(&self, file: &'f [u8]) -> Option<&'f [u8]> {
        path_in(file, self.own_controllers())
    }

    /// The unit that the name of a cgroup stands for, whether or not a unit of that name still has the cgroup.
    pub(super) fn namesake_of(&self, path: &[u8]) -> UnitId {
        place(self.below_the_root(path)).unit
    }

    fn below_the_root<'p>(&self, path: &'p [u8]) -> &'p [u8] {
        path.strip_prefix(self.root.as_slice()).unwrap_or_default()
    }

    /// `path` counts from PID 1's root.
    pub(super) fn place_below_the_root(&self, path: &[u8]) -> CgroupLocation {
        let mut found = place(path);
        if let Some(owner) = self.renamed.get(&found.unit) {
            found.unit = owner.clone();
        }
        found
    }

    fn place_at(&self, path: &[u8]) -> CgroupLocation {
        self.place_below_the_root(self.below_the_root(path))
    }

    pub fn unit_at(&self, path: &[u8]) -> UnitId {
        self.place_at(path).unit
    }

    pub fn place_in(&self, file: &[u8]) -> CgroupLocation {
        self.place_at(self.path_of(file).unwrap_or_default())
    }

    pub fn place_of(&self, pid: Pid) -> io::Result<CgroupLocation> {
        Ok(self.place_in(&read_memberships(pid)?))
    }

    pub(super) fn open(&self) -> Option<File> {
        File::open(&self.directory).ok().filter(|_| self.layout != CgroupLayout::Absent)
    }

    /// The cgroup.procs file for one line of /proc/PID/cgroup, if that hierarchy is mounted.
    pub fn procs_file(&self, controllers: &[u8], path: &[u8]) -> Option<PathBuf> {
        let mount = match (self.layout, controllers) {
            (CgroupLayout::Unified, b"") => PathBuf::from(MOUNT),
            (CgroupLayout::Hybrid, b"") => Path::new(MOUNT).join("unified"),
            (CgroupLayout::Unified | CgroupLayout::Absent, _) | (CgroupLayout::Legacy, b"") => {
                return None;
            }
            _ => Path::new(MOUNT)
                .join(OsStr::from_bytes(controllers.strip_prefix(b"name=").unwrap_or(controllers))),
        };
        mount.is_dir().then(|| {
            mount.join(OsStr::from_bytes(path.get(1..).unwrap_or_default())).join("cgroup.procs")
        })
    }
}

/// The first component that is not a slice names the unit; what lies deeper is that unit's own business.
fn place(path: &[u8]) -> CgroupLocation {
    let components: Vec<&[u8]> =
        path.split(|byte| *byte == b'/').filter(|part| !part.is_empty()).collect();
    let descend = |manager: Manager, from: usize| {
        let mut found = None;
        for (depth, component) in components.iter().enumerate().skip(from) {
            // systemd puts '_' before a name that could clash with a kernel file.
            let name = str::from_utf8(component.strip_prefix(b"_").unwrap_or(component))
                .unwrap_or_default();
            let Some(unit) = UnitId::new(manager, name) else {
                break;
            };
            let is_slice = unit.kind() == UnitKind::Slice;
            if is_slice || unit.kind().has_kill_mode() {
                found = Some((unit, depth + 1));
            }
            if !is_slice {
                break;
            }
        }
        found
    };
    let (mut unit, mut depth) = descend(Manager::System, 0).unwrap_or_else(|| (UnitId::root(), 0));
    if let Some(inner) = unit.runs_manager().and_then(|manager| descend(manager, depth))
        && inner.0.kind() != UnitKind::Slice
        && inner.0.name() != "init.scope"
    {
        (unit, depth) = inner;
    }
    CgroupLocation {
        unit,
        subgroup: (depth < components.len())
            .then(|| components[depth..].join(&b'/').as_slice().into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn described(path: &str) -> String {
        let found = place(path.as_bytes());
        format!("{} {}", found.unit, found.subgroup.unwrap_or_default()).trim().to_owned()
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
            renamed: BTreeMap::new(),
        };
        let file = b"3:cpu:/\n1:name=systemd:/lxc/web/system.slice/job@a:b.service (deleted)\n0::/other.scope\n";
        assert_eq!(hierarchy.place_in(file).unit.name(), "job@a:b.service");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_below_a_service_changes_its_unit(below in prop::collection::vec(any::<u8>(), 0..40)) {
            prop_assert_eq!(place(&[b"/system.slice/a.service/", &below[..]].concat()).unit.to_string(), "a.service");
        }
    }
}
