//! The *facts*, which are the values that are read on demand, in one table for units and one for
//! processes. The *collector* reads them, and *refreshes* its sample of the host from time to time.
//!
//! Macros turn the rows into the fields of [`Unit`] and [`Process`], the variants of [`UnitFact`]
//! and [`ProcessFact`], the code that drops stale facts, and the accessors of `Inquiry`. A row is:
//!
//! ```text
//! /// The documentation of the field, the variant and the accessor.
//! field: Variant(Type) "the name in a message about a failed read", Lifetime, snapshot_condition;
//! ```
//!
//! The [`Lifetime`] says how long a value stays valid. The snapshot condition, which only a unit's
//! row has, is a function in this file that says whether a *snapshot*, a host that is saved to a
//! file, includes the fact.
//!
//! After a row is added, the compiler asks for the two things that a row cannot give: a reader in
//! `collect/`, and a key in `store/snapshot/v1.rs`.

use std::sync::Arc;

use strum::{Display, EnumIter};

use super::{
    Clock, Fact, MainAndControl, Pid, ProcessId, ProcessKind, Run, Stat, State, UnitId, UnitKind,
};
use crate::host;
use crate::text::Text;

/// Passes the table of facts about a unit to the macro `$callback`.
macro_rules! unit_facts {
    ($callback:ident) => {
        $callback! {
            /// The current or last run: its main and control processes, start time and KillMode.
            run: Run(host::Run) "main process and KillMode", UntilMembersChange, always;
            /// MainPID and ControlPID alone, which are cheaper to read than the whole run.
            main_and_control: MainAndControl(host::MainAndControl) "main process", UntilMembersChange, never;
            /// The signals, timeouts and commands with which the unit stops.
            stop_settings: StopSettings(host::StopSettings) "stop settings", UntilAnnounced, has_kill_mode;
            /// The unit's dependencies in both directions, and the settings that refuse a job.
            dependencies: Dependencies(host::Dependencies) "dependencies", UntilUnitListChanges, always;
            /// The conditions, commands, files and accounts that a start depends on.
            start_settings: StartSettings(host::Start) "start settings", OneRefresh, always;
            /// The sandbox and whatever else systemd arranges before it runs a command.
            setup: Setup(host::Setup) "sandbox and job settings", OneRefresh, always;
            /// The settings that decide what the end of a run sets off.
            teardown: Teardown(host::Teardown) "job modes, exit handling and descriptor store", OneRefresh, always;
            /// What `systemctl reload` does to the unit.
            reload_settings: ReloadSettings(host::Reload) "reload commands", OneRefresh, always;
            /// The last result, and the times at which the unit's state changed.
            history: History(host::History) "last result", OneRefresh, always;
            /// NRestarts alone, which is cheaper to read than the whole history.
            restart_count: RestartCount(host::RestartCount) "restart count", OneRefresh, never;
            /// The unit's resource limits, cgroup filters and sandboxing.
            limits: Limits(host::Limits) "resource limits", OneRefresh, may_enclose_processes;
            /// What a timer, path or socket unit starts, and when.
            trigger: Trigger(host::Trigger) "schedule", OneRefresh, is_trigger;
            /// What the unit file and its drop-ins on disk say.
            files: Files(host::UnitFiles) "unit files", OneRefresh, always;
            /// The lines of the unit file and its drop-ins, for the screen.
            file_texts: FileTexts(Vec<host::FileText>) "unit files", OneRefresh, never;
            /// Whether the unit is enabled, from UnitFileState. A generated unit counts as enabled
            /// if another unit wants it.
            enabled: Enabled(bool) "enablement", OneRefresh, is_down_but_may_be_enabled;
            /// The job that is queued for the unit, or `None` if there is no job.
            job: Job(Option<host::QueuedJob>) "job", OneRefresh, has_job;
            /// How many starts count against the start limit now, according to the journal.
            recent_starts: RecentStarts(u32) "recent starts", OneRefresh, has_recent_run;
            /// For a companion unit, which `unitscope protect` installs, whether the program in its
            /// ExecStop= is a unitscope that can move processes out of the protected service.
            can_rescue: Rescuer(bool) "program", OneRefresh, is_companion;
        }
    };
}

