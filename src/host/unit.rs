//! What is known about a unit. Times are microseconds on the monotonic clock, and 0 means never.

use std::time::Duration;

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::fact_table::Unit;
use super::keywords::{
    ActiveState, KillMode, LoadState, Preserve, Restart, ServiceResult, ServiceType, SubState,
    TimeoutMode,
};
use super::{Clock, Fact, Pid, Signal, UnitId};
use crate::text::{Text, words};

impl Unit {
    pub fn subgroup_of(&self, pid: Pid) -> Option<&Text> {
        self.subgroups.iter().find(|(member, _)| *member == pid).map(|(_, path)| path)
    }
}

/// What its cgroup counts. Only the screen reads this, and only cgroup v2 has it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Of one core since the sample before, with the processes that came and went meanwhile.
    pub cpu_percent: Option<f32>,
    /// In bytes, with the page cache.
    pub memory: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub load: LoadState,
    pub active: ActiveState,
    pub sub: SubState,
    pub has_job: bool,
}

impl State {
    pub fn is_loaded(&self) -> bool {
        self.load == LoadState::Loaded
    }

    /// systemd lists a name that others merely refer to, and answers for any name.
    pub fn exists(&self) -> bool {
        self.load != LoadState::NotFound || !self.active.is_down()
    }

    pub fn awaits_auto_restart(&self) -> bool {
        matches!(self.sub, SubState::AutoRestart | SubState::AutoRestartQueued)
    }

    /// ExecStop runs only from `running` or `exited`.
    pub fn runs_exec_stop(&self) -> bool {
        self.active == ActiveState::Active
    }

    /// Its last run is over, so a stop signals nobody.
    pub fn has_stopped(&self) -> bool {
        self.active.is_down() || self.awaits_auto_restart()
    }
}

/// The current or last run: all that roles need.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub main: Option<Pid>,
    pub control: Option<Pid>,
    /// During a stop, the main process that it has ended or that began it.
    pub exited_main: Option<Pid>,
    pub kill_mode: Option<KillMode>,
    /// Its Type is known to be one whose start launches nothing beside the main process.
    pub starts_only_main: bool,
    pub started_at: u64,
    pub invocation: Option<Text>,
}

impl Run {
    pub fn leaders(&self) -> Leaders {
        Leaders { main: self.main, control: self.control }
    }
}

/// The part of a `Run` that is needed of every service, since its main process may live in any unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaders {
    pub main: Option<Pid>,
    pub control: Option<Pid>,
}

impl Unit {
    /// From whichever fact has been read.
    pub fn known_leaders(&self) -> Option<Leaders> {
        let of_run = self.run.get().map(Run::leaders);
        of_run.or_else(|| self.leaders.get().copied())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exec {
    pub path: Text,
    pub args: Vec<Text>,
    pub may_fail: bool,
}

impl Exec {
    /// The commands on one short line.
    pub fn line_of(commands: &[Self]) -> String {
        let lines: Vec<String> = commands
            .iter()
            .map(|exec| exec.args.iter().map(Text::to_string).collect::<Vec<_>>().join(" "))
            .collect();
        words::cut(&lines.join("; "), 120)
    }
}

/// How the unit stops, and what goes with it. `None` marks a setting that this systemd lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct StopSettings {
    /// `None` unless it is a service.
    pub service_type: Option<ServiceType>,
    pub remain_after_exit: bool,
    pub restart: Restart,
    pub kill_signal: Signal,
    pub restart_kill_signal: Option<Signal>,
    pub final_kill_signal: Option<Signal>,
    pub watchdog_signal: Option<Signal>,
    pub send_sighup: bool,
    pub send_sigkill: bool,
    /// As the bus gives it; `Behaviour::timeout` knows what "none" looks like.
    pub timeout_stop: u64,
    pub timeout_abort: Option<u64>,
    pub timeout_mode: Option<TimeoutMode>,
    pub exits_with_cgroup: bool,
    pub delegate: bool,
    pub has_controller: bool,
    pub exec_stop: Vec<Exec>,
    pub exec_stop_post: Vec<Exec>,
    pub private_tmp: bool,
    pub runtime_directories: Vec<Text>,
    pub runtime_directory_preserve: Option<Preserve>,
    /// With RemoveIPC or DynamicUser, the user whose IPC objects go.
    pub removes_ipc_of: Option<u32>,
}

impl StopSettings {
    pub fn is_daemon(&self) -> bool {
        self.service_type.is_some_and(|kind| kind != ServiceType::Oneshot)
    }

