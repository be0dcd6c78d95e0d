//! The main types for what is read about a unit, each made from a group of systemd's D-Bus
//! properties.
//!
//! A *run* lasts from one start of a unit until its stop. A field that ends in `_at` is a time in
//! microseconds on the monotonic clock, and 0 means never.

use std::fmt;
use std::time::Duration;

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::program::command_behind_wrappers;
use super::{
    ActiveState, Clock, Fact, KillMode, LoadState, Pid, Preserve, Restart, ServiceResult,
    ServiceType, Signal, SubState, TimeoutMode, UnitId,
};
use crate::text::{Text, words};

/// The resources that a unit's cgroup uses. They are read only for the screen, and only on cgroup
/// v2.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The share of one core used since the sample before, from `cpu.stat`. It includes the
    /// processes that came and went meanwhile.
    pub cpu_percent: Option<f32>,
    /// `memory.current`, in bytes. It includes the page cache.
    pub memory: Option<u64>,
}

/// A unit's state, as `systemctl list-units` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// LoadState.
    pub load: LoadState,
    /// ActiveState.
    pub active: ActiveState,
    /// SubState.
    pub sub: SubState,
    /// Whether a job for the unit is queued or running.
    pub has_job: bool,
}

impl State {
    /// Returns whether systemd has loaded the unit's configuration successfully.
    pub fn is_loaded(&self) -> bool {
        self.load == LoadState::Loaded
    }

    /// Returns whether the name stands for a real unit. Having a state does not prove that, since
    /// systemd lists names that other units merely refer to, and answers for any name.
    pub fn exists(&self) -> bool {
        self.load != LoadState::NotFound || !self.active.is_down()
    }

    /// Returns whether the service is between two runs, waiting for Restart= to start it again.
    pub fn awaits_auto_restart(&self) -> bool {
        matches!(self.sub, SubState::AutoRestart | SubState::AutoRestartQueued)
    }

    /// Returns whether a stop would run ExecStop=, which it does only from `running` or `exited`.
    pub fn runs_exec_stop(&self) -> bool {
        self.active == ActiveState::Active
    }

    /// Returns whether the unit's last run is over, so that a stop would signal no process.
    pub fn has_stopped(&self) -> bool {
        self.active.is_down() || self.awaits_auto_restart()
    }
}

/// A unit's current or last run, with what is needed to tell which of the unit's processes belong
/// to that run.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// MainPID, or `None` if it is 0.
    pub main: Option<Pid>,
    /// ControlPID, the process of a command such as ExecStartPre= or ExecStop=, or `None` if it is
    /// 0.
    pub control: Option<Pid>,
    /// ExecMainPID during a stop, if the stop has ended the main process or was begun by its exit.
    pub exited_main: Option<Pid>,
    /// KillMode, or `None` for a kind of unit that has no processes of its own.
    pub kill_mode: Option<KillMode>,
    /// Whether Type is known to be simple, exec, idle or oneshot. The start of such a service
    /// launches nothing beside the main process.
    pub start_launches_only_main: bool,
    /// InactiveExitTimestampMonotonic: when the run began.
    pub started_at: u64,
    /// InvocationID in hexadecimal, which systemd has from version 232.
    pub invocation: Option<Text>,
}

impl Run {
    /// Returns the run's main and control processes.
    pub fn main_and_control(&self) -> MainAndControl {
        MainAndControl { main: self.main, control: self.control }
    }
}

/// A unit's main and control processes. This part of a [`Run`] is needed of every service, because
/// a main process may live in the cgroup of any other unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MainAndControl {
    /// MainPID, or `None` if it is 0.
    pub main: Option<Pid>,
    /// ControlPID, or `None` if it is 0.
    pub control: Option<Pid>,
}

/// One command of a setting such as ExecStart= or ExecStop=.
#[derive(Clone, Debug, PartialEq)]
pub struct Exec {
    /// The program that systemd executes.
    pub path: Text,
    /// The arguments from `argv[0]` on, with variables such as `$MAINPID` not yet expanded.
    pub args: Vec<Text>,
    /// Whether the command has the `-` prefix, with which systemd ignores its failure.
    pub may_fail: bool,
}

impl Exec {
    /// Returns the program's path, followed by the arguments after `argv[0]`.
    pub fn words(&self) -> impl Iterator<Item = &Text> {
        std::iter::once(&self.path).chain(self.args.iter().skip(1))
    }

