//! Plain data about one host at one moment. Nothing here reads or decides.

mod behaviour;
mod boot;
mod fact;
mod fact_table;
mod file;
mod index;
mod job;
mod journal;
mod keywords;
mod launch;
mod logins;
mod machine;
mod process;
pub mod program;
pub mod protection;
mod reload;
mod rescue;
mod setup;
mod signal;
mod teardown;
mod unit;
mod unit_files;
mod unit_id;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use strum::IntoEnumIterator;

use crate::text::{Text, words};

pub use behaviour::Behaviour;
pub use boot::*;
pub use fact::{Fact, ReadError};
pub use fact_table::{Change, Process, ProcessFact, Unit, UnitFact};
pub(crate) use fact_table::{process_facts, unit_facts};
pub use file::*;
pub use index::Index;
pub use job::*;
pub use journal::*;
pub use keywords::*;
pub use launch::*;
pub use logins::*;
pub use machine::*;
pub use process::*;
pub use reload::*;
pub use rescue::*;
pub use setup::*;
pub use signal::{Masks, Signal, SignalSet};
pub use teardown::*;
pub use unit::*;
pub use unit_files::*;
pub use unit_id::{Manager, SYSTEM_BUS, UnitId, UnitKind};

/// Cheap to clone: a refresh shares what did not change with the sample before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    pub machine: Machine,
    pub clock: Clock,
    pub managers: BTreeMap<Manager, Fact<ManagerInfo>>,
    pub units: FxHashMap<UnitId, Arc<Unit>>,
    pub processes: FxHashMap<Pid, Arc<Process>>,
    /// What a name that is not in `units` stands for; `None` if for nothing.
    pub aliases: BTreeMap<UnitId, Fact<Option<UnitId>>>,
    /// The names of each manager's unit files.
    pub catalogs: BTreeMap<Manager, Fact<Vec<UnitId>>>,
    pub boots: BTreeMap<Manager, Fact<Boot>>,
    /// `None` for a path that does not exist.
    pub files: BTreeMap<Text, Fact<Option<FileInfo>>>,
    /// The undo records, by their scopes.
    pub rescues: Fact<Rescues>,
    /// Whether policy-rc.d forbids starts.
    pub policy_forbids_starts: Fact<bool>,
    pub logins: Fact<Logins>,
    pub logout_policy: Fact<LogoutPolicy>,
    pub ipc_owners: Fact<IpcOwners>,
    /// What a system service gets unless it sets its own.
    pub default_limits: Fact<ResourceLimits>,
    /// The collector decides how long each excerpt holds.
    pub journal: BTreeMap<JournalTopic, Fact<JournalExcerpt>>,
    /// Why the list of processes or their units may be incomplete.
    pub gaps: Vec<Text>,
    /// CPU use is a difference, so the first sample has none.
    pub has_cpu_rates: bool,
    pub index: Arc<Index>,
}

/// A fact that an analysis asked for and that has not been read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Need {
    Manager(Manager),
    Catalog(Manager),
    Boot(Manager),
    Lookup(UnitId),
    Unit(UnitFact, UnitId),
    Process(ProcessFact, Pid),
    File(Text),
    Policy,
    Logins,
    LogoutPolicy,
    IpcOwners,
    DefaultLimits,
    Journal(JournalTopic),
}

impl Host {
    pub fn process(&self, pid: Pid) -> Option<&Process> {
        self.processes.get(&pid).map(Arc::as_ref)
    }

    pub fn stat(&self, pid: Pid) -> Option<&Stat> {
        self.process(pid)?.stat.get()
    }

    pub fn unit(&self, id: &UnitId) -> Option<&Unit> {
        self.units.get(id).map(Arc::as_ref)
    }

    pub fn members(&self, id: &UnitId) -> &[Pid] {
        self.unit(id).map_or(&[], |unit| &unit.members)
    }

    pub fn manager(&self, manager: Manager) -> Option<&ManagerInfo> {
        self.managers.get(&manager)?.get()
    }

    pub fn is_alive(&self, id: ProcessId) -> bool {
        self.process(id.pid).is_some_and(|process| process.is_member() && process.id() == Some(id))
    }

    /// Its executable, script, module or jar. It is only the kernel's name until the command line is read.
    pub fn program(&self, pid: Pid) -> Text {
        let Some(stat) = self.stat(pid) else {
            return "?".into();
        };
        let words = self
            .process(pid)
            .and_then(|process| process.command.get())
            .map(CommandLine::words)
            .unwrap_or_default();
        program::program_name(stat.name.bytes(), &words).into()
    }

    /// The short name that an operator knows it by.
    pub fn name(&self, pid: Pid) -> String {
        let command = self.process(pid).and_then(|process| process.command.get());
        let by_place = command.and_then(|command| {
            program::name_by_place(
                &command.words(),
                command.working_directory.as_ref().map(Text::bytes),
            )
        });
        words::short_program(&by_place.map_or_else(|| self.program(pid), Text::from))
    }

    /// "solr (2231)"
    pub fn label(&self, pid: Pid) -> String {
        format!("{} ({pid})", self.name(pid))
    }

    pub fn labels(&self, pids: &[Pid]) -> String {
        words::list_of(pids.len(), pids.iter().map(|pid| self.label(*pid)))
    }

