//! What an event itself does to a process, before systemd stops anything.

use crate::host::{Exec, Pid, Signal};

/// It ends the process for certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FatalEffect {
    Crash,
    Reload(Signal),
    /// It is the connection, or what the login runs.
    LoginEnds,
    Hangup,
    /// A shell, or a wrapper such as su.
    ExitsOnHangup,
}

impl FatalEffect {
    /// `None` if it exits by itself.
    pub fn signal(self) -> Option<Signal> {
        match self {
            Self::Crash => Some(Signal::KILL),
            Self::Reload(signal) => Some(signal),
            Self::Hangup => Some(Signal::HUP),
            Self::LoginEnds | Self::ExitsOnHangup => None,
        }
    }
}

/// It may end or break the process, depending on what some program does.
#[derive(Clone, Debug, PartialEq)]
pub enum PossiblyFatalEffect {
    /// It handles the reload's signal, as it would in order to exit.
    MayExitOn(Signal),
    /// The same, and its kind of program is known to.
    UsuallyExitsOn(Signal),
    ReloadCommands(Vec<Exec>),
    /// A daemon that reloads often starts new workers.
    MayBeReplaced,
    HandlesHangup,
    /// That process, whose exit would bring it a SIGHUP, may stay.
    LeaderMayExit(Pid),
    /// That shell sends it SIGHUP, unless it has been disowned.
    JobOf(Pid),
    LosesItsTerminal,
}

/// It reaches the process and does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HarmlessEffect {
    ReloadsOn(Signal),
    ReloadsByCommand,
    Ignores(Signal),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DirectEffect {
    Kills(FatalEffect),
    MayKill(PossiblyFatalEffect),
    Harmless(HarmlessEffect),
}

impl DirectEffect {
    /// What it is sent for certain.
    pub fn signal(&self) -> Option<Signal> {
        match self {
            Self::Kills(blow) => blow.signal(),
            Self::MayKill(
                PossiblyFatalEffect::MayExitOn(signal)
                | PossiblyFatalEffect::UsuallyExitsOn(signal),
            )
            | Self::Harmless(HarmlessEffect::ReloadsOn(signal)) => Some(*signal),
            Self::MayKill(_) | Self::Harmless(_) => None,
        }
    }

    /// Of two impacts on one process, the stronger stands.
    pub fn strength(&self) -> u8 {
        match self {
            Self::Harmless(_) => 0,
            Self::MayKill(
                PossiblyFatalEffect::MayBeReplaced | PossiblyFatalEffect::LosesItsTerminal,
            ) => 1,
            Self::MayKill(_) => 2,
            Self::Kills(_) => 3,
        }
    }
}