    /// Returns the words joined by spaces, which also spells out the script of an `sh -c`.
    pub fn as_shell_line(&self) -> String {
        self.words().map(Text::as_str).collect::<Vec<_>>().join(" ")
    }

    /// Returns the command that is left once wrappers such as `nohup` and `env` are taken off.
    pub fn behind_wrappers(&self) -> Self {
        let words: Vec<&[u8]> = self.words().map(Text::bytes).collect();
        let Some(inner) = command_behind_wrappers(&words) else {
            return self.clone();
        };
        let args = inner.iter().copied().map(Text::from).collect();
        Self { path: inner[0].into(), args, may_fail: self.may_fail }
    }

    /// Joins the commands into one short line for a message.
    pub fn summarize(commands: &[Self]) -> String {
        const MAX_CHARACTERS: usize = 120;
        let lines: Vec<String> = commands
            .iter()
            .map(|exec| exec.args.iter().map(Text::to_string).collect::<Vec<_>>().join(" "))
            .collect();
        words::truncate(&lines.join("; "), MAX_CHARACTERS)
    }
}

/// How a unit stops, and what systemd removes afterwards. Unless a field says otherwise, `None`
/// means that this version of systemd or this kind of unit lacks the setting.
#[derive(Clone, Debug, PartialEq)]
pub struct StopSettings {
    /// Type=, which only a service has.
    pub service_type: Option<ServiceType>,
    /// RemainAfterExit=.
    pub remain_after_exit: bool,
    /// Restart=.
    pub restart: Restart,
    /// KillSignal=.
    pub kill_signal: Signal,
    /// RestartKillSignal=.
    pub restart_kill_signal: Option<Signal>,
    /// FinalKillSignal=.
    pub final_kill_signal: Option<Signal>,
    /// WatchdogSignal=.
    pub watchdog_signal: Option<Signal>,
    /// SendSIGHUP=.
    pub send_sighup: bool,
    /// SendSIGKILL=.
    pub send_sigkill: bool,
    /// TimeoutStopUSec, in microseconds. The number that stands for "no timeout" depends on the
    /// version, so convert the value with `Behaviour::timeout`.
    pub timeout_stop: u64,
    /// TimeoutAbortUSec, in the same form as `timeout_stop`.
    pub timeout_abort: Option<u64>,
    /// TimeoutStopFailureMode=.
    pub timeout_mode: Option<TimeoutMode>,
    /// Whether the service has ExitType=cgroup.
    pub exits_with_cgroup: bool,
    /// Delegate=.
    pub delegate: bool,
    /// Whether a scope has a Controller, a bus client that systemd asks to carry out the stop.
    pub has_controller: bool,
    /// ExecStop=, or ExecStopPre= for a socket.
    pub exec_stop: Vec<Exec>,
    /// ExecStopPost=.
    pub exec_stop_post: Vec<Exec>,
    /// PrivateTmp=.
    pub private_tmp: bool,
    /// RuntimeDirectory=, as absolute paths.
    pub runtime_directories: Vec<Text>,
    /// RuntimeDirectoryPreserve=.
    pub runtime_directory_preserve: Option<Preserve>,
    /// The UID whose IPC objects the stop removes because of RemoveIPC= or DynamicUser=, or `None`
    /// if the stop removes none.
    pub removes_ipc_of: Option<u32>,
}

impl StopSettings {
    /// Returns whether the unit is a service of any type but oneshot.
    pub fn is_daemon(&self) -> bool {
        self.service_type.is_some_and(|service_type| service_type != ServiceType::Oneshot)
    }

    /// Returns the runtime directories that systemd deletes at the end of a stop, or in the middle
    /// of a restart if `is_restart` is set.
    pub fn removed_directories(&self, is_restart: bool) -> &[Text] {
        match self.runtime_directory_preserve {
            Some(Preserve::Yes) => &[],
            Some(Preserve::Restart) if is_restart => &[],
            Some(Preserve::Restart | Preserve::No) | None => &self.runtime_directories,
        }
    }
}

/// A kind of dependency between two units. Each variant is named after its D-Bus property, and
/// systemd.unit(5) describes them.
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
    /// The dependencies with which a unit cannot start without the unit that they name.
    pub const NEEDED_TO_START: [Self; 3] = [Self::Requires, Self::Requisite, Self::BindsTo];
    /// The dependencies with which a unit is stopped along with the unit that they name.
    pub const STOPPED_WITH: [Self; 5] =
        [Self::Requires, Self::Requisite, Self::BindsTo, Self::PartOf, Self::StopPropagatedFrom];
}