    /// The runtime directories that systemd deletes at the end of the stop.
    pub fn removed_directories(&self, is_restart: bool) -> &[Text] {
        match self.runtime_directory_preserve {
            Some(Preserve::Yes) => &[],
            Some(Preserve::Restart) if is_restart => &[],
            Some(Preserve::Restart | Preserve::No) | None => &self.runtime_directories,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    EnumIter,
    IntoStaticStr,
)]
pub enum Edge {
    Requires,
    Requisite,
    Wants,
    BindsTo,
    Upholds,
    Conflicts,
    ConflictedBy,
    RequiredBy,
    RequisiteOf,
    BoundBy,
    ConsistsOf,
    WantedBy,
    UpheldBy,
    PropagatesStopTo,
    After,
    TriggeredBy,
    OnFailure,
    OnSuccess,
    PartOf,
    StopPropagatedFrom,
}

impl Edge {
    /// The unit does not start without the other.
    pub const NEEDED_TO_START: [Self; 3] = [Self::Requires, Self::Requisite, Self::BindsTo];
    /// A stop of the other reaches the unit.
    pub const PASS_ON_JOBS: [Self; 5] =
        [Self::Requires, Self::Requisite, Self::BindsTo, Self::PartOf, Self::StopPropagatedFrom];
}

/// What a job on this unit drags along, and what forbids one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependencies {
    /// Sorted.
    pub edges: Vec<(Edge, UnitId)>,
    pub stop_when_unneeded: bool,
    pub refuse_manual_start: bool,
    pub refuse_manual_stop: bool,
    pub perpetual: bool,
    pub frozen: bool,
    pub failure_action: Option<Text>,
    pub success_action: Option<Text>,
}

impl Dependencies {
    pub fn by(&self, edge: Edge) -> impl Iterator<Item = &UnitId> {
        let first = self.edges.partition_point(|(kind, _)| *kind < edge);
        self.edges[first..].iter().take_while(move |(kind, _)| *kind == edge).map(|(_, unit)| unit)
    }

    pub fn any_of<'l>(&'l self, edges: &'l [Edge]) -> impl Iterator<Item = (Edge, &'l UnitId)> {
        edges.iter().flat_map(|edge| self.by(*edge).map(|unit| (*edge, unit)))
    }

    pub fn has(&self, edge: Edge, other: &UnitId) -> bool {
        self.edges.binary_search_by(|(kind, unit)| (kind, unit).cmp(&(&edge, other))).is_ok()
    }
}

/// A Condition or Assert line.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub key: Text,
    pub triggering: bool,
    pub negated: bool,
    pub parameter: Text,
    /// The test's result when it was read, before negation.
    pub test: Fact<bool>,
}

impl Condition {
    pub fn is_assert(&self) -> bool {
        self.key.bytes().starts_with(b"Assert")
    }

    pub fn kind(&self) -> &str {
        self.key.keyword().trim_start_matches("Condition").trim_start_matches("Assert")
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (trigger, not) =
            (if self.triggering { "|" } else { "" }, if self.negated { "!" } else { "" });
        write!(f, "{}={trigger}{not}{}", self.key, self.parameter)
    }
}

/// A User= or Group= line.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub key: Text,
    pub name: Text,
    pub exists: Fact<bool>,
}

/// What a start depends on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Start {
    pub conditions: Vec<Condition>,
    pub exec_condition: Vec<Exec>,
    pub exec_start_pre: Vec<Exec>,
    pub exec_start: Vec<Exec>,
    /// Only those that must exist.
    pub environment_files: Vec<Text>,
    pub working_directory: Option<Text>,
    /// Directories that systemd makes before the start.
    pub made_directories: Vec<Text>,
    /// With RootDirectory, BindPaths and the like, its paths are not the host's.
    pub has_own_root: bool,
    pub accounts: Vec<Account>,
    pub pid_file: Option<Text>,
    pub bus_activated: bool,
    pub limit_interval: Duration,
    pub limit_burst: u32,
    pub limit_action: Option<Text>,
    pub restart_delay: Duration,
}

impl Start {
    /// Whether this time lies within the start limit's interval.
    pub fn counts_against_limit(&self, at: u64, clock: Clock) -> bool {
        self.limit_burst > 0 && at != 0 && clock.since(at) < self.limit_interval
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// Read for a service, and for any unit that has failed.
    pub result: Option<ServiceResult>,
    pub restarts: Option<u32>,
    pub became_active_at: u64,
    pub left_active_at: u64,
    pub became_inactive_at: u64,
    pub changed_at: u64,
    pub main_exited_at: u64,
    /// Set if the main process was killed, else `main_status` is its exit status.
    pub main_killed: bool,
    pub main_status: i32,
    pub skipped_by_condition: bool,
    /// Of a failed service. A reload makes systemd forget it.
    pub failed_command: Option<FailedCommand>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedCommand {
    /// ExecStartPre, ExecStart and so on.
    pub key: Text,
    pub exec: Exec,
    /// Set if `status` is a signal.
    pub was_killed: bool,
    pub status: i32,
}

impl History {
    pub fn result_word(&self) -> String {
        self.result.as_ref().map_or_else(|| "unknown".into(), ToString::to_string)
    }

    /// A requested stop leaves `active` first and loses the main process after; a crash is the other way round.
    pub fn was_told_to_stop(&self, run: &Run) -> bool {
        self.left_active_at >= run.started_at.max(1)
            && (self.main_exited_at > self.left_active_at || self.main_exited_at < run.started_at)
    }
}

/// What hangs on the cgroup and so stays behind in a move, each as `Key=value`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub resources: Vec<Text>,
    pub filters: Vec<Text>,
    /// Restrictions that a process keeps in a move, and would lose in a new unit.
    pub sandbox: Vec<Text>,
}

/// A timer, path or socket.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trigger {
    pub starts: Vec<UnitId>,
    pub next_at: Option<u64>,
    /// The longest gap between runs of a repeating timer.
    pub period: Option<Duration>,
    /// A path unit's watches whose test holds for as long as the path stays.
    pub standing_watches: Vec<Condition>,
    /// Those that a socket unit listens on.
    pub ports: Vec<u16>,
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.key, self.name)
    }
}
