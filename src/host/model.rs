//! [`Host`], which holds everything that has been read of one machine, and [`Need`], which names a
//! part that has not been read yet.
//!
//! Most parts are [`Fact`]s: values that the *collector* reads on demand, and that are known,
//! failed or not yet read. A *snapshot* is a host that is saved to a file. The methods here only
//! look at what is already there. An analysis should ask an `Inquiry` instead, which also has
//! missing facts read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use strum::IntoEnumIterator;

use super::{
    Boot, Change, Clock, CommandLine, Container, ContainerCommand, DatedFile, Fact, FileInfo,
    FileSearch, IpcOwners, JournalExcerpt, JournalTopic, Logins, LogoutPolicy, Loss, Machine,
    Manager, ManagerInfo, PackageChange, PackageLogKey, Pid, Process, ProcessFact, ProcessId,
    Rescue, Rescues, ResourceLimits, Stat, Unit, UnitFact, UnitId, program,
};
use crate::text::{Text, words};

const MICROS_PER_SECOND: u64 = 1_000_000;

/// One sample of a machine: its units, its processes, and the other facts read so far.
///
/// Cloning is cheap, because a refresh shares whatever did not change with the sample before.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// What is true of the whole machine, such as its name and cgroup layout.
    pub machine: Machine,
    /// The time at which the sample was taken.
    pub clock: Clock,
    /// The service managers that have been asked, each with its answer.
    pub managers: BTreeMap<Manager, Fact<ManagerInfo>>,
    /// The units that a manager has listed or loaded, or whose cgroups hold processes.
    pub units: FxHashMap<UnitId, Arc<Unit>>,
    /// Every process that the scan found, zombies and kernel threads included.
    pub processes: FxHashMap<Pid, Arc<Process>>,
    /// The names that have been looked up, each with the unit that it stands for. `None` means that
    /// systemd knows no such unit.
    pub aliases: BTreeMap<UnitId, Fact<Option<UnitId>>>,
    /// The names of each manager's unit files.
    pub catalogs: BTreeMap<Manager, Fact<Vec<UnitId>>>,
    /// The unit files and links that each manager will find at the next boot.
    pub boots: BTreeMap<Manager, Fact<Boot>>,
    /// The paths that have been examined. `None` means that the path does not exist.
    pub files: BTreeMap<Text, Fact<Option<FileInfo>>>,
    /// The searches on disk that have been made, each with the file that it found.
    pub searches: BTreeMap<FileSearch, Fact<Option<DatedFile>>>,
    /// The running containers.
    pub containers: Fact<Vec<Container>>,
    /// The calls of a container engine's client in each script that has been examined.
    pub scripts: BTreeMap<Text, Fact<Vec<ContainerCommand>>>,
    /// The undo records from `/run/unitscope`. Each says from which units unitscope has moved, or
    /// *rescued*, the processes of one scope.
    pub rescues: Fact<Rescues>,
    /// Whether Debian's `/usr/sbin/policy-rc.d` forbids packages to start services.
    pub policy_forbids_starts: Fact<bool>,
    /// logind's sessions and lingering users.
    pub logins: Fact<Logins>,
    /// logind's settings for what happens at a logout.
    pub logout_policy: Fact<LogoutPolicy>,
    /// The users who own IPC objects, which RemoveIPC= would delete.
    pub ipc_owners: Fact<IpcOwners>,
    /// The resource limits that a system service gets unless it sets its own.
    pub default_limits: Fact<ResourceLimits>,
    /// The daemons that the end of some other unit has taken along.
    pub losses: Fact<Vec<Loss>>,
    /// The package changes that were under way at certain moments. No snapshot has them.
    pub package_changes: BTreeMap<PackageLogKey, Fact<Vec<PackageChange>>>,
    /// The excerpts of the journal that have been read. The collector decides when each expires.
    pub journal: BTreeMap<JournalTopic, Fact<JournalExcerpt>>,
    /// The reasons why the list of processes, or their assignment to units, may be incomplete.
    pub scan_problems: Vec<Text>,
    /// Whether CPU percentages are available. They are differences, so the first sample has none.
    pub has_cpu_rates: bool,
    /// Lookup tables over `processes`, which [`Host::reindex`] keeps up to date.
    pub index: Arc<ProcessIndex>,
}

