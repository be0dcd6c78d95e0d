//! The input for simulating how systemd stops one unit: the unit's settings and state, and the
//! processes that the stop can signal.

use crate::host::{Behaviour, KillMode, Pid, Signal, StopSettings, UnitKind};
use crate::query::progress::StopUnderWay;

/// What a process is to systemd when it sends signals and waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillRole {
    /// The main process, as a child of systemd.
    Main,
    /// A main process that is not a child of systemd, which calls it "alien". It is signalled, but
    /// never waited for.
    AlienMain { parent: Pid },
    /// The process of an Exec command that systemd is running, other than the main one.
    Control,
    /// Any other process in the unit's cgroup.
    Member,
}

impl KillRole {
    /// Returns whether this is the main process, whoever its parent is.
    pub fn is_main(self) -> bool {
        matches!(self, Self::Main | Self::AlienMain { .. })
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
    /// An ExecStop command is presumed to end the process. That holds if the process belongs to the
    /// unit's current run, and the command either matches it by name or is not understood.
    pub is_stopped_by_command: bool,
}

/// Everything about the unit and its manager that decides the course of a stop.
pub struct StopInput<'s> {
    pub kind: UnitKind,
    pub settings: &'s StopSettings,
    /// The KillMode to simulate. It is apart from `settings` because the user can ask what another
    /// mode would do.
    pub kill_mode: KillMode,
    /// What differs between systemd versions, for the version that runs the unit.
    pub behaviour: Behaviour,
    /// The stop is the first half of a restart job, so RestartKillSignal= applies.
    pub is_restart: bool,
    /// systemd will run ExecStop. It does not if the unit is starting, reloading or stopping
    /// already, or if its main process has failed.
    pub runs_exec_stop: bool,
    /// The signals that ExecStop sends to the main process.
    pub signals_from_exec_stop: Vec<Signal>,
    /// How far the stop has got, if it has begun already.
    pub under_way: Option<StopUnderWay>,
}

impl StopInput<'_> {
    /// Returns whether the stop has begun already, and has got as far as ExecStopPost.
    pub fn has_reached_stop_post(&self) -> bool {
        self.under_way.is_some_and(|under_way| under_way.phase.has_reached_stop_post)
    }

    /// Returns how many commands systemd has yet to run, each of which can use up a timeout.
    ///
    /// These are the umount or swapoff of a mount or swap unit, and the ExecStop and ExecStopPost
    /// lines. If the stop is under way, the lines of a setting that it has begun are not counted.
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
