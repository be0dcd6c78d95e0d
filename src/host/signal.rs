//! Signals, and what the kernel does with one that a process leaves alone.

use std::fmt;

use nix::sys::signal::Signal as Named;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Signal(pub i32);

/// glibc keeps the kernel's first two real-time signals for itself.
const FIRST_REAL_TIME: i32 = 34;

impl Signal {
    pub const HUP: Self = Self(Named::SIGHUP as i32);
    pub const INT: Self = Self(Named::SIGINT as i32);
    pub const QUIT: Self = Self(Named::SIGQUIT as i32);
    pub const ABRT: Self = Self(Named::SIGABRT as i32);
    pub const KILL: Self = Self(Named::SIGKILL as i32);
    pub const USR1: Self = Self(Named::SIGUSR1 as i32);
    pub const USR2: Self = Self(Named::SIGUSR2 as i32);
    pub const PIPE: Self = Self(Named::SIGPIPE as i32);
    pub const TERM: Self = Self(Named::SIGTERM as i32);
    pub const CONT: Self = Self(Named::SIGCONT as i32);
    pub const TTOU: Self = Self(Named::SIGTTOU as i32);
    pub const XCPU: Self = Self(Named::SIGXCPU as i32);
    pub const URG: Self = Self(Named::SIGURG as i32);
    pub const STOP: Self = Self(Named::SIGSTOP as i32);

    /// As kill(1) takes it: a number, or a name with or without SIG.
    pub fn parse(word: &str) -> Option<Self> {
        let named = || format!("SIG{}", word.trim_start_matches("SIG")).parse::<Named>().ok();
        word.parse::<u8>().ok().map(i32::from).or_else(|| Some(named()? as i32)).map(Self)
    }

    pub fn is_fatal_by_default(self) -> bool {
        use Named::{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
        let harmless = [SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];
        !Named::try_from(self.0).is_ok_and(|named| harmless.contains(&named))
    }

    /// systemd counts a daemon's death by one of these as success.
    pub fn is_clean_exit(self) -> bool {
        [Self::HUP, Self::INT, Self::TERM, Self::PIPE].contains(&self)
    }

    /// The masks in /proc/PID/stat stop at 31.
    pub fn is_real_time(self) -> bool {
        self.0 > 31
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Named::try_from(self.0) {
            Ok(named) => f.write_str(named.as_str()),
            Err(_) if self.0 >= FIRST_REAL_TIME => {
                write!(f, "SIGRTMIN+{}", self.0 - FIRST_REAL_TIME)
            }
            Err(_) => write!(f, "SIG{}", self.0),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub fn has(self, signal: Signal) -> bool {
        (1..=64).contains(&signal.0) && self.0 >> (signal.0 - 1) & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Signal> {
        (1..=64).map(Signal).filter(move |signal| self.has(*signal))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Masks {
    pub blocked: SignalSet,
    pub ignored: SignalSet,
    pub caught: SignalSet,
}
