//! The members by unit, parent and name, so that no analysis has to pass over every process to find a few.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Host, Pid, UnitId};
use crate::text::Text;

/// Every list is sorted.
#[derive(Debug, Default, PartialEq)]
pub struct Index {
    /// Parallel to `children`.
    parents: Vec<Pid>,
    children: Vec<Pid>,
    by_name: FxHashMap<Text, Vec<Pid>>,
    unplaced: Vec<Pid>,
    non_members: Vec<Pid>,
}

/// `added` and what `is_touched` leaves of `before`, sorted.
fn merged(before: &[Pid], is_touched: impl Fn(&Pid) -> bool, mut added: Vec<Pid>) -> Vec<Pid> {
    added.extend(before.iter().filter(|pid| !is_touched(pid)));
    added.sort_unstable();
    added
}

impl Host {
    pub fn children(&self, pid: Pid) -> &[Pid] {
        let Index { parents, children, .. } = &*self.index;
        &children[parents.partition_point(|parent| *parent < pid)
            ..parents.partition_point(|parent| *parent <= pid)]
    }

    /// Every PID that a member names as its parent, once.
    pub fn parents(&self) -> impl Iterator<Item = Pid> {
        let runs = self.index.parents.chunk_by(PartialEq::eq);
        runs.map(|same| same[0])
    }

    /// The members whose parents and names are unknown.
    pub fn unplaced(&self) -> &[Pid] {
        &self.index.unplaced
    }

    /// Zombies and kernel threads.
    pub fn non_members(&self) -> &[Pid] {
        &self.index.non_members
    }

    /// The members whose name in the kernel `is_wanted`, sorted.
    pub fn named(&self, is_wanted: impl Fn(&Text) -> bool) -> Vec<Pid> {
        let mut pids: Vec<Pid> = self
            .index
            .by_name
            .iter()
            .filter(|(name, _)| is_wanted(name))
            .flat_map(|(_, pids)| pids)
            .copied()
            .collect();
        pids.sort_unstable();
        pids
    }

    /// Rebuilds `index` and each unit's `members` from the processes.
    pub fn index_members(&mut self) {
        let members = self.units.values().flat_map(|unit| &unit.members);
        let all = members.chain(self.processes.keys()).copied().collect();
        self.index = Arc::default();
        self.reindex(all);
    }

