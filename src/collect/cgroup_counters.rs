//! Each unit's CPU time and memory, as its cgroup counts them.
//!
//! A unit whose CPU time stands still has neither forked nor lost a process by itself, so a scan can leave it out.

use std::fs::File;
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::walk::{Cgroup, counter};
use crate::host::{Host, UnitId, Usage};

/// Moving a sleeping process from outside costs neither cgroup any time, so a unit at rest still has its list of
/// processes compared: in each scan, or with more units than this in every tenth.
const FEW_UNITS: usize = 128;
const TURNS: usize = 10;

struct Meter {
    inode: u64,
    /// Opening it costs three times as much as reading it.
    file: Option<File>,
    microseconds: u64,
    /// It had moved at the last scan, so its processes still have the rates of then.
    was_busy: bool,
    turn: usize,
    last_scan: usize,
}

pub struct CgroupCounters {
    by_unit: FxHashMap<UnitId, Meter>,
    scans: usize,
    turns_given: usize,
    /// A quarter of the descriptors that we may have.
    most_kept_open: usize,
    /// These are compared in every scan.
    pub in_sight: Vec<UnitId>,
    readings: Vec<(UnitId, Usage)>,
}

fn cpu_time(file: &File) -> Option<u64> {
    counter(file, "usage_usec ")
}

impl Meter {
    /// The time used since the last reading.
    fn advance(&mut self, cgroup: &Cgroup) -> Option<u64> {
        let now = match &self.file {
            Some(file) => cpu_time(file),
            None => cpu_time(&cgroup.open("cpu.stat").ok()?),
        }?;
        Some(now.saturating_sub(std::mem::replace(&mut self.microseconds, now)))
    }
}

impl CgroupCounters {
    /// Raises our own limit on open files, which for a login is only 1,024.
    pub fn start() -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let limit =
            getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
        Self {
            by_unit: FxHashMap::default(),
            scans: 0,
            turns_given: 0,
            most_kept_open: limit.unwrap_or(usize::MAX) / 4,
            in_sight: Vec::new(),
            readings: Vec::new(),
        }
    }

    fn install(&mut self, unit: &UnitId, cgroup: &Cgroup, was_busy: bool) -> Option<()> {
        let file = cgroup.open("cpu.stat").ok()?;
        self.turns_given += 1;
        let meter = Meter {
            inode: cgroup.inode,
            microseconds: cpu_time(&file)?,
            file: (self.by_unit.len() < self.most_kept_open).then_some(file),
            was_busy,
            turn: self.turns_given % TURNS,
            last_scan: self.scans,
        };
        self.by_unit.insert(unit.clone(), meter);
        Some(())
    }

    /// Reads the meter, before anything else of this cgroup: a change after it then shows at the next scan.
    pub fn is_at_rest(&mut self, host: &Host, cgroup: &Cgroup, elapsed: Option<Duration>) -> bool {
        let Some(unit) = cgroup.whole_unit() else {
            return false;
        };
        let are_few = self.by_unit.len() <= FEW_UNITS;
        let mut usage = Usage::default();
        let mut is_at_rest = false;
        if let Some(meter) = self.by_unit.get_mut(unit).filter(|meter| meter.inode == cgroup.inode)
        {
            let Some(used) = meter.advance(cgroup) else {
                return false;
            };
            meter.last_scan = self.scans;
            // A process that could not be read is tried again.
            is_at_rest = !std::mem::replace(&mut meter.was_busy, used > 0)
                && used == 0
                && host.unplaced().is_empty();
            let has_its_turn =
                are_few || meter.turn == self.scans % TURNS || self.in_sight.contains(unit);
            if is_at_rest && !has_its_turn {
                return true;
            }
            is_at_rest = is_at_rest && cgroup.holds_only(host.members(unit));
            usage.cpu_percent =
                elapsed.map(|elapsed| used as f32 * 100.0 / elapsed.as_micros().max(1) as f32);
        } else if self.install(unit, cgroup, elapsed.is_some()).is_none() {
            return false;
        }
        usage.memory = cgroup.open("memory.current").ok().and_then(|file| counter(&file, ""));
        self.readings.push((unit.clone(), usage));
        is_at_rest
    }

    /// Ends a scan.
    pub fn report_to(&mut self, host: &mut Host) {
        for (id, usage) in self.readings.drain(..) {
            if host.unit(&id).is_some_and(|unit| unit.usage != usage) {
                host.unit_mut(&id).usage = usage;
            }
        }
        for (id, _) in self.by_unit.extract_if(|_, meter| meter.last_scan != self.scans) {
            if host.unit(&id).is_some() {
                host.unit_mut(&id).usage = Usage::default();
            }
        }
        self.scans += 1;
    }
}
