//! A *loss* is a daemon that ended with a job or a crash that was not its own. The recorder,
//! `unitscope watch`, notes each loss, and so does an action that is surprised by one.

use super::{Pid, UnitId};
use crate::text::Text;

/// For how many microseconds a loss is reported while the daemon does not run again.
pub const LOSS_REPORTED_FOR: u64 = 24 * 3600 * 1_000_000;

/// One daemon that the end of a unit's run took along.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// When the run began to end, in microseconds since the epoch.
    pub at: u64,
    /// The unit whose run ended.
    pub unit: UnitId,
    pub occasion: LossOccasion,
    /// The unit that the daemon ran in, which may be `unit`.
    pub home: UnitId,
    /// Whether the daemon was the main process of `home`.
    pub was_main: bool,
    pub pid: Pid,
    /// The kernel's name for the process.
    pub comm: Text,
    /// The short name by which an operator knows the process.
    pub name: Text,
    /// The arguments after `argv[0]`.
    pub arguments: Vec<Text>,
    pub uid: Option<u32>,
    pub ports: Vec<u16>,
    /// The `systemd-run` command that starts the daemon again. It is empty if there is none.
    pub start_again_argv: Vec<Text>,
    /// The clause that says why there is no such command.
    pub caveat: Option<Text>,
    /// Whether the recorder is still waiting for the daemon to run again.
    pub is_missing: bool,
    /// Whether the daemon ended with the last stop of `unit`, and no rule explains that.
    pub is_unexplained: bool,
}

/// What ended the run that took a daemon along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossOccasion {
    /// A stop or a restart was asked for.
    Job,
    /// The main process ended without a job.
    Crash,
    /// The host shut down.
    Shutdown,
}

impl Loss {
    /// Returns the daemon's name and its old PID, as in "solr (2231)".
    pub fn label(&self) -> String {
        format!("{} ({})", self.name, self.pid)
    }

    /// Returns whether the loss is less than a day old at `now`.
    pub fn is_recent(&self, now: u64) -> bool {
        now < self.at.saturating_add(LOSS_REPORTED_FOR)
    }
}
