//! What can stand in the way of a unit's start, usually the second half of a restart.
//!
//! A `StartProblem` is either an obstacle, which is certain to keep the unit down, or a doubt,
//! which may. `StartChecks` collects the problems of one start, and sums them up in a
//! `StartVerdict`.

use std::time::Duration;

use crate::host::{Account, Condition, Edge, Exec, Pid, ServiceResult, UnitId};
use crate::query::{Gap, RuleResult};
use crate::text::Text;

/// Something that keeps a unit from starting, or may.
#[derive(Clone, Debug, PartialEq)]
pub enum StartProblem {
    /// The start is certain to fail, in this way and for this reason.
    Obstacle(FailureMode, StartObstacle),
    /// The start may fail.
    Doubt(StartDoubt),
}

impl StartProblem {
    /// Returns the problem of an obstacle that makes the start job itself fail.
    pub(super) fn job_fails(obstacle: StartObstacle) -> Self {
        Self::Obstacle(FailureMode::JobFails, obstacle)
    }
}

impl From<StartDoubt> for StartProblem {
    fn from(doubt: StartDoubt) -> Self {
        Self::Doubt(doubt)
    }
}

/// How a start goes wrong. The variants are ordered from the latest point of failure to the
/// earliest. Of several obstacles, the greatest is therefore the one that systemd meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureMode {
    /// The job succeeds, and the process then fails.
    DiesAtOnce,
    /// The job runs and fails.
    JobFails,
    /// A condition is false, so the job succeeds and nothing runs.
    Skipped,
    /// The job never runs, because the job of a required unit fails.
    DependencyFails,
}

/// Something that is certain to keep a unit down.
#[derive(Clone, Debug, PartialEq)]
pub enum StartObstacle {
    /// The unit is a scope, which has no command to run.
    NothingToStart,
    /// The stop before the start hangs.
    StopNeverEnds,
    /// These Condition lines are false.
    ConditionsFalse(Vec<Condition>),
    /// These Assert lines are false.
    AssertsFalse(Vec<Condition>),
    /// This user or group does not exist.
    NoAccount(Account),
    /// A path that the start needs cannot be used.
    Path(BadPath),
    /// The unit is a socket, which systemd refuses to open while this service of the socket is
    /// active.
    ServiceIsActive(UnitId),
    /// The unit is a socket, timer or path unit, and this unit, which it starts, does not load.
    TriggeredUnitNotLoaded(UnitId),
    /// The unit is a mount without a unit file, so nothing says what to mount again.
    MountedByHand,
    /// The restart job is cancelled after this JobTimeoutSec=, before the stop has ended.
    JobTimesOut(Duration),
    /// This slice above the unit is at its ConcurrencyHardMax= or ConcurrencySoftMax=.
    SliceIsFull(UnitId),
    /// These processes remain in the cgroup, and with SendSIGKILL=no systemd then refuses the
    /// start.
    Leftovers(Vec<Pid>),
    /// The surviving processes `by` hold a port or a lock that the new run needs.
    ResourceHeld { what: HeldResource, by: Vec<Pid> },
    /// The unit is a socket, and this other socket unit listens on its port.
    PortOfSocket(u16, UnitId),
    /// PID 1 starts commands through an old executor, which lacks this library since an upgrade.
    ExecutorLacks(Text),
    /// `unit`, which the starting unit requires through `edge`, will not be running.
    Requirement {
        edge: Edge,
        unit: UnitId,
        /// Why the required unit fails to start, or `None` if it is not started and is not active.
        cause: Option<Box<StartObstacle>>,
        /// The required unit is restarted too, so its failure is also reported for that unit
        /// itself.
        is_restarted: bool,
    },
}

