//! [`Holders`], an index of which processes have each pipe, socket and terminal open.
//!
//! `/proc` lists what one process has open. Many questions go the other way, such as "who reads
//! this pipe?", and they share this one index of the whole host.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::host::{Descriptors, FileKey, Pid};
use crate::text::Text;

/// The processes of a host by what they have open. Every list of processes is sorted.
#[derive(Default)]
pub struct Holders<'h> {
    pipe_readers: FxHashMap<FileKey, Vec<Pid>>,
    pipe_writers: FxHashMap<FileKey, Vec<Pid>>,
    by_listener_inode: FxHashMap<u64, Vec<Pid>>,
    by_private_tmp: FxHashMap<&'h Text, Vec<Pid>>,
    by_terminal_master: FxHashMap<Option<u32>, Vec<Pid>>,
    /// The processes that have a file, a socket or their working directory under `/run`.
    pub runtime_directory_users: Vec<Pid>,
    /// The processes whose output goes to a pseudo-terminal.
    pub terminal_writers: Vec<Pid>,
    /// The processes that have a file open, and so may hold a lock.
    pub file_users: Vec<Pid>,
    /// The processes that are connected to a message bus.
    pub bus_clients: Vec<Pid>,
    /// The processes that use a mount other than the root and the kernel's own file systems.
    pub mount_users: Vec<Pid>,
    /// The processes that serve a FUSE file system.
    pub fuse_servers: Vec<Pid>,
}

impl<'h> Holders<'h> {
    /// Adds what one process has open. Processes must be added in the order of their PIDs.
    pub(super) fn add(&mut self, pid: Pid, descriptors: &'h Descriptors) {
        for end in &descriptors.pipes {
            if end.reads {
                add_holder(&mut self.pipe_readers, end.key, pid);
            }
            if end.writes {
                add_holder(&mut self.pipe_writers, end.key, pid);
            }
        }
        for listener in &descriptors.listeners {
            add_holder(&mut self.by_listener_inode, listener.inode, pid);
        }
        for number in &descriptors.terminal_masters {
            add_holder(&mut self.by_terminal_master, *number, pid);
        }
        if let Some(directory) = &descriptors.private_tmp {
            add_holder(&mut self.by_private_tmp, directory, pid);
        }

        let uses_run = !descriptors.runtime_files.is_empty()
            || descriptors.working_directory.path().starts_with("/run");
        for (list, belongs) in [
            (&mut self.runtime_directory_users, uses_run),
            (&mut self.terminal_writers, descriptors.output_terminal().is_some()),
            (&mut self.file_users, descriptors.may_hold_locks()),
            (&mut self.bus_clients, !descriptors.buses.is_empty()),
            (&mut self.mount_users, !descriptors.mounts.is_empty()),
            (&mut self.fuse_servers, !descriptors.fuse_connections.is_empty()),
        ] {
            if belongs {
                list.push(pid);
            }
        }
    }

    /// Returns the processes that have the pipe open for reading.
    pub fn readers(&self, pipe: FileKey) -> &[Pid] {
        self.pipe_readers.get(&pipe).map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the processes that have the pipe open for writing.
    pub fn writers(&self, pipe: FileKey) -> &[Pid] {
        self.pipe_writers.get(&pipe).map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the processes that hold the listening socket with this inode number.
    pub fn sharing_listener(&self, inode: u64) -> &[Pid] {
        self.by_listener_inode.get(&inode).map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the processes whose private `/tmp` is the directory of this name.
    pub fn sharing_private_tmp(&self, directory: &Text) -> &[Pid] {
        self.by_private_tmp.get(directory).map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the processes that hold the master side of `/dev/pts/NUMBER`. With `None`, the
    /// result is the processes that hold a master whose number the kernel does not show.
    pub fn holding_terminal_master(&self, number: Option<u32>) -> &[Pid] {
        self.by_terminal_master.get(&number).map(Vec::as_slice).unwrap_or_default()
    }
}

/// Adds the process under `key`, once even if it has several such descriptors. Processes are added
/// one after another, so a repeat can only be the last entry.
fn add_holder<K: Eq + Hash>(index: &mut FxHashMap<K, Vec<Pid>>, key: K, pid: Pid) {
    let pids = index.entry(key).or_default();
    if pids.last() != Some(&pid) {
        pids.push(pid);
    }
}
