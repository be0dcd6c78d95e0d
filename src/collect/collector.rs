//! The [`Collector`], which owns a `Host` and keeps it up to date.
//!
//! This file has the refreshes, which read an overview: the processes (a "scan"), each unit's
//! members (the processes in its cgroup), and each manager's list of units. Every other value is a
//! "fact", which is read on demand and forgotten once it may be stale. The methods that read facts
//! stand beside their readers.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::cancelled::Cancelled;
use super::cgroups::Hierarchy;
use super::cgroups::counters::CgroupCounters;
use super::journal::cache::JournalCache;
use super::machine::accounts;
use super::machine::clock::read_clock;
use super::machine::identity::read_machine;
use super::managers::connections::Connections;
use super::process::scan::{self, ScanDepth};
use super::process::table::ExtraStatReads;
use crate::host::{Change, Host, Manager, Pid, UnitId};
use crate::store::rescues;
use crate::systemd::{BusError, Systemd};

/// One refresh in this many, starting with the first, also lists /proc. That finds the processes
/// that cgroupfs does not show, such as zombies.
const LIST_PROC_EVERY: usize = 10;

/// What a collector's scans are for. The purpose decides only what a scan reads in advance.
#[derive(Clone, Copy)]
pub enum ScanPurpose {
    /// More scans will follow, and will compare each process's CPU clock.
    Repeated,
    /// The command gives one answer and ends.
    OneAnswer,
    /// The command gives one answer, which shows every process's command line.
    WholeTree,
}

/// Reads the live host into a [`Host`], and remembers what it needs to read less the next time.
pub struct Collector {
    /// Everything that has been read so far.
    pub host: Host,
    pub hierarchy: Hierarchy,
    /// How long to wait for a new connection to a manager before going on without it.
    pub connect_timeout: Duration,
    pub cancelled: Cancelled,
    pub purpose: ScanPurpose,
    /// The units that systemd or a scan has shown to have changed, since a caller last emptied
    /// this list.
    pub changed_units: Vec<UnitId>,
    pub(super) connections: Connections,
    /// When each excerpt of the journal was read.
    pub(super) journal_cache: JournalCache,
    /// The counters that let a scan skip idle units. Only the screen, which scans every second,
    /// has them.
    pub(super) cgroup_counters: Option<CgroupCounters>,
    /// The processes that have had a fact read since the last refresh. No other process has a fact
    /// that can go stale.
    pub(super) pids_with_facts: FxHashSet<Pid>,
    /// How often the processes have been refreshed.
    pub(super) refresh_count: usize,
    last_scan: Option<Instant>,
}

impl Default for Collector {
    fn default() -> Self {
        let hierarchy = Hierarchy::detect();
        Self {
            host: Host { machine: read_machine(hierarchy.layout), ..Host::default() },
            hierarchy,
            connect_timeout: Duration::MAX,
            cancelled: Cancelled::default(),
            purpose: ScanPurpose::Repeated,
            changed_units: Vec::new(),
            connections: Connections::default(),
            journal_cache: JournalCache::default(),
            cgroup_counters: None,
            pids_with_facts: FxHashSet::default(),
            refresh_count: 0,
            last_scan: None,
        }
    }
}

impl Collector {
    /// Returns a collector that stops reading once `cancelled` is set.
    pub fn cancellable(cancelled: Cancelled) -> Self {
        Self { cancelled, ..Self::default() }
    }

    /// Reads the overview again, and forgets the facts that may have gone stale. Processes are read
    /// before units, so a unit that starts in between is known, though with no members yet.
    pub fn refresh(&mut self) {
        self.refresh_processes();
        self.host.forget_volatile_facts(self.pids_with_facts.drain());
        self.refresh_managers();
        self.forget_stale_excerpts();
    }

    /// Reads a first overview for a listing, and trusts cgroupfs to name every process. The result
    /// is not thorough enough to plan an action from.
    pub fn refresh_quickly(&mut self) {
        self.scan(ScanDepth::Cgroups);
        self.refresh_managers();
    }

