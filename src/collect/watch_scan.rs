//! The readers for the two processes that stay resident: the recorder, `unitscope watch`, and the
//! service of `unitscope protect`. They have to cost next to nothing while nothing happens.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::collector::Collector;
use super::files::proc::numbered_entries;
use super::machine::clock::read_clock;
use super::process::scan::ScanDepth;
use super::process::stat::cpu_time;
use crate::host::{Fact, Manager, Pid};
use crate::systemd::ManagerSignal;

impl Collector {
    /// Reads only the processes that have come or gone. With `is_thorough` this is a full scan,
    /// which also notices the processes that have moved or changed.
    pub fn notice_forks_and_exits(&mut self, is_thorough: bool) {
        self.host.clock = read_clock();
        // A watch runs for a long time, so the details that were read on demand are not left to
        // pile up.
        self.host.files.clear();
        self.host.searches.clear();
        self.host.scripts.clear();
        self.host.containers = Fact::NOT_READ;
        self.host.aliases.clear();
        self.host.boots.clear();
        self.host.losses = Fact::NOT_READ;
        self.pids_with_facts.retain(|pid| self.host.processes.contains_key(pid));
        let listed = match numbered_entries("/proc") {
            Ok(listed) if !is_thorough => listed,
            _ => return self.scan(ScanDepth::CgroupsAndProc),
        };

        let mut new_or_gone: Vec<Pid> =
            listed.iter().copied().filter(|pid| self.host.process(*pid).is_none()).collect();
        // If as many known processes are listed as the host has, none has ended.
        let still_there = listed.len() - new_or_gone.len();
        if still_there < self.host.processes.len() {
            let listed: FxHashSet<Pid> = listed.into_iter().collect();
            new_or_gone.extend(self.host.processes.keys().filter(|pid| !listed.contains(pid)));
        }
        if !new_or_gone.is_empty() {
            self.reread(new_or_gone);
        }
    }

    /// Reads again those of the processes whose CPU clock has moved, and notes their units as
    /// changed.
    pub fn reread_if_active(&mut self, pids: &[Pid]) {
        let mut active = Vec::new();
        for process in pids.iter().filter_map(|pid| self.host.process(*pid)) {
            if process.cpu_time != cpu_time(process.pid) {
                active.push(process.pid);
                self.changed_units.push(process.unit.clone());
            }
        }
        if !active.is_empty() {
            self.reread(active);
        }
    }

    /// Returns what the managers have signalled, after waiting up to `timeout` for the first
    /// signal.
    pub fn wait_for_signals(&mut self, timeout: Duration) -> Vec<(Manager, ManagerSignal)> {
        self.connections.wait_for_signals(timeout)
    }

    /// Returns whether the connection to PID 1 is up.
    pub fn is_connected(&mut self) -> bool {
        self.connections.is_up(Manager::System)
    }
}
