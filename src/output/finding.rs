//! A finding: what is wrong, the evidence, and what to do.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::host::{Pid, UnitId};
use crate::text::{Text, words};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
pub enum Severity {
    #[strum(serialize = "critical")]
    Critical,
    #[strum(serialize = "warning")]
    Warning,
    #[strum(serialize = "info")]
    Info,
}

/// A unit's findings of one severity are listed in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, EnumIter, IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    RestartKillsOrphans,
    PackageManagerInside,
    ConditionFalse,
    CannotStart,
    PortHeld,
    HostAction,
    FiltersDropped,
    MoreRights,
    ForecastIncomplete,
    Refused,
    ProtectionBroken,
    OtherUnitsAffected,
    SlowStop,
    RunInProgress,
    CallerInside,
    StartLimitNear,
    WaitsForItself,
    JobWaiting,
    BadUnitFile,
    LeftFailed,
    OrderingCycle,
    ExitKillsOrphans,
    ReloadKills,
    LogoutKills,
    LogoutRemovesIpc,
    LostAtReboot,
    PackageLockHeld,
    TimerElapsed,
    SocketNotListening,
    DuplicateInstance,
    Leftover,
    StaleExecutable,
    RunsOutsideUnit,
    PolicyRcD,
    LeftStopped,
    ActiveWithoutProcess,
    LastRunFailed,
    TimerBlocked,
    IgnoredDirective,
    NeedsReload,
    SkippedStart,
    CrashLoop,
    StartLimitHit,
    StopTimedOut,
    BrokenPipe,
    PrivateTmp,
    RuntimeDirectory,
    Terminal,
    MountServer,
    StopCommand,
    RemovedIpc,
    ParentInUnit,
    UnitStops,
    LimitsDropped,
    NamespaceEnds,
    UnitFileUnread,
    MemoryStays,
    NotEnabled,
}

impl Code {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// A finding's code, short enough for the list of units.
    pub fn label(self) -> &'static str {
        match self {
            Self::PackageManagerInside => "upgrading",
            Self::ConditionFalse | Self::CannotStart | Self::PortHeld => "won't restart",
            Self::DuplicateInstance => "duplicate",
            Self::StaleExecutable => "old code",
            Self::RunsOutsideUnit => "runs outside",
            Self::LeftStopped => "stopped",
            Self::ActiveWithoutProcess => "no daemon",
            Self::LastRunFailed => "run failed",
            Self::TimerBlocked => "timer stuck",
            Self::IgnoredDirective => "ignored line",
            Self::NeedsReload => "file changed",
            Self::SkippedStart => "not started",
            Self::CrashLoop => "crash loop",
            Self::StartLimitHit => "gave up",
            Self::JobWaiting => "job waits",
            Self::WaitsForItself => "deadlock",
            Self::LeftFailed => "failed",
            Self::StopTimedOut => "slow stop",
            Self::BadUnitFile => "bad file",
            Self::TimerElapsed => "no next run",
            Self::SocketNotListening => "no socket",
            Self::OrderingCycle => "order cycle",
            Self::ExitKillsOrphans => "exit kills",
            Self::PackageLockHeld => "holds a lock",
            Self::ReloadKills => "reload kills",
            Self::LogoutKills | Self::LogoutRemovesIpc => "logout kills",
            Self::ProtectionBroken => "unprotected",
            other => other.into(),
        }
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::RestartKillsOrphans
            | Self::PackageManagerInside
            | Self::ConditionFalse
            | Self::CannotStart
            | Self::PortHeld
            | Self::HostAction
            | Self::FiltersDropped
            | Self::MoreRights
            | Self::ForecastIncomplete => Severity::Critical,
            Self::Refused
            | Self::ProtectionBroken
            | Self::OtherUnitsAffected
            | Self::SlowStop
            | Self::RunInProgress
            | Self::CallerInside
            | Self::StartLimitNear
            | Self::WaitsForItself
            | Self::JobWaiting
            | Self::BadUnitFile
            | Self::LeftFailed
            | Self::OrderingCycle
            | Self::ExitKillsOrphans
            | Self::ReloadKills
            | Self::LogoutKills
            | Self::LogoutRemovesIpc
            | Self::LostAtReboot
            | Self::PackageLockHeld
            | Self::TimerElapsed
            | Self::SocketNotListening
            | Self::StopTimedOut
            | Self::DuplicateInstance
            | Self::Leftover
            | Self::StaleExecutable
            | Self::RunsOutsideUnit
            | Self::PolicyRcD
            | Self::LeftStopped
            | Self::ActiveWithoutProcess
            | Self::LastRunFailed
            | Self::TimerBlocked
            | Self::IgnoredDirective
            | Self::NeedsReload
            | Self::SkippedStart
            | Self::CrashLoop
            | Self::StartLimitHit
            | Self::BrokenPipe
            | Self::PrivateTmp
            | Self::RuntimeDirectory
            | Self::Terminal
            | Self::MountServer
            | Self::StopCommand
            | Self::RemovedIpc
            | Self::ParentInUnit
            | Self::UnitStops
            | Self::LimitsDropped
            | Self::NamespaceEnds => Severity::Warning,
            Self::UnitFileUnread | Self::MemoryStays | Self::NotEnabled => Severity::Info,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub unit: Option<UnitId>,
    pub pids: Vec<Pid>,
    pub message: String,
    pub evidence: Vec<String>,
    /// The command that fixes it, if one does.
    pub fix_argv: Option<Vec<Text>>,
    /// What to do in words. Without a command, the first of these is the fix.
    pub advice: Vec<String>,
}

impl Finding {
    pub fn new(code: Code, unit: &UnitId, message: String) -> Self {
        Self { unit: Some(unit.clone()), ..Self::about_host(code, message) }
    }

    pub fn about_host(code: Code, message: String) -> Self {
        Self {
            code,
            severity: code.severity(),
            unit: None,
            pids: Vec::new(),
            message,
            evidence: Vec::new(),
            fix_argv: None,
            advice: Vec::new(),
        }
    }

    pub fn pids(mut self, pids: impl IntoIterator<Item = Pid>) -> Self {
        self.pids.extend(pids);
        self
    }

    pub fn evidence(mut self, sentences: impl IntoIterator<Item = String>) -> Self {
        const LIMIT: usize = 8;
        self.evidence.extend(sentences.into_iter().take(LIMIT));
        self
    }

    pub fn advice(mut self, sentence: impl Into<String>) -> Self {
        self.advice.push(sentence.into());
        self
    }

    pub fn run(mut self, argv: Vec<Text>) -> Self {
        self.fix_argv = Some(argv);
        self
    }

    pub fn only_info(mut self) -> Self {
        self.severity = Severity::Info;
        self
    }

    pub fn fix(&self) -> String {
        self.fix_argv
            .as_deref()
            .map_or_else(|| self.advice.first().cloned().unwrap_or_default(), words::shell_line)
    }

    /// The advice that `fix` does not already give.
    pub fn further_advice(&self) -> &[String] {
        self.advice.get(usize::from(self.fix_argv.is_none())..).unwrap_or_default()
    }

    pub fn is_loud(&self) -> bool {
        self.severity != Severity::Info
    }
}

pub fn sort(findings: &mut [Finding]) {
    findings.sort_by(|a, b| (a.severity, &a.unit, a.code).cmp(&(b.severity, &b.unit, b.code)));
}