/// The units that a job on one unit can involve, and the settings that make systemd refuse a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependencies {
    /// Each dependency with the unit that it names. The list is sorted, for binary search.
    pub edges: Vec<(Edge, UnitId)>,
    /// StopWhenUnneeded=.
    pub stop_when_unneeded: bool,
    /// RefuseManualStart=.
    pub refuse_manual_start: bool,
    /// RefuseManualStop=.
    pub refuse_manual_stop: bool,
    /// Perpetual: the unit is always active and cannot be stopped, like `-.slice`.
    pub perpetual: bool,
    /// Whether FreezerState is anything but `running`.
    pub frozen: bool,
    /// FailureAction=, or `None` if it is `none`.
    pub failure_action: Option<Text>,
    /// SuccessAction=, or `None` if it is `none`.
    pub success_action: Option<Text>,
}

impl Dependencies {
    /// Returns the units that one kind of dependency names, sorted.
    pub fn units(&self, edge: Edge) -> impl Iterator<Item = &UnitId> {
        let first = self.edges.partition_point(|(kind, _)| *kind < edge);
        self.edges[first..].iter().take_while(move |(kind, _)| *kind == edge).map(|(_, unit)| unit)
    }

    /// Returns the dependencies of all the given kinds, in the order of `edges`.
    pub fn of_kinds<'l>(&'l self, edges: &'l [Edge]) -> impl Iterator<Item = (Edge, &'l UnitId)> {
        edges.iter().flat_map(|edge| self.units(*edge).map(|unit| (*edge, unit)))
    }

    /// Returns whether there is a dependency of this kind on `target`.
    pub fn has(&self, edge: Edge, target: &UnitId) -> bool {
        self.edges.binary_search_by(|(kind, unit)| (kind, unit).cmp(&(&edge, target))).is_ok()
    }
}

/// A `Condition...=` or `Assert...=` line of a unit. `Display` writes it as in the unit file.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// The directive, such as `ConditionPathExists`.
    pub key: Text,
    /// Whether the value has the `|` prefix. Of all such lines, only one has to hold.
    pub triggering: bool,
    /// Whether the value has the `!` prefix.
    pub negated: bool,
    /// The value without its prefixes.
    pub parameter: Text,
    /// The result of unitscope's own test when the line was read, before any negation.
    pub test: Fact<bool>,
}

impl Condition {
    /// Returns whether the line is an assertion, which fails a start where a condition skips it.
    pub fn is_assert(&self) -> bool {
        self.key.bytes().starts_with(b"Assert")
    }

    /// Returns the key without `Condition` or `Assert`, such as `PathExists`.
    pub fn kind(&self) -> &str {
        self.key.as_str().trim_start_matches("Condition").trim_start_matches("Assert")
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trigger = if self.triggering { "|" } else { "" };
        let negation = if self.negated { "!" } else { "" };
        write!(f, "{}={trigger}{negation}{}", self.key, self.parameter)
    }
}

/// A user or group that a unit names. `Display` writes it as in the unit file.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    /// The directive: `User`, `Group`, `SupplementaryGroups`, `SocketUser` or `SocketGroup`.
    pub key: Text,
    /// The account's name or number.
    pub name: Text,
    /// Whether the host has the account.
    pub exists: Fact<bool>,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.name)
    }
}

/// The settings on which a start of a unit depends.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Start {
    /// The conditions, followed by the assertions.
    pub conditions: Vec<Condition>,
    /// ExecCondition=.
    pub exec_condition: Vec<Exec>,
    /// ExecStartPre=.
    pub exec_start_pre: Vec<Exec>,
    /// ExecStart=.
    pub exec_start: Vec<Exec>,
    /// The paths of EnvironmentFile= that must exist, which are those without the `-` prefix.
    pub environment_files: Vec<Text>,
    /// WorkingDirectory=, unless it is optional or `~`.
    pub working_directory: Option<Text>,
    /// The directories that systemd creates before the start: RuntimeDirectory=, StateDirectory=
    /// and the like.
    pub made_directories: Vec<Text>,
    /// Whether RootDirectory=, RootImage= or a bind mount makes the service's paths differ from the
    /// host's.
    pub has_own_root: bool,
    /// The users and groups that must exist.
    pub accounts: Vec<Account>,
    /// PIDFile=.
    pub pid_file: Option<Text>,
    /// Whether a D-Bus activation file names the unit, so that a message can start it.
    pub bus_activated: bool,
    /// StartLimitIntervalSec=.
    pub limit_interval: Duration,
    /// StartLimitBurst=. With 0 there is no start limit.
    pub limit_burst: u32,
    /// StartLimitAction=, or `None` if it is `none`.
    pub limit_action: Option<Text>,
    /// RestartSec=.
    pub restart_delay: Duration,
}

