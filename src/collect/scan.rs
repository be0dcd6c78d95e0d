//! The overview of every process. A refresh reads again only what can have changed.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cgroups::{Hierarchy, Place};
use super::guard::{PORTION, read_each};
use super::proc_files::{cpu_time, is_gone, numbered_entries, read_stat};
use super::walk::{Cgroup, walk};
use crate::host::{Fact, Host, Life, Pid, Process, ReadError, Stat, UnitId};
use crate::text::{Text, explain};

/// Whether to read the CPU clock of each process.
#[derive(Clone, Copy)]
pub enum Clocks {
    Unread,
    /// With the time since the last scan, if rates are to be worked out.
    Read(Option<Duration>),
}

/// Where a scan found each process.
#[derive(Default)]
struct Census {
    places: Vec<Place>,
    /// Positions in `places`. `None` for a process that is as it was, since its unit is at rest.
    homes: FxHashMap<Pid, Option<u32>>,
}

impl Census {
    fn add(&mut self, place: Place, pids: &[Pid]) {
        let index = u32::try_from(self.places.len()).ok();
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
        let mut resting = Vec::new();
        self.homes.reserve(host.processes.len());
        let enter = |cgroup: &Cgroup| {
            let is_left_out = is_at_rest(host, cgroup);
            resting.extend(is_left_out.then(|| host.members(&cgroup.place.unit)));
            !is_left_out
        };
        let is_whole = walk(hierarchy, enter, |mut place, pids| {
            if let Some(unit) = host.unit(&place.unit) {
                // Shares the name, so that each refresh does not hold another copy.
                place.unit = unit.id.clone();
            }
            self.add(place, &pids);
        });
        for pid in resting.into_iter().flatten() {
            self.homes.entry(*pid).or_default();
        }
        is_whole
    }

    /// One that is known and was not seen may have changed cgroups during the walk.
    fn add_the_unseen(&mut self, host: &mut Host, hierarchy: &Hierarchy, lists_proc: bool) {
        let known = host.processes.keys().copied();
        let mut unseen: Vec<Pid> = known.filter(|pid| !self.homes.contains_key(pid)).collect();
        if lists_proc || self.homes.is_empty() {
            match numbered_entries("/proc") {
                Ok(listed) => unseen.extend(listed),
                Err(error) => host
                    .gaps
                    .push(format!("/proc cannot be listed: {}", explain(&error)).into()),
            }
        }
        for pid in unseen {
            if self.homes.contains_key(&pid) {
                continue;
            }
            match hierarchy.place_of(pid) {
                Ok(place) => self.add(place, &[pid]),
                Err(error) if is_gone(&error) => {}
                Err(error) => {
                    host.gaps
                        .push(format!("the unit of PID {pid}: {}", explain(&error)).into());
                    self.add(
                        Place {
                            unit: UnitId::root(),
                            subgroup: None,
                        },
                        &[pid],
                    );
                }
            }
        }
    }

    fn located(&self) -> impl Iterator<Item = (Pid, &Place)> {
        let homes = self.homes.iter();
        homes.filter_map(|(pid, index)| Some((*pid, &self.places[(*index)? as usize])))
    }