    /// The same, where only the `touched` have come, gone, or changed their unit, parent, name or life. Returns the
    /// units whose members changed.
    pub fn reindex(&mut self, mut touched: Vec<Pid>) -> Vec<UnitId> {
        touched.sort_unstable();
        touched.dedup();
        let is_touched = |pid: &Pid| touched.binary_search(pid).is_ok();
        let before = &*self.index;
        let pairs = before.parents.iter().zip(&before.children);
        let mut lineage: Vec<(Pid, Pid)> = pairs
            .filter(|(_, child)| !is_touched(child))
            .map(|(parent, child)| (*parent, *child))
            .collect();
        let mut by_name: FxHashMap<&Text, Vec<Pid>> =
            (before.by_name.keys()).map(|name| (name, Vec::new())).collect();
        let mut by_unit: FxHashMap<&UnitId, Vec<Pid>> = (self.units.values())
            .filter(|unit| unit.members.iter().any(is_touched))
            .map(|unit| (&unit.id, Vec::new()))
            .collect();
        let (mut unplaced, mut non_members) = (Vec::new(), Vec::new());
        for process in touched.iter().filter_map(|pid| self.process(*pid)) {
            if !process.is_member() {
                non_members.push(process.pid);
                continue;
            }
            by_unit.entry(&process.unit).or_default().push(process.pid);
            if let Some(stat) = process.stat.get() {
                lineage.push((stat.ppid, process.pid));
                by_name.entry(&stat.name).or_default().push(process.pid);
            } else {
                unplaced.push(process.pid);
            }
        }
        lineage.sort_unstable();
        let (parents, children) = lineage.into_iter().unzip();
        let of_name = |(name, added): (&Text, Vec<Pid>)| {
            let known = before.by_name.get(name).map_or(&[][..], Vec::as_slice);
            Some((name.clone(), merged(known, is_touched, added)))
                .filter(|(_, pids)| !pids.is_empty())
        };
        let index = Index {
            parents,
            children,
            by_name: by_name.into_iter().filter_map(of_name).collect(),
            unplaced: merged(&before.unplaced, is_touched, unplaced),
            non_members: merged(&before.non_members, is_touched, non_members),
        };
        let changes: Vec<(UnitId, Vec<Pid>)> = by_unit
            .into_iter()
            .map(|(id, added)| (id.clone(), merged(self.members(id), is_touched, added)))
            .filter(|(id, pids)| self.members(id) != pids)
            .collect();
        self.index = Arc::new(index);
        changes
            .into_iter()
            .map(|(id, pids)| {
                self.unit_mut(&id).members = pids;
                id
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::host::{Fact, Manager, Masks, Process, ProcessKind, ReadError, Stat};

    const PIDS: std::ops::Range<Pid> = 1..12;
    const NAMES: [&str; 3] = ["a", "b", "c"];

    fn unit(name: &str) -> UnitId {
        UnitId::new(Manager::System, &format!("{name}.service")).unwrap()
    }

    fn any_process() -> impl Strategy<Value = Process> {
        let name = || prop::sample::select(&NAMES[..]);
        let life =
            prop::option::of(prop::sample::select(vec![ProcessKind::Alive, ProcessKind::Zombie]));
        (PIDS, PIDS, name(), name(), life).prop_map(|(pid, ppid, name, home, life)| {
            let stat = life.map(|life| Stat {
                name: name.into(),
                ppid,
                uid: 0,
                start_time: 0,
                life,
                session: 0,
                terminal: 0,
                group: 0,
                foreground: 0,
                masks: Masks::default(),
                resident_bytes: 0,
                live_thread: None,
            });
            Process::new(pid, unit(home), Fact::from(stat.ok_or(ReadError::Denied)))
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_step_of_reindexing_agrees_with_a_search_of_all_processes(
            steps in prop::collection::vec((prop::collection::vec(any_process(), 0..5), prop::collection::vec(PIDS, 0..3)), 1..8),
        ) {
            let mut host = Host::default();
            for (read, ended) in steps {
                let before = host.clone();
                let touched = read.iter().map(|process| process.pid).chain(ended.iter().copied()).collect();
                host.processes.extend(read.into_iter().map(|process| (process.pid, Arc::new(process))));
                host.processes.retain(|pid, _| !ended.contains(pid));
                let changed = host.reindex(touched);

                let all = |is_wanted: &dyn Fn(&Process) -> bool| PIDS.filter(|pid| host.process(*pid).is_some_and(is_wanted)).collect::<Vec<_>>();
                let members = |is_wanted: &dyn Fn(&Process) -> bool| all(&|process| process.is_member() && is_wanted(process));
                prop_assert_eq!(host.non_members(), all(&|process| !process.is_member()));
                prop_assert_eq!(host.unplaced(), all(&|process| process.stat.get().is_none()));
                for pid in PIDS {
                    let children = members(&|process| process.ppid() == Some(pid));
                    prop_assert_eq!(host.parents().filter(|parent| *parent == pid).count(), children.len().min(1));
                    prop_assert_eq!(host.children(pid), children);
                }
                for name in NAMES {
                    let (id, name) = (unit(name), Text::from(name));
                    prop_assert_eq!(host.named(|other| *other == name), members(&|process| process.stat.get().is_some_and(|stat| stat.name == name)));
                    prop_assert_eq!(host.members(&id), members(&|process| process.unit == id));
                    prop_assert_eq!(changed.contains(&id), host.members(&id) != before.members(&id));
                }
            }
        }
    }
}
