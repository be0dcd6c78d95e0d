//! Reads what a process has open: pipes, sockets, terminals, files and locks, and the mounts that
//! those files are on.

use std::collections::hash_map::Entry;
use std::io;
use std::rc::Rc;
use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{FileType, Mode};

use super::fd_directory::{FdDirectory, OpenFile, PIPE_DEVICE, SOCKET_DEVICE};
use super::mounts::MountTable;
use super::stat::or_default_if_exiting;
use crate::collect::files::parse::field_value;
use crate::collect::files::proc::{
    DELETED_SUFFIX, Namespace, host_namespace, inode_in_link, read_link, read_up_to, try_namespace,
};
use crate::collect::sockets::{Socket, SocketTables};
use crate::host::{Descriptors, Fact, FileKey, Lock, PipeEnd};
use crate::text::Text;

const STDOUT: u32 = 1;
const STDERR: u32 = 2;
/// A descriptor whose number is this close to that of an open file is likely to be a file too.
const NEARBY_FD_DISTANCE: u32 = 4;

static HOST_MOUNTS: LazyLock<Namespace> = LazyLock::new(|| host_namespace("mnt"));
/// The value of `Descriptors::socket_peers` when the peer of every output socket is known. Nearly
/// every process has this value, so it is allocated only once.
static ALL_PEERS_KNOWN: LazyLock<Fact<()>> = LazyLock::new(|| Fact::known(()));

/// The kernel's tables that are read once and then serve every process of a batch.
#[derive(Default)]
pub struct SharedTables {
    sockets: SocketTables,
    /// The mount tables, by the inode of their namespace.
    mounts: FxHashMap<Option<u64>, Rc<MountTable>>,
}

impl SharedTables {
    fn mount_table(&mut self, namespace: Namespace) -> io::Result<Rc<MountTable>> {
        Ok(Rc::clone(match self.mounts.entry(namespace.inode) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Rc::new(MountTable::read(namespace.proc_dir)?)),
        }))
    }
}

/// Reads all descriptors of the process with this directory in /proc.
pub fn read_descriptors(tables: &mut SharedTables, proc_dir: &str) -> io::Result<Descriptors> {
    or_default_if_exiting(proc_dir, try_read_descriptors(tables, proc_dir))
}

fn try_read_descriptors(tables: &mut SharedTables, proc_dir: &str) -> io::Result<Descriptors> {
    let working_directory = read_link(&format!("{proc_dir}/cwd"))?;
    let mut reader = DescriptorReader {
        proc_dir,
        sockets: &mut tables.sockets,
        used_paths: vec![working_directory.clone()],
        descriptors: Descriptors {
            working_directory,
            socket_peers: ALL_PEERS_KNOWN.clone(),
            ..Descriptors::default()
        },
        known_mounts: Vec::new(),
        last_file: None,
    };
    FdDirectory::open(proc_dir)?.for_each(|fds, fd| reader.read(fds, fd))?;
    let DescriptorReader { mut descriptors, used_paths, .. } = reader;

    // Several descriptors can refer to the same listening socket.
    let mut seen_inodes = FxHashSet::default();
    descriptors.listeners.retain(|listener| seen_inodes.insert(listener.inode));
    descriptors.runtime_files.sort_unstable();
    descriptors.runtime_files.dedup();

    let host_mounts = tables.mount_table(*HOST_MOUNTS)?;
    let mounts =
        tables.mount_table(Namespace { proc_dir, inode: try_namespace(proc_dir, "mnt")? })?;
    descriptors.private_tmp = mounts.private_tmp();
    descriptors.mounts = mounts.used_by(&used_paths, &host_mounts);
    Ok(descriptors)
}

/// Sorts the descriptors of one process into a [`Descriptors`].
struct DescriptorReader<'a> {
    proc_dir: &'a str,
    sockets: &'a mut SocketTables,
    descriptors: Descriptors,
    /// Paths that the process has open, at least one for each mount that it uses.
    used_paths: Vec<Text>,
    /// The IDs of the mounts that `used_paths` already covers. Mounts under /run are left out,
    /// because a unit's stop may remove its RuntimeDirectory=, and so every path there is recorded.
    known_mounts: Vec<u64>,
    /// The last descriptor that was a regular file or a directory.
    last_file: Option<u32>,
}