/// Something that may keep a unit down, where nothing that has been read can tell.
#[derive(Clone, Debug, PartialEq)]
pub enum StartDoubt {
    /// The unit's start settings could not be read, so no check was made.
    SettingsUnread,
    /// These Condition or Assert lines cannot be decided.
    Conditions(Vec<Condition>),
    /// Whether this user or group exists cannot be checked.
    Account(Account),
    /// These ExecCondition commands decide, and unitscope never runs them.
    ExecCondition(Vec<Exec>),
    /// The service has a root directory or image whose files cannot be seen from outside.
    OwnRoot,
    /// A path that the start needs is bad now, but may work for the given reason.
    Path(BadPath, WhyPathMayWork),
    /// This setting, such as StandardOutput, sends a stream to a file whose path could not be found
    /// in the unit files.
    Redirection(Text),
    /// Whether this security label exists cannot be checked.
    SecurityLabel(Text),
    /// The unit is a mount, and the unmount fails for as long as these processes use it.
    MountIsBusy(Vec<Pid>),
    /// The restart job is cancelled if the stop takes longer than this JobTimeoutSec=.
    JobMayTimeOut(Duration),
    /// The job mode of an OnFailure= or OnSuccess= unit, such as `flush`, may cancel the restart
    /// job.
    JobMayBeCancelled,
    /// The start has to wait for the job of this unit, which may never end.
    BehindJob(UnitId),
    /// This socket unit has lost a descriptor in a daemon-reload, and so cannot pass it to the
    /// service.
    SocketClosed(UnitId),
    /// With SendSIGKILL=no these processes block the start, unless they exit on their stop signal.
    LeftoversMayExit(Vec<Pid>),
    /// The processes `by` hold a port or a lock that the new run needs, unless the stop ends them.
    ResourceMayBeHeld { what: HeldResource, by: Vec<Pid> },
    /// These processes run the service's daemon outside the service.
    CopyOutside(Vec<Pid>),
    /// This file of the configuration, which the unit tests, has changed since the unit came up.
    ConfigurationChanged(Text),
    /// The unit has been started as often as this limit allows.
    StartLimitSpent(StartLimit),
    /// The unit has been started recently, and how much of this limit is left cannot be told.
    StartsUncounted(StartLimit),
    /// The unit's last run failed, with this result if systemd gives one.
    LastRunFailed(Option<ServiceResult>),
    /// `unitscope promote` made the service around a running daemon, and its command has never run.
    CommandUntried,
    /// The start may clash with a stop that systemd queues by itself.
    RacesWithStop,
    /// The starting unit requires `unit` through `edge`, and may fail because of it.
    Requirement {
        edge: Edge,
        unit: UnitId,
        /// The required unit is certain to fail, and only the effect on this start is in doubt.
        is_down: bool,
    },
}

/// A path that a start needs and cannot use.
#[derive(Clone, Debug, PartialEq)]
pub struct BadPath {
    pub path: Text,
    pub purpose: PathPurpose,
    pub defect: PathDefect,
}

/// What a start needs a path for.
#[derive(Clone, Debug, PartialEq)]
pub enum PathPurpose {
    /// The path is the program of an Exec line.
    Executable,
    /// The path is the interpreter on the `#!` line of this script.
    InterpreterOf(Text),
    /// The path is the name of a shared library that this program needs.
    LibraryOf(Text),
    /// The path is a script that an Exec line gives to an interpreter as an argument.
    Script,
    /// The path is the value of this setting, such as WorkingDirectory.
    Setting(Text),
    /// systemd creates a directory at the path, for StateDirectory= or the like.
    CreatedDirectory,
}

/// What is wrong with a path, as the service would find it.
#[derive(Clone, Debug, PartialEq)]
pub enum PathDefect {
    /// The path does not exist.
    Missing,
    /// This sandbox setting, such as ProtectHome, hides the path.
    HiddenBy(Text),
    /// The permissions of `at` deny `user` access. `at` is the file itself, or a directory above
    /// it.
    AccessDenied { user: Text, at: Text },
    /// The file is not an executable.
    NotExecutable,
    /// The file is on a `noexec` mount, or under NoExecPaths=.
    NoExec,
    /// The file is empty or is text without a `#!` line, which only a shell would run.
    PlainText,
    /// A directory is needed, and the path is something else.
    NotADirectory,
    /// A file is needed, and the path is a directory.
    IsADirectory,
    /// The file has to be written, and is on a read-only file system.
    ReadOnly,
    /// The file has to be created, and its directory does not exist.
    DirectoryMissing,
    /// The path exists now, and systemd removes it at the end of the stop.
    RemovedByStop,
}

