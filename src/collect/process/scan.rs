//! The scan that brings the host's processes up to date, and with them each unit's members, which
//! are the processes in its cgroup.
//!
//! A scan has three steps. It first takes a [`Census`] of which process is in which cgroup. It then
//! reads only the processes that are new, have moved, or whose CPU clock has advanced. Last, it
//! reads again each process whose parent is missing. A race could otherwise make a false orphan: a
//! process that seems not to descend from its service's main process.
//!
//! The host keeps an index of each process's children and each unit's members. `to_reindex` always
//! lists the PIDs whose entries in that index are out of date.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::stat::cpu_time;
use super::table::{ExtraStatReads, update_processes};
use crate::collect::cgroups::walk::{Cgroup, walk};
use crate::collect::cgroups::{CgroupLocation, Hierarchy};
use crate::collect::files::proc::{is_gone, numbered_entries};
use crate::host::{Host, Pid, Process, ProcessKind, ReadError, Stat, UnitId};
use crate::text::{Text, io_error_text};

/// The most rounds of reading processes again until each has a plausible parent.
const REPAIR_ROUND_LIMIT: usize = 16;

/// Where a scan looks for new processes.
#[derive(Clone, Copy, PartialEq)]
pub enum ScanDepth {
    /// The scan walks cgroupfs, which has every process of every unit. It lists /proc only if the
    /// walk has failed in part or has found nothing.
    Cgroups,
    /// The scan also lists /proc. That adds zombies, processes outside systemd's hierarchy, and any
    /// new process that changed cgroups during the walk.
    CgroupsAndProc,
}

/// Scans the whole host, and returns the units whose members have changed. A cgroup for which
/// `is_idle` is true is not entered, and its unit keeps the members that it had.
pub fn scan(
    host: &mut Host,
    hierarchy: &Hierarchy,
    extra: ExtraStatReads,
    depth: ScanDepth,
    is_idle: impl FnMut(&Host, &Cgroup) -> bool,
) -> Vec<UnitId> {
    host.scan_problems.clear();
    let mut census = Census::default();
    let is_complete = census.walk_cgroups(host, hierarchy, is_idle);
    let mut expected = census.known_pids(host);
    if depth == ScanDepth::CgroupsAndProc || !is_complete || census.is_empty() {
        add_unknown_pids_from_proc(host, &mut expected);
    }
    let ended = census.locate_missing(host, hierarchy, expected);
    let mut to_reindex: Vec<Pid> =
        ended.into_iter().filter(|pid| host.processes.remove(pid).is_some()).collect();

    census.update_subgroups(host);
    let outdated = census.outdated_processes(host);
    // The census is freed before the reads allocate, which lowers the peak of memory.
    drop(census);
    to_reindex.extend(update_processes(host, &outdated, extra));
    repair_parents_and_reindex(host, hierarchy, to_reindex)
}

/// Reads one unit's processes, and no others, into an empty host. Returns how many other units the
/// walk has skipped.
pub fn scan_one_unit(host: &mut Host, hierarchy: &Hierarchy, unit: &UnitId) -> usize {
    let mut census = Census::default();
    let mut skipped_units = 0;
    census.walk_cgroups(host, hierarchy, |_, cgroup| {
        let is_other_unit = cgroup.leaf_unit().is_some_and(|other| other != unit);
        skipped_units += usize::from(is_other_unit);
        is_other_unit
    });
    let mut members = census.outdated_processes(host);
    members.retain(|(_, member_unit)| member_unit == unit);
    update_processes(host, &members, ExtraStatReads::Nothing);
    host.rebuild_index();
    skipped_units
}

/// Reads these processes afresh, wherever they now live, and drops those that have ended. Returns
/// the units whose members have changed.
pub fn rescan(
    host: &mut Host,
    hierarchy: &Hierarchy,
    pids: impl IntoIterator<Item = Pid>,
) -> Vec<UnitId> {
    let to_reindex = locate_and_update(host, hierarchy, pids);
    repair_parents_and_reindex(host, hierarchy, to_reindex)
}

