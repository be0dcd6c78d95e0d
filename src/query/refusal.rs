//! [`Refusal`], the error with which a command is refused or fails, and its codes for scripts.
//!
//! Some codes belong to one action. A *rescue* moves processes into a new scope, so that their
//! unit's stop spares them. A *promotion* turns a running daemon into a service of its own. To
//! *reap* is to end *leftovers*, the processes that remain from an earlier start of a unit.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

/// Why a request was not carried out, or not to its end.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Refusal {
    /// The kind of error, for scripts.
    pub code: ErrorCode,
    /// The explanation for the operator.
    pub message: String,
    /// The sentences that follow the message, if there are several reasons.
    pub reasons: Vec<String>,
    /// The operator's command line, changed so that none of the reasons applies.
    pub corrected_command: Option<String>,
}

impl Refusal {
    /// Creates a refusal with this code and message.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), reasons: Vec::new(), corrected_command: None }
    }
}

/// The kind of a [`Refusal`], which is `error.code` in the JSON. Scripts depend on the words, so
/// they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr, Serialize, Deserialize)]
pub enum ErrorCode {
    /// The daemon has a service already, or is being given one.
    #[strum(to_string = "already-promoted")]
    AlreadyPromoted,
    /// The name that was given for a scope or a service is not valid.
    #[strum(to_string = "bad-name")]
    BadName,
    /// The snapshot could not be loaded.
    #[strum(to_string = "bad-snapshot")]
    BadSnapshot,
    /// The service could not be started, or could not be started again.
    #[strum(to_string = "cannot-start")]
    CannotStart,
    /// The process has overwritten its command line, so its arguments are unknown.
    #[strum(to_string = "command-lost")]
    CommandLost,
    /// The process is a unit's control process.
    #[strum(to_string = "control-process")]
    ControlProcess,
    /// The plan has a critical warning that the operator has not allowed.
    #[strum(to_string = "critical-finding")]
    CriticalFinding,
    /// No drain could be attached to an output pipe. A drain is a process that reads the pipe in
    /// place of a reader that is about to end.
    #[strum(to_string = "drain-failed")]
    DrainFailed,
    /// The process seems to have given up root, so the operator has to say which user it needs.
    #[strum(to_string = "dropped-root")]
    DroppedRoot,
    /// A detached copy of unitscope, which does part of an action, failed or could not be started.
    #[strum(to_string = "helper")]
    Helper,
    /// A unit's files could not be installed or removed.
    #[strum(to_string = "install-failed")]
    InstallFailed,
    /// The action was interrupted before its end.
    #[strum(to_string = "interrupted")]
    Interrupted,
    /// The process is a kernel thread.
    #[strum(to_string = "kernel-thread")]
    KernelThread,
    /// A promotion failed, and its rollback did not bring the daemon back.
    #[strum(to_string = "left-down")]
    LeftDown,
    /// The process is a unit's main process.
    #[strum(to_string = "main-process")]
    MainProcess,
    /// A process could not be moved into its scope.
    #[strum(to_string = "move-failed")]
    MoveFailed,
    /// A unit of the chosen name exists already.
    #[strum(to_string = "name-taken")]
    NameTaken,
    /// The user lacks the rights for the action.
    #[strum(to_string = "needs-root")]
    NeedsRoot,
    /// The effect of the action could not be simulated, because systemd's state could not be read.
    #[strum(to_string = "no-forecast")]
    NoForecast,
    /// The process does not exist, or has ended or moved since the plan was made.
    #[strum(to_string = "no-such-process")]
    NoSuchProcess,
    /// The service manager could not be asked.
    #[strum(to_string = "no-systemd")]
    NoSystemd,
    /// The detached verifier, which records a result if unitscope is killed, could not be started.
    #[strum(to_string = "no-witness")]
    NoWitness,
    /// The process has no command of its own that a service could run.
    #[strum(to_string = "not-a-daemon")]
    NotADaemon,
    /// The process is not a leftover of the unit.
    #[strum(to_string = "not-a-leftover")]
    NotALeftover,
    /// The unit is not a running scope that unitscope made.
    #[strum(to_string = "not-a-rescue")]
    NotARescue,
    /// The operator declined, or there was no terminal to ask on.
    #[strum(to_string = "not-confirmed")]
    NotConfirmed,
    /// The output could not be written.
    #[strum(to_string = "output")]
    Output,
    /// The process is PID 1.
    #[strum(to_string = "pid-1")]
    Pid1,
    /// An action was asked for where nothing may be changed, as on a snapshot.
    #[strum(to_string = "read-only")]
    ReadOnly,
    /// A leftover could not be ended.
    #[strum(to_string = "reap-failed")]
    ReapFailed,
    /// systemd did not accept the request.
    #[strum(to_string = "refused")]
    Refused,
    /// The unit that the processes were rescued from has stopped since, so they cannot go back.
    #[strum(to_string = "run-ended")]
    RunEnded,
    /// A signal could not be sent.
    #[strum(to_string = "signal-failed")]
    SignalFailed,
    /// The snapshot could not be written.
    #[strum(to_string = "snapshot-failed")]
    SnapshotFailed,
    /// A daemon has not exited on SIGTERM, so its service was not started.
    #[strum(to_string = "still-running")]
    StillRunning,
    /// The screen could not use the terminal.
    #[strum(to_string = "terminal")]
    Terminal,
    /// A rescue's processes could not all be moved back.
    #[strum(to_string = "undo-failed")]
    UndoFailed,
    /// There is no telling which unit a rescued process came from.
    #[strum(to_string = "unknown-origin")]
    UnknownOrigin,
    /// The process may be a main process, and its manager could not be asked.
    #[strum(to_string = "unknown-role")]
    UnknownRole,
    /// No login session matches.
    #[strum(to_string = "unknown-session")]
    UnknownSession,
    /// The unit's state could not be read.
    #[strum(to_string = "unknown-state")]
    UnknownState,
    /// No unit matches the name, pattern, PID or port.
    #[strum(to_string = "unknown-unit")]
    UnknownUnit,
    /// Neither `/etc/passwd` nor a name service knows the user.
    #[strum(to_string = "unknown-user")]
    UnknownUser,
    /// Something that the request depends on could not be read.
    #[strum(to_string = "unreadable")]
    Unreadable,
    /// Root would run a program that another user could replace.
    #[strum(to_string = "unsafe-program")]
    UnsafeProgram,
    /// The arguments are not valid.
    #[strum(to_string = "usage")]
    Usage,
    /// The process has already exited.
    #[strum(to_string = "zombie")]
    Zombie,
}