/// Why a path that is bad now may not keep the unit from starting.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyPathMayWork {
    /// An earlier command of the same start may create or repair the path.
    EarlierCommand,
    /// This mount or oneshot service is started first, and may provide the path.
    PulledIn(UnitId),
    /// A user's manager may be unable to set up the sandbox, and then runs the service without it.
    UserManager,
    /// The service's user may have groups that are not in /etc/group.
    UnknownGroups,
    /// This version of systemd does not show whether the command has a `+` or `!` prefix.
    MayBePrivileged,
    /// PAM may give the service another PATH.
    PamSetsPath,
}

/// Something that only one run of a daemon can have at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeldResource {
    /// A listening socket on this address.
    Address(Text),
    /// An exclusive lock on this file.
    Lock(Text),
}

/// A unit's StartLimitBurst= and StartLimitIntervalSec=.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StartLimit {
    pub burst: u32,
    pub interval: Duration,
}

/// The answers of all the checks of one start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartChecks {
    /// The problems, in the order of the checks that found them.
    pub problems: Vec<StartProblem>,
    /// The first missing fact that kept a check from giving an answer.
    pub unread: Option<Gap>,
}

/// What the checks of a start come to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartVerdict<'c> {
    /// Every check was made, and found nothing.
    Runs,
    /// There is no obstacle, and this is the first doubt.
    MayFail(&'c StartDoubt),
    /// No problem was found, but a check could not be made.
    Unread(&'c Gap),
    /// The start fails, and this is the obstacle that systemd meets first.
    Fails(FailureMode, &'c StartObstacle),
}

impl StartChecks {
    /// Adds the answer of one check.
    pub fn add(&mut self, check: RuleResult<Vec<StartProblem>>) {
        match check {
            RuleResult::Clear => {}
            RuleResult::Found(problems) => self.problems.extend(problems),
            RuleResult::Unread(gap) => {
                self.unread.get_or_insert(gap);
            }
        }
    }

    /// Returns the obstacles, each with the way in which it makes the start fail.
    pub fn obstacles(&self) -> impl DoubleEndedIterator<Item = (FailureMode, &StartObstacle)> {
        self.problems.iter().filter_map(|problem| match problem {
            StartProblem::Obstacle(failure, obstacle) => Some((*failure, obstacle)),
            StartProblem::Doubt(_) => None,
        })
    }

    /// Returns the problems that are not certain.
    pub fn doubts(&self) -> impl Iterator<Item = &StartDoubt> {
        self.problems.iter().filter_map(|problem| match problem {
            StartProblem::Obstacle(..) => None,
            StartProblem::Doubt(doubt) => Some(doubt),
        })
    }

    /// Sums the answers up. An obstacle outranks a doubt, and a doubt outranks a missing fact.
    pub fn verdict(&self) -> StartVerdict<'_> {
        // `max_by_key` returns the last of equal items, so reversing makes the earliest check win.
        let first_met = self.obstacles().rev().max_by_key(|(failure, _)| *failure);
        match (first_met, self.doubts().next(), &self.unread) {
            (Some((failure, obstacle)), ..) => StartVerdict::Fails(failure, obstacle),
            (None, Some(doubt), _) => StartVerdict::MayFail(doubt),
            (None, None, Some(gap)) => StartVerdict::Unread(gap),
            (None, None, None) => StartVerdict::Runs,
        }
    }

    /// Returns whether there is an obstacle, so that the unit is certain to end up down.
    pub fn is_blocked(&self) -> bool {
        self.obstacles().next().is_some()
    }

    /// Returns whether the start fails before the unit has been active even for a moment.
    pub fn never_becomes_active(&self) -> bool {
        self.obstacles().any(|(failure, _)| failure != FailureMode::DiesAtOnce)
    }

    /// Returns whether systemd does not even begin a run, so that the unit goes through no stop of
    /// its own afterwards.
    pub fn is_refused(&self) -> bool {
        self.obstacles().any(|(_, obstacle)| {
            matches!(
                obstacle,
                StartObstacle::ConditionsFalse(_)
                    | StartObstacle::AssertsFalse(_)
                    | StartObstacle::Leftovers(_)
                    | StartObstacle::JobTimesOut(_)
                    | StartObstacle::SliceIsFull(_)
            )
        })
    }
}