    /// Those that are new, have moved or have run, sorted. The others lose their CPU rate.
    fn changed(&self, host: &mut Host) -> Vec<(Pid, UnitId)> {
        let mut changed = Vec::new();
        for (pid, place) in self.located() {
            let unchanged = host.processes.get_mut(&pid).filter(|known| {
                known.unit == place.unit
                    && known.cpu_time.is_some()
                    && known.cpu_time == cpu_time(pid)
                    && known
                        .stat
                        .failure()
                        .is_none_or(|why| *why == ReadError::Hidden)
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
        for unit in host
            .units
            .values()
            .filter(|unit| !unit.subgroups.is_empty())
        {
            let resting = unit
                .subgroups
                .iter()
                .filter(|(pid, _)| self.homes.get(pid) == Some(&None));
            subgroups.insert(unit.id.clone(), resting.cloned().collect());
        }
        for (pid, place) in self.located() {
            if let Some(path) = &place.subgroup {
                subgroups
                    .entry(place.unit.clone())
                    .or_default()
                    .push((pid, path.clone()));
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
    clocks: Clocks,
    lists_proc: bool,
    is_at_rest: impl FnMut(&Host, &Cgroup) -> bool,
) -> Vec<UnitId> {
    host.gaps.clear();
    let mut census = Census::default();
    let is_whole = census.walk(host, hierarchy, is_at_rest);
    census.add_the_unseen(host, hierarchy, lists_proc || !is_whole);
    let count = host.processes.len();
    host.processes
        .retain(|pid, _| census.homes.contains_key(pid));
    let has_lost_some = host.processes.len() < count;
    census.set_subgroups(host);
    let changed = census.changed(host);
    drop(census);
    if read_again(host, &changed, clocks) || has_lost_some {
        settle(host, hierarchy)
    } else {
        Vec::new()
    }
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
    read_again(host, &members, Clocks::Unread);
    host.index_members();
    left_out
}

/// Reads these processes afresh, wherever they now live, and drops those that have ended.
pub fn rescan(
    host: &mut Host,
    hierarchy: &Hierarchy,
    pids: impl IntoIterator<Item = Pid>,
) -> Vec<UnitId> {
    if locate_and_read(host, hierarchy, pids) {
        settle(host, hierarchy)
    } else {
        Vec::new()
    }
}

fn locate_and_read(
    host: &mut Host,
    hierarchy: &Hierarchy,
    pids: impl IntoIterator<Item = Pid>,
) -> bool {
    let mut located = Vec::new();
    for pid in pids {
        match (hierarchy.place_of(pid), host.process(pid)) {
            (Ok(place), _) => located.push((pid, place.unit)),
            (Err(_), Some(known)) => located.push((pid, known.unit.clone())),
            (Err(_), None) => {}
        }
    }
    read_again(host, &located, Clocks::Read(None))
}

/// Workers have one name, which is then held once.
fn shared(names: &mut FxHashSet<Text>, name: Text) -> Text {
    names.get(&name).cloned().unwrap_or_else(|| {
        names.insert(name.clone());
        name
    })
}

/// Returns whether a process came or went, or changed its unit, parent or name.
fn read_again(host: &mut Host, pids: &[(Pid, UnitId)], clocks: Clocks) -> bool {
    let mut is_reshaped = false;
    host.processes
        .reserve(pids.len().saturating_sub(host.processes.len()));
    let read = move |names: &mut FxHashSet<Text>, (pid, _): &(Pid, UnitId)| {
        // The clock comes first: a change after it then shows at the next refresh.
        let time = matches!(clocks, Clocks::Read(_))
            .then(|| cpu_time(*pid))
            .flatten();
        let stat = match read_stat(*pid) {
            Ok(stat) => Fact::known(Stat {
                name: shared(names, stat.name),
                ..stat
            }),
            Err(error) if is_gone(&error) => {
                cpu_time(*pid).map(|_| Fact::failed(ReadError::Hidden))?
            }
            Err(error) => Fact::failed(error),
        };
        Some((time, stat))
    };
    for ((pid, unit), outcome) in pids
        .chunks(PORTION)
        .flat_map(|portion| read_each("stat", portion.to_vec(), read))
    {
        let Some((time, stat)) =
            outcome.unwrap_or_else(|| Some((None, Fact::failed(ReadError::Blocked))))
        else {
            is_reshaped |= host.processes.remove(&pid).is_some();
            continue;
        };
        let mut process = Process {
            cpu_time: time,
            ..Process::new(pid, unit, stat)
        };
        let before = host
            .process(pid)
            .filter(|before| before.id() == process.id());
        let shape = |process: &Process| {
            process
                .stat
                .get()
                .map(|stat| (stat.ppid, stat.life, stat.name.clone()))
        };
        is_reshaped |= before
            .is_none_or(|before| before.unit != process.unit || shape(before) != shape(&process));
        process.cpu_percent = match (clocks, time) {
            (Clocks::Read(Some(elapsed)), Some(now)) => {
                let used =
                    now.saturating_sub(before.and_then(|before| before.cpu_time).unwrap_or(0));
                Some(used as f32 * 100.0 / elapsed.as_nanos().max(1) as f32)
            }
            _ => before.and_then(|before| before.cpu_percent),
        };
        host.processes.insert(pid, Arc::new(process));
    }
    is_reshaped
}

/// A process whose parent dies is reparented without running, and a scan is not atomic. Either would make a false
/// orphan, so read again each process whose parent is missing, until the table agrees with itself.
fn settle(host: &mut Host, hierarchy: &Hierarchy) -> Vec<UnitId> {
    let mut tried: FxHashSet<Pid> = FxHashSet::default();
    for _ in 0..16 {
        let mut doubtful = Vec::new();
        for process in host.processes.values() {
            let Some(stat) = process.stat.get().filter(|stat| stat.ppid != 0) else {
                continue;
            };
            let is_plausible = |parent: &Process| {
                parent.stat.get().is_none_or(|parent| {
                    parent.life != Life::Zombie && parent.start_time <= stat.start_time
                })
            };
            if !host.process(stat.ppid).is_some_and(is_plausible) {
                doubtful.extend(
                    [stat.ppid, process.pid]
                        .into_iter()
                        .filter(|pid| tried.insert(*pid)),
                );
            }
        }
        if doubtful.is_empty() {
            break;
        }
        locate_and_read(host, hierarchy, doubtful);
    }
    host.index_members()
}
