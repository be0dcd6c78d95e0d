//! What a stop is played from: the unit's settings, and who takes part.

use crate::host::{Behaviour, KillMode, Pid, Signal, StopSettings, UnitKind};
use crate::query::progress::StopUnderWay;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Fatal,
    Ignored,
    Handled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillRole {
    Main,
    /// A main process that is not systemd's child, with its parent. It is signalled, but never waited for.
    AlienMain(Pid),
    Control,
    Member,
}

#[derive(Clone, Copy, Debug)]
pub struct StopTarget {
    pub pid: Pid,
    pub part: KillRole,
    pub is_in_cgroup: bool,
    /// It descends from the main process.
    pub is_worker: bool,
    /// It is one of the unit's own processes, and a stop command is there to end it.
    pub is_stopped_by_command: bool,
}

pub struct StopRules<'s> {
    pub kind: UnitKind,
    pub settings: &'s StopSettings,
    pub kill_mode: KillMode,
    pub behaviour: Behaviour,
    pub is_restart: bool,
    pub runs_exec_stop: bool,
    /// What ExecStop sends to the main process.
    pub signals_from_exec_stop: Vec<Signal>,
    /// Where it stands, if it has begun.
    pub standing: Option<StopUnderWay>,
}

impl StopRules<'_> {
    pub fn has_reached_stop_post(&self) -> bool {
        self.standing.is_some_and(|standing| standing.phase.is_final)
    }

    pub fn commands_to_come(&self) -> usize {
        self.settings.exec_stop.len() * usize::from(self.runs_exec_stop)
            + self.settings.exec_stop_post.len() * usize::from(!self.has_reached_stop_post())
            + usize::from(self.unmounts())
    }

    pub fn unmounts(&self) -> bool {
        matches!(self.kind, UnitKind::Mount | UnitKind::Swap)
    }
}