/// The live processes by parent and by name, so that no analysis has to pass over every process to
/// find a few. Every list is sorted.
#[derive(Debug, Default, PartialEq)]
pub struct ProcessIndex {
    /// `parents[i]` is the parent of `children[i]`. The pairs are sorted by parent, then by child.
    pub(super) parents: Vec<Pid>,
    pub(super) children: Vec<Pid>,
    /// The processes by their `comm`.
    pub(super) by_name: FxHashMap<Text, Vec<Pid>>,
    /// The processes whose `/proc/PID/stat` could not be read.
    pub(super) without_stat: Vec<Pid>,
    /// Zombies and kernel threads.
    pub(super) non_members: Vec<Pid>,
}

/// A fact that an analysis asked for and that has not been read. Each variant names the field of
/// [`Host`] that the collector should fill.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Need {
    /// A manager's version, and the list of its units.
    Manager(Manager),
    /// An entry of [`Host::catalogs`].
    Catalog(Manager),
    /// An entry of [`Host::boots`].
    Boot(Manager),
    /// An entry of [`Host::aliases`], and the state of the unit that the name stands for.
    Lookup(UnitId),
    /// One fact about a unit.
    Unit(UnitFact, UnitId),
    /// One fact about a process.
    Process(ProcessFact, Pid),
    /// An entry of [`Host::files`].
    File(Text),
    /// An entry of [`Host::searches`].
    Search(FileSearch),
    /// [`Host::containers`].
    Containers,
    /// An entry of [`Host::scripts`].
    Script(Text),
    /// [`Host::policy_forbids_starts`].
    StartPolicy,
    /// [`Host::logins`].
    Logins,
    /// [`Host::logout_policy`].
    LogoutPolicy,
    /// [`Host::ipc_owners`].
    IpcOwners,
    /// [`Host::default_limits`].
    DefaultLimits,
    /// [`Host::losses`].
    Losses,
    /// An entry of [`Host::package_changes`].
    PackageChanges(PackageLogKey),
    /// An entry of [`Host::journal`].
    Journal(JournalTopic),
}

impl Host {
    /// Returns the process with this PID, if the scan found it.
    pub fn process(&self, pid: Pid) -> Option<&Process> {
        self.processes.get(&pid).map(Arc::as_ref)
    }

    /// Returns the process's `/proc/PID/stat`, or `None` if the process is gone or unreadable.
    pub fn stat(&self, pid: Pid) -> Option<&Stat> {
        self.process(pid)?.stat.get()
    }

    /// Returns the unit with exactly this name. Aliases are not followed.
    pub fn unit(&self, id: &UnitId) -> Option<&Unit> {
        self.units.get(id).map(Arc::as_ref)
    }

    /// Returns the unit for writing. A unit that is missing is added, with no facts.
    pub fn unit_mut(&mut self, id: &UnitId) -> &mut Unit {
        Arc::make_mut(
            self.units.entry(id.clone()).or_insert_with(|| Arc::new(Unit::new(id.clone()))),
        )
    }

    /// Returns the units by name, with each user's units after the `user@UID.service` that runs
    /// their manager.
    pub fn sorted_units(&self) -> Vec<&Unit> {
        let mut units: Vec<&Unit> = self.units.values().map(Arc::as_ref).collect();
        units.sort_by_cached_key(|unit| {
            let system_unit = unit.id.manager.service().map_or(Cow::Borrowed(&unit.id), Cow::Owned);
            (system_unit, &unit.id)
        });
        units
    }

    /// Returns the live processes whose innermost unit is `id`, sorted.
    pub fn members(&self, id: &UnitId) -> &[Pid] {
        self.unit(id).map(|unit| unit.members.as_slice()).unwrap_or_default()
    }

    /// Returns what the manager has said about itself, if it has answered.
    pub fn manager(&self, manager: Manager) -> Option<&ManagerInfo> {
        self.managers.get(&manager)?.get()
    }

    /// Returns whether this very process still runs: its PID is not reused, and it is no zombie.
    pub fn is_alive(&self, id: ProcessId) -> bool {
        self.process(id.pid).is_some_and(|process| process.is_member() && process.id() == Some(id))
    }

    fn command(&self, pid: Pid) -> Option<&CommandLine> {
        self.process(pid)?.command.get()
    }

