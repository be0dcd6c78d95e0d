//! The only readers of the live host. An overview comes with each refresh; the rest is read when an analysis needs it.

mod accounts;
mod boot;
mod bus_services;
pub mod cgroup_counters;
pub mod cgroups;
mod code;
mod complaints;
mod conditions;
mod connections;
mod descriptors;
mod details;
mod file_info;
mod guard;
mod ipc;
mod journal;
mod journalctl;
mod launch;
mod live;
pub mod liveness;
mod logins;
mod managers;
mod mounts;
mod operators_shell;
mod paths;
pub mod pipes;
mod proc_files;
mod recent_starts;
mod renamed;
mod rescuers;
mod rights;
mod scan;
mod setups;
mod sock_diag;
mod sockets;
mod starts;
mod stats;
mod unit_facts;
mod unit_files;
mod unit_syntax;
mod unit_texts;
mod walk;
pub mod watch_scan;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use rustix::time::{ClockId, clock_gettime};

use crate::host::{
    Change, Clock, Host, Machine, Manager, Need, Pid, Process, ProcessFact, UnitFact, UnitId,
};
use crate::store::rescues;
use crate::systemd::{BusError, Systemd};
use accounts::Database;
use cgroups::Hierarchy;
use guard::{fact_of, read_each, read_one};
use stats::ExtraStatReads;

pub use details::environment_of;
pub use guard::Cancelled;
pub use launch::read_launch;
pub use proc_files::read_stat;
pub use watch_scan::ProcessSample;

const LIST_PROC_EVERY: usize = 10;

/// It decides only what a scan reads in advance.
#[derive(Clone, Copy)]
pub enum ScanPurpose {
    /// A later scan will compare the CPU clocks.
    Following,
    OneAnswer,
    /// One answer, with every command line.
    WholeTree,
}

pub struct Collector {
    pub host: Host,
    pub hierarchy: Hierarchy,
    connections: connections::Connections,
    /// How long to wait for a new connection before going on without it.
    pub timeout: Duration,
    pub cancelled: Cancelled,
    pub purpose: ScanPurpose,
    scanned_at: Option<Instant>,
    scans: usize,
    /// Only for a screen, which scans every second.
    meters: Option<cgroup_counters::CgroupCounters>,
    /// The processes that have had a fact read since the last refresh. No other has one that can go stale.
    detailed: FxHashSet<Pid>,
    journal: journal::JournalReads,
    /// Units that systemd or a scan showed to have changed, since someone last took this.
    pub changed: Vec<UnitId>,
}

pub fn read_clock() -> Clock {
    let micros = |id| {
        Duration::try_from(clock_gettime(id))
            .ok()
            .and_then(|time| u64::try_from(time.as_micros()).ok())
            .unwrap_or(0)
    };
    // In this order the gap between the two boot-based clocks is never understated.
    Clock {
        monotonic: micros(ClockId::Monotonic),
        boot: micros(ClockId::Boottime),
        real: micros(ClockId::Realtime),
    }
}

pub fn host_name() -> crate::text::Text {
    rustix::system::uname().nodename().to_bytes().into()
}

impl Default for Collector {
    fn default() -> Self {
        let hierarchy = Hierarchy::detect();
        let machine = Machine {
            name: host_name(),
            kernel: rustix::system::uname().release().to_bytes().into(),
            layout: hierarchy.layout,
            runs_systemd: std::path::Path::new("/run/systemd/system").is_dir(),
            ticks_per_second: procfs::ticks_per_second(),
            reader_uid: rustix::process::geteuid().as_raw(),
            caller: Some(std::process::id()),
            operators_shell: operators_shell::detect(),
            users: Arc::new(Database::Users.names()),
            groups: Arc::new(Database::Groups.names()),
        };
        Self {
            host: Host { machine, ..Host::default() },
            hierarchy,
            connections: connections::Connections::default(),
            timeout: Duration::MAX,
            cancelled: Cancelled::default(),
            purpose: ScanPurpose::Following,
            scanned_at: None,
            scans: 0,
            meters: None,
            detailed: FxHashSet::default(),
            journal: journal::JournalReads::default(),
            changed: Vec::new(),
        }
    }
}

impl Collector {
    /// One that stops reading once nobody wants its answer.
    pub fn until(cancelled: Cancelled) -> Self {
        Self { cancelled, ..Self::default() }
    }

    /// Reads these units' facts anew, without a scan of the processes.
    pub fn refresh_units(&mut self, units: &[UnitId]) {
        self.host.clock = read_clock();
        self.refresh_managers();
        self.forget_stale_excerpts();
        for unit in units {
            self.host.forget(unit, Change::Announced);
            self.host.forget(unit, Change::Refresh);
        }
    }

    /// Processes come before units: a unit that starts in between is then known, with no members yet.
    pub fn refresh(&mut self) {
        self.refresh_processes();
        self.host.forget_what_changes_silently(self.detailed.drain());
        self.refresh_managers();
        self.forget_stale_excerpts();
    }

    /// A first look for a listing, from cgroupfs alone. It is not thorough enough for a forecast that is acted on.
    pub fn glance(&mut self) {
        self.scan(false);
        self.refresh_managers();
    }