/// The cgroup in which a scan has found each process.
#[derive(Default)]
struct Census {
    locations: Vec<CgroupLocation>,
    /// For each process, the index of its cgroup in `locations`.
    location_index: FxHashMap<Pid, u32>,
    /// The units that the walk has skipped. Their members stay as they were, except for any member
    /// that was found elsewhere.
    skipped_units: FxHashSet<UnitId>,
}

impl Census {
    fn is_empty(&self) -> bool {
        self.location_index.is_empty() && self.skipped_units.is_empty()
    }

    fn add(&mut self, location: CgroupLocation, pids: &[Pid]) {
        let index = u32::try_from(self.locations.len()).unwrap_or(u32::MAX);
        self.location_index.extend(pids.iter().map(|pid| (*pid, index)));
        self.locations.push(location);
    }

    fn processes(&self) -> impl Iterator<Item = (Pid, &CgroupLocation)> {
        self.location_index.iter().map(|(pid, index)| (*pid, &self.locations[*index as usize]))
    }

    /// Adds the processes of each cgroup that is not skipped. Returns whether all could be read.
    fn walk_cgroups(
        &mut self,
        host: &Host,
        hierarchy: &Hierarchy,
        mut should_skip: impl FnMut(&Host, &Cgroup) -> bool,
    ) -> bool {
        let mut skipped = FxHashSet::with_capacity_and_hasher(host.units.len(), FxBuildHasher);
        let is_complete = walk(
            hierarchy,
            |cgroup| {
                let is_skipped = should_skip(host, cgroup);
                if is_skipped {
                    skipped.insert(cgroup.location.unit.clone());
                }
                is_skipped
            },
            |mut location, pids| {
                if let Some(unit) = host.unit(&location.unit) {
                    // Share the unit's name, so that each refresh does not hold another copy.
                    location.unit = unit.id.clone();
                }
                self.add(location, &pids);
            },
        );
        self.skipped_units = skipped;
        is_complete
    }

    /// Returns the processes that the host knows, without the members of the skipped units.
    /// `non_members` are the zombies and kernel threads.
    fn known_pids(&self, host: &Host) -> Vec<Pid> {
        let walked_units = host.units.iter().filter(|(id, _)| !self.skipped_units.contains(id));
        let members = walked_units.flat_map(|(_, unit)| &unit.members);
        members.chain(host.non_members()).copied().collect()
    }

    /// Adds each expected process that the walk has not seen, by its own /proc/PID/cgroup: the
    /// process may have changed cgroups during the walk. Returns the processes that have ended.
    fn locate_missing(
        &mut self,
        host: &mut Host,
        hierarchy: &Hierarchy,
        expected: Vec<Pid>,
    ) -> Vec<Pid> {
        let mut ended = Vec::new();
        for pid in expected {
            if self.location_index.contains_key(&pid) {
                continue;
            }
            match hierarchy.locate_process(pid) {
                Ok(location) => self.add(location, &[pid]),
                Err(error) if is_gone(&error) => ended.push(pid),
                Err(error) => {
                    host.scan_problems
                        .push(format!("the unit of PID {pid}: {}", io_error_text(&error)).into());
                    self.add(CgroupLocation { unit: UnitId::root_slice(), subgroup: None }, &[pid]);
                }
            }
        }
        ended
    }

    /// Returns the processes that must be read again, each with its unit, sorted by PID. Every
    /// other process of the census has not run, so its CPU percentage is cleared.
    fn outdated_processes(&self, host: &mut Host) -> Vec<(Pid, UnitId)> {
        let mut outdated = Vec::new();
        for (pid, location) in self.processes() {
            match host.processes.get_mut(&pid).filter(|known| is_current(known, &location.unit)) {
                Some(known) if known.cpu_percent.is_some() => {
                    Arc::make_mut(known).cpu_percent = None;
                }
                Some(_) => {}
                None => outdated.push((pid, location.unit.clone())),
            }
        }
        outdated.sort_unstable_by_key(|(pid, _)| *pid);
        outdated
    }

