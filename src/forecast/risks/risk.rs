//! The ways in which a process can end or break in a simulated event, although systemd is not
//! certain to kill it.

use crate::forecast::affected::JobReason;
use crate::forecast::direct_effects::PossiblyFatalEffect;
use crate::forecast::stop::StopCommand;
use crate::host::{Exec, KillMode, Pid, PipeEnd, Signal, UnitId};
use crate::text::Text;

/// One reason why a process may end or break.
#[derive(Clone, Debug, PartialEq)]
pub enum Risk {
    /// The event may end the process other than through the signals of a stop.
    DirectEffect(PossiblyFatalEffect),
    /// The process handles this stop signal, and no SIGKILL follows.
    HandlesStopSignal(Signal),
    /// Whether the process gets this fatal signal depends on when another process's handler exits.
    MayBeSignalled(Signal),
    /// The process's user manager stops, and first stops this unit, which signals the process.
    UserManager(UnitId),
    /// These stop commands of the unit match the process by name, or are not understood and so
    /// could do anything.
    StopCommands(UnitId, Vec<StopCommand>),
    /// The process is a part of the unit's current run, and these stop commands are meant to end
    /// it. Nothing shows whether they do.
    StoppedByCommands(UnitId, Vec<StopCommand>),
    /// These commands, which the unit runs before it starts, match the process by name or plainly
    /// kill something.
    StartCommands(UnitId, Vec<Exec>),
    /// The process remains from an earlier run of a stopped unit. When the new run ends, this
    /// KillMode signals it.
    NewRunEnds(RunEnd, KillMode),
    /// The process uses `path` in `directory`, a RuntimeDirectory= that is deleted when `unit`
    /// stops.
    RuntimeDirectory { path: Text, directory: Text, unit: UnitId },
    /// The process uses this path under /run/user, which is deleted after the user's last session.
    UserRuntimeDirectory(Text),
    /// The process's /tmp and /var/tmp are the private ones of this unit, and are deleted when it
    /// stops.
    PrivateTmp(UnitId),
    /// The ancestor `pid` handles its stop signal, and may kill its descendants as it shuts down.
    Ancestor { pid: Pid, handles: Signal },
    /// The process is in the process group of a shell that handles its stop signal, and may signal
    /// that group.
    ProcessGroup { shell: Pid, handles: Signal },
    /// The process's terminal hangs up, because this session leader ends.
    SessionLeader(Pid),
    /// The process's terminal, /dev/pts/`number`, closes because `holder`, which has its master,
    /// ends.
    TerminalMaster { number: u32, holder: Pid },
    /// systemd hangs up the process's terminal, because `unit` has TTYVHangup=yes.
    TtyVhangup { terminal: Text, unit: UnitId },
    /// The process uses a FUSE mount whose server ends.
    FuseServer { mount: Text, server: Pid },
    /// This unit may go down for the given reason and take the process along, or loses its message
    /// bus.
    UnitMayStop(UnitId, JobReason),
    /// The process writes to a pipe or socket, and all its readers end.
    BrokenPipe {
        end: PipeEnd,
        readers: Vec<Pid>,
        /// The next write kills the process with SIGPIPE. Otherwise the write fails with EPIPE.
        is_fatal: bool,
        /// The unit whose file descriptor store also holds the reading end, and is closed.
        store: Option<UnitId>,
    },
    /// The process is waiting on a pipe, and all its writers end.
    InputEnds { writers: Vec<Pid> },
    /// The process writes to a pipe or socket, and each of its readers ends or is at risk.
    ReadersAtRisk { end: PipeEnd, readers: Vec<Pid> },
    /// The process's program ended with the last stop of `unit`, at this time in microseconds since
    /// the epoch, and no rule explains that.
    EndedWithLastStop { unit: UnitId, at: u64 },
}

/// How the new run of a restarted service comes to an early end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunEnd {
    /// The start is certain to fail.
    Fails,
    /// The start is in doubt.
    MayFail,
    /// The service is a oneshot without RemainAfterExit=, so its run ends when its commands do.
    Finishes,
}

impl Risk {
    /// Returns the pipe and its present readers, if a drain could remove this risk. A drain is a
    /// helper process that reads a pipe in place of a reader that has died. A socket cannot be
    /// drained.
    pub fn drainable_pipe(&self) -> Option<(&PipeEnd, &[Pid])> {
        match self {
            Self::BrokenPipe { end, readers, .. } | Self::ReadersAtRisk { end, readers }
                if !end.is_socket =>
            {
                Some((end, readers))
            }
            _ => None,
        }
    }
}
