//! The names of processes for use in sentences, and a process's descendants.
//!
//! A good name needs the command line, so these methods ask for it to be read. If it is unreadable
//! they fall back on the process's `comm`, and the answer still counts as complete.

use super::inquiry::Inquiry;
use crate::host::Pid;
use crate::text::{Text, words};

impl Inquiry<'_> {
    /// Asks for the processes' command lines, so that the `Host` alone can name them later.
    pub fn prefetch_names(&self, pids: impl IntoIterator<Item = Pid>) {
        self.prefetch_containers();
        for pid in pids {
            self.ignoring_gaps(|| self.command(pid));
        }
    }

    /// Returns the name of the executable, script, module or jar that the process runs.
    pub fn program(&self, pid: Pid) -> Text {
        self.prefetch_names([pid]);
        self.host.program(pid)
    }

    /// Returns the short name by which an operator knows the process, such as "solr".
    pub fn name(&self, pid: Pid) -> String {
        self.prefetch_names([pid]);
        self.host.name(pid)
    }

    /// Returns the process's short name and PID, as in "solr (2231)".
    pub fn label(&self, pid: Pid) -> String {
        self.prefetch_names([pid]);
        self.host.label(pid)
    }

    /// Returns the processes' labels as a list in English. Of more than four, three are named.
    pub fn labels(&self, pids: &[Pid]) -> String {
        words::list_lazily(pids.len(), pids.iter().map(|pid| self.label(*pid)))
    }

    /// Returns the processes' labels as a list in English, for a sentence that should name each
    /// process. Only a list of more than twelve is shortened.
    pub fn long_label_list(&self, pids: &[Pid]) -> String {
        const MAX_LABELS: usize = 12;
        let mut labels: Vec<String> =
            pids.iter().take(MAX_LABELS).map(|pid| self.label(*pid)).collect();
        if pids.len() > MAX_LABELS {
            labels.push(format!("{} more", pids.len() - MAX_LABELS));
        }
        words::full_list(&labels)
    }

    /// Returns `root` and its descendants, with parents before their children. A descendant that
    /// `include` rejects is left out together with everything below it.
    pub fn subtree(&self, root: Pid, mut include: impl FnMut(Pid) -> bool) -> Vec<Pid> {
        let mut pids = vec![root];
        let mut next = 0;
        while let Some(parent) = pids.get(next).copied() {
            let children = self.host.children(parent).iter().copied();
            // A scan of `/proc` is not atomic, so the parents may form a loop that leads back to
            // `root`.
            pids.extend(children.filter(|child| *child != root && include(*child)));
            next += 1;
        }
        pids
    }
}
