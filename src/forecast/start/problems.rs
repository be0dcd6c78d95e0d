//! What stands in the way of a start.

use std::time::Duration;

use crate::host::{Account, Condition, Edge, Exec, Pid, ServiceResult, UnitId};
use crate::query::{Check, Gap};
use crate::text::Text;

/// How a start goes wrong. A later one here is met earlier by systemd, and so hides those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureMode {
    /// The job succeeds, and the process then fails.
    DiesAtOnce,
    JobFails,
    /// A false condition: the job succeeds, and nothing runs.
    Skipped,
    /// Its own job never gets its turn.
    DependencyFails,
}

/// What is wrong with a path, as the service would find it.
#[derive(Clone, Debug, PartialEq)]
pub enum PathDefect {
    Gone,
    HiddenBy(Text),
    /// To this user, by the permissions of that path: the file itself, or a directory above it.
    Closed {
        user: Text,
        at: Text,
    },
    NotExecutable,
    /// It is on a `noexec` mount, or under NoExecPaths=.
    NoExec,
    PlainText,
    NotADirectory,
    IsADirectory,
    ReadOnly,
    DirectoryGone,
    GoesWithTheStop,
}

/// What a start wants a path for.
#[derive(Clone, Debug, PartialEq)]
pub enum PathPurpose {
    Executable,
    InterpreterOf(Text),
    /// An interpreter's argument.
    Script,
    /// The directive that names it.
    Setting(Text),
    /// StateDirectory= and its kin.
    MadeDirectory,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BadPath {
    pub path: Text,
    pub purpose: PathPurpose,
    pub defect: PathDefect,
}

/// Why a bad path may not matter.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyPathMayWork {
    EarlierCommand,
    /// A mount or a one-off job that is started first.
    PulledIn(UnitId),
    /// A user's manager may be unable to set up the sandbox.
    UserManager,
    UnknownGroups,
    MayBePrivileged,
    PamSetsPath,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeldResource {
    Address(Text),
    Lock(Text),
}

/// It keeps the unit down for certain.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    NothingToStart,
    StopNeverEnds,
    ConditionsFalse(Vec<Condition>),
    AssertsFalse(Vec<Condition>),

    NoAccount(Account),
    Path(BadPath),
    /// A socket's service.
    ServiceIsActive(UnitId),
    TriggeredUnitNotLoaded(UnitId),
    MountedByHand,
    JobTimesOut(Duration),
    SliceIsFull(UnitId),
    /// With SendSIGKILL=no.
    Leftovers(Vec<Pid>),
    Held {
        what: HeldResource,
        by: Vec<Pid>,
    },
    Requirement {
        edge: Edge,
        unit: UnitId,
        /// `None` if it is simply not active.
        theirs: Option<Box<Obstacle>>,
        /// It is restarted too, and has its own say about that.
        is_restarted: bool,
    },
}

/// It may keep the unit down, and nothing that can be read would tell.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    Unexamined,
    Conditions(Vec<Condition>),
    Account(Account),
    ExecCondition(Vec<Exec>),
    OwnRoot,
    Path(BadPath, WhyPathMayWork),
    /// The key of a stream whose file the unit files do not tell.
    Redirection(Text),
    Label(Text),
    MountIsBusy(Vec<Pid>),
    JobMayTimeOut(Duration),
    /// OnFailureJobMode=flush and the like.
    JobMayBeFlushed,
    /// Its start has to wait for this unit's job, which may never end.
    BehindJob(UnitId),
    /// It gets no descriptor from this socket.
    SocketClosed(UnitId),
    LeftoversMayExit(Vec<Pid>),
    MayBeHeld {
        what: HeldResource,
        by: Vec<Pid>,
    },
    StartLimitSpent(StartLimit),
    StartsUncounted(StartLimit),
    LastRunFailed(Option<ServiceResult>),
    RacesWithAStop,
    Requirement {
        edge: Edge,
        unit: UnitId,
        is_down: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StartLimit {
    pub burst: u32,
    pub interval: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StartProblem {
    Obstacle(FailureMode, Obstacle),
    Doubt(Doubt),
}

impl From<Doubt> for StartProblem {
    fn from(doubt: Doubt) -> Self {
        Self::Doubt(doubt)
    }
}

/// The answers of every check of one start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartChecks {
    pub problems: Vec<StartProblem>,
    pub unread: Option<Gap>,
}

/// What the answers come to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartVerdict<'o> {
    Runs,
    Open(&'o Doubt),
    Unread(&'o Gap),
    Fails(FailureMode, &'o Obstacle),
}

impl StartChecks {
    pub fn add(&mut self, check: Check<Vec<StartProblem>>) {
        match check {
            Check::Clear => {}
            Check::Found(hindrances) => self.problems.extend(hindrances),
            Check::Unread(gap) => _ = self.unread.get_or_insert(gap),
        }
    }

    pub fn obstacles(&self) -> impl DoubleEndedIterator<Item = (FailureMode, &Obstacle)> {
        self.problems.iter().filter_map(|hindrance| match hindrance {
            StartProblem::Obstacle(failure, obstacle) => Some((*failure, obstacle)),
            StartProblem::Doubt(_) => None,
        })
    }

    pub fn doubts(&self) -> impl Iterator<Item = &Doubt> {
        self.problems.iter().filter_map(|hindrance| match hindrance {
            StartProblem::Obstacle(..) => None,
            StartProblem::Doubt(doubt) => Some(doubt),
        })
    }

    pub fn prognosis(&self) -> StartVerdict<'_> {
        // Reversed, so that the first of equals stays.
        let first_met = self.obstacles().rev().max_by_key(|(failure, _)| *failure);
        match (first_met, self.doubts().next(), &self.unread) {
            (Some((failure, obstacle)), ..) => StartVerdict::Fails(failure, obstacle),
            (None, Some(doubt), _) => StartVerdict::Open(doubt),
            (None, None, Some(gap)) => StartVerdict::Unread(gap),
            (None, None, None) => StartVerdict::Runs,
        }
    }

    pub fn is_down(&self) -> bool {
        self.obstacles().next().is_some()
    }

    pub fn never_becomes_active(&self) -> bool {
        self.obstacles().any(|(failure, _)| failure != FailureMode::DiesAtOnce)
    }

    /// systemd does not even try, so the unit goes through no stop of its own afterwards.
    pub fn is_turned_away(&self) -> bool {
        self.obstacles().any(|(_, obstacle)| {
            matches!(
                obstacle,
                Obstacle::ConditionsFalse(_)
                    | Obstacle::AssertsFalse(_)
                    | Obstacle::Leftovers(_)
                    | Obstacle::JobTimesOut(_)
                    | Obstacle::SliceIsFull(_)
            )
        })
    }
}