    /// Records for each unit which of its members live in a cgroup below the unit's own.
    fn update_subgroups(&self, host: &mut Host) {
        let mut subgroups: FxHashMap<UnitId, Vec<(Pid, Text)>> = FxHashMap::default();
        for unit in host.units.values().filter(|unit| !unit.subgroups.is_empty()) {
            let kept = unit.subgroups.iter().filter(|(pid, _)| {
                self.skipped_units.contains(&unit.id) && !self.location_index.contains_key(pid)
            });
            subgroups.insert(unit.id.clone(), kept.cloned().collect());
        }
        for (pid, location) in self.processes() {
            if let Some(path) = &location.subgroup {
                subgroups.entry(location.unit.clone()).or_default().push((pid, path.clone()));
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

/// Adds the PIDs in /proc that the host does not know. A failure is recorded in
/// `Host::scan_problems`.
fn add_unknown_pids_from_proc(host: &mut Host, pids: &mut Vec<Pid>) {
    match numbered_entries("/proc") {
        Ok(listed) => pids.extend(listed.iter().filter(|pid| !host.processes.contains_key(pid))),
        Err(error) => host
            .scan_problems
            .push(format!("/proc cannot be listed: {}", io_error_text(&error)).into()),
    }
}

/// Returns whether a known process that is now in `unit` has neither moved nor run since it was
/// read. A read that has failed is tried again, unless the process is hidden from us.
fn is_current(process: &Process, unit: &UnitId) -> bool {
    process.unit == *unit
        && process.cpu_time.is_some()
        && process.cpu_time == cpu_time(process.pid)
        && process.stat.failure().is_none_or(|why| *why == ReadError::Hidden)
}

/// Finds each process's unit and reads the process. Returns the processes that need reindexing.
fn locate_and_update(
    host: &mut Host,
    hierarchy: &Hierarchy,
    pids: impl IntoIterator<Item = Pid>,
) -> Vec<Pid> {
    let mut located = Vec::new();
    for pid in pids {
        match (hierarchy.locate_process(pid), host.process(pid)) {
            (Ok(location), _) => located.push((pid, location.unit)),
            (Err(_), Some(known)) => located.push((pid, known.unit.clone())),
            (Err(_), None) => {}
        }
    }
    update_processes(host, &located, ExtraStatReads::CpuClock { elapsed: None })
}

/// Reads each process whose parent is missing again, along with that parent, until the table agrees
/// with itself. Then updates the host's index, and returns the units whose members have changed.
///
/// A process whose parent dies is reparented without running, and a scan is not atomic. Either
/// would otherwise make a false orphan.
fn repair_parents_and_reindex(
    host: &mut Host,
    hierarchy: &Hierarchy,
    mut to_reindex: Vec<Pid>,
) -> Vec<UnitId> {
    if to_reindex.is_empty() {
        return Vec::new();
    }
    let mut tried: FxHashSet<Pid> = FxHashSet::default();
    for _ in 0..REPAIR_ROUND_LIMIT {
        // The index still describes the last scan. Only three kinds of process can have lost a
        // parent since: the children of a changed or ended process, the changed processes, and
        // zombies and kernel threads.
        let missing_parents = host.parents().filter(|pid| !host.processes.contains_key(pid));
        let changed_parents = to_reindex.iter().copied().chain(missing_parents);
        let children = changed_parents.flat_map(|parent| host.children(parent));
        let suspects = children.chain(&to_reindex).chain(host.non_members());

        let mut to_reread = Vec::new();
        for pid in suspects {
            if let Some(stat) = host.stat(*pid)
                && !has_plausible_parent(host, stat)
            {
                to_reread.extend([stat.ppid, *pid].into_iter().filter(|pid| tried.insert(*pid)));
            }
        }
        if to_reread.is_empty() {
            break;
        }
        to_reindex.extend(locate_and_update(host, hierarchy, to_reread));
    }
    host.reindex(to_reindex)
}

/// Returns `false` if the parent is unknown, is a zombie, or is younger than its child and so has a
/// reused PID. A PPID of 0 means that there is no parent to look for.
fn has_plausible_parent(host: &Host, child: &Stat) -> bool {
    child.ppid == 0
        || host.process(child.ppid).is_some_and(|parent| {
            parent.stat.get().is_none_or(|parent| {
                parent.kind != ProcessKind::Zombie && parent.start_time <= child.start_time
            })
        })
}