impl Start {
    /// Returns whether the unit has a start limit whose interval still covers the monotonic time
    /// `at`.
    pub fn counts_against_limit(&self, at: u64, clock: Clock) -> bool {
        self.limit_burst > 0 && at != 0 && clock.since(at) < self.limit_interval
    }
}

/// How a unit's last run ended, and when its state last changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// Result. It is read for a service, and for any unit that has failed.
    pub result: Option<ServiceResult>,
    /// NRestarts: how often Restart= has started the service again. Old versions lack it.
    pub restarts: Option<u32>,
    /// ActiveEnterTimestampMonotonic.
    pub became_active_at: u64,
    /// ActiveExitTimestampMonotonic.
    pub left_active_at: u64,
    /// InactiveEnterTimestampMonotonic.
    pub became_inactive_at: u64,
    /// StateChangeTimestampMonotonic.
    pub changed_at: u64,
    /// ExecMainExitTimestampMonotonic.
    pub main_exited_at: u64,
    /// Whether a signal ended the main process, from ExecMainCode.
    pub main_killed: bool,
    /// ExecMainStatus: the number of a signal if `main_killed` is set, and otherwise an exit
    /// status.
    pub main_status: i32,
    /// Whether the last start was skipped because a condition did not hold, from ConditionResult.
    pub skipped_by_condition: bool,
    /// The command that made a service fail. A daemon-reload makes systemd forget it.
    pub failed_command: Option<FailedCommand>,
}

impl History {
    /// Returns systemd's word for the last result, or "unknown".
    pub fn result_word(&self) -> String {
        self.result.as_ref().map_or_else(|| "unknown".into(), ToString::to_string)
    }

    /// Returns whether the run ended through a stop job, and not by itself. In a requested stop the
    /// unit leaves `active` before its main process exits. In a crash the main process exits first.
    pub fn was_told_to_stop(&self, run: &Run) -> bool {
        // A time before the run's start belongs to an earlier run, and 0 means never.
        self.left_active_at >= run.started_at.max(1)
            && (self.main_exited_at > self.left_active_at || self.main_exited_at < run.started_at)
    }
}

/// A command of a service that ended badly.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedCommand {
    /// The command's directive, such as `ExecStartPre`.
    pub key: Text,
    /// The command itself.
    pub exec: Exec,
    /// Whether a signal ended the command.
    pub was_killed: bool,
    /// The number of a signal if `was_killed` is set, and otherwise an exit status.
    pub status: i32,
}

/// The restrictions that a unit puts on its processes, each written as `Key=value`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// Limits of the cgroup, such as MemoryMax=. A process that is moved to another unit escapes
    /// them.
    pub resources: Vec<Text>,
    /// Access filters of the cgroup, such as IPAddressDeny=. A moved process escapes these too.
    pub filters: Vec<Text>,
    /// Restrictions on the process itself, such as ProtectSystem=. A process keeps them when it is
    /// moved, but would lose them if it were started again in a new unit.
    pub sandbox: Vec<Text>,
    /// The value of TasksMax=, which every unit has by default. `None` means that it is not known.
    pub tasks_max: Option<Text>,
}

/// What a timer, path or socket unit starts, and when.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trigger {
    /// Triggers: the units that this unit starts.
    pub starts: Vec<UnitId>,
    /// When a timer next elapses, or `None` if no time is set.
    pub next_at: Option<u64>,
    /// The longest time between two runs of a repeating timer.
    pub period: Option<Duration>,
    /// The watches of a path unit that keep firing for as long as their condition holds, such as
    /// PathExists=. PathChanged= and PathModified= are left out.
    pub standing_watches: Vec<Condition>,
    /// The ports on which a socket unit listens, from Listen.
    pub ports: Vec<u16>,
}

/// How often systemd has restarted a service automatically, or `None` before version 235.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RestartCount(pub Option<u32>);
