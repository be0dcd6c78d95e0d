//! The result of simulating one unit's stop.
//!
//! A process "handles" a signal if it catches it, and then exits when it chooses. The unit's "own"
//! processes are those of its current run, as opposed to daemons that merely share its cgroup.

use std::time::Duration;

use crate::host::{Exec, KillMode, Pid, Signal};

/// The course of one unit's stop.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitStop {
    /// The KillMode that applies. `None` if no process is signalled at all, because the unit has
    /// stopped already or is of a kind without a KillMode.
    pub kill_mode: Option<KillMode>,
    /// An entry for each process that the stop could signal, including those that it spares.
    pub processes: Vec<ProcessStop>,
    /// The steps, each with its time since the request, if every signal handler exits at once.
    pub timeline: Vec<(Duration, StopStep)>,
    /// The shortest time that the stop takes.
    pub at_least: Duration,
    /// The longest time that the stop takes, or `None` if there is no known limit.
    pub at_most: Option<Duration>,
    /// The processes that handle their signal and delay the stop if they are slow, with repeats.
    pub awaited: Vec<Pid>,
    /// The signal that kills the main process, if the process does not exit by itself first.
    pub main_killed_by: Option<Signal>,
    /// A wait times out even in the best case.
    pub times_out: bool,
    /// The unit ends in the failed state, unless SuccessExitStatus= names `main_killed_by`.
    pub ends_failed: bool,
    /// The unit can end in the failed state, for example through a program's own exit status.
    pub may_fail: bool,
    /// The stop never ends.
    pub hangs: bool,
}

/// A step in the timeline of a stop.
#[derive(Clone, Debug, PartialEq)]
pub enum StopStep {
    /// systemd runs a command.
    Command(StopCommand),
    /// systemd sends these signals to these processes.
    Signal(Vec<Signal>, Vec<Pid>),
    /// The wait for these processes times out.
    Timeout(Vec<Pid>),
    /// The wait for these processes has no timeout, and never ends.
    Hang(Vec<Pid>),
}

/// A command that systemd runs in a stop.
#[derive(Clone, Debug, PartialEq)]
pub enum StopCommand {
    /// The unit's ExecStop lines.
    ExecStop(Vec<Exec>),
    /// The unit's ExecStopPost lines.
    ExecStopPost(Vec<Exec>),
    /// The unmount that stops a mount unit.
    Umount,
    /// The swapoff that stops a swap unit.
    Swapoff,
}

/// What a stop does to one process.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessStop {
    pub pid: Pid,
    /// The signals that the process is sent if it stays for as long as it can.
    pub signals: Vec<Signal>,
    pub ending: Ending,
    /// The first signal that the process handles.
    pub handled: Option<Signal>,
    /// What normally ends the process before systemd would have to.
    pub ended_first_by: Option<EndedBy>,
}

/// How a stop ends for one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// This signal kills the process, if it has not exited by then.
    Killed(Signal),
    /// The process handles this signal, and the stop waits without limit until it exits.
    Awaited(Signal),
    /// The process handles this signal, and its program is known to exit on it.
    Exits(Signal),
    /// The process handles this signal, and no fatal signal is sure to follow.
    Handles(Signal),
    /// Whether the process gets this fatal signal depends on when another process's handler exits.
    MayBeKilled(Signal),
    /// systemd waits for the process without limit, and nothing ends it.
    HangsTheStop,
    /// The process gets no signal, or ignores those that it gets.
    Spared,
}

/// What normally ends a process before systemd sends it SIGKILL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndedBy {
    /// The process is one of the unit's own, and the unit's stop command is meant to end it.
    StopCommand,
    /// The process descends from this main process, which handles its stop signal.
    Main(Pid),
}

impl ProcessStop {
    /// Returns whether the process is certain to be gone when the stop has finished.
    pub fn dies(&self) -> bool {
        matches!(self.ending, Ending::Killed(_) | Ending::Awaited(_) | Ending::Exits(_))
    }

    /// Returns whether the process dies, or is told to and probably will.
    pub fn is_targeted(&self) -> bool {
        !matches!(self.ending, Ending::Spared | Ending::HangsTheStop)
    }
}

impl UnitStop {
    /// Returns the commands that the stop runs, in order.
    pub fn commands(&self) -> impl Iterator<Item = &StopCommand> {
        self.timeline.iter().filter_map(|(_, step)| match step {
            StopStep::Command(command) => Some(command),
            StopStep::Signal(..) | StopStep::Timeout(_) | StopStep::Hang(_) => None,
        })
    }

    /// Returns the processes of the first wait that times out or hangs, if there is such a wait.
    pub fn held_up_by(&self) -> Option<&[Pid]> {
        self.timeline.iter().find_map(|(_, step)| match step {
            StopStep::Timeout(pids) | StopStep::Hang(pids) => Some(pids.as_slice()),
            StopStep::Command(_) | StopStep::Signal(..) => None,
        })
    }

    /// Returns the unit's own processes that its stop command is meant to end.
    pub fn ended_by_command(&self) -> impl Iterator<Item = Pid> {
        self.processes
            .iter()
            .filter(|process| process.ended_first_by == Some(EndedBy::StopCommand))
            .map(|process| process.pid)
    }

    /// Returns whether the stop can take `time` or longer.
    pub fn may_last(&self, time: Duration) -> bool {
        self.at_most.is_none_or(|at_most| at_most >= time)
    }
}