    /// Returns the name of the executable, script, module or jar that the process runs. Until the
    /// command line has been read, the result is just the process's `comm`.
    pub fn program(&self, pid: Pid) -> Text {
        let Some(stat) = self.stat(pid) else {
            return "?".into();
        };
        let words = self.command(pid).map(CommandLine::words).unwrap_or_default();
        program::program_name(stat.name.bytes(), &words).into()
    }

    /// Returns the short name by which an operator knows the process, such as "solr" for
    /// `java -jar start.jar` in `/opt/solr`. The first process and the monitor of a container go by
    /// that container's name.
    pub fn name(&self, pid: Pid) -> String {
        if let Some(container) = self.container_with_init(pid) {
            return container.name.to_string();
        }
        if let Some(container) = self.known_containers().iter().find(|it| it.monitor == pid) {
            let monitor = if container.client.as_str() == "podman" { "conmon" } else { "shim" };
            return format!("{}/{monitor}", container.name);
        }
        let name_from_path = self.command(pid).and_then(|command| {
            let working_directory = command.working_directory.as_ref().map(Text::bytes);
            program::name_from_path(&command.words(), working_directory)
        });
        words::short_program(&name_from_path.map_or_else(|| self.program(pid), Text::from))
    }

    /// Returns the process's short name and PID, as in "solr (2231)".
    pub fn label(&self, pid: Pid) -> String {
        format!("{} ({pid})", self.name(pid))
    }

    /// Returns the labels of the processes as a list in English, shortened if there are many.
    pub fn labels(&self, pids: &[Pid]) -> String {
        words::list_lazily(pids.len(), pids.iter().map(|pid| self.label(*pid)))
    }

    /// Lists the processes as [`Self::labels`] does, but without PIDs if the names tell them apart.
    pub fn names(&self, pids: &[Pid]) -> String {
        const MOST_SHOWN: usize = 4;
        let names: Vec<String> = pids.iter().take(MOST_SHOWN).map(|pid| self.name(*pid)).collect();
        if (1..names.len()).any(|index| names[..index].contains(&names[index])) {
            return self.labels(pids);
        }
        words::list_lazily(pids.len(), names.into_iter())
    }

