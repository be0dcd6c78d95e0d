//! The overview of every process. A refresh reads again only what can have changed.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cgroups::{Hierarchy, Place};
use super::guard::{PORTION, read_each};
use super::proc_files::{cpu_time, is_gone, numbered_entries, read_stat};
use crate::host::{Fact, Host, Life, Pid, Process, ReadError, UnitId};
use crate::text::{Text, explain};

/// Brings `host.processes` and each unit's members up to date. Returns the units whose members changed.
///
/// Every process of every unit is in cgroupfs. `lists_proc` adds zombies, processes outside systemd's hierarchy,
/// and a new one that changed cgroups during the walk.
pub fn scan(
    host: &mut Host,
    hierarchy: &Hierarchy,
    elapsed: Option<Duration>,
    lists_proc: bool,
) -> Vec<UnitId> {
    host.gaps.clear();
    let mut places: Vec<Place> = Vec::new();
    let mut homes: FxHashMap<Pid, usize> = FxHashMap::default();
    homes.reserve(host.processes.len());
    let is_whole = hierarchy.walk(|mut place, pids| {
        if let Some(unit) = host.unit(&place.unit) {
            // Shares the name, so that each refresh does not hold another copy.
            place.unit = unit.id.clone();
        }
        homes.extend(pids.iter().map(|pid| (*pid, places.len())));
        places.push(place);
    });
    // One that is known and was not seen may have changed cgroups during the walk.
    let mut unseen: Vec<Pid> = host
        .processes
        .keys()
        .copied()
        .filter(|pid| !homes.contains_key(pid))
        .collect();
    if lists_proc || !is_whole || homes.is_empty() {
        match numbered_entries("/proc") {
            Ok(listed) => unseen.extend(listed),
            Err(error) => host
                .gaps
                .push(format!("/proc cannot be listed: {}", explain(&error)).into()),
        }
    }
    for pid in unseen {
        if homes.contains_key(&pid) {
            continue;
        }
        match hierarchy.place_of(pid) {
            Ok(place) => places.push(place),
            Err(error) if is_gone(&error) => continue,
            Err(error) => {
                host.gaps
                    .push(format!("the unit of PID {pid}: {}", explain(&error)).into());
                places.push(Place {
                    unit: UnitId::root(),
                    subgroup: None,
                });
            }
        }
        homes.insert(pid, places.len() - 1);
    }

    let count = host.processes.len();
    host.processes.retain(|pid, _| homes.contains_key(pid));
    let has_lost_some = host.processes.len() < count;
    let mut changed = Vec::new();
    let mut subgroups: FxHashMap<&UnitId, Vec<(Pid, Text)>> = FxHashMap::default();
    for (pid, place) in homes.iter().map(|(pid, index)| (*pid, &places[*index])) {
        if let Some(path) = &place.subgroup {
            subgroups
                .entry(&place.unit)
                .or_default()
                .push((pid, path.clone()));
        }
        match host.processes.get_mut(&pid) {
            Some(known)
                if known.unit == place.unit
                    && known.cpu_time.is_some()
                    && known.cpu_time == cpu_time(pid) =>
            {
                if known
                    .stat
                    .failure()
                    .is_some_and(|why| *why != ReadError::Hidden)
                {
                    changed.push((pid, place.unit.clone()));
                } else if known.cpu_percent.is_some() {
                    Arc::make_mut(known).cpu_percent = None;
                }
            }
            _ => changed.push((pid, place.unit.clone())),
        }
    }
    changed.sort_unstable_by_key(|(pid, _)| *pid);
    let is_reshaped = read_again(host, &changed, elapsed) || has_lost_some;

    let emptied = host
        .units
        .values()
        .filter(|unit| !unit.subgroups.is_empty() && !subgroups.contains_key(&unit.id));
    for id in emptied.map(|unit| unit.id.clone()).collect::<Vec<_>>() {
        host.unit_mut(&id).subgroups.clear();
    }
    for (id, mut members) in subgroups {
        members.sort_unstable();
        if host.unit(id).is_none_or(|unit| unit.subgroups != members) {
            host.unit_mut(id).subgroups = members;
        }
    }
    if is_reshaped {
        settle(host, hierarchy)
    } else {
        Vec::new()
    }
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
    read_again(host, &located, None)
}

/// Returns whether a process came or went, or changed its unit, parent or name.
fn read_again(host: &mut Host, pids: &[(Pid, UnitId)], elapsed: Option<Duration>) -> bool {
    let mut is_reshaped = false;
    host.processes
        .reserve(pids.len().saturating_sub(host.processes.len()));
    let read = |(): &mut (), (pid, _): &(Pid, UnitId)| {
        // The clock comes first: a change after it then shows at the next refresh.
        let time = cpu_time(*pid);
        let stat = match read_stat(*pid) {
            Ok(stat) => Fact::known(stat),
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
        process.cpu_percent = match (elapsed, time) {
            (Some(elapsed), Some(now)) => {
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
