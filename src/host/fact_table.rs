//! Every fact that is read on demand, in one table for units and one for processes.
//!
//! A row gives the field, the variant, the type, what to call it, how long it holds and, for a unit, when a snapshot
//! reads it. The fields, their invalidation and `Inquiry`'s accessors all come from the rows. The compiler then asks
//! for the two things that a row cannot give: a reader in `collect`, and a key in `snapshot/v1.rs`.

use strum::{Display, EnumIter};

use super::{Clock, Fact, Pid, Stat, State, UnitId, UnitKind};
use crate::host;
use crate::text::Text;

/// Hands the rows to the macro `$then`.
macro_rules! unit_facts {
    ($then:ident) => {
        $then! {
            run: Run(host::Run) "main process and KillMode", WithItsMembers, always;
            leaders: Leaders(host::Leaders) "main process", WithItsMembers, never;
            stop_settings: StopSettings(host::StopSettings) "stop settings", UntilAnnounced, has_kill_mode;
            dependencies: Dependencies(host::Dependencies) "dependencies", WithTheUnitList, always;
            start: Start(host::Start) "start settings", OneRefresh, always;
            setup: Setup(host::Setup) "sandbox and job settings", OneRefresh, always;
            teardown: Teardown(host::Teardown) "job modes, exit handling and descriptor store", OneRefresh, always;
            reload: Reload(host::Reload) "reload commands", OneRefresh, always;
            history: History(host::History) "last result", OneRefresh, always;
            limits: Limits(host::Limits) "resource limits", OneRefresh, can_be_left;
            trigger: Trigger(host::Trigger) "schedule", OneRefresh, is_trigger;
            files: Files(host::UnitFiles) "unit files", OneRefresh, always;
            file_texts: FileTexts(Vec<host::FileText>) "unit files", OneRefresh, never;
            enabled: Enabled(bool) "enablement", OneRefresh, may_be_missed;
            job: Job(Option<host::QueuedJob>) "job", OneRefresh, has_job;
            recent_starts: RecentStarts(u32) "recent starts", OneRefresh, has_just_started;
            runs_a_rescuer: Rescuer(bool) "program", OneRefresh, is_a_companion;
        }
    };
}

/// A snapshot reads all of these, for every member.
macro_rules! process_facts {
    ($then:ident) => {
        $then! {
            command: CommandLine(host::CommandLine) "command line", UntilItRuns;
            invocation: Invocation(Option<Text>) "environment", UntilItRuns;
            signal_state: SignalState(host::SignalState) "signal handling", UntilItRuns;
            descriptors: Descriptors(host::Descriptors) "descriptors", UntilItRuns;
            broken_outputs: BrokenOutputs(Vec<host::PipeEnd>) "output pipes", OneRefresh;
            locks: Locks(Vec<host::Lock>) "locks", UntilItRuns;
            executable: Executable(host::Executable) "executable", OneRefresh;
            stale_libraries: Libraries(Vec<Text>) "libraries", OneRefresh;
            launch: Launch(host::Launch) "limits and environment", OneRefresh;
        }
    };
}
pub(crate) use {process_facts, unit_facts};

#[derive(Clone, Copy)]
enum Lifetime {
    /// Nothing announces a change.
    OneRefresh,
    UntilAnnounced,
    /// Also ends when the unit's members change, since MainPID can change unannounced.
    WithItsMembers,
    /// Also ends when any unit is loaded or collected, which changes lists such as RequiredBy unannounced.
    WithTheUnitList,
    /// Only the process itself can change it. One that has run is read anew, with none of its facts.
    UntilItRuns,
}

/// Something that the collector has noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Refresh,
    /// systemd signalled a change of the unit, or reloaded.
    Announced,
    Members,
    UnitList,
}

impl Lifetime {
    fn is_ended_by(self, change: Change) -> bool {
        match self {
            Self::OneRefresh => change == Change::Refresh,
            Self::UntilAnnounced => change == Change::Announced,
            Self::WithItsMembers => matches!(change, Change::Announced | Change::Members),
            Self::WithTheUnitList => matches!(change, Change::Announced | Change::UnitList),
            Self::UntilItRuns => false,
        }
    }

    /// A refresh also tries a failed read again, unless it was forbidden.
    fn is_over<T>(self, fact: &Fact<T>, change: Change) -> bool {
        let is_worth_retrying = fact.failure().is_some_and(|why| !why.is_forbidden());
        fact.is_read() && self.is_ended_by(change) || change == Change::Refresh && is_worth_retrying
    }
}