impl DescriptorReader<'_> {
    fn read(&mut self, fds: &FdDirectory, fd: u32) -> io::Result<()> {
        // Open files tend to have neighbouring numbers. Identifying such a file first saves reading
        // its link, because the path of a further file on a known mount tells nothing new. The
        // targets of standard output and standard error are always recorded.
        let mut file = None;
        let is_near_file =
            self.last_file.is_some_and(|last| fd.abs_diff(last) <= NEARBY_FD_DISTANCE);
        if fd > STDERR && is_near_file {
            let likely_file = fds.identify(fd)?;
            let is_on_known_mount =
                likely_file.mount_id.is_some_and(|mount| self.known_mounts.contains(&mount));
            if likely_file.is_lockable() && is_on_known_mount {
                self.add_lockable(fd, likely_file);
                return Ok(());
            }
            file = Some(likely_file);
        }

        let target = fds.target(fd)?;
        let target = target.to_bytes();
        match fd {
            STDOUT => self.descriptors.stdout = Some(target.into()),
            STDERR => self.descriptors.stderr = Some(target.into()),
            _ => {}
        }
        if let Some(inode) = inode_in_link(target, "pipe") {
            self.descriptors.pipes.push(pipe_end(fds, fd, (PIPE_DEVICE, inode))?);
        } else if let Some(inode) = inode_in_link(target, "socket") {
            self.add_socket(fd, inode)?;
        } else if target.starts_with(b"/dev/") && target.ends_with(b"/ptmx") {
            self.descriptors.terminal_masters.push(fdinfo_number(self.proc_dir, fd, "tty-index")?);
        } else if target == b"/dev/fuse" {
            let connection = fdinfo_number(self.proc_dir, fd, "fuse_connection")?;
            self.descriptors.fuse_connections.push(connection);
        } else if target.starts_with(b"/") && target != b"/dev/null" {
            self.add_path(fds, fd, target, file)?;
        }
        Ok(())
    }

    /// Records a descriptor that has a path. `file` is `None` if it has yet to be identified.
    fn add_path(
        &mut self,
        fds: &FdDirectory,
        fd: u32,
        path: &[u8],
        file: Option<OpenFile>,
    ) -> io::Result<()> {
        self.used_paths.push(path.into());
        if path.starts_with(b"/run/") && !path.ends_with(DELETED_SUFFIX) {
            self.descriptors.runtime_files.push(path.into());
        }
        let file = match file {
            Some(file) => file,
            None => fds.identify(fd)?,
        };
        // Nothing is written to these FIFOs. They only tell logind when a session or an inhibitor
        // has ended.
        let is_logind_reference = path.starts_with(b"/run/systemd/") && path.ends_with(b".ref");
        if file.kind == FileType::Fifo && !is_logind_reference {
            self.descriptors.pipes.push(pipe_end(fds, fd, file.key())?);
        } else if file.is_lockable() {
            self.add_lockable(fd, file);
            if !path.starts_with(b"/run") {
                self.known_mounts.extend(file.mount_id);
            }
        }
        Ok(())
    }

    fn add_lockable(&mut self, fd: u32, file: OpenFile) {
        self.descriptors.lockable_inodes.push(file.inode);
        self.last_file = Some(fd);
    }

    /// Records a socket. A connected Unix stream is treated like a pipe that the process reads
    /// from. As a standard output or error, the stream is also a pipe that writes to its peer.
    fn add_socket(&mut self, fd: u32, inode: u64) -> io::Result<()> {
        let descriptors = &mut self.descriptors;
        let is_output = matches!(fd, STDOUT | STDERR);
        let key = (SOCKET_DEVICE, inode);
        let reading_end = PipeEnd { fd, key, reads: true, writes: false, is_socket: true };
        match self.sockets.identify(self.proc_dir, fd, inode)? {
            Socket::Listener(listener) => {
                if listener.address.bytes().starts_with(b"/run/") {
                    descriptors.runtime_files.push(listener.address.clone());
                }
                descriptors.listeners.push(listener);
            }
            Socket::Connected { peer, bus } => {
                descriptors.buses.extend(bus);
                descriptors.pipes.push(reading_end);
                if is_output {
                    let key = (SOCKET_DEVICE, peer);
                    let writing_end =
                        PipeEnd { fd, key, reads: false, writes: true, is_socket: true };
                    descriptors.pipes.push(writing_end);
                }
            }
            Socket::Unresolved(why) => {
                // This end's peer is unknown, but another process may name this end as its peer.
                descriptors.pipes.push(reading_end);
                if is_output {
                    descriptors.socket_peers = Fact::failed(why);
                }
            }
            Socket::Other => {}
        }
        Ok(())
    }
}

fn pipe_end(fds: &FdDirectory, fd: u32, key: FileKey) -> io::Result<PipeEnd> {
    let mode = fds.access_mode(fd)?;
    Ok(PipeEnd {
        fd,
        key,
        reads: mode.contains(Mode::RUSR),
        writes: mode.contains(Mode::WUSR),
        is_socket: false,
    })
}

fn read_fdinfo(proc_dir: &str, fd: u32) -> io::Result<Vec<u8>> {
    read_up_to(&format!("{proc_dir}/fdinfo/{fd}"), 4096)
}

/// Reads a number from a descriptor's fdinfo. Returns `None` if this kernel does not tell it.
fn fdinfo_number(proc_dir: &str, fd: u32, key: &str) -> io::Result<Option<u32>> {
    Ok(field_value(&read_fdinfo(proc_dir, fd)?, key).and_then(|number| number.parse().ok()))
}

/// Returns the files on which a process holds an exclusive lock, without those that are deleted.
pub fn read_locks(proc_dir: &str) -> io::Result<Vec<Lock>> {
    or_default_if_exiting(proc_dir, try_read_locks(proc_dir))
}

fn try_read_locks(proc_dir: &str) -> io::Result<Vec<Lock>> {
    let mut locks = Vec::new();
    FdDirectory::open(proc_dir)?.for_each(|fds, fd| {
        let fdinfo = read_fdinfo(proc_dir, fd)?;
        if field_value(&fdinfo, "lock").is_some_and(|lock| lock.contains("WRITE")) {
            let path = fds.target(fd)?;
            let file = fds.identify(fd)?;
            if file.is_lockable() && !path.to_bytes().ends_with(DELETED_SUFFIX) {
                locks.push((file.key(), path.to_bytes().into()));
            }
        }
        Ok(())
    })?;
    Ok(locks)
}
