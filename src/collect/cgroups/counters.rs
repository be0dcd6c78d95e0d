//! Reads each unit's CPU time and memory from its cgroup, and finds the units that are idle.
//!
//! A scan is the periodic reading of every unit's processes. A unit whose CPU time stands still has
//! neither forked nor lost a process by itself, so a scan can skip it. Moving a sleeping process
//! from outside costs neither cgroup any time, however, so an idle unit's cgroup.procs is still
//! compared with its known processes. That happens in every scan if the unit is on the screen or
//! the host has few units, and otherwise in every tenth scan.
//!
//! cgroup v1 has no such counter in systemd's hierarchy, so there no unit is ever skipped.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::walk::Cgroup;
use crate::collect::files::parse::{lines, parse_number};
use crate::host::{Host, UnitId, Usage};

/// With up to this many units, every scan compares every idle unit's PIDs.
const FEW_UNITS: usize = 128;
/// With more units, one scan in this many compares an idle unit's PIDs.
const COMPARE_EVERY: usize = 10;

/// The CPU counters of all units, kept from one scan to the next.
pub struct CgroupCounters {
    by_unit: FxHashMap<UnitId, CpuCounter>,
    /// The units on the screen, whose PIDs are compared in every scan.
    pub visible_units: Vec<UnitId>,
    /// The usage that the current scan has read, which `finish_scan` puts into the `Host`.
    new_usage: Vec<(UnitId, Usage)>,
    scan_count: usize,
    /// How many counters have been made. This number spreads the units evenly over the scans.
    counters_made: usize,
    /// How many cpu.stat files may stay open: a quarter of the descriptors that we may have.
    open_file_limit: usize,
}

/// The CPU counter of one unit's cgroup.
struct CpuCounter {
    /// The cgroup's inode. A unit that restarts gets a new cgroup, whose counter starts from 0.
    inode: u64,
    /// The open cpu.stat, since opening the file costs three times as much as reading it.
    file: Option<File>,
    /// The counter's value at the last scan.
    usage_usec: u64,
    /// Whether the counter had moved at the last scan. The unit's processes then still show a CPU
    /// percentage, and one more scan must visit them to clear it.
    was_busy: bool,
    /// Which of every `COMPARE_EVERY` scans compares this unit's PIDs.
    turn: usize,
    /// The number of the last scan that read this counter.
    last_scan: usize,
}

impl CpuCounter {
    /// Reads the counter, and returns the microseconds that were used since the last reading.
    fn advance(&mut self, cgroup: &Cgroup) -> Option<u64> {
        let now = match &self.file {
            Some(file) => read_usage_usec(file)?,
            None => read_usage_usec(&cgroup.open("cpu.stat").ok()?)?,
        };
        Some(now.saturating_sub(std::mem::replace(&mut self.usage_usec, now)))
    }
}

impl CgroupCounters {
    /// Starts with no counters, and raises our own limit on open files, which for a login is only
    /// 1,024.
    pub fn start() -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        // If this fails, fewer files are kept open.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let limit =
            getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
        Self {
            by_unit: FxHashMap::default(),
            visible_units: Vec::new(),
            new_usage: Vec::new(),
            scan_count: 0,
            counters_made: 0,
            open_file_limit: limit.unwrap_or(usize::MAX) / 4,
        }
    }

    /// Reads a cgroup's counters, and returns whether its unit is idle so that the scan can skip
    /// it. `elapsed` is the time since the last scan, if there was one.
    ///
    /// Call this before reading anything else of the cgroup. A change that comes after the reading
    /// then shows at the next scan.
    pub fn sample(&mut self, host: &Host, cgroup: &Cgroup, elapsed: Option<Duration>) -> bool {
        // A cgroup that may contain other units must always be entered.
        let Some(unit) = cgroup.leaf_unit() else {
            return false;
        };
        let has_few_units = self.by_unit.len() <= FEW_UNITS;
        let counter = self.by_unit.get_mut(unit).filter(|counter| counter.inode == cgroup.inode);
        let Some(counter) = counter else {
            self.add_counter(unit, cgroup, elapsed);
            return false;
        };
        let Some(used) = counter.advance(cgroup) else {
            return false;
        };
        counter.last_scan = self.scan_count;
        let was_busy = std::mem::replace(&mut counter.was_busy, used > 0);

        // While any process could not be read, no unit is skipped, so that the read is tried again.
        let seems_idle = used == 0 && !was_busy && host.pids_without_stat().is_empty();
        let must_compare_pids = has_few_units
            || counter.turn == self.scan_count % COMPARE_EVERY
            || self.visible_units.contains(unit);
        if seems_idle && !must_compare_pids {
            return true;
        }
        let is_idle = seems_idle && cgroup.has_exactly(host.members(unit));
        let cpu_percent =
            elapsed.map(|elapsed| used as f32 * 100.0 / elapsed.as_micros().max(1) as f32);
        self.record_usage(unit, cgroup, cpu_percent);
        is_idle
    }

    /// Takes the first reading of a new cgroup, unless the cgroup has no CPU counter.
    fn add_counter(&mut self, unit: &UnitId, cgroup: &Cgroup, elapsed: Option<Duration>) {
        let Ok(file) = cgroup.open("cpu.stat") else {
            return;
        };
        self.counters_made += 1;
        let Some(usage_usec) = read_usage_usec(&file) else {
            return;
        };
        let counter = CpuCounter {
            inode: cgroup.inode,
            file: if self.by_unit.len() < self.open_file_limit { Some(file) } else { None },
            usage_usec,
            // Every scan but the first gives new processes a CPU percentage.
            was_busy: elapsed.is_some(),
            turn: self.counters_made % COMPARE_EVERY,
            last_scan: self.scan_count,
        };
        self.by_unit.insert(unit.clone(), counter);
        self.record_usage(unit, cgroup, None);
    }

    fn record_usage(&mut self, unit: &UnitId, cgroup: &Cgroup, cpu_percent: Option<f32>) {
        let memory = cgroup.open("memory.current").ok().and_then(|file| read_counter(&file, ""));
        self.new_usage.push((unit.clone(), Usage { cpu_percent, memory }));
    }

    /// Puts the usage that this scan has read into the `Host`, and drops the counters of the
    /// cgroups that have gone.
    pub fn finish_scan(&mut self, host: &mut Host) {
        for (id, usage) in self.new_usage.drain(..) {
            if host.unit(&id).is_some_and(|unit| unit.usage != usage) {
                host.unit_mut(&id).usage = usage;
            }
        }
        for (id, _) in self.by_unit.extract_if(|_, counter| counter.last_scan != self.scan_count) {
            if host.unit(&id).is_some() {
                host.unit_mut(&id).usage = Usage::default();
            }
        }
        self.scan_count += 1;
    }
}

fn read_usage_usec(cpu_stat: &File) -> Option<u64> {
    read_counter(cpu_stat, "usage_usec ")
}

/// Reads the number that follows `prefix` on the first line of a cgroup's file. The read starts at
/// the beginning each time, so the file can be kept open.
fn read_counter(file: &File, prefix: &str) -> Option<u64> {
    let mut buffer = [0; 64];
    let count = file.read_at(&mut buffer, 0).ok()?;
    parse_number(lines(&buffer[..count]).next()?.strip_prefix(prefix.as_bytes())?)
}
