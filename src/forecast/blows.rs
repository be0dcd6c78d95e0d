//! What an event itself does to a process, before systemd stops anything.

use crate::host::{Exec, Pid, Signal};

/// It ends the process for certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blow {
    Crash,
    Reload(Signal),
    /// It is the connection, or what the login runs.
    LoginEnds,
    Hangup,
    /// A shell, or a wrapper such as su.
    ExitsOnHangup,
}

impl Blow {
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
pub enum Jolt {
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
pub enum Brush {
    ReloadsOn(Signal),
    ReloadsByCommand,
    Ignores(Signal),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Impact {
    Blow(Blow),
    Jolt(Jolt),
    Brush(Brush),
}

impl Impact {
    /// What it is sent for certain.
    pub fn signal(&self) -> Option<Signal> {
        match self {
            Self::Blow(blow) => blow.signal(),
            Self::Jolt(Jolt::MayExitOn(signal) | Jolt::UsuallyExitsOn(signal))
            | Self::Brush(Brush::ReloadsOn(signal)) => Some(*signal),
            Self::Jolt(_) | Self::Brush(_) => None,
        }
    }

    /// Of two impacts on one process, the stronger stands.
    pub fn strength(&self) -> u8 {
        match self {
            Self::Brush(_) => 0,
            Self::Jolt(Jolt::MayBeReplaced | Jolt::LosesItsTerminal) => 1,
            Self::Jolt(_) => 2,
            Self::Blow(_) => 3,
        }
    }
}