    /// Returns the ports that the process listens on, sorted. The list is empty until the process's
    /// descriptors have been read.
    pub fn listening_ports(&self, pid: Pid) -> Vec<u16> {
        let Some(descriptors) = self.process(pid).and_then(|process| process.descriptors.get())
        else {
            return Vec::new();
        };
        let mut ports: Vec<u16> =
            descriptors.listeners.iter().filter_map(|listener| listener.port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Returns the undo records that could be read.
    pub fn known_rescues(&self) -> impl Iterator<Item = &Rescue> {
        self.rescues.get().into_iter().flat_map(BTreeMap::values).filter_map(Fact::get)
    }

    /// Returns the process's parent, its grandparent and so on.
    pub fn ancestors(&self, pid: Pid) -> impl Iterator<Item = Pid> {
        // A scan is not atomic, and a snapshot can say anything, so the parents may form a loop.
        std::iter::successors(self.parent(pid), |pid| self.parent(*pid)).take(self.processes.len())
    }

    /// Returns the process's parent, if the scan found the parent too.
    fn parent(&self, pid: Pid) -> Option<Pid> {
        self.stat(pid).map(|stat| stat.ppid).filter(|ppid| self.processes.contains_key(ppid))
    }

    /// Returns when the process started, in microseconds on the boot clock.
    pub fn started_at(&self, stat: &Stat) -> u64 {
        stat.start_time.saturating_mul(self.micros_per_tick())
    }

    /// Returns the length of a clock tick, which is the precision of a process's start time.
    pub fn micros_per_tick(&self) -> u64 {
        // A snapshot can give any number, and the clamp keeps both the divisor and the result above
        // 0.
        MICROS_PER_SECOND / self.machine.ticks_per_second.clamp(1, MICROS_PER_SECOND)
    }

    /// Returns how long the process had existed when the sample was taken.
    pub fn age(&self, stat: &Stat) -> Duration {
        Duration::from_micros(self.clock.boot.saturating_sub(self.started_at(stat)))
    }

    /// Replaces a process's entry by one that has other facts, unless a scan has since found the
    /// process changed or gone.
    pub fn replace_process_facts(&mut self, process: Arc<Process>) {
        if let Some(entry) = self.processes.get_mut(&process.pid)
            && (&entry.unit, &entry.stat, entry.cpu_time)
                == (&process.unit, &process.stat, process.cpu_time)
        {
            *entry = process;
        }
    }

    /// Drops the facts about the unit that `change` makes stale.
    pub fn forget_unit_facts(&mut self, unit: &UnitId, change: Change) {
        if let Some(unit) = self.units.get_mut(unit) {
            Unit::forget(unit, change);
        }
    }

    /// Drops the facts that can change while systemd announces nothing and the process concerned
    /// uses no CPU time. Failed reads that are worth another try are dropped too.
    ///
    /// `pids` must include every process that has such facts, since no other process is visited.
    pub fn forget_volatile_facts(&mut self, pids: impl Iterator<Item = Pid>) {
        // Every field is named, so that whoever adds a field has to decide how long it stays valid.
        // The collector itself renews the ignored fields.
        let Self {
            units,
            processes,
            aliases,
            catalogs,
            boots,
            files,
            searches,
            scripts,
            containers,
            policy_forbids_starts,
            logins,
            logout_policy,
            ipc_owners,
            default_limits,
            losses,
            package_changes,
            journal: _,
            machine: _,
            clock: _,
            managers: _,
            rescues: _,
            scan_problems: _,
            has_cpu_rates: _,
            index: _,
        } = self;
        aliases.clear();
        catalogs.clear();
        boots.clear();
        files.clear();
        searches.clear();
        scripts.clear();
        *containers = Fact::NOT_READ;
        *policy_forbids_starts = Fact::NOT_READ;
        *logins = Fact::NOT_READ;
        *logout_policy = Fact::NOT_READ;
        *ipc_owners = Fact::NOT_READ;
        *default_limits = Fact::NOT_READ;
        *losses = Fact::NOT_READ;
        package_changes.clear();

        for unit in units.values_mut() {
            Unit::forget(unit, Change::Refresh);
        }
        for pid in pids {
            if let Some(process) = processes.get_mut(&pid) {
                Process::forget(process, Change::Refresh);
            }
        }
    }

    /// Returns the facts that a snapshot should include and that have not been read. Call this
    /// again after reading them, because some facts are wanted only once others are known.
    pub fn snapshot_needs(&self) -> Vec<Need> {
        // Every field is named, so that whoever adds a field has to decide how a snapshot gets it.
        // Some ignored fields are filled by other steps of taking a snapshot: `files`, `searches`
        // and `scripts` by the checks of each start and stop, `aliases` by the managers, `boots` by
        // the simulation of a reboot, and `journal` by a read of the recent events and by the rules
        // of `unitscope check`.
        let Self {
            units,
            processes,
            managers,
            catalogs,
            policy_forbids_starts,
            logins,
            logout_policy,
            ipc_owners,
            default_limits,
            losses,
            containers,
            clock,
            package_changes: _,
            searches: _,
            scripts: _,
            files: _,
            aliases: _,
            boots: _,
            journal: _,
            machine: _,
            rescues: _,
            scan_problems: _,
            has_cpu_rates: _,
            index: _,
        } = self;
        let mut needs = Vec::new();

        let has_sessions = logins.get().is_some_and(|logins| !logins.sessions.is_empty());
        for (need, is_missing) in [
            (Need::StartPolicy, !policy_forbids_starts.is_read()),
            (Need::Logins, !logins.is_read()),
            (Need::IpcOwners, !ipc_owners.is_read()),
            (Need::DefaultLimits, !default_limits.is_read()),
            (Need::Containers, !containers.is_read()),
            (Need::Losses, !losses.is_read()),
            (Need::LogoutPolicy, has_sessions && !logout_policy.is_read()),
        ] {
            if is_missing {
                needs.push(need);
            }
        }
        for manager in managers.keys().filter(|manager| !catalogs.contains_key(manager)) {
            needs.push(Need::Catalog(*manager));
        }
        for unit in units.values().filter(|unit| unit.state.get().is_some()) {
            let facts = UnitFact::iter()
                .filter(|fact| !unit.has_read(*fact) && unit.belongs_in_snapshot(*fact, *clock));
            needs.extend(facts.map(|fact| Need::Unit(fact, unit.id.clone())));
        }
        for process in processes.values().filter(|process| process.is_member()) {
            let facts = ProcessFact::iter()
                .filter(|fact| !process.has_read(*fact) && *fact != ProcessFact::StartDetails);
            needs.extend(facts.map(|fact| Need::Process(fact, process.pid)));
        }
        needs
    }
}
