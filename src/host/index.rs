//! Finds processes by parent and by name through the host's [`ProcessIndex`], and keeps that index
//! and each unit's list of members up to date.
//!
//! A *member* is any process other than a zombie or a kernel thread. The index holds the pairs of
//! parent and child as two parallel lists, `parents` and `children`, which are sorted by parent.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Host, Pid, ProcessIndex, UnitId};
use crate::text::Text;

impl Host {
    /// Returns the members whose parent is `pid`, sorted.
    pub fn children(&self, pid: Pid) -> &[Pid] {
        let ProcessIndex { parents, children, .. } = &*self.index;
        let start = parents.partition_point(|parent| *parent < pid);
        let end = parents.partition_point(|parent| *parent <= pid);
        &children[start..end]
    }

    /// Returns every PID that is the parent of some member, once each.
    pub fn parents(&self) -> impl Iterator<Item = Pid> {
        self.index.parents.chunk_by(PartialEq::eq).map(|repeats| repeats[0])
    }

    /// Returns the members whose `/proc/PID/stat` could not be read, so that their parents and
    /// names are unknown.
    pub fn pids_without_stat(&self) -> &[Pid] {
        &self.index.without_stat
    }

    /// Returns the zombies and kernel threads, sorted.
    pub fn non_members(&self) -> &[Pid] {
        &self.index.non_members
    }

    /// Returns the members whose `comm` satisfies `is_wanted`, sorted.
    pub fn pids_named(&self, is_wanted: impl Fn(&Text) -> bool) -> Vec<Pid> {
        let matches = self.index.by_name.iter().filter(|(name, _)| is_wanted(name));
        let mut pids: Vec<Pid> = matches.flat_map(|(_, pids)| pids).copied().collect();
        pids.sort_unstable();
        pids
    }

    /// Rebuilds the index and each unit's `members` from scratch.
    pub fn rebuild_index(&mut self) {
        let old_members = self.units.values().flat_map(|unit| &unit.members);
        let all_pids = old_members.chain(self.processes.keys()).copied().collect();
        self.index = Arc::default();
        self.reindex(all_pids);
    }

    /// Updates the index and each unit's `members`, and returns the units whose members changed.
    ///
    /// `changed` must list every process that has appeared or gone, or whose unit, parent, name or
    /// kind is new. Those PIDs are taken out of every list, and are then added where they now
    /// belong.
    pub fn reindex(&mut self, mut changed: Vec<Pid>) -> Vec<UnitId> {
        changed.sort_unstable();
        changed.dedup();
        self.index = Arc::new(self.updated_index(&changed));

        let mut changed_units = Vec::new();
        for (id, members) in self.updated_members(&changed) {
            self.unit_mut(&id).members = members;
            changed_units.push(id);
        }
        changed_units
    }

    /// Returns the index with the processes in `changed` entered anew. `changed` must be sorted.
    fn updated_index(&self, changed: &[Pid]) -> ProcessIndex {
        let old = &*self.index;
        let old_pairs = old.parents.iter().copied().zip(old.children.iter().copied());
        let mut parent_child_pairs: Vec<(Pid, Pid)> =
            old_pairs.filter(|(_, child)| changed.binary_search(child).is_err()).collect();
        // Every old name gets an entry, so that its list is carried over even if nothing is added.
        let mut added_by_name: FxHashMap<&Text, Vec<Pid>> =
            old.by_name.keys().map(|name| (name, Vec::new())).collect();
        let mut without_stat = Vec::new();
        let mut non_members = Vec::new();

        for process in changed.iter().filter_map(|pid| self.process(*pid)) {
            if !process.is_member() {
                non_members.push(process.pid);
            } else if let Some(stat) = process.stat.get() {
                parent_child_pairs.push((stat.ppid, process.pid));
                added_by_name.entry(&stat.name).or_default().push(process.pid);
            } else {
                without_stat.push(process.pid);
            }
        }

        parent_child_pairs.sort_unstable();
        let (parents, children) = parent_child_pairs.into_iter().unzip();
        let by_name = added_by_name.into_iter().map(|(name, added)| {
            let old_pids = old.by_name.get(name).map(Vec::as_slice).unwrap_or_default();
            (name.clone(), merge(old_pids, changed, added))
        });
        ProcessIndex {
            parents,
            children,
            by_name: by_name.filter(|(_, pids)| !pids.is_empty()).collect(),
            without_stat: merge(&old.without_stat, changed, without_stat),
            non_members: merge(&old.non_members, changed, non_members),
        }
    }

