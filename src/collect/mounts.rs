//! What one mount namespace holds, as far as it ties a process to a unit.

use std::io;
use std::path::Path;

use procfs::process::MountInfo;

use super::proc_files::read_up_to;
use crate::host::UsedMount;
use crate::text::Text;

/// No unit's stop takes these away.
const PERMANENT: [&str; 4] = ["/proc", "/sys", "/dev", "/run"];

/// PrivateTmp= gives a unit a mount namespace in which these differ from the host's.
const OF_A_PRIVATE_TMP: [&str; 4] =
    ["/tmp", "/var/tmp", "/run/credentials", "/run/systemd/incoming"];

#[derive(PartialEq)]
struct Mount {
    place: Text,
    is_read_only: bool,
    is_noexec: bool,
    device: String,
    is_fuse: bool,
    /// The directory of its file system that it shows.
    root: String,
}

/// In the order in which they were mounted.
pub struct Mounts(Vec<Mount>);

/// mountinfo writes these in octal.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

impl Mounts {
    pub fn read(directory: &str) -> io::Result<Self> {
        Ok(Self::parse(&read_up_to(&format!("{directory}/mountinfo"), 16 << 20)?))
    }

    fn parse(table: &[u8]) -> Self {
        let mount = |found: MountInfo| Mount {
            place: unescape(&found.mount_point.to_string_lossy()).into(),
            is_fuse: matches!(found.fs_type.split('.').next(), Some("fuse" | "fuseblk")),
            is_read_only: found.mount_options.contains_key("ro"),
            is_noexec: found.mount_options.contains_key("noexec"),
            device: found.majmin,
            root: unescape(&found.root),
        };
        let table = String::from_utf8_lossy(table);
        Self(table.lines().filter_map(|line| MountInfo::from_line(line).ok()).map(mount).collect())
    }

    /// The name of the directory behind /tmp, if systemd made it.
    pub fn private_tmp(&self) -> Option<Text> {
        let root = &self.0.iter().rfind(|mount| mount.place.keyword() == "/tmp")?.root;
        let name = root.split('/').find(|part| part.starts_with("systemd-private-"))?;
        (!root.contains("//deleted")).then(|| name.into())
    }

    /// Whether a /tmp that systemd has made is all that sets these mounts apart from the host's.
    pub fn differ_only_by_a_private_tmp(&self, host: &Self) -> bool {
        let is_of_the_tmp = |mount: &Mount| {
            OF_A_PRIVATE_TMP.iter().any(|place| mount.place.path().starts_with(place))
        };
        let has_all = |one: &Self, other: &Self| {
            other.0.iter().all(|mount| is_of_the_tmp(mount) || one.0.contains(mount))
        };
        let is_private = |mount: &Mount| {
            mount.place.keyword() == "/tmp" && mount.root.contains("/systemd-private-")
        };
        self.0.iter().any(is_private) && has_all(self, host) && has_all(host, self)
    }

    /// Those that the paths are on, and the FUSE mounts that were bound in from the host, as a container's volumes are.
    pub fn used_by(&self, paths: &[Text], host: &Self) -> Vec<UsedMount> {
        let holding = |path: &Text| {
            let above = self.0.iter().filter(|mount| path.path().starts_with(mount.place.path()));
            above.max_by_key(|mount| mount.place.bytes().len())
        };
        let is_inherited = |mount: &Mount| {
            host.0.iter().any(|own| own.device == mount.device && own.place == mount.place)
        };
        let volumes = self.0.iter().filter(|mount| mount.is_fuse && !is_inherited(mount));
        let mut used: Vec<UsedMount> = paths
            .iter()
            .filter_map(holding)
            .chain(volumes)
            .filter_map(|mount| mount.as_seen_on(host))
            .collect();
        used.sort_unstable();
        used.dedup();
        used
    }
}

impl Mount {
    fn as_seen_on(&self, host: &Mounts) -> Option<UsedMount> {
        let place = self.place.path();
        if !self.is_fuse {
            let is_permanent =
                place == Path::new("/") || PERMANENT.iter().any(|base| place.starts_with(base));
            return (!is_permanent)
                .then(|| UsedMount { path: self.place.clone(), fuse_connection: None });
        }
        let (major, minor) = self.device.split_once(':')?;
        Some(UsedMount {
            path: host.0.iter().find(|own| own.device == self.device).unwrap_or(self).place.clone(),
            fuse_connection: Some(major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mounts(rows: &[(&str, &str, &str, &str)]) -> Mounts {
        let lines = rows.iter().map(|(device, root, place, kind)| {
            format!("1 0 {device} {root} {place} rw - {kind} none rw\n")
        });
        Mounts::parse(lines.collect::<Vec<_>>().concat().as_bytes())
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