/// Passes the table of facts about a process to the macro `$callback`. A snapshot includes these
/// facts for every live process, unless the row says otherwise.
macro_rules! process_facts {
    ($callback:ident) => {
        $callback! {
            /// The arguments, from `/proc/PID/cmdline`.
            command: CommandLine(host::CommandLine) "command line", UntilProcessRuns;
            /// INVOCATION_ID from `/proc/PID/environ`, or `None` if the process has no such
            /// variable.
            invocation: Invocation(Option<Text>) "environment", UntilProcessRuns;
            /// How the process would take a signal, from `/proc/PID/status` and `/proc/PID/wchan`.
            signal_state: SignalState(host::SignalState) "signal handling", UntilProcessRuns;
            /// What the process has open, from `/proc/PID/fd`.
            descriptors: Descriptors(host::Descriptors) "descriptors", UntilProcessRuns;
            /// Standard output and standard error, where they are pipes that nobody reads.
            broken_outputs: BrokenOutputs(Vec<host::PipeEnd>) "output pipes", OneRefresh;
            /// The exclusive file locks that the process holds, from `/proc/PID/fdinfo`.
            locks: Locks(Vec<host::Lock>) "locks", UntilProcessRuns;
            /// The executable and script that the process runs, from `/proc/PID/exe`.
            executable: Executable(host::Executable) "executable", OneRefresh;
            /// The libraries, add-ons and jars that the process has loaded, and that have been
            /// deleted or replaced on disk.
            stale_libraries: Libraries(Vec<Text>) "libraries", OneRefresh;
            /// The IDs, limits and environment with which the process could be started again.
            exec_context: ExecContext(host::ExecContext) "limits and environment", OneRefresh;
            /// The further details that a service for the process needs. No snapshot has them.
            start_details: StartDetails(host::StartDetails) "start details", OneRefresh;
        }
    };
}
pub(crate) use {process_facts, unit_facts};

/// How long a fact stays valid once it has been read.
#[derive(Clone, Copy)]
enum Lifetime {
    /// Until the next refresh, because nothing announces a change.
    OneRefresh,
    /// Until systemd announces a change of the unit.
    UntilAnnounced,
    /// Until systemd announces a change, or a process joins or leaves the unit, since MainPID can
    /// change unannounced.
    UntilMembersChange,
    /// Until systemd announces a change, or any unit is loaded or unloaded, which changes lists
    /// such as RequiredBy unannounced.
    UntilUnitListChanges,
    /// Until the process uses CPU time, since only the process itself can change the fact. No
    /// [`Change`] stands for that: the collector replaces such a process with a fresh [`Process`].
    UntilProcessRuns,
}

/// An event that the collector has noticed, and that makes some facts stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A new refresh has begun.
    Refresh,
    /// systemd has signalled a change of the unit, or has reloaded.
    Announced,
    /// A process has joined or left the unit.
    Members,
    /// Some unit has been loaded or unloaded.
    UnitList,
}

impl Lifetime {
    fn is_ended_by(self, change: Change) -> bool {
        match self {
            Self::OneRefresh => change == Change::Refresh,
            Self::UntilAnnounced => change == Change::Announced,
            Self::UntilMembersChange => matches!(change, Change::Announced | Change::Members),
            Self::UntilUnitListChanges => matches!(change, Change::Announced | Change::UnitList),
            Self::UntilProcessRuns => false,
        }
    }

    /// Returns whether a fact with this lifetime must be dropped after `change`. A refresh also
    /// drops a failed read so that it is tried again, unless the read was forbidden.
    fn is_stale<T>(self, fact: &Fact<T>, change: Change) -> bool {
        let is_worth_retrying = fact.failure().is_some_and(|error| !error.is_forbidden());
        (fact.is_read() && self.is_ended_by(change))
            || (change == Change::Refresh && is_worth_retrying)
    }
}

