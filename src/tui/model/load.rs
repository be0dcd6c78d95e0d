//! The CPU and memory that a set of processes uses.

use crate::host::{Host, Pid, UnitId};

/// The resources that some processes use together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub processes: usize,
    /// The CPU use since the last refresh, where 100 is one whole core.
    pub cpu_percent: f32,
    pub memory_bytes: u64,
}

impl Load {
    /// Returns the sum over the processes, leaving out any that the host no longer has.
    pub fn of_processes(host: &Host, pids: impl IntoIterator<Item = Pid>) -> Self {
        pids.into_iter()
            .filter_map(|pid| host.process(pid))
            .map(|process| Self {
                processes: 1,
                cpu_percent: process.cpu_percent.unwrap_or(0.0),
                memory_bytes: process.stat.get().map_or(0, |stat| stat.resident_bytes),
            })
            .fold(Self::default(), Self::plus)
    }

    /// Returns the unit's load by its cgroup's counters, or else as the sum over its processes.
    pub fn of_unit(host: &Host, id: &UnitId) -> Self {
        let sum = Self::of_processes(host, host.members(id).iter().copied());
        let counters = host.unit(id).map(|unit| unit.usage).unwrap_or_default();
        // A rescue scope holds processes that unitscope moved out of another unit. The kernel keeps
        // their memory charged to the old cgroup, so the scope's own counter is too low.
        let is_rescue_scope = host.known_rescues().any(|rescue| rescue.scope == *id);
        Self {
            processes: sum.processes,
            cpu_percent: counters.cpu_percent.unwrap_or(sum.cpu_percent),
            memory_bytes: match counters.memory {
                Some(bytes) if !is_rescue_scope => bytes,
                _ => sum.memory_bytes,
            },
        }
    }

    /// Returns the sum of two loads.
    pub fn plus(self, other: Self) -> Self {
        Self {
            processes: self.processes + other.processes,
            cpu_percent: self.cpu_percent + other.cpu_percent,
            memory_bytes: self.memory_bytes.saturating_add(other.memory_bytes),
        }
    }
}