    /// Returns the new list of members for each unit whose list differs from before. `changed` must
    /// be sorted.
    fn updated_members(&self, changed: &[Pid]) -> Vec<(UnitId, Vec<Pid>)> {
        // A unit that may have lost a member gets an entry even if nothing is added to it.
        let mut added_by_unit: FxHashMap<&UnitId, Vec<Pid>> = (self.units.values())
            .filter(|unit| unit.members.iter().any(|pid| changed.binary_search(pid).is_ok()))
            .map(|unit| (&unit.id, Vec::new()))
            .collect();
        for process in changed.iter().filter_map(|pid| self.process(*pid)) {
            if process.is_member() {
                added_by_unit.entry(&process.unit).or_default().push(process.pid);
            }
        }
        added_by_unit
            .into_iter()
            .map(|(id, added)| (id.clone(), merge(self.members(id), changed, added)))
            .filter(|(id, members)| self.members(id) != members)
            .collect()
    }
}

/// Returns `old` without the PIDs in `changed` and with those in `added`, sorted. `changed` must be
/// sorted.
fn merge(old: &[Pid], changed: &[Pid], mut added: Vec<Pid>) -> Vec<Pid> {
    added.extend(old.iter().filter(|pid| changed.binary_search(pid).is_err()));
    added.sort_unstable();
    added
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::host::{Fact, Manager, Masks, Process, ProcessKind, ReadError, Stat};

    const PIDS: std::ops::Range<Pid> = 1..12;
    const NAMES: &[&str] = &["a", "b", "c"];

    fn service(name: &str) -> UnitId {
        UnitId::new(Manager::System, &format!("{name}.service")).unwrap()
    }

    /// Generates a live process, a zombie, or a process whose stat is unreadable.
    fn any_process() -> impl Strategy<Value = Process> {
        let kind = prop::option::of(select(vec![ProcessKind::Alive, ProcessKind::Zombie]));
        (PIDS, PIDS, select(NAMES), select(NAMES), kind).prop_map(
            |(pid, ppid, name, unit, kind)| {
                let stat = kind.map(|kind| Stat {
                    name: name.into(),
                    ppid,
                    uid: 0,
                    start_time: 0,
                    kind,
                    session: 0,
                    terminal: 0,
                    process_group: 0,
                    foreground_group: 0,
                    masks: Masks::default(),
                    resident_bytes: 0,
                    live_thread: None,
                });
                Process::new(pid, service(unit), Fact::from(stat.ok_or(ReadError::Denied)))
            },
        )
    }

    fn search(host: &Host, is_wanted: impl Fn(&Process) -> bool) -> Vec<Pid> {
        PIDS.filter(|pid| host.process(*pid).is_some_and(&is_wanted)).collect()
    }

    fn search_members(host: &Host, is_wanted: impl Fn(&Process) -> bool) -> Vec<Pid> {
        search(host, |process| process.is_member() && is_wanted(process))
    }

    fn assert_index_agrees_with_search(host: &Host) {
        assert_eq!(host.non_members(), search(host, |process| !process.is_member()));
        assert_eq!(host.pids_without_stat(), search(host, |process| process.stat.get().is_none()));
        for pid in PIDS {
            let children = search_members(host, |process| process.ppid() == Some(pid));
            let times_listed = host.parents().filter(|parent| *parent == pid).count();
            assert_eq!(times_listed, children.len().min(1));
            assert_eq!(host.children(pid), children);
        }
        for name in NAMES {
            let comm = Text::from(*name);
            let named = search_members(host, |process| {
                process.stat.get().is_some_and(|stat| stat.name == comm)
            });
            assert_eq!(host.pids_named(|candidate| *candidate == comm), named);

            let unit = service(name);
            assert_eq!(host.members(&unit), search_members(host, |process| process.unit == unit));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_step_of_reindexing_agrees_with_a_search_of_all_processes(
            steps in vec((vec(any_process(), 0..5), vec(PIDS, 0..3)), 1..8),
        ) {
            let mut host = Host::default();
            for (read, ended) in steps {
                let before = host.clone();
                let mut changed = ended.clone();
                for process in read {
                    changed.push(process.pid);
                    host.processes.insert(process.pid, Arc::new(process));
                }
                host.processes.retain(|pid, _| !ended.contains(pid));
                let changed_units = host.reindex(changed);

                assert_index_agrees_with_search(&host);
                for unit in NAMES.iter().copied().map(service) {
                    let has_changed = host.members(&unit) != before.members(&unit);
                    prop_assert_eq!(changed_units.contains(&unit), has_changed);
                }
            }
        }
    }
}
