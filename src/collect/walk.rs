//! A pass over cgroupfs.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

use super::cgroups::{CgroupLocation, Hierarchy};
use super::proc_files::number;
use crate::host::{Pid, UnitId, UnitKind};

pub struct Cgroup<'c> {
    base: &'c File,
    /// From `base`, beginning with ".".
    path: Vec<u8>,
    /// Tells it from an earlier cgroup of the same name.
    pub inode: u64,
    pub place: CgroupLocation,
}

impl Cgroup<'_> {
    /// The unit whose own cgroup this is, if no other unit can be below it.
    pub fn whole_unit(&self) -> Option<&UnitId> {
        let CgroupLocation { unit, subgroup } = &self.place;
        (subgroup.is_none() && unit.kind() != UnitKind::Slice && unit.runs_manager().is_none())
            .then_some(unit)
    }

    pub fn open(&self, name: &str) -> rustix::io::Result<File> {
        let path = [&self.path, &b"/"[..], name.as_bytes()].concat();
        rustix::fs::openat(self.base, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
            .map(File::from)
    }

    /// Whether exactly these processes, sorted, are directly in it.
    pub fn holds_only(&self, members: &[Pid]) -> bool {
        self.processes(&mut Vec::with_capacity(4096)).is_some_and(|mut pids| {
            pids.sort_unstable();
            pids == members
        })
    }

    fn processes(&self, listing: &mut Vec<u8>) -> Option<Vec<Pid>> {
        listing.clear();
        self.open("cgroup.procs").ok()?.take(u64::MAX).read_to_end(listing).ok()?;
        let pids = listing.split(|byte| *byte == b'\n').filter_map(number);
        // A process in another PID namespace is listed as 0.
        Some(pids.filter(|pid| *pid != 0).collect())
    }

    /// Each one's path and inode.
    fn children(&self) -> Option<Vec<(Vec<u8>, u64)>> {
        // Listing a cgroup's fifty files costs more than all the rest, and two links mean no subdirectory.
        let stat = rustix::fs::statat(self.base, &self.path[..], AtFlags::empty());
        if !stat.is_ok_and(|stat| stat.st_nlink != 2) {
            return Some(Vec::new());
        }
        let entries = self.open("").and_then(Dir::new).ok()?.flatten();
        let directories = entries.filter(|entry| {
            entry.file_type() == FileType::Directory
                && !matches!(entry.file_name().to_bytes(), b"." | b"..")
        });
        Some(
            directories
                .map(|entry| {
                    ([&self.path, &b"/"[..], entry.file_name().to_bytes()].concat(), entry.ino())
                })
                .collect(),
        )
    }
}

/// The number that follows `key` at the start of a cgroup's file, as it is now.
pub fn counter(file: &File, key: &str) -> Option<u64> {
    let mut buffer = [0; 64];
    let count = file.read_at(&mut buffer, 0).ok()?;
    let first_line = buffer[..count].split(|byte| *byte == b'\n').next()?;
    number(first_line.strip_prefix(key.as_bytes())?)
}

/// Visits every populated cgroup, except those that `enter` turns down and all below them. Returns whether all could be read.
pub fn walk(
    hierarchy: &Hierarchy,
    mut enter: impl FnMut(&Cgroup) -> bool,
    mut visit: impl FnMut(CgroupLocation, Vec<Pid>),
) -> bool {
    let Some(base) = &hierarchy.open() else {
        return false;
    };
    let (mut pending, mut listing, mut is_whole) =
        (vec![(b".".to_vec(), 0)], Vec::with_capacity(4096), true);
    while let Some((path, inode)) = pending.pop() {
        let cgroup =
            Cgroup { base, place: hierarchy.place_below_the_root(&path[1..]), path, inode };
        if !enter(&cgroup) {
            continue;
        }
        let (pids, children) = (cgroup.processes(&mut listing), cgroup.children());
        is_whole &= pids.is_some() && children.is_some();
        pending.extend(children.into_iter().flatten());
        if let Some(pids) = pids.filter(|pids| !pids.is_empty()) {
            visit(cgroup.place, pids);
        }
    }
    is_whole
}