    pub fn refresh_processes(&mut self) {
        self.scan(self.scans.is_multiple_of(LIST_PROC_EVERY));
        self.scans += 1;
    }

    fn scan(&mut self, lists_proc: bool) {
        let elapsed = self.scanned_at.replace(Instant::now()).map(|before| before.elapsed());
        let besides = match self.purpose {
            ScanPurpose::Following => ExtraStatReads::Clock(elapsed),
            ScanPurpose::OneAnswer => ExtraStatReads::Nothing,
            ScanPurpose::WholeTree => ExtraStatReads::CommandLine,
        };
        let meters = &mut self.meters;
        let changed =
            scan::scan(&mut self.host, &self.hierarchy, besides, lists_proc, |host, cgroup| {
                meters.as_mut().is_some_and(|meters| meters.is_at_rest(host, cgroup, elapsed))
            });
        if let Some(meters) = meters {
            meters.report_to(&mut self.host);
        }
        self.note_membership(changed);
        self.host.has_cpu_rates = elapsed.is_some();
        self.host.clock = read_clock();
        self.host.rescues = rescues::read_all().into();
    }

    /// Reads these processes again even if they have not run: their memory use can change without that.
    pub fn reread(&mut self, pids: impl IntoIterator<Item = Pid>) {
        let changed = scan::rescan(&mut self.host, &self.hierarchy, pids);
        self.note_membership(changed);
    }

    fn note_membership(&mut self, changed: Vec<UnitId>) {
        for id in &changed {
            self.host.forget(id, Change::Members);
        }
        self.changed.extend(changed);
    }

    /// Afterwards each need is known or failed, or its subject is gone.
    pub fn fulfil(&mut self, needs: impl IntoIterator<Item = Need>) {
        let mut of_processes: BTreeMap<ProcessFact, Vec<Pid>> = BTreeMap::new();
        let mut of_units: BTreeMap<(Manager, UnitFact), Vec<UnitId>> = BTreeMap::new();
        let (mut paths, mut topics) = (Vec::new(), Vec::new());
        for need in needs {
            match need {
                Need::Process(fact, pid) => of_processes.entry(fact).or_default().push(pid),
                Need::Unit(fact, unit) => {
                    of_units.entry((unit.manager, fact)).or_default().push(unit);
                }
                Need::File(path) => paths.push(path),
                Need::Journal(topic) => topics.push(topic),
                Need::Manager(manager) => self.list_units(manager),
                Need::Lookup(name) => self.look_up(name),
                Need::Catalog(manager) => {
                    let unit_path = self
                        .host
                        .manager(manager)
                        .map(|info| info.unit_path.clone())
                        .unwrap_or_default();
                    self.host
                        .catalogs
                        .insert(manager, unit_files::catalog(manager, unit_path).into());
                }
                Need::Boot(manager) => {
                    _ = self.host.boots.insert(manager, boot::read(&self.host, manager));
                }
                Need::IpcOwners => {
                    self.host.ipc_owners = fact_of(read_one("IPC objects", (), |()| ipc::read()));
                }
                Need::DefaultLimits => {
                    let ask = |systemd: &mut Systemd| systemd.default_limits(launch::most_files());
                    self.host.default_limits = self.call(Manager::System, ask).into();
                }
                Need::Logins => {
                    self.host.logins = fact_of(read_one("sessions", (), |()| logins::read()));
                }
                Need::LogoutPolicy => self.host.logout_policy = logins::policy(&self.host),
                Need::Policy => {
                    self.host.policy_forbids_starts =
                        fact_of(read_one("policy", (), |()| paths::policy_forbids_starts()));
                }
            }
        }
        for ((manager, fact), units) in of_units {
            self.read_unit_fact(manager, fact, &units);
        }
        for (path, info) in read_each("path", paths, |(): &mut (), path| file_info::read(path)) {
            self.host.files.insert(path, fact_of(info));
        }
        self.read_journal(topics);
        let mut ended = Vec::new();
        for (fact, mut pids) in of_processes {
            pids.sort_unstable();
            ended.extend(details::read(&mut self.host, fact, &pids, &self.cancelled));
            self.detailed.extend(pids);
        }
        // One that still shows in /proc is on its way out, or has no such file; its failed fact then stands.
        ended.retain(|pid| {
            !read_one("stat", *pid, |pid| {
                read_stat(*pid).is_ok_and(|now| now.life != crate::host::ProcessKind::Zombie)
            })
            .unwrap_or(true)
        });
        ended.retain(|pid| self.host.process(*pid).is_some_and(Process::is_member));
        if !ended.is_empty() {
            self.reread(ended);
        }
    }

    /// For actions. The connection is made if need be.
    pub fn call<T>(
        &mut self,
        manager: Manager,
        calls: impl FnOnce(&mut Systemd) -> Result<T, BusError>,
    ) -> Result<T, BusError> {
        if self.connections.get(manager).is_err() {
            self.list_units(manager);
        }
        self.connections.call(manager, calls)
    }

    pub fn idle(&mut self, until: Instant, wake: BorrowedFd) {
        self.connections.idle(until, wake);
    }

    /// Before anything that could leave a connection unread, such as a question or Ctrl-Z.
    pub fn disconnect(&mut self) {
        self.connections.close_all();
    }
}
