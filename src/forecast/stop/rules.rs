//! The input of a stop's simulation: the unit's settings, and the processes that take part.

use crate::host::{Behaviour, KillMode, Pid, Signal, StopSettings, UnitKind};
use crate::query::progress::StopUnderWay;

/// What a process is to systemd when it sends signals and waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillRole {
    /// The main process, as a child of systemd.
    Main,
    /// A main process whose parent is the given process and not systemd, which calls it "alien". It
    /// is signalled, but never waited for.
    AlienMain(Pid),
    /// The process of an Exec command that systemd is running, other than the main one.
    Control,
    /// Any other process in the unit's cgroup.
    Member,
}

impl KillRole {
    /// Returns whether this is the main process, whoever its parent is.
    pub fn is_main(self) -> bool {
        matches!(self, Self::Main | Self::AlienMain(_))
    }
}

/// A process that a stop can signal.
#[derive(Clone, Copy, Debug)]
pub struct StopTarget {
    pub pid: Pid,
    pub role: KillRole,
    /// False for a main or control process that lives in another cgroup.
    pub is_in_cgroup: bool,
    /// The process descends from the main process.
    pub is_worker: bool,
    /// The process is one of the unit's own, and a stop command is meant to end it.
    pub is_stopped_by_command: bool,
}

/// Everything about the unit and its manager that decides the course of a stop.
pub struct StopRules<'s> {
    pub kind: UnitKind,
    pub settings: &'s StopSettings,
    pub kill_mode: KillMode,
    pub behaviour: Behaviour,
    pub is_restart: bool,
    /// The unit is in a state from which systemd runs ExecStop.
    pub runs_exec_stop: bool,
    /// The signals that ExecStop sends to the main process.
    pub signals_from_exec_stop: Vec<Signal>,
    /// How far the stop has got, if it has begun already.
    pub under_way: Option<StopUnderWay>,
}

impl StopRules<'_> {
    /// Returns whether the stop has begun already, and has got as far as ExecStopPost.
    pub fn has_reached_stop_post(&self) -> bool {
        self.under_way.is_some_and(|under_way| under_way.phase.is_final)
    }

    /// Returns how many commands the stop has yet to start, counting umount and swapoff.
    pub fn commands_to_come(&self) -> usize {
        let mut count = usize::from(matches!(self.kind, UnitKind::Mount | UnitKind::Swap));
        if self.runs_exec_stop {
            count += self.settings.exec_stop.len();
        }
        if !self.has_reached_stop_post() {
            count += self.settings.exec_stop_post.len();
        }
        count
    }
}
