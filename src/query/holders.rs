//! Who has what open, across the whole host.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::inquiry::Inquiry;
use crate::host::{Descriptors, FileKey, Lock, Pid};
use crate::text::Text;

/// Each list of processes is sorted.
#[derive(Default)]
pub struct Holders<'h> {
    readers: FxHashMap<FileKey, Vec<Pid>>,
    writers: FxHashMap<FileKey, Vec<Pid>>,
    listeners: FxHashMap<u64, Vec<Pid>>,
    private_tmp: FxHashMap<&'h Text, Vec<Pid>>,
    terminal_masters: FxHashMap<Option<u32>, Vec<Pid>>,
    /// Those that have a file or their working directory under /run.
    pub run_users: Vec<Pid>,
    /// Those whose output goes to a pseudo-terminal.
    pub terminal_writers: Vec<Pid>,
    /// Those that have a file open, and so may hold a lock.
    pub file_users: Vec<Pid>,
    pub bus_clients: Vec<Pid>,
    pub mount_users: Vec<Pid>,
    pub fuse_servers: Vec<Pid>,
}

fn add<K: Eq + std::hash::Hash>(index: &mut FxHashMap<K, Vec<Pid>>, key: K, pid: Pid) {
    let holders = index.entry(key).or_default();
    if holders.last() != Some(&pid) {
        holders.push(pid);
    }
}

impl<'h> Holders<'h> {
    fn add(&mut self, pid: Pid, open: &'h Descriptors) {
        for end in &open.pipes {
            if end.reads {
                add(&mut self.readers, end.key, pid);
            }
            if end.writes {
                add(&mut self.writers, end.key, pid);
            }
        }
        for listener in &open.listeners {
            add(&mut self.listeners, listener.inode, pid);
        }
        self.file_users.extend(open.may_hold_locks().then_some(pid));
        for number in &open.terminal_masters {
            add(&mut self.terminal_masters, *number, pid);
        }
        if let Some(directory) = &open.private_tmp {
            add(&mut self.private_tmp, directory, pid);
        }
        if !open.runtime_files.is_empty() || open.working_directory.path().starts_with("/run") {
            self.run_users.push(pid);
        }
        self.bus_clients.extend(open.buses.first().map(|_| pid));
        self.mount_users.extend(open.mounts.first().map(|_| pid));
        self.fuse_servers.extend(open.fuse_connections.first().map(|_| pid));
        self.terminal_writers.extend(open.output_terminal().map(|_| pid));
    }

    pub fn readers(&self, pipe: FileKey) -> &[Pid] {
        self.readers.get(&pipe).map_or(&[], Vec::as_slice)
    }

    pub fn writers(&self, pipe: FileKey) -> &[Pid] {
        self.writers.get(&pipe).map_or(&[], Vec::as_slice)
    }

    pub fn of_listener(&self, inode: u64) -> &[Pid] {
        self.listeners.get(&inode).map_or(&[], Vec::as_slice)
    }

    pub fn of_private_tmp(&self, directory: &Text) -> &[Pid] {
        self.private_tmp.get(directory).map_or(&[], Vec::as_slice)
    }

    /// `None` gives those that hold a master whose number the kernel does not tell.
    pub fn of_terminal_master(&self, number: Option<u32>) -> &[Pid] {
        self.terminal_masters.get(&number).map_or(&[], Vec::as_slice)
    }
}

impl<'h> Inquiry<'h> {
    /// Its exclusive locks on the files whose inodes are wanted. They are looked for only if it has such a file open.
    pub fn locks_on(&self, pid: Pid, is_wanted: impl Fn(u64) -> bool) -> Vec<&'h Lock> {
        let Some(open) = self.descriptors(pid) else {
            return Vec::new();
        };
        let has_one = open.lockable.iter().any(|inode| is_wanted(*inode));
        let read = has_one.then(|| self.locks(pid)).flatten();
        let all = open.exclusive_locks.iter().chain(read.into_iter().flatten());
        all.filter(|((_, inode), _)| is_wanted(*inode)).collect()
    }

    /// Reads every process's descriptors. This is the costliest question there is, so ask it only with a reason.
    pub fn holders(&self) -> Rc<Holders<'h>> {
        self.cached(&self.holders, &(), || {
            let members = self.host.processes.values().filter(|process| process.is_member());
            let mut pids: Vec<Pid> = members.map(|process| process.pid).collect();
            pids.sort_unstable();
            let mut holders = Holders::default();
            for pid in pids {
                if let Some(open) = self.descriptors(pid) {
                    holders.add(pid, open);
                }
            }
            holders
        })
    }
}
