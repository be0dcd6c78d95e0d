//! What a process has open.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, FileType, StatxFlags};

use super::mounts::Mounts;
use super::proc_files::{
    as_on_host, bracketed, field, is_gone, numbered_entries, or_nothing_if_exiting, read_link,
    read_up_to, required_namespace,
};
use super::sockets::{Socket, Sockets};
use crate::host::{Descriptors, Fact, FileKey, PipeEnd};
use crate::text::Text;

/// Tables that serve every process of one batch.
#[derive(Default)]
pub struct Shared {
    sockets: Sockets,
    /// By mount namespace.
    mounts: FxHashMap<Option<u64>, Rc<Mounts>>,
    /// The paths that the current process has open.
    paths: Vec<Text>,
}

static HOST_MOUNTS: std::sync::LazyLock<(&str, Option<u64>)> =
    std::sync::LazyLock::new(|| as_on_host("mnt"));

impl Shared {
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
const PIPE_DEVICE: u64 = 0;
const SOCKET_DEVICE: u64 = 1;

pub fn read_descriptors(shared: &mut Shared, directory: &str) -> io::Result<Descriptors> {
    or_nothing_if_exiting(directory, read_all(shared, directory))
}

fn read_all(shared: &mut Shared, directory: &str) -> io::Result<Descriptors> {
    let mut found = Descriptors {
        working_directory: read_link(&format!("{directory}/cwd"))?,
        socket_peers: ALL_PEERS_KNOWN.clone(),
        ..Descriptors::default()
    };
    shared.paths = vec![found.working_directory.clone()];
    let fds = File::open(format!("{directory}/fd"))?;
    for fd in numbered_entries(&format!("{directory}/fd"))? {
        match read_descriptor(shared, directory, &fds, fd, &mut found) {
            Err(error) if !is_gone(&error) => return Err(error),
            _ => {}
        }
    }
    found.runtime_files.sort_unstable();
    found.runtime_files.dedup();
    let host = shared.mounts(HOST_MOUNTS.0, HOST_MOUNTS.1)?;
    let own = shared.mounts(directory, required_namespace(directory, "mnt")?)?;
    found.private_tmp = own.private_tmp();
    found.mounts = own.used_by(&shared.paths, &host);
    Ok(found)
}

fn read_descriptor(
    shared: &mut Shared,
    directory: &str,
    fds: &File,
    fd: u32,
    found: &mut Descriptors,
) -> io::Result<()> {
    let name = fd.to_string();
    let link = rustix::fs::readlinkat(fds, &name, Vec::new())?;
    let target = link.to_bytes();
    match fd {
        1 => found.stdout = Some(target.into()),
        2 => found.stderr = Some(target.into()),
        _ => {}
    }
    let info = || read_up_to(&format!("{directory}/fdinfo/{fd}"), 4096);
    let pipe = |key| {
        // The link's own permission bits say how it was opened.
        let mode = rustix::fs::statat(fds, &name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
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
        add_socket(
            found,
            fd,
            inode,
            shared.sockets.identify(directory, fd, inode)?,
        );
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
        match identify(fds, &name)? {
            // Nothing is written to these. They only tell logind when a session or an inhibitor has ended.
            (FileType::Fifo, _)
                if target.starts_with(b"/run/systemd/") && target.ends_with(b".ref") => {}
            (FileType::Fifo, key) => found.pipes.push(pipe(key)?),
            (FileType::RegularFile | FileType::Directory, key)
                if !target.ends_with(b" (deleted)")
                    && field(&info()?, "lock").is_some_and(|lock| lock.contains("WRITE")) =>
            {
                found.exclusive_locks.push((key, target.into()));
            }
            _ => {}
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
            if !found.listeners.contains(&listener) {
                found.listeners.push(listener);
            }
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

/// Asks for cached attributes where the kernel can, so that a dead network mount is not consulted.
fn identify(fds: &File, name: &str) -> io::Result<(FileType, FileKey)> {
    match rustix::fs::statx(
        fds,
        name,
        AtFlags::STATX_DONT_SYNC,
        StatxFlags::TYPE | StatxFlags::INO,
    ) {
        Ok(stat) => {
            let device = rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor);
            Ok((
                FileType::from_raw_mode(stat.stx_mode.into()),
                (device, stat.stx_ino),
            ))
        }
        Err(rustix::io::Errno::NOSYS) => {
            let stat = rustix::fs::statat(fds, name, AtFlags::empty())?;
            Ok((
                FileType::from_raw_mode(stat.st_mode),
                (stat.st_dev, stat.st_ino),
            ))
        }
        // A FUSE file that is closed to root, or a stale NFS handle: no pipe, and no reason to give up on the rest.
        Err(_) => Ok((FileType::Unknown, (0, 0))),
    }
}
