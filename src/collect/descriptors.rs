//! What a process has open.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{AtFlags, FileType, SeekFrom, StatxFlags};
use rustix::path::DecInt;

use super::mounts::Mounts;
use super::proc_files::{
    as_on_host, bracketed, field, is_gone, numbers_in, open, or_nothing_if_exiting, read_link,
    read_up_to, required_namespace,
};
use super::sockets::{Socket, Sockets};
use crate::host::{Descriptors, Fact, FileKey, Lock, PipeEnd};
use crate::text::Text;

/// Tables that serve every process of one batch.
#[derive(Default)]
pub struct SharedTables {
    sockets: Sockets,
    /// By mount namespace.
    mounts: FxHashMap<Option<u64>, Rc<Mounts>>,
    /// Paths that the current process has open, at least one on each mount.
    paths: Vec<Text>,
    /// The mounts of those, unless they are under /run, where every path matters.
    seen_mounts: Vec<u64>,
    last_file: Option<u32>,
}

static HOST_MOUNTS: std::sync::LazyLock<(&str, Option<u64>)> =
    std::sync::LazyLock::new(|| as_on_host("mnt"));

impl SharedTables {
    fn mounts(&mut self, directory: &str, namespace: Option<u64>) -> io::Result<Rc<Mounts>> {
        Ok(Rc::clone(match self.mounts.entry(namespace) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Rc::new(Mounts::read(directory)?)),
        }))
    }
}

/// Shared, since nearly every process has it.
static ALL_PEERS_KNOWN: std::sync::LazyLock<Fact<()>> =
    std::sync::LazyLock::new(|| Fact::known(()));

/// Anonymous pipes and sockets each have one file system, so these stand in for their device numbers.
pub(super) const PIPE_DEVICE: u64 = 0;
const SOCKET_DEVICE: u64 = 1;

pub fn read_descriptors(shared: &mut SharedTables, directory: &str) -> io::Result<Descriptors> {
    or_nothing_if_exiting(directory, read_all(shared, directory))
}

pub fn read_locks((): &mut (), directory: &str) -> io::Result<Vec<Lock>> {
    let mut locks = Vec::new();
    let outcome = for_each_descriptor(directory, |fds, fd| {
        if field(&read_info(directory, fd)?, "lock").is_some_and(|lock| lock.contains("WRITE")) {
            let target = rustix::fs::readlinkat(fds, DecInt::new(fd), Vec::new())?;
            let (file, target) = (identify(fds, fd)?, target.to_bytes());
            locks.extend(
                (file.is_lockable() && !target.ends_with(b" (deleted)"))
                    .then(|| (file.key, target.into())),
            );
        }
        Ok(())
    });
    or_nothing_if_exiting(directory, outcome.map(|()| locks))
}

/// One that is closed meanwhile is passed over.
///
/// Listing a descriptor costs a good part of reading it, and they are numbered from 0. So only those after the first gap are listed.
pub(super) fn for_each_descriptor(
    directory: &str,
    mut read: impl FnMut(&File, u32) -> io::Result<()>,
) -> io::Result<()> {
    let fds = open(&format!("{directory}/fd"))?;
    let mut is_open = |fd| match read(&fds, fd) {
        Err(error) if is_gone(&error) => Ok(false),
        outcome => outcome.map(|()| true),
    };
    let mut gap = 0;
    while is_open(gap)? {
        gap += 1;
    }
    for fd in listed_from(&fds, gap)? {
        is_open(fd)?;
    }
    Ok(())
}

/// A descriptor's place in the listing is its number after `.` and `..`. The one before `first` shows that this holds.
fn listed_from(fds: &File, first: u32) -> io::Result<Vec<u32>> {
    let list_at = |place: u32| {
        rustix::fs::seek(fds, SeekFrom::Start(place.into()))?;
        numbers_in(fds)
    };
    let mut listed = list_at(first + 1)?;
    if listed.first().is_none_or(|found| *found >= first) {
        listed = list_at(0)?;
    }
    listed.retain(|fd| *fd >= first);
    Ok(listed)
}

fn read_info(directory: &str, fd: u32) -> io::Result<Vec<u8>> {
    read_up_to(&format!("{directory}/fdinfo/{fd}"), 4096)
}

fn read_all(shared: &mut SharedTables, directory: &str) -> io::Result<Descriptors> {
    let mut found = Descriptors {
        working_directory: read_link(&format!("{directory}/cwd"))?,
        socket_peers: ALL_PEERS_KNOWN.clone(),
        ..Descriptors::default()
    };
    shared.paths = vec![found.working_directory.clone()];
    (shared.seen_mounts, shared.last_file) = Default::default();
    for_each_descriptor(directory, |fds, fd| {
        read_descriptor(shared, directory, fds, fd, &mut found)
    })?;
    let mut seen = FxHashSet::default();
    found.listeners.retain(|listener| seen.insert(listener.inode));
    found.runtime_files.sort_unstable();
    found.runtime_files.dedup();
    let host = shared.mounts(HOST_MOUNTS.0, HOST_MOUNTS.1)?;
    let own = shared.mounts(directory, required_namespace(directory, "mnt")?)?;
    found.private_tmp = own.private_tmp();
    found.mounts = own.used_by(&shared.paths, &host);
    Ok(found)
}

