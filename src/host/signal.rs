//! Signals, their default effects, and a process's signal masks.

use std::fmt;
use std::ops::RangeInclusive;

use nix::sys::signal::Signal as NamedSignal;

/// The signal numbers that fit in a mask.
const ALL_SIGNALS: RangeInclusive<i32> = 1..=64;
/// The highest signal that is not a real-time signal.
const LAST_STANDARD_SIGNAL: i32 = 31;
/// SIGRTMIN as programs know it. glibc keeps the kernel's first two real-time signals for itself.
const SIGRTMIN: i32 = 34;

/// A signal's number. Unlike nix's type, this one can hold real-time signals and signal 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Signal(pub i32);

/// The signals that unitscope refers to, each named as in signal(7) without the `SIG`.
impl Signal {
    pub const HUP: Self = Self(NamedSignal::SIGHUP as i32);
    pub const INT: Self = Self(NamedSignal::SIGINT as i32);
    pub const QUIT: Self = Self(NamedSignal::SIGQUIT as i32);
    pub const ABRT: Self = Self(NamedSignal::SIGABRT as i32);
    pub const KILL: Self = Self(NamedSignal::SIGKILL as i32);
    pub const USR1: Self = Self(NamedSignal::SIGUSR1 as i32);
    pub const USR2: Self = Self(NamedSignal::SIGUSR2 as i32);
    pub const PIPE: Self = Self(NamedSignal::SIGPIPE as i32);
    pub const TERM: Self = Self(NamedSignal::SIGTERM as i32);
    pub const CONT: Self = Self(NamedSignal::SIGCONT as i32);
    pub const TTOU: Self = Self(NamedSignal::SIGTTOU as i32);
    pub const XCPU: Self = Self(NamedSignal::SIGXCPU as i32);
    pub const URG: Self = Self(NamedSignal::SIGURG as i32);
    pub const STOP: Self = Self(NamedSignal::SIGSTOP as i32);
}

impl Signal {
    /// Parses a signal as kill(1) takes it: a number, or a name with or without `SIG`.
    pub fn parse(word: &str) -> Option<Self> {
        if let Ok(number) = word.parse::<u8>() {
            return Some(Self(number.into()));
        }
        let named: NamedSignal = format!("SIG{}", word.trim_start_matches("SIG")).parse().ok()?;
        Some(Self(named as i32))
    }

    /// Returns whether the signal ends a process that does not catch, ignore or block it.
    pub fn is_fatal_by_default(self) -> bool {
        use NamedSignal::{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
        let not_fatal = [SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];
        !NamedSignal::try_from(self.0).is_ok_and(|named| not_fatal.contains(&named))
    }

    /// Returns whether systemd counts a daemon's death by this signal as a success.
    pub fn is_clean_exit(self) -> bool {
        [Self::HUP, Self::INT, Self::TERM, Self::PIPE].contains(&self)
    }

    /// Returns whether this is a real-time signal, which the masks in `/proc/PID/stat` leave out.
    pub fn is_real_time(self) -> bool {
        self.0 > LAST_STANDARD_SIGNAL
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NamedSignal::try_from(self.0) {
            Ok(named) => f.write_str(named.as_str()),
            Err(_) if self.0 >= SIGRTMIN => write!(f, "SIGRTMIN+{}", self.0 - SIGRTMIN),
            Err(_) => write!(f, "SIG{}", self.0),
        }
    }
}

/// A set of signals as `/proc` gives it, in which the lowest bit stands for signal 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// Returns whether the signal is in the set.
    pub fn has(self, signal: Signal) -> bool {
        ALL_SIGNALS.contains(&signal.0) && (self.0 >> (signal.0 - 1)) & 1 == 1
    }

    /// Returns the signals in the set, lowest first.
    pub fn iter(self) -> impl Iterator<Item = Signal> {
        ALL_SIGNALS.map(Signal).filter(move |signal| self.has(*signal))
    }
}

/// What a process does with each signal. A signal that is in none of the sets has its default
/// effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Masks {
    /// SigBlk: the signals that stay pending until the process accepts them.
    pub blocked: SignalSet,
    /// SigIgn: the signals that the kernel discards.
    pub ignored: SignalSet,
    /// SigCgt: the signals for which the process has a handler.
    pub caught: SignalSet,
}