    /// Lists the units again without a scan of the processes, and forgets the facts of `units` so
    /// that the next analysis reads them anew.
    pub fn refresh_units(&mut self, units: &[UnitId]) {
        self.host.clock = read_clock();
        self.refresh_managers();
        // A scope that is listed for the first time may be that of a rescue.
        self.host.rescues = rescues::read_all().into();
        self.forget_stale_excerpts();
        for unit in units {
            self.host.forget_unit_facts(unit, Change::Announced);
            self.host.forget_unit_facts(unit, Change::Refresh);
        }
    }

    /// Brings the processes and each unit's members up to date, without asking systemd.
    pub fn refresh_processes(&mut self) {
        let lists_proc = self.refresh_count.is_multiple_of(LIST_PROC_EVERY);
        self.scan(if lists_proc { ScanDepth::CgroupsAndProc } else { ScanDepth::Cgroups });
        self.refresh_count += 1;
    }

    /// Scans the processes, and then reads the clocks and the undo records, which say from which
    /// unit unitscope has moved a process.
    pub(super) fn scan(&mut self, depth: ScanDepth) {
        let elapsed = self.last_scan.replace(Instant::now()).map(|before| before.elapsed());
        let extra = match self.purpose {
            ScanPurpose::Repeated => ExtraStatReads::CpuClock { elapsed },
            ScanPurpose::OneAnswer => ExtraStatReads::Nothing,
            ScanPurpose::WholeTree => ExtraStatReads::CommandLine,
        };
        let counters = &mut self.cgroup_counters;
        // The closure tells the scan which cgroups are idle and can be skipped.
        let changed = scan::scan(&mut self.host, &self.hierarchy, extra, depth, |host, cgroup| {
            counters.as_mut().is_some_and(|counters| counters.sample(host, cgroup, elapsed))
        });
        if let Some(counters) = counters {
            counters.finish_scan(&mut self.host);
        }

        self.note_changed_members(changed);
        self.host.has_cpu_rates = elapsed.is_some();
        self.host.clock = read_clock();
        self.host.rescues = rescues::read_all().into();
    }

    /// Reads these processes again even if they have not run, and drops those that have ended.
    pub(super) fn reread(&mut self, pids: impl IntoIterator<Item = Pid>) {
        let changed = scan::rescan(&mut self.host, &self.hierarchy, pids);
        self.note_changed_members(changed);
    }

    fn note_changed_members(&mut self, units: Vec<UnitId>) {
        let members = units.iter().flat_map(|unit| self.host.members(unit));
        let uids: BTreeSet<u32> =
            members.filter_map(|pid| Some(self.host.stat(*pid)?.uid)).collect();
        accounts::learn_uids(&mut self.host.machine, uids);
        for unit in &units {
            self.host.forget_unit_facts(unit, Change::Members);
        }
        self.changed_units.extend(units);
    }

    /// Runs calls on the connection to a manager, and first makes that connection if need be.
    pub fn call<T>(
        &mut self,
        manager: Manager,
        calls: impl FnOnce(&mut Systemd) -> Result<T, BusError>,
    ) -> Result<T, BusError> {
        // Listing the units is what makes the connection.
        if !self.connections.is_up(manager) {
            self.refresh_unit_list(manager);
        }
        self.connections.call(manager, calls)
    }

    /// Waits until `deadline` or until `wake` is readable. The managers' signals are read
    /// meanwhile, because a manager buffers every signal that nobody reads.
    pub fn idle(&mut self, deadline: Instant, wake: BorrowedFd) {
        self.connections.idle(deadline, wake);
    }

    /// Closes every connection. A manager queues whatever nobody reads, so call this before
    /// anything that could leave the connections unread for long, such as a question to the user or
    /// Ctrl-Z.
    pub fn disconnect(&mut self) {
        self.connections.close_all();
    }
}