fn read_descriptor(
    shared: &mut SharedTables,
    directory: &str,
    fds: &File,
    fd: u32,
    found: &mut Descriptors,
) -> io::Result<()> {
    // After one file, more are likely. Another on a known mount then takes this one call, and not two.
    let follows_a_file = shared.last_file.is_some_and(|last| fd.abs_diff(last) <= 4);
    let early = (fd > 2 && follows_a_file).then(|| identify(fds, fd)).transpose()?;
    if let Some(file) = early.filter(|file| {
        file.is_lockable() && file.mount.is_some_and(|mount| shared.seen_mounts.contains(&mount))
    }) {
        found.lockable.push(file.key.1);
        shared.last_file = Some(fd);
        return Ok(());
    }
    let link = rustix::fs::readlinkat(fds, DecInt::new(fd), Vec::new())?;
    let target = link.to_bytes();
    match fd {
        1 => found.stdout = Some(target.into()),
        2 => found.stderr = Some(target.into()),
        _ => {}
    }
    let info = || read_info(directory, fd);
    let pipe = |key| {
        // The link's own permission bits say how it was opened.
        let mode = rustix::fs::statat(fds, DecInt::new(fd), AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        io::Result::Ok(PipeEnd {
            fd,
            key,
            reads: mode & 0o400 != 0,
            writes: mode & 0o200 != 0,
            is_socket: false,
        })
    };
    if let Some(inode) = bracketed(target, "pipe") {
        found.pipes.push(pipe((PIPE_DEVICE, inode))?);
    } else if let Some(inode) = bracketed(target, "socket") {
        add_socket(found, fd, inode, shared.sockets.identify(directory, fd, inode)?);
    } else if target.starts_with(b"/dev/") && target.ends_with(b"/ptmx") {
        found
            .terminal_masters
            .push(field(&info()?, "tty-index").and_then(|index| index.parse().ok()));
    } else if target == b"/dev/fuse" {
        found
            .fuse_connections
            .push(field(&info()?, "fuse_connection").and_then(|number| number.parse().ok()));
    } else if target.starts_with(b"/") && target != b"/dev/null" {
        shared.paths.push(target.into());
        if target.starts_with(b"/run/") && !target.ends_with(b" (deleted)") {
            found.runtime_files.push(target.into());
        }
        let file = early.map_or_else(|| identify(fds, fd), Ok)?;
        // Nothing is written to these. They only tell logind when a session or an inhibitor has ended.
        let is_a_reference = target.starts_with(b"/run/systemd/") && target.ends_with(b".ref");
        if file.kind == FileType::Fifo && !is_a_reference {
            found.pipes.push(pipe(file.key)?);
        } else if file.is_lockable() {
            found.lockable.push(file.key.1);
            shared.last_file = Some(fd);
            shared.seen_mounts.extend(file.mount.filter(|_| !target.starts_with(b"/run")));
        }
    }
    Ok(())
}

fn add_socket(found: &mut Descriptors, fd: u32, inode: u64, socket: Socket) {
    let is_output = matches!(fd, 1 | 2);
    let end = |inode, reads: bool| PipeEnd {
        fd,
        key: (SOCKET_DEVICE, inode),
        reads,
        writes: !reads,
        is_socket: true,
    };
    match socket {
        Socket::Listener(listener) => {
            if listener.address.bytes().starts_with(b"/run/") {
                found.runtime_files.push(listener.address.clone());
            }
            found.listeners.push(listener);
        }
        Socket::Connected(peer, bus) => {
            found.buses.extend(bus);
            found.pipes.push(end(inode, true));
            found.pipes.extend(is_output.then(|| end(peer, false)));
        }
        Socket::Unresolved(why) => {
            // Whoever writes to it may know that, even if this end does not.
            found.pipes.push(end(inode, true));
            if is_output {
                found.socket_peers = Fact::failed(why);
            }
        }
        Socket::Other => {}
    }
}

#[derive(Clone, Copy)]
pub(super) struct OpenFile {
    pub kind: FileType,
    pub key: FileKey,
    /// From Linux 5.8.
    mount: Option<u64>,
}

impl OpenFile {
    fn is_lockable(self) -> bool {
        matches!(self.kind, FileType::RegularFile | FileType::Directory)
    }
}

/// Asks for cached attributes where the kernel can, so that a dead network mount is not consulted.
pub(super) fn identify(fds: &File, fd: u32) -> io::Result<OpenFile> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::MNT_ID;
    match rustix::fs::statx(fds, DecInt::new(fd), AtFlags::STATX_DONT_SYNC, wanted) {
        Ok(stat) => Ok(OpenFile {
            kind: FileType::from_raw_mode(stat.stx_mode.into()),
            key: (rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor), stat.stx_ino),
            mount: (stat.stx_mask & StatxFlags::MNT_ID.bits() != 0).then_some(stat.stx_mnt_id),
        }),
        Err(rustix::io::Errno::NOSYS) => {
            let stat = rustix::fs::statat(fds, DecInt::new(fd), AtFlags::empty())?;
            Ok(OpenFile {
                kind: FileType::from_raw_mode(stat.st_mode),
                key: (stat.st_dev, stat.st_ino),
                mount: None,
            })
        }
        // A FUSE file that is closed to root, or a stale NFS handle: no pipe, and no reason to give up on the rest.
        Err(_) => Ok(OpenFile { kind: FileType::Unknown, key: (0, 0), mount: None }),
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_descriptor_beyond_a_gap_is_visited_once() {
        let file = tempfile::tempfile().unwrap();
        let far = rustix::io::fcntl_dupfd_cloexec(&file, 900).unwrap();
        let mut visited = Vec::new();
        let visit = |fds: &File, fd: u32| {
            rustix::fs::readlinkat(fds, DecInt::new(fd), Vec::new())?;
            visited.push(fd.cast_signed());
            Ok(())
        };
        for_each_descriptor("/proc/self", visit).unwrap();
        assert!(visited.is_sorted_by(|a, b| a < b), "{visited:?}");
        assert!(visited.contains(&file.as_raw_fd()) && visited.contains(&far.as_raw_fd()));
    }
}