    /// Of those whose descriptors have been read.
    pub fn listening_ports(&self, pid: Pid) -> Vec<u16> {
        let open = self.process(pid).and_then(|process| process.descriptors.get());
        let listeners = open.into_iter().flat_map(|open| &open.listeners);
        let mut ports: Vec<u16> = listeners.filter_map(|listener| listener.port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// The undo records that could be read.
    pub fn known_rescues(&self) -> impl Iterator<Item = &Rescue> {
        self.rescues.get().into_iter().flat_map(BTreeMap::values).filter_map(Fact::get)
    }

    /// Drops the facts that no signal and no CPU clock vouches for, and the failures that are worth another try. No
    /// process has any but these `pids`.
    pub fn forget_what_changes_silently(&mut self, pids: impl Iterator<Item = Pid>) {
        // Every field is named, so that a new one has to be given a lifetime. Each refresh sets those left alone.
        let Self {
            units,
            processes,
            aliases,
            catalogs,
            boots,
            files,
            policy_forbids_starts,
            logins,
            logout_policy,
            ipc_owners,
            default_limits,
            journal: _,
            machine: _,
            clock: _,
            managers: _,
            rescues: _,
            gaps: _,
            has_cpu_rates: _,
            index: _,
        } = self;
        (*aliases, *catalogs, *files, *policy_forbids_starts) = Default::default();
        (*boots, *logins, *logout_policy, *ipc_owners, *default_limits) = Default::default();
        for unit in units.values_mut() {
            Unit::forget(unit, Change::Refresh);
        }
        for pid in pids {
            if let Some(process) = processes.get_mut(&pid) {
                Process::forget(process, Change::Refresh);
            }
        }
    }

    /// What a snapshot has yet to read. Some facts only show their need once others are known.
    pub fn needs_of_a_snapshot(&self) -> Vec<Need> {
        // Every field is named, so that a new one has to be given a place. The paths in `files` come from the checks
        // of each start, the aliases from their managers, the boots from a reboot's forecast, and the journal from the findings.
        let Self {
            units,
            processes,
            managers,
            catalogs,
            boots: _,
            policy_forbids_starts,
            logins,
            logout_policy,
            ipc_owners,
            default_limits,
            journal: _,
            clock,
            files: _,
            aliases: _,
            machine: _,
            rescues: _,
            gaps: _,
            has_cpu_rates: _,
            index: _,
        } = self;
        let mut needs = Vec::from_iter((!policy_forbids_starts.is_read()).then_some(Need::Policy));
        needs.extend((!logins.is_read()).then_some(Need::Logins));
        needs.extend((!ipc_owners.is_read()).then_some(Need::IpcOwners));
        needs.extend((!default_limits.is_read()).then_some(Need::DefaultLimits));
        let has_sessions = logins.get().is_some_and(|found| !found.sessions.is_empty());
        needs.extend((has_sessions && !logout_policy.is_read()).then_some(Need::LogoutPolicy));
        needs.extend(
            managers
                .keys()
                .filter(|manager| !catalogs.contains_key(manager))
                .copied()
                .map(Need::Catalog),
        );
        for unit in units.values().filter(|unit| unit.state.get().is_some()) {
            let facts = UnitFact::iter()
                .filter(|fact| !unit.has_read(*fact) && unit.belongs_in_a_snapshot(*fact, *clock));
            needs.extend(facts.map(|fact| Need::Unit(fact, unit.id.clone())));
        }
        for process in processes.values().filter(|process| process.is_member()) {
            let facts = ProcessFact::iter().filter(|fact| !process.has_read(*fact));
            needs.extend(facts.map(|fact| Need::Process(fact, process.pid)));
        }
        needs
    }

    pub fn forget(&mut self, unit: &UnitId, change: Change) {
        if let Some(unit) = self.units.get_mut(unit) {
            Unit::forget(unit, change);
        }
    }

    /// Nearest first, without the process itself.
    pub fn ancestors(&self, pid: Pid) -> impl Iterator<Item = Pid> {
        let parent = |pid: &Pid| {
            self.stat(*pid).map(|stat| stat.ppid).filter(|ppid| self.processes.contains_key(ppid))
        };
        std::iter::successors(parent(&pid), parent).take(self.processes.len())
    }

    /// Microseconds on the boot clock.
    pub fn started_at(&self, stat: &Stat) -> u64 {
        stat.start_time.saturating_mul(self.tick())
    }

    /// The precision of a start time, in microseconds.
    pub fn tick(&self) -> u64 {
        1_000_000 / self.machine.ticks_per_second.clamp(1, 1_000_000)
    }

    pub fn age(&self, stat: &Stat) -> Duration {
        Duration::from_micros(self.clock.boot.saturating_sub(self.started_at(stat)))
    }

    /// System units first, each user's units after the service that runs their manager.
    pub fn sorted_units(&self) -> Vec<&Unit> {
        let mut units: Vec<&Unit> = self.units.values().map(Arc::as_ref).collect();
        units.sort_by_cached_key(|unit| {
            (unit.id.manager.service().map_or(Cow::Borrowed(&unit.id), Cow::Owned), &unit.id)
        });
        units
    }

    pub fn unit_mut(&mut self, id: &UnitId) -> &mut Unit {
        Arc::make_mut(
            self.units.entry(id.clone()).or_insert_with(|| Arc::new(Unit::new(id.clone()))),
        )
    }
}