/// Declares what units and processes have in common: the enum `$kind` that names the facts of
/// `$owner`, and the methods that test for a fact and drop stale ones.
macro_rules! declare_fact_kinds {
    ($owner:ident, $kind:ident, $($(#[$doc:meta])* $field:ident $variant:ident $name:literal $lifetime:ident)*) => {
        #[doc = concat!("Names one of the facts of a [`", stringify!($owner), "`] that are read on demand.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumIter)]
        pub enum $kind {
            $($(#[$doc])* #[strum(to_string = $name)] $variant,)*
        }

        impl $owner {
            /// Returns whether a read of the fact has been tried, successfully or not.
            pub fn has_read(&self, fact: $kind) -> bool {
                match fact {
                    $($kind::$variant => self.$field.is_read(),)*
                }
            }

            /// Drops the facts that `change` makes stale. If there are none, the allocation stays
            /// shared with earlier samples.
            pub fn forget(this: &mut Arc<Self>, change: Change) {
                $(if Lifetime::$lifetime.is_stale(&this.$field, change) {
                    Arc::make_mut(this).$field = Fact::NOT_READ;
                })*
            }
        }
    };
}

/// Declares [`Unit`], with a field for each row of `unit_facts!`, and [`UnitFact`].
macro_rules! declare_unit {
    ($($(#[$doc:meta])* $field:ident: $variant:ident($type:ty) $name:literal, $lifetime:ident, $in_snapshot:ident;)*) => {
        /// A systemd unit, with its processes and the facts about it that have been read.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Unit {
            /// The unit's manager and name.
            pub id: UnitId,
            /// The live processes whose innermost unit this is, sorted.
            pub members: Vec<Pid>,
            /// The members that live in a cgroup below the unit's own, each with that sub-cgroup.
            pub subgroups: Vec<(Pid, Text)>,
            /// The load, active and sub states, which come with each listing of the units.
            pub state: Fact<State>,
            /// The CPU and memory that the unit's cgroup uses.
            pub usage: host::Usage,
            $($(#[$doc])* pub $field: Fact<$type>,)*
        }

        impl Unit {
            /// Creates a unit with no members, of which nothing has been read.
            pub fn new(id: UnitId) -> Self {
                Self {
                    id,
                    members: Vec::new(),
                    subgroups: Vec::new(),
                    state: Fact::NOT_READ,
                    usage: host::Usage::default(),
                    $($field: Fact::NOT_READ,)*
                }
            }

            /// Returns whether a snapshot that is taken at `clock` should include the fact.
            pub(super) fn belongs_in_snapshot(&self, fact: UnitFact, clock: Clock) -> bool {
                match fact {
                    $(UnitFact::$variant => $in_snapshot(self, clock),)*
                }
            }
        }

        declare_fact_kinds!(Unit, UnitFact, $($(#[$doc])* $field $variant $name $lifetime)*);
    };
}
unit_facts!(declare_unit);

impl Unit {
    /// Returns the member's sub-cgroup, or `None` if the member is in the unit's own cgroup.
    pub fn subgroup_of(&self, pid: Pid) -> Option<&Text> {
        self.subgroups.iter().find(|(member, _)| *member == pid).map(|(_, path)| path)
    }

    /// Returns MainPID and ControlPID, whether they were read with the whole `run` or by
    /// themselves.
    pub fn known_main_and_control(&self) -> Option<MainAndControl> {
        self.run.get().map(Run::main_and_control).or_else(|| self.main_and_control.get().copied())
    }
}

/// Declares [`Process`], with a field for each row of `process_facts!`, and [`ProcessFact`].
macro_rules! declare_process {
    ($($(#[$doc:meta])* $field:ident: $variant:ident($type:ty) $name:literal, $lifetime:ident;)*) => {
        /// A process, with the facts about it that have been read.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Process {
            /// The process's number under `/proc`.
            pub pid: Pid,
            /// The innermost unit whose cgroup holds the process.
            pub unit: UnitId,
            /// `/proc/PID/stat`, which comes with each scan.
            pub stat: Fact<Stat>,
            /// The CPU time used, in nanoseconds. While this value stands still, the process has
            /// changed nothing about itself.
            pub cpu_time: Option<u64>,
            /// The share of one core used since the sample before, or `None` if the process has
            /// not run since then.
            pub cpu_percent: Option<f32>,
            $($(#[$doc])* pub $field: Fact<$type>,)*
        }

        impl Process {
            /// Creates a process of which only `stat` has been read.
            pub fn new(pid: Pid, unit: UnitId, stat: Fact<Stat>) -> Self {
                Self { pid, unit, stat, cpu_time: None, cpu_percent: None, $($field: Fact::NOT_READ,)* }
            }
        }

        declare_fact_kinds!(Process, ProcessFact, $($(#[$doc])* $field $variant $name $lifetime)*);
    };
}
process_facts!(declare_process);

impl Process {
    /// Returns the PID with the start time, or `None` if `/proc/PID/stat` could not be read.
    pub fn id(&self) -> Option<ProcessId> {
        self.stat.get().map(|stat| ProcessId { pid: self.pid, start_time: stat.start_time })
    }

    /// Returns the parent's PID, or `None` if `/proc/PID/stat` could not be read.
    pub fn ppid(&self) -> Option<Pid> {
        self.stat.get().map(|stat| stat.ppid)
    }

    /// Returns whether the process counts as a member of its unit. Zombies and kernel threads do
    /// not, since no stop concerns them. An unreadable process is taken to be alive.
    pub fn is_member(&self) -> bool {
        self.stat.get().is_none_or(|stat| stat.kind == ProcessKind::Alive)
    }
}

// The snapshot conditions that the rows of `unit_facts!` name.

fn always(_: &Unit, _: Clock) -> bool {
    true
}

fn never(_: &Unit, _: Clock) -> bool {
    false
}

fn has_kill_mode(unit: &Unit, _: Clock) -> bool {
    unit.id.kind().has_kill_mode()
}

fn is_trigger(unit: &Unit, _: Clock) -> bool {
    unit.id.kind().is_trigger()
}

/// Limits matter only where unitscope could move a process out from under them.
fn may_enclose_processes(unit: &Unit, _: Clock) -> bool {
    unit.id.kind() == UnitKind::Slice || !unit.members.is_empty()
}

/// A snapshot asks only these units whether they are enabled, because the first read of
/// UnitFileState after a reload costs PID 1 milliseconds for each unit.
fn is_down_but_may_be_enabled(unit: &Unit, _: Clock) -> bool {
    unit.id.kind().is_expected_to_run()
        && unit.state.get().is_some_and(|state| state.active.is_down())
}

fn is_companion(unit: &Unit, _: Clock) -> bool {
    unit.id.is_companion()
}

fn has_job(unit: &Unit, _: Clock) -> bool {
    unit.state.get().is_some_and(|state| state.has_job)
}

/// Counting starts runs journalctl, so a snapshot does it only for a service whose last run ended
/// within the interval of its start limit.
fn has_recent_run(unit: &Unit, clock: Clock) -> bool {
    let Some((start, history)) = unit.start_settings.get().zip(unit.history.get()) else {
        return false;
    };
    unit.id.kind() == UnitKind::Service
        && start.counts_against_limit(history.became_inactive_at, clock)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Dependencies, ReadError};

    /// Returns whether each of four facts, two known and two failed, outlasts the change.
    fn kept_after(change: Change) -> [bool; 4] {
        let mut unit = Arc::new(Unit {
            dependencies: Fact::known(Dependencies::default()),
            enabled: Fact::known(true),
            stop_settings: Fact::failed(ReadError::Blocked),
            run: Fact::failed(ReadError::Denied),
            ..Unit::new(UnitId::root_slice())
        });
        Unit::forget(&mut unit, change);
        [UnitFact::Dependencies, UnitFact::Enabled, UnitFact::StopSettings, UnitFact::Run]
            .map(|fact| unit.has_read(fact))
    }

    #[test]
    fn each_change_drops_only_the_facts_that_it_makes_stale() {
        // The columns are `dependencies`, `enabled`, `stop_settings` (blocked) and `run` (denied).
        assert_eq!(kept_after(Change::Refresh), [true, false, false, true]);
        assert_eq!(kept_after(Change::Announced), [false, true, false, false]);
        assert_eq!(kept_after(Change::Members), [true, true, true, false]);
        assert_eq!(kept_after(Change::UnitList), [false, true, true, true]);
    }
}
