//! Walks systemd's cgroup tree and lists the processes in each cgroup.

use std::fs::File;
use std::io::Read;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

use super::hierarchy::{CgroupLocation, Hierarchy};
use crate::collect::files::parse::{lines, parse_number};
use crate::host::{Pid, UnitId, UnitKind};

/// The initial size of a buffer for cgroup.procs.
const BUFFER_SIZE: usize = 4096;

/// A cgroup that the walk has reached.
pub struct Cgroup<'a> {
    /// The directory of systemd's root cgroup.
    root: &'a File,
    /// The path from `root`, beginning with ".".
    path: Vec<u8>,
    /// The directory's inode, which tells this cgroup from an earlier one of the same name.
    pub inode: u64,
    pub location: CgroupLocation,
}

impl Cgroup<'_> {
    /// Returns the unit whose own cgroup this is, provided that no other unit can be below it. A
    /// subgroup, a slice and a user's manager give `None`.
    pub fn leaf_unit(&self) -> Option<&UnitId> {
        let CgroupLocation { unit, subgroup } = &self.location;
        let may_contain_units = unit.kind() == UnitKind::Slice || unit.user_manager().is_some();
        if subgroup.is_some() || may_contain_units { None } else { Some(unit) }
    }

    /// Opens one of the cgroup's files, such as "cpu.stat". An empty name opens the directory.
    pub fn open(&self, name: &str) -> rustix::io::Result<File> {
        let path = self.path_to(name.as_bytes());
        rustix::fs::openat(self.root, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
            .map(File::from)
    }

    /// Returns whether the processes directly in this cgroup are exactly `sorted_pids`.
    pub fn has_exactly(&self, sorted_pids: &[Pid]) -> bool {
        self.read_pids(&mut Vec::with_capacity(BUFFER_SIZE)).is_some_and(|mut pids| {
            pids.sort_unstable();
            pids == sorted_pids
        })
    }

    fn path_to(&self, name: &[u8]) -> Vec<u8> {
        [&self.path, &b"/"[..], name].concat()
    }

    fn read_pids(&self, buffer: &mut Vec<u8>) -> Option<Vec<Pid>> {
        buffer.clear();
        // Without `take`, a `File` would first spend system calls on finding out its size.
        self.open("cgroup.procs").ok()?.take(u64::MAX).read_to_end(buffer).ok()?;
        // A process in another PID namespace is listed as 0.
        Some(lines(buffer).filter_map(parse_number).filter(|pid| *pid != 0).collect())
    }

    /// Returns the path and the inode of each child cgroup, or `None` if they cannot be listed.
    fn read_children(&self) -> Option<Vec<(Vec<u8>, u64)>> {
        // Listing a cgroup's fifty files costs more than all the rest of the walk, and a directory
        // with only two links has no subdirectory.
        let stat = rustix::fs::statat(self.root, &self.path[..], AtFlags::empty());
        let has_subdirectories = stat.is_ok_and(|stat| stat.st_nlink != 2);
        if !has_subdirectories {
            return Some(Vec::new());
        }
        let mut children = Vec::new();
        for entry in self.open("").and_then(Dir::new).ok()?.flatten() {
            let name = entry.file_name().to_bytes();
            if entry.file_type() == FileType::Directory && !matches!(name, b"." | b"..") {
                children.push((self.path_to(name), entry.ino()));
            }
        }
        Some(children)
    }
}

/// Calls `visit` with the processes of each cgroup that has any. A cgroup for which `should_skip`
/// is true is left out, with all below it. Returns whether every other cgroup could be read.
pub fn walk(
    hierarchy: &Hierarchy,
    mut should_skip: impl FnMut(&Cgroup) -> bool,
    mut visit: impl FnMut(CgroupLocation, Vec<Pid>),
) -> bool {
    let Some(root) = &hierarchy.open_root() else {
        return false;
    };
    let mut pending = vec![(b".".to_vec(), 0)];
    let mut buffer = Vec::with_capacity(BUFFER_SIZE);
    let mut is_complete = true;
    while let Some((path, inode)) = pending.pop() {
        // The path without its leading "." is the path from systemd's root.
        let location = hierarchy.locate_below_root(&path[1..]);
        let cgroup = Cgroup { root, path, inode, location };
        if should_skip(&cgroup) {
            continue;
        }
        let pids = cgroup.read_pids(&mut buffer);
        let children = cgroup.read_children();
        is_complete &= pids.is_some() && children.is_some();
        pending.extend(children.into_iter().flatten());
        if let Some(pids) = pids.filter(|pids| !pids.is_empty()) {
            visit(cgroup.location, pids);
        }
    }
    is_complete
}
