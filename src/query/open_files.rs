//! The two costly questions about open files: who has what open on the whole host, and which locks
//! a process holds.

use std::rc::Rc;

use super::holders::Holders;
use super::inquiry::Inquiry;
use crate::host::{Lock, Pid};

impl<'h> Inquiry<'h> {
    /// Returns the index of which processes have what open. This reads the descriptors of every
    /// process, and is the costliest question there is, so ask it only when cheaper facts cannot
    /// decide.
    pub fn holders(&self) -> Rc<Holders<'h>> {
        self.cached(&self.caches.holders, &(), || {
            let members = self.host.processes.values().filter(|process| process.is_member());
            let mut pids: Vec<Pid> = members.map(|process| process.pid).collect();
            // `Holders` keeps its lists sorted by being given the processes in order.
            pids.sort_unstable();

            let mut holders = Holders::default();
            for pid in pids {
                if let Some(descriptors) = self.descriptors(pid) {
                    holders.add(pid, descriptors);
                }
            }
            holders
        })
    }

    /// Returns the process's exclusive locks on the files whose inode numbers satisfy `is_wanted`.
    /// The locks are read only if the process has such a file open.
    pub fn locks_on(&self, pid: Pid, is_wanted: impl Fn(u64) -> bool) -> Vec<&'h Lock> {
        let Some(descriptors) = self.descriptors(pid) else {
            return Vec::new();
        };
        let has_wanted_file = descriptors.lockable_inodes.iter().any(|inode| is_wanted(*inode));
        let locks = if has_wanted_file { self.locks(pid) } else { None };
        // A snapshot from an old release has the locks among the descriptors instead.
        let locks = descriptors.exclusive_locks.iter().chain(locks.into_iter().flatten());
        locks.filter(|((_, inode), _)| is_wanted(*inode)).collect()
    }
}
