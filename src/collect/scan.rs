//! The overview of every process. A refresh reads again only what can have changed.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::cgroups::{CgroupLocation, Hierarchy};
use super::proc_files::{cpu_time, is_gone, numbered_entries};
use super::stats::{ExtraStatReads, read_again};
use super::walk::{Cgroup, walk};
use crate::host::{Host, Pid, Process, ProcessKind, ReadError, UnitId};
use crate::text::{Text, explain};

/// Where a scan found each process.
#[derive(Default)]
struct Census {
    places: Vec<CgroupLocation>,
    /// Positions in `places`.
    homes: FxHashMap<Pid, u32>,
    /// The units that were left out. Their members are as they were, unless one was found elsewhere.
    at_rest: FxHashSet<UnitId>,
}

impl Census {
    fn add(&mut self, place: CgroupLocation, pids: &[Pid]) {
        let index = u32::try_from(self.places.len()).unwrap_or(u32::MAX);
        self.homes.extend(pids.iter().map(|pid| (*pid, index)));
        self.places.push(place);
    }

    /// Returns whether every cgroup could be read.
    fn walk(
        &mut self,
        host: &Host,
        hierarchy: &Hierarchy,
        mut is_at_rest: impl FnMut(&Host, &Cgroup) -> bool,
    ) -> bool {
        let mut at_rest = FxHashSet::with_capacity_and_hasher(host.units.len(), FxBuildHasher);
        let enter = |cgroup: &Cgroup| {
            let is_left_out = is_at_rest(host, cgroup);
            at_rest.extend(is_left_out.then(|| cgroup.place.unit.clone()));
            !is_left_out
        };
        let is_whole = walk(hierarchy, enter, |mut place, pids| {
            if let Some(unit) = host.unit(&place.unit) {
                // Shares the name, so that each refresh does not hold another copy.
                place.unit = unit.id.clone();
            }
            self.add(place, &pids);
        });
        self.at_rest = at_rest;
        is_whole
    }

    /// One that is known and was not seen may have changed cgroups during the walk. Returns those that have ended.
    fn add_the_unseen(
        &mut self,
        host: &mut Host,
        hierarchy: &Hierarchy,
        lists_proc: bool,
    ) -> Vec<Pid> {
        let entered = (host.units.iter()).filter(|(id, _)| !self.at_rest.contains(id));
        let known = entered.flat_map(|(_, unit)| &unit.members);
        let mut unseen: Vec<Pid> = known.chain(host.non_members()).copied().collect();
        let mut ended = Vec::new();
        if lists_proc || self.homes.is_empty() && self.at_rest.is_empty() {
            match numbered_entries("/proc") {
                Ok(listed) => {
                    unseen.extend(listed.iter().filter(|pid| !host.processes.contains_key(pid)));
                }
                Err(error) => {
                    host.gaps.push(format!("/proc cannot be listed: {}", explain(&error)).into());
                }
            }
        }
        for pid in unseen {
            if self.homes.contains_key(&pid) {
                continue;
            }
            match hierarchy.place_of(pid) {
                Ok(place) => self.add(place, &[pid]),
                Err(error) if is_gone(&error) => ended.push(pid),
                Err(error) => {
                    host.gaps.push(format!("the unit of PID {pid}: {}", explain(&error)).into());
                    self.add(CgroupLocation { unit: UnitId::root(), subgroup: None }, &[pid]);
                }
            }
        }
        ended
    }

    fn located(&self) -> impl Iterator<Item = (Pid, &CgroupLocation)> {
        let homes = self.homes.iter();
        homes.map(|(pid, index)| (*pid, &self.places[*index as usize]))
    }

    /// Those that are new, have moved or have run, sorted. The others lose their CPU rate.
    fn changed(&self, host: &mut Host) -> Vec<(Pid, UnitId)> {
        let mut changed = Vec::new();
        for (pid, place) in self.located() {
            let unchanged = host.processes.get_mut(&pid).filter(|known| {
                known.unit == place.unit
                    && known.cpu_time.is_some()
                    && known.cpu_time == cpu_time(pid)
                    && known.stat.failure().is_none_or(|why| *why == ReadError::Hidden)
            });
            match unchanged {
                Some(known) if known.cpu_percent.is_some() => {
                    Arc::make_mut(known).cpu_percent = None;
                }
                Some(_) => {}
                None => changed.push((pid, place.unit.clone())),
            }
        }
        changed.sort_unstable_by_key(|(pid, _)| *pid);
        changed
    }

