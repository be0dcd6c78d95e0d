//! Reads /proc/PID/mountinfo, to find the mounts that a process could lose when a unit stops.

use std::io;
use std::path::Path;

use procfs::process::MountInfo;

use crate::collect::files::proc::read_up_to;
use crate::host::UsedMount;
use crate::text::Text;

/// No unit's stop takes away the mounts at or below these paths.
const PERMANENT_PATHS: [&str; 4] = ["/proc", "/sys", "/dev", "/run"];
/// PrivateTmp= gives a unit a mount namespace in which these paths differ from the host's.
const PRIVATE_TMP_PATHS: [&str; 4] =
    ["/tmp", "/var/tmp", "/run/credentials", "/run/systemd/incoming"];
const SIZE_LIMIT: usize = 16 << 20;
/// How many bits the minor number takes in the kernel's own form of a device number.
const MINORBITS: u32 = 20;

/// The mounts of one mount namespace, in the order in which they were mounted.
pub struct MountTable(Vec<Mount>);

impl MountTable {
    /// Reads the mounts that the process with this directory in /proc sees.
    pub fn read(proc_dir: &str) -> io::Result<Self> {
        Ok(Self::parse(&read_up_to(&format!("{proc_dir}/mountinfo"), SIZE_LIMIT)?))
    }

    fn parse(mountinfo: &[u8]) -> Self {
        let mountinfo = String::from_utf8_lossy(mountinfo);
        Self(mountinfo.lines().filter_map(Mount::parse).collect())
    }

    /// Returns the name of the directory behind /tmp, if systemd made that directory for
    /// PrivateTmp= and has not removed it yet.
    pub fn private_tmp(&self) -> Option<Text> {
        // The last mount on /tmp covers the earlier mounts.
        let root = &self.0.iter().rfind(|mount| mount.target.as_str() == "/tmp")?.root;
        if root.contains("//deleted") {
            return None;
        }
        root.split('/').find(|name| name.starts_with("systemd-private-")).map(Text::from)
    }

    /// Returns whether the mounts of PrivateTmp= are all that sets this table apart from the
    /// host's.
    pub fn differs_only_by_private_tmp(&self, host: &Self) -> bool {
        let has_private_tmp = self.0.iter().any(|mount| {
            mount.target.as_str() == "/tmp" && mount.root.contains("/systemd-private-")
        });
        has_private_tmp && self.includes_apart_from_tmp(host) && host.includes_apart_from_tmp(self)
    }

    /// Returns whether this table has every mount of `other`, apart from those of PrivateTmp=.
    fn includes_apart_from_tmp(&self, other: &Self) -> bool {
        other.0.iter().all(|mount| mount.is_below(&PRIVATE_TMP_PATHS) || self.0.contains(mount))
    }

    /// Returns the mounts that a process with these open paths depends on, without the permanent
    /// mounts. A FUSE mount that the host does not have at the same place also counts as used,
    /// because it was bound in on purpose, as a container's volumes are.
    pub fn used_by(&self, paths: &[Text], host: &Self) -> Vec<UsedMount> {
        let volumes = self.0.iter().filter(|mount| mount.is_fuse && !host.has_in_same_place(mount));
        let mut used: Vec<UsedMount> = paths
            .iter()
            .filter_map(|path| self.mount_containing(path.path()))
            .chain(volumes)
            .filter_map(|mount| mount.to_used_mount(host))
            .collect();
        used.sort_unstable();
        used.dedup();
        used
    }

    /// Returns the deepest mount above a path. Of several on the same mount point, the last is on
    /// top.
    fn mount_containing(&self, path: &Path) -> Option<&Mount> {
        let above = self.0.iter().filter(|mount| path.starts_with(mount.target.path()));
        above.max_by_key(|mount| mount.target.bytes().len())
    }

    fn has_in_same_place(&self, wanted: &Mount) -> bool {
        self.0.iter().any(|mount| mount.device == wanted.device && mount.target == wanted.target)
    }
}

/// A line of mountinfo, with the fields that make two mounts count as the same.
#[derive(PartialEq)]
struct Mount {
    /// The mount point.
    target: Text,
    is_read_only: bool,
    is_noexec: bool,
    /// The device's number, as `MAJOR:MINOR`.
    device: String,
    is_fuse: bool,
    /// The directory of the file system that shows at the mount point.
    root: String,
}

impl Mount {
    fn parse(line: &str) -> Option<Self> {
        let info = MountInfo::from_line(line).ok()?;
        Some(Self {
            target: unescape(&info.mount_point.to_string_lossy()).into(),
            is_fuse: matches!(info.fs_type.split('.').next(), Some("fuse" | "fuseblk")),
            is_read_only: info.mount_options.contains_key("ro"),
            is_noexec: info.mount_options.contains_key("noexec"),
            device: info.majmin,
            root: unescape(&info.root),
        })
    }

    fn is_below(&self, paths: &[&str]) -> bool {
        paths.iter().any(|path| self.target.path().starts_with(path))
    }

    /// Describes the mount for a process that uses it, or returns `None` for a permanent mount. A
    /// FUSE mount is given its path on the host, and the number of its connection, which is its
    /// device number.
    fn to_used_mount(&self, host: &MountTable) -> Option<UsedMount> {
        if !self.is_fuse {
            if self.target.path() == Path::new("/") || self.is_below(&PERMANENT_PATHS) {
                return None;
            }
            return Some(UsedMount { path: self.target.clone(), fuse_connection: None });
        }
        let (major, minor) = self.device.split_once(':')?;
        let connection = major.parse::<u32>().ok()? << MINORBITS | minor.parse::<u32>().ok()?;
        let on_host = host.0.iter().find(|mount| mount.device == self.device).unwrap_or(self);
        Some(UsedMount { path: on_host.target.clone(), fuse_connection: Some(connection) })
    }
}

/// Restores the four characters that mountinfo writes in octal.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mounts(rows: &[(&str, &str, &str, &str)]) -> MountTable {
        let lines = rows.iter().map(|(device, root, mount_point, kind)| {
            format!("1 0 {device} {root} {mount_point} rw - {kind} none rw\n")
        });
        MountTable::parse(lines.collect::<Vec<_>>().concat().as_bytes())
    }

    #[test]
    fn a_volume_counts_as_used_and_an_inherited_mount_does_not() {
        let (root, volume) =
            (("8:1", "/", "/", "ext4"), ("0:52", "/", "/mnt/my\\040vol", "fuse.sshfs"));
        let host = mounts(&[root, volume]);
        let expected = [UsedMount { path: "/mnt/my vol".into(), fuse_connection: Some(52) }];
        assert_eq!(host.used_by(&["/etc/passwd".into()], &host), []);
        assert_eq!(host.used_by(&["/mnt/my vol/a".into()], &host), expected);
        assert_eq!(
            mounts(&[root, ("0:52", "/", "/data", "fuse.sshfs")]).used_by(&[], &host),
            expected
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_last_mount_on_tmp_decides(other in "/[a-z/]{4,12}", unit in "[a-z@-]{1,12}", is_deleted: bool) {
            let name = format!("systemd-private-00ff-{unit}.service-AbCdEf");
            let root = format!("/tmp/{name}/tmp{}", if is_deleted { "//deleted" } else { "" });
            let table = mounts(&[("8:1", "/", "/tmp", "ext4"), ("8:1", &root, "/tmp", "ext4"), ("8:1", "/", &other, "ext4")]);
            prop_assert_eq!(table.private_tmp(), (!is_deleted).then(|| name.into()));
        }
    }
}
