//! The direct effects of an event: what it does to a process other than through the signals of
//! systemd's stops. A crash, a reload and a logout have such effects, and so has a stop that
//! reaches a container.

use crate::host::{Exec, Pid, Signal, UnitId};

/// What an event itself does to one process.
#[derive(Clone, Debug, PartialEq)]
pub enum DirectEffect {
    /// The event ends the process for certain.
    Kills(FatalEffect),
    /// The event may end or break the process.
    MayKill(PossiblyFatalEffect),
    /// The event reaches the process and does it no harm.
    Harmless(HarmlessEffect),
}

/// A direct effect of the event that is certain to end the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FatalEffect {
    /// The process is the main process whose crash is simulated, as if by SIGKILL.
    Crash,
    /// A reload sends this signal, which the process neither handles nor ignores.
    Reload(Signal),
    /// The process serves the login's connection, as sshd does, or is the command that a login
    /// program such as su runs.
    LoginEnds,
    /// The process's terminal hangs up, and SIGHUP is fatal to the process.
    Hangup,
    /// The process exits by itself after a hang-up, as a shell or a wrapper such as su does.
    ExitsOnHangup,
    /// The process is in a container that Docker stops when its daemon ends.
    DockerdEnds,
    /// The process is in a container that the stop command of a unit names.
    ContainerStopped,
}

/// A direct effect that may end or break the process, depending on what some program does.
#[derive(Clone, Debug, PartialEq)]
pub enum PossiblyFatalEffect {
    /// The process handles the reload's signal, but its handler may do nothing but exit.
    MayExitOn(Signal),
    /// The process handles the reload's signal, and programs of its kind are known to exit on it.
    UsuallyExitsOn(Signal),
    /// These ExecReload commands may end the process. They cannot be read, or may fail to run.
    ReloadCommands(Vec<Exec>),
    /// The process is a worker (a descendant of the main process), and a daemon that reloads often
    /// replaces its workers.
    MayBeReplaced,
    /// The process handles the SIGHUP of a hang-up, and may exit.
    HandlesHangup,
    /// The process gets SIGHUP if this session leader exits, but the leader may stay.
    LeaderMayExit(Pid),
    /// The process is a shell job of this shell, which sends it SIGHUP unless it has been disowned.
    ShellJob(Pid),
    /// The process writes to a terminal that hangs up, so its writes will fail.
    LosesTerminal,
    /// The process is in a container whose Docker daemon ends, and live-restore may be off.
    LiveRestoreUnknown,
    /// The process is in a container that the next Docker daemon stops, whenever that starts.
    NextDockerd,
    /// The process is in a container that this unit's stop command may pick.
    ContainerMayBeStopped(UnitId),
    /// The process is in a container that a script of this unit's stop names in a `docker stop`.
    NamedInStopScript(UnitId),
    /// The process is in a container to which the main process of this stopping unit is attached.
    AttachedUnitStops(UnitId),
}

/// A direct effect that reaches the process and does it no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HarmlessEffect {
    /// The process handles this signal of the reload.
    ReloadsOn(Signal),
    /// The process is reloaded by a command that comes with the daemon.
    ReloadsByCommand,
    /// The process ignores this signal.
    Ignores(Signal),
    /// The process is in a container that live-restore keeps running without its Docker daemon.
    LiveRestore,
}

impl FatalEffect {
    /// Returns the signal that kills the process, or `None` if the process exits by itself.
    pub fn signal(self) -> Option<Signal> {
        match self {
            Self::Crash => Some(Signal::KILL),
            Self::Reload(signal) => Some(signal),
            Self::Hangup => Some(Signal::HUP),
            Self::LoginEnds | Self::ExitsOnHangup | Self::DockerdEnds | Self::ContainerStopped => {
                None
            }
        }
    }
}

impl DirectEffect {
    /// Returns the signal that the process is certain to die of, or to handle in a reload.
    pub fn signal(&self) -> Option<Signal> {
        match self {
            Self::Kills(fatal) => fatal.signal(),
            Self::MayKill(
                PossiblyFatalEffect::MayExitOn(signal)
                | PossiblyFatalEffect::UsuallyExitsOn(signal),
            )
            | Self::Harmless(HarmlessEffect::ReloadsOn(signal)) => Some(*signal),
            Self::MayKill(_) | Self::Harmless(_) => None,
        }
    }

    /// Returns whether the effect reaches the process as a part of its container.
    pub fn is_on_container(&self) -> bool {
        use PossiblyFatalEffect::{
            AttachedUnitStops, ContainerMayBeStopped, LiveRestoreUnknown, NamedInStopScript,
            NextDockerd,
        };
        matches!(
            self,
            Self::Kills(FatalEffect::DockerdEnds | FatalEffect::ContainerStopped)
                | Self::MayKill(
                    LiveRestoreUnknown
                        | NextDockerd
                        | ContainerMayBeStopped(_)
                        | NamedInStopScript(_)
                        | AttachedUnitStops(_)
                )
                | Self::Harmless(HarmlessEffect::LiveRestore)
        )
    }

    /// Ranks the effect by harm. Of two effects on one process, only the more severe is kept.
    pub(super) fn severity(&self) -> u8 {
        match self {
            Self::Harmless(_) => 0,
            Self::MayKill(
                PossiblyFatalEffect::MayBeReplaced | PossiblyFatalEffect::LosesTerminal,
            ) => 1,
            Self::MayKill(_) => 2,
            Self::Kills(_) => 3,
        }
    }
}
