//! The ways in which a process can end or break although systemd does not kill it.

use crate::forecast::affected::JobReason;
use crate::forecast::direct_effects::PossiblyFatalEffect;
use crate::forecast::stop::StopCommand;
use crate::host::{Exec, KillMode, Pid, PipeEnd, Signal, UnitId};
use crate::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Risk {
    DirectEffect(PossiblyFatalEffect),
    /// It handles the signal that it is sent, and no SIGKILL follows.
    OwnHandler(Signal),
    /// Whether it gets this fatal signal depends on when another process's handler exits.
    OthersHandler(Signal),
    /// A user's manager stops this unit of its own before it ends.
    UserManager(UnitId),
    /// They pick it by name, or could do anything.
    StopCommands(UnitId, Vec<StopCommand>),
    /// The same, for a process that they are there to end.
    OwnStopCommands(UnitId, Vec<StopCommand>),
    /// Commands before the start that pick it by name, or plainly kill something.
    StartCommands(UnitId, Vec<Exec>),
    /// It is left in a stopped unit, and the end of the new run takes it along.
    NewRunEnds(RunEnd, KillMode),
    RuntimeDirectory {
        path: Text,
        directory: Text,
        unit: UnitId,
    },
    /// It uses this path in the /run/user of a user who has left.
    UsersRuntimeDirectory(Text),
    PrivateTmp(UnitId),
    Ancestor {
        pid: Pid,
        handles: Signal,
    },
    SessionLeader(Pid),
    TerminalMaster {
        number: u32,
        holder: Pid,
    },
    /// TTYVHangup= of this unit.
    Hangup {
        terminal: Text,
        unit: UnitId,
    },
    FuseServer {
        mount: Text,
        server: Pid,
    },
    /// Its unit may go down, or it loses its bus.
    Threat(UnitId, JobReason),
    /// Every reader of a pipe or socket that it writes to ends.
    BrokenPipe {
        end: PipeEnd,
        readers: Vec<Pid>,
        is_fatal: bool,
        /// The unit whose descriptor store holds it too, and is closed.
        store: Option<UnitId>,
    },
    /// Every writer of the pipe that it is waiting on ends.
    InputEnds {
        writers: Vec<Pid>,
    },
    /// Every reader of a pipe that it writes to ends or is at risk.
    ReadersAtRisk {
        end: PipeEnd,
        readers: Vec<Pid>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunEnd {
    Fails,
    MayFail,
    Finishes,
}

impl Risk {
    /// The end of a pipe that a drain could hold open, and who reads it now.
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
