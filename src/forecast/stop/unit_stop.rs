//! What one unit's stop comes to.

use std::time::Duration;

use crate::host::{Exec, KillMode, Pid, Signal};

#[derive(Clone, Debug, PartialEq)]
pub enum StopCommand {
    ExecStop(Vec<Exec>),
    ExecStopPost(Vec<Exec>),
    Umount,
    Swapoff,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StopStep {
    Command(StopCommand),
    Signal(Vec<Signal>, Vec<Pid>),
    /// The wait for these times out.
    Timeout(Vec<Pid>),
    /// Nothing ends the wait for these.
    Hang(Vec<Pid>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Killed(Signal),
    /// It handles the signal, and the stop waits without limit until it exits.
    Awaited(Signal),
    /// It handles this signal, and is known to exit on it.
    Exits(Signal),
    /// It handles this signal, and nothing backs that up.
    Handles(Signal),
    /// Whether it gets this fatal signal depends on when another process's handler exits.
    Perhaps(Signal),
    HangsTheStop,
    Spared,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessStop {
    pub pid: Pid,
    pub signals: Vec<Signal>,
    pub ending: Ending,
    pub handled: Option<Signal>,
    /// What normally ends it before systemd would have to.
    pub ended_first_by: Option<EndedBy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndedBy {
    /// The unit's own, and it is one of the unit's own processes.
    StopCommand,
    /// The main process, which it descends from and which handles its signal.
    Main(Pid),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitStop {
    /// `None` if nobody is signalled at all: the unit has stopped already, or is of a kind without a KillMode.
    pub kill_mode: Option<KillMode>,
    pub processes: Vec<ProcessStop>,
    /// What happens if each handler exits at once.
    pub timeline: Vec<(Duration, StopStep)>,
    pub at_least: Duration,
    pub at_most: Option<Duration>,
    /// Handlers that the stop waits for.
    pub awaited: Vec<Pid>,
    /// The signal that the main process dies of, if it has no say in that.
    pub kills_main_with: Option<Signal>,
    pub times_out: bool,
    /// Unless SuccessExitStatus names that signal.
    pub ends_failed: bool,
    pub may_fail: bool,
    pub hangs: bool,
}

impl ProcessStop {
    pub fn dies(&self) -> bool {
        matches!(self.ending, Ending::Killed(_) | Ending::Awaited(_) | Ending::Exits(_))
    }

    /// It dies, or is told to and probably will.
    pub fn is_targeted(&self) -> bool {
        !matches!(self.ending, Ending::Spared | Ending::HangsTheStop)
    }
}

impl UnitStop {
    pub fn commands(&self) -> impl Iterator<Item = &StopCommand> {
        self.timeline.iter().filter_map(|(_, step)| match step {
            StopStep::Command(command) => Some(command),
            StopStep::Signal(..) | StopStep::Timeout(_) | StopStep::Hang(_) => None,
        })
    }

    /// Those that systemd first waits for in vain, if it does.
    pub fn held_up_by(&self) -> Option<&[Pid]> {
        self.timeline.iter().find_map(|(_, step)| match step {
            StopStep::Timeout(pids) | StopStep::Hang(pids) => Some(pids.as_slice()),
            StopStep::Command(_) | StopStep::Signal(..) => None,
        })
    }
}
