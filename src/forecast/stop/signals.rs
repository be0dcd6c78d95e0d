//! How a process reacts to a signal, judged from its signal masks and from whether it is waiting in
//! sigwait().

use crate::host::{Pid, Signal, Waiting};
use crate::query::Inquiry;

/// What a signal does to a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// The signal kills the process.
    Fatal,
    /// The signal does not end the process, and the program never sees it.
    Ignored,
    /// The program receives the signal, through a handler, signalfd or sigwait(), and may exit.
    Handled,
}

/// Returns how the process reacts to the signal.
///
/// A process that cannot be read counts as handling the signal, so that it is said neither to die
/// nor to survive unless SIGKILL follows.
pub fn reaction(inquiry: &Inquiry, pid: Pid, signal: Signal) -> Reaction {
    let reads_signal_state = true;
    react(inquiry, pid, signal, reads_signal_state)
}

/// Like `reaction`, but cheaper: it goes by the masks in /proc/PID/stat where they suffice. A
/// process that waits in sigwait() then seems to die of the signal.
pub fn reaction_by_masks(inquiry: &Inquiry, pid: Pid, signal: Signal) -> Reaction {
    // The masks in /proc/PID/stat leave out the real-time signals.
    let reads_signal_state = signal.is_real_time();
    react(inquiry, pid, signal, reads_signal_state)
}

/// Judges the reaction from the process's full signal state if `reads_signal_state` is set and the
/// state can be read, and otherwise from /proc/PID/stat.
fn react(inquiry: &Inquiry, pid: Pid, signal: Signal, reads_signal_state: bool) -> Reaction {
    if signal == Signal::KILL {
        return Reaction::Fatal;
    }
    let state = if reads_signal_state { inquiry.signal_state(pid) } else { None };
    let masks = match state {
        Some(state) => state.masks,
        None => match inquiry.stat(pid) {
            Some(stat) if !signal.is_real_time() => stat.masks,
            _ => return Reaction::Handled,
        },
    };

    let is_in_sigwait = state.is_some_and(|state| state.waiting == Waiting::ForSignal);
    // A blocked signal is queued even if it is ignored, and signalfd reads it from the queue.
    let is_received = masks.blocked.has(signal)
        || masks.caught.has(signal)
        || (is_in_sigwait && !masks.ignored.has(signal));
    // SIGSTOP cannot be caught, blocked or waited for.
    if is_received && signal != Signal::STOP {
        return Reaction::Handled;
    }
    // The kernel gives a PID namespace's init no signal that it has no handler for.
    let is_namespace_init = state.is_some_and(|state| state.is_namespace_init);
    if masks.ignored.has(signal) || is_namespace_init || !signal.is_fatal_by_default() {
        Reaction::Ignored
    } else {
        Reaction::Fatal
    }
}