    fn set_subgroups(&self, host: &mut Host) {
        let mut subgroups: FxHashMap<UnitId, Vec<(Pid, Text)>> = FxHashMap::default();
        for unit in host.units.values().filter(|unit| !unit.subgroups.is_empty()) {
            let resting = unit.subgroups.iter().filter(|(pid, _)| {
                self.at_rest.contains(&unit.id) && !self.homes.contains_key(pid)
            });
            subgroups.insert(unit.id.clone(), resting.cloned().collect());
        }
        for (pid, place) in self.located() {
            if let Some(path) = &place.subgroup {
                subgroups.entry(place.unit.clone()).or_default().push((pid, path.clone()));
            }
        }
        for (id, mut members) in subgroups {
            members.sort_unstable();
            if host.unit(&id).is_none_or(|unit| unit.subgroups != members) {
                host.unit_mut(&id).subgroups = members;
            }
        }
    }
}

/// Brings `host.processes` and each unit's members up to date. Returns the units whose members changed.
///
/// Every process of every unit is in cgroupfs. `lists_proc` adds zombies, processes outside systemd's hierarchy,
/// and a new one that changed cgroups during the walk.
pub fn scan(
    host: &mut Host,
    hierarchy: &Hierarchy,
    besides: ExtraStatReads,
    lists_proc: bool,
    is_at_rest: impl FnMut(&Host, &Cgroup) -> bool,
) -> Vec<UnitId> {
    host.gaps.clear();
    let mut census = Census::default();
    let is_whole = census.walk(host, hierarchy, is_at_rest);
    let mut touched = census.add_the_unseen(host, hierarchy, lists_proc || !is_whole);
    touched.retain(|pid| host.processes.remove(pid).is_some());
    census.set_subgroups(host);
    let changed = census.changed(host);
    drop(census);
    touched.extend(read_again(host, &changed, besides));
    settle(host, hierarchy, touched)
}

/// Reads one unit's processes into an empty host, and no others. Returns how many units were left out.
pub fn scan_only(host: &mut Host, hierarchy: &Hierarchy, unit: &UnitId) -> usize {
    let (mut census, mut left_out) = (Census::default(), 0);
    census.walk(host, hierarchy, |_, cgroup| {
        let is_another = cgroup.whole_unit().is_some_and(|other| other != unit);
        left_out += usize::from(is_another);
        is_another
    });
    let mut members = census.changed(host);
    members.retain(|(_, home)| home == unit);
    read_again(host, &members, ExtraStatReads::Nothing);
    host.index_members();
    left_out
}

/// Reads these processes afresh, wherever they now live, and drops those that have ended.
pub fn rescan(
    host: &mut Host,
    hierarchy: &Hierarchy,
    pids: impl IntoIterator<Item = Pid>,
) -> Vec<UnitId> {
    let touched = locate_and_read(host, hierarchy, pids);
    settle(host, hierarchy, touched)
}

fn locate_and_read(
    host: &mut Host,
    hierarchy: &Hierarchy,
    pids: impl IntoIterator<Item = Pid>,
) -> Vec<Pid> {
    let mut located = Vec::new();
    for pid in pids {
        match (hierarchy.place_of(pid), host.process(pid)) {
            (Ok(place), _) => located.push((pid, place.unit)),
            (Err(_), Some(known)) => located.push((pid, known.unit.clone())),
            (Err(_), None) => {}
        }
    }
    read_again(host, &located, ExtraStatReads::Clock(None))
}

/// A process whose parent dies is reparented without running, and a scan is not atomic. Either would make a false
/// orphan, so read again each process whose parent is missing, until the table agrees with itself.
fn settle(host: &mut Host, hierarchy: &Hierarchy, mut touched: Vec<Pid>) -> Vec<UnitId> {
    if touched.is_empty() {
        return Vec::new();
    }
    let mut tried: FxHashSet<Pid> = FxHashSet::default();
    for _ in 0..16 {
        let mut doubtful = Vec::new();
        // The index is still as it was before, and any other process has the parent that it had then.
        let missing = host.parents().filter(|pid| !host.processes.contains_key(pid));
        let parents = touched.iter().copied().chain(missing);
        let suspects = parents.flat_map(|parent| host.children(parent));
        for pid in suspects.chain(&touched).chain(host.non_members()) {
            let Some(process) = host.process(*pid) else {
                continue;
            };
            let Some(stat) = process.stat.get().filter(|stat| stat.ppid != 0) else {
                continue;
            };
            let is_plausible = |parent: &Process| {
                parent.stat.get().is_none_or(|parent| {
                    parent.life != ProcessKind::Zombie && parent.start_time <= stat.start_time
                })
            };
            if !host.process(stat.ppid).is_some_and(is_plausible) {
                doubtful
                    .extend([stat.ppid, process.pid].into_iter().filter(|pid| tried.insert(*pid)));
            }
        }
        if doubtful.is_empty() {
            break;
        }
        touched.extend(locate_and_read(host, hierarchy, doubtful));
    }
    host.reindex(touched)
}
