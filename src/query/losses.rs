//! Compares the *losses*, which are daemons that the end of some other unit has taken along, with
//! the processes that run now.

use std::time::Duration;

use super::inquiry::Inquiry;
use crate::host::program::is_interpreter_binary;
use crate::host::{Loss, Pid};
use crate::text::Text;

/// Returns the processes that run the lost daemon's program as its user, and that have started
/// since the loss.
pub fn successors(inquiry: &Inquiry, loss: &Loss) -> Vec<Pid> {
    // An interpreter goes by the name of what it runs, so every interpreter has to be looked at.
    let mut pids = inquiry.host.pids_named(|comm| {
        *comm == loss.comm || *comm == loss.name || is_interpreter_binary(comm.bytes())
    });
    pids.retain(|&pid| {
        has_started_since(inquiry, pid, loss)
            && inquiry.host.stat(pid).map(|stat| stat.uid) == loss.uid
            && inquiry.name(pid) == loss.name.as_str()
    });
    pids
}

/// Returns the losses of the last day whose daemons do not run again. A process counts only once it
/// has lived for `settled_age`.
///
/// One new process stands for one lost daemon, so that starting one of two workers with the same
/// program does not hide the other.
pub fn still_missing<'h>(inquiry: &Inquiry<'h>, settled_age: Duration) -> Vec<&'h Loss> {
    let host = inquiry.host;
    let recent = || inquiry.losses().iter().filter(|loss| loss.is_recent(host.clock.real));
    if !recent().any(|loss| loss.is_missing) {
        return Vec::new();
    }
    let is_settled = |pid: &Pid| host.stat(*pid).is_some_and(|stat| host.age(stat) >= settled_age);

    let mut claimed = Vec::new();
    let mut unmatched = Vec::new();
    for loss in recent() {
        let mut pids = successors(inquiry, loss);
        pids.retain(|pid| is_settled(pid) && !listens_elsewhere(inquiry, *pid, loss));
        let (same, others): (Vec<Pid>, Vec<Pid>) =
            pids.into_iter().partition(|pid| has_same_arguments(inquiry, *pid, loss));
        if same.is_empty() {
            unmatched.push((loss, others));
        }
        claimed.extend(same);
    }

    let mut missing = Vec::new();
    // A daemon that is known to be back has the first claim on a process with other arguments.
    unmatched.sort_by_key(|(loss, _)| loss.is_missing);
    for (loss, others) in unmatched {
        if let Some(pid) = others.into_iter().find(|pid| !claimed.contains(pid)) {
            claimed.extend(inquiry.subtree(pid, |_| true));
        } else if loss.is_missing && !is_port_served_again(inquiry, loss) {
            missing.push(loss);
        }
    }
    missing
}

fn has_started_since(inquiry: &Inquiry, pid: Pid, loss: &Loss) -> bool {
    let host = inquiry.host;
    // A start time is rounded down to a clock tick.
    let since_loss = host.clock.real.saturating_sub(loss.at) + host.micros_per_tick();
    host.stat(pid).is_some_and(|stat| host.age(stat) <= Duration::from_micros(since_loss))
}

fn has_same_arguments(inquiry: &Inquiry, pid: Pid, loss: &Loss) -> bool {
    let arguments = loss.arguments.iter().map(Text::bytes);
    inquiry.command(pid).is_some_and(|command| command.args().skip(1).eq(arguments))
}

fn ports(inquiry: &Inquiry, pid: Pid) -> Vec<u16> {
    // Asking has the descriptors read, which `listening_ports` needs.
    inquiry.ignoring_gaps(|| inquiry.descriptors(pid));
    inquiry.host.listening_ports(pid)
}

/// Returns whether the process has other arguments and other ports than the lost daemon, and so is
/// another instance of the program.
fn listens_elsewhere(inquiry: &Inquiry, pid: Pid, loss: &Loss) -> bool {
    if loss.ports.is_empty() || has_same_arguments(inquiry, pid, loss) {
        return false;
    }
    let ports = ports(inquiry, pid);
    !ports.is_empty() && !ports.iter().any(|port| loss.ports.contains(port))
}

/// Returns whether any program that has started since the loss listens on one of the daemon's
/// ports.
fn is_port_served_again(inquiry: &Inquiry, loss: &Loss) -> bool {
    if loss.ports.is_empty() {
        return false;
    }
    let mut pids = inquiry.host.pids_named(|_| true);
    pids.retain(|pid| has_started_since(inquiry, *pid, loss));
    pids.into_iter().flat_map(|pid| ports(inquiry, pid)).any(|port| loss.ports.contains(&port))
}
