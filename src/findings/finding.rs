//! A finding: what is wrong, the evidence, and what to do.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::host::{Manager, Pid, UnitId};
use crate::text::{Text, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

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
    Refused,
    OtherUnitsAffected,
    SlowStop,
    CallerInside,
    StartLimitNear,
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
    BrokenPipe,
    PrivateTmp,
    RuntimeDirectory,
    Terminal,
    StopCommand,
    RemovedIpc,
    ParentInUnit,
    UnitStops,
    LimitsDropped,
    NamespaceEnds,
    UnitFileUnread,
}

impl Code {
    pub fn severity(self) -> Severity {
        match self {
            Self::UnitFileUnread => Severity::Info,
            _ if self <= Self::FiltersDropped => Severity::Critical,
            _ => Severity::Warning,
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
        Self {
            unit: Some(unit.clone()),
            ..Self::about_host(code, message)
        }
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
        self.fix_argv.as_deref().map_or_else(
            || self.advice.first().cloned().unwrap_or_default(),
            words::shell_line,
        )
    }

    /// The advice that `fix` does not already give.
    pub fn further_advice(&self) -> &[String] {
        self.advice
            .get(usize::from(self.fix_argv.is_none())..)
            .unwrap_or_default()
    }

    pub fn is_loud(&self) -> bool {
        self.severity != Severity::Info
    }
}

pub fn sort(findings: &mut [Finding]) {
    findings.sort_by(|a, b| (a.severity, &a.unit, a.code).cmp(&(b.severity, &b.unit, b.code)));
}

pub fn argv(fixed: &str, rest: impl IntoIterator<Item = impl ToString>) -> Vec<Text> {
    fixed
        .split_whitespace()
        .map(Text::from)
        .chain(rest.into_iter().map(|word| word.to_string().into()))
        .collect()
}

fn with_unit(mut argv: Vec<Text>, unit: &UnitId) -> Vec<Text> {
    argv.extend(unit.name().starts_with('-').then(|| "--".into()));
    argv.push(unit.name().into());
    argv
}

/// A systemctl command line for the unit's own manager.
pub fn systemctl(verb: &str, manager: Manager) -> Vec<Text> {
    let reach = manager
        .uid()
        .map(|uid| format!("--user --machine={uid}@.host"))
        .unwrap_or_default();
    argv(&format!("systemctl {reach} {verb}"), [""; 0])
}

pub fn systemctl_on(verb: &str, unit: &UnitId) -> Vec<Text> {
    with_unit(systemctl(verb, unit.manager), unit)
}

pub fn unitscope_on(verb: &str, unit: &UnitId) -> Vec<Text> {
    let reach = unit
        .manager
        .uid()
        .map(|uid| format!("--user-manager {uid}"))
        .unwrap_or_default();
    with_unit(argv(&format!("unitscope {reach} {verb}"), [""; 0]), unit)
}

pub fn journal_of(unit: &UnitId) -> Vec<Text> {
    match unit.manager {
        Manager::System => argv("journalctl -n 50", [format!("--unit={}", unit.name())]),
        Manager::User(uid) => argv(
            "journalctl -n 50",
            [
                format!("_UID={uid}"),
                format!("_SYSTEMD_USER_UNIT={}", unit.name()),
            ],
        ),
    }
}
