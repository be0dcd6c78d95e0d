//! Why a request was not carried out, or not to its end.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

/// `error.code` in the JSON. Scripts depend on the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize, Deserialize)]
pub enum ErrorCode {
    #[strum(to_string = "bad-name")]
    BadName,
    #[strum(to_string = "bad-snapshot")]
    BadSnapshot,
    #[strum(to_string = "cannot-start")]
    CannotStart,
    #[strum(to_string = "command-lost")]
    CommandLost,
    #[strum(to_string = "control-process")]
    ControlProcess,
    #[strum(to_string = "critical-finding")]
    CriticalFinding,
    #[strum(to_string = "drain-failed")]
    DrainFailed,
    #[strum(to_string = "dropped-root")]
    DroppedRoot,
    #[strum(to_string = "helper")]
    Helper,
    #[strum(to_string = "install-failed")]
    InstallFailed,
    #[strum(to_string = "interrupted")]
    Interrupted,
    #[strum(to_string = "kernel-thread")]
    KernelThread,
    #[strum(to_string = "left-down")]
    LeftDown,
    #[strum(to_string = "main-process")]
    MainProcess,
    #[strum(to_string = "move-failed")]
    MoveFailed,
    #[strum(to_string = "name-taken")]
    NameTaken,
    #[strum(to_string = "needs-root")]
    NeedsRoot,
    #[strum(to_string = "no-forecast")]
    NoForecast,
    #[strum(to_string = "no-such-process")]
    NoSuchProcess,
    #[strum(to_string = "no-systemd")]
    NoSystemd,
    #[strum(to_string = "no-witness")]
    NoWitness,
    #[strum(to_string = "not-a-daemon")]
    NotADaemon,
    #[strum(to_string = "not-a-leftover")]
    NotALeftover,
    #[strum(to_string = "not-a-rescue")]
    NotARescue,
    #[strum(to_string = "not-confirmed")]
    NotConfirmed,
    #[strum(to_string = "output")]
    Output,
    #[strum(to_string = "pid-1")]
    Pid1,
    #[strum(to_string = "read-only")]
    ReadOnly,
    #[strum(to_string = "reap-failed")]
    ReapFailed,
    #[strum(to_string = "refused")]
    Refused,
    #[strum(to_string = "run-ended")]
    RunEnded,
    #[strum(to_string = "signal-failed")]
    SignalFailed,
    #[strum(to_string = "snapshot-failed")]
    SnapshotFailed,
    #[strum(to_string = "terminal")]
    Terminal,
    #[strum(to_string = "undo-failed")]
    UndoFailed,
    #[strum(to_string = "unknown-origin")]
    UnknownOrigin,
    #[strum(to_string = "unknown-role")]
    UnknownRole,
    #[strum(to_string = "unknown-session")]
    UnknownSession,
    #[strum(to_string = "unknown-state")]
    UnknownState,
    #[strum(to_string = "unknown-unit")]
    UnknownUnit,
    #[strum(to_string = "unknown-user")]
    UnknownUser,
    #[strum(to_string = "unreadable")]
    Unreadable,
    #[strum(to_string = "unsafe-program")]
    UnsafeProgram,
    #[strum(to_string = "usage")]
    Usage,
    #[strum(to_string = "zombie")]
    Zombie,
}