/// What a unit and a process have in common.
macro_rules! lifetimes {
    ($owner:ident, $kind:ident, $($field:ident $variant:ident $name:literal $lifetime:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumIter)]
        pub enum $kind {
            $(#[strum(to_string = $name)] $variant,)*
        }

        impl $owner {
            pub fn has_read(&self, fact: $kind) -> bool {
                match fact {
                    $($kind::$variant => self.$field.is_read(),)*
                }
            }

            /// Drops the facts that `change` makes stale. It stays shared with earlier samples if there are none.
            pub fn forget(this: &mut std::sync::Arc<Self>, change: Change) {
                $(if Lifetime::$lifetime.is_over(&this.$field, change) {
                    std::sync::Arc::make_mut(this).$field = Fact::NOT_READ;
                })*
            }
        }
    };
}

macro_rules! declare_unit {
    ($($field:ident: $variant:ident($type:ty) $name:literal, $lifetime:ident, $is_saved:ident;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Unit {
            pub id: UnitId,
            /// The live processes whose innermost unit this is, sorted.
            pub members: Vec<Pid>,
            /// The members that live below the unit's own cgroup, and where.
            pub subgroups: Vec<(Pid, Text)>,
            /// Comes with each listing of the units.
            pub state: Fact<State>,
            pub usage: host::Usage,
            $(pub $field: Fact<$type>,)*
        }

        impl Unit {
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

            pub fn belongs_in_a_snapshot(&self, fact: UnitFact, clock: Clock) -> bool {
                match fact {
                    $(UnitFact::$variant => $is_saved(self, clock),)*
                }
            }
        }

        lifetimes!(Unit, UnitFact, $($field $variant $name $lifetime)*);
    };
}
unit_facts!(declare_unit);

macro_rules! declare_process {
    ($($field:ident: $variant:ident($type:ty) $name:literal, $lifetime:ident;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Process {
            pub pid: Pid,
            pub unit: UnitId,
            /// Comes with each scan.
            pub stat: Fact<Stat>,
            /// CPU time in nanoseconds. While it stands still, the process has changed nothing about itself.
            pub cpu_time: Option<u64>,
            /// `None` if it has not run since the sample before.
            pub cpu_percent: Option<f32>,
            $(pub $field: Fact<$type>,)*
        }

        impl Process {
            pub fn new(pid: Pid, unit: UnitId, stat: Fact<Stat>) -> Self {
                Self { pid, unit, stat, cpu_time: None, cpu_percent: None, $($field: Fact::NOT_READ,)* }
            }
        }

        lifetimes!(Process, ProcessFact, $($field $variant $name $lifetime)*);
    };
}
process_facts!(declare_process);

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

/// By a move.
fn can_be_left(unit: &Unit, _: Clock) -> bool {
    unit.id.kind() == UnitKind::Slice || !unit.members.is_empty()
}

/// The first read of UnitFileState after a reload costs PID 1 milliseconds for each unit.
fn may_be_missed(unit: &Unit, _: Clock) -> bool {
    unit.id.kind().is_expected_to_run()
        && unit.state.get().is_some_and(|state| state.active.is_down())
}

fn is_a_companion(unit: &Unit, _: Clock) -> bool {
    unit.id.is_a_companion()
}

fn has_job(unit: &Unit, _: Clock) -> bool {
    unit.state.get().is_some_and(|state| state.has_job)
}

/// Counting them runs journalctl.
fn has_just_started(unit: &Unit, clock: Clock) -> bool {
    let facts = unit.start.get().zip(unit.history.get());
    unit.id.kind() == UnitKind::Service
        && facts.is_some_and(|(start, history)| {
            start.counts_against_limit(history.became_inactive_at, clock)
        })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::host::{Dependencies, ReadError};

    #[test]
    fn each_change_drops_only_the_facts_that_it_makes_stale() {
        let kept = |change| {
            let mut unit = Arc::new(Unit {
                dependencies: Fact::known(Dependencies::default()),
                enabled: Fact::known(true),
                stop_settings: Fact::failed(ReadError::Blocked),
                run: Fact::failed(ReadError::Denied),
                ..Unit::new(UnitId::root())
            });
            Unit::forget(&mut unit, change);
            [UnitFact::Dependencies, UnitFact::Enabled, UnitFact::StopSettings, UnitFact::Run]
                .map(|fact| unit.has_read(fact))
        };
        assert_eq!(kept(Change::Refresh), [true, false, false, true]);
        assert_eq!(kept(Change::Announced), [false, true, false, false]);
        assert_eq!(kept(Change::Members), [true, true, true, false]);
        assert_eq!(kept(Change::UnitList), [false, true, true, true]);
    }
}
