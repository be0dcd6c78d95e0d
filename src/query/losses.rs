//! Compares the *losses*, which are daemons that the end of some other unit has taken along, with
//! the processes that run now.

use std::time::Duration;

use super::inquiry::Inquiry;
use crate::host::program::is_interpreter_binary;
use crate::host::{FIRST_EPHEMERAL_PORT, FIRST_REGULAR_UID, Loss, Pid, UnitId};
use crate::text::Text;

/// A lost daemon is back for good once its successor has lived this long.
const SETTLED_AGE: Duration = Duration::from_secs(2);
/// The same age for a successor that has other arguments, and so may be a short task.
const SETTLED_AGE_WITH_OTHER_ARGUMENTS: Duration = Duration::from_secs(600);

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

/// Returns the unexplained losses in earlier stops of the unit whose programs have outlived the
/// stop that began at `stopped_at`.
pub fn disproved_by_stop(inquiry: &Inquiry, unit: &UnitId, stopped_at: u64) -> Vec<Loss> {
    let host = inquiry.host;
    let since_stop = Duration::from_micros(host.clock.real.saturating_sub(stopped_at));
    let has_outlived = |pid: Pid| host.stat(pid).is_some_and(|stat| host.age(stat) > since_stop);
    let losses = inquiry.losses().iter().filter(|loss| loss.is_unexplained && loss.unit == *unit);
    losses.filter(|loss| successors(inquiry, loss).into_iter().any(has_outlived)).cloned().collect()
}

/// How sure a lost daemon's return has to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Comeback {
    /// A successor runs at this moment.
    Present,
    /// A successor has run for long enough to close the matter.
    Lasting,
}

/// Returns the losses of the last day whose daemons do not run again.
///
/// One new process stands for one daemon of an event, so that starting one of two workers with the
/// same program does not hide the other.
pub fn still_missing<'h>(inquiry: &Inquiry<'h>, comeback: Comeback) -> Vec<&'h Loss> {
    let host = inquiry.host;
    let is_recent = |loss: &&Loss| loss.is_recent(host.clock.real);
    let mut recent: Vec<&Loss> = inquiry.losses().iter().filter(is_recent).collect();
    if !recent.iter().any(|loss| loss.is_missing) {
        return Vec::new();
    }
    // A daemon that is known to be back has the first claim on a process.
    recent.sort_by_key(|loss| loss.is_missing);
    let has_lived = |pid: Pid, age: Duration| {
        comeback == Comeback::Present || host.stat(pid).is_some_and(|stat| host.age(stat) >= age)
    };

    // Each claim is the time of an event, and a process that stands for one of its daemons.
    let mut claims: Vec<(u64, Pid)> = Vec::new();
    let mut unmatched = Vec::new();
    for loss in recent {
        let pids = topmost_successors(inquiry, loss);
        let same = pids.iter().copied().find(|pid| {
            has_lived(*pid, SETTLED_AGE)
                && has_same_arguments(inquiry, *pid, loss)
                && !claims.contains(&(loss.at, *pid))
        });
        match same {
            Some(pid) => claims.push((loss.at, pid)),
            None => unmatched.push((loss, pids)),
        }
    }

    let mut missing = Vec::new();
    for (loss, pids) in unmatched {
        // With other arguments, only a port or a long life tells the daemon from a short task.
        let has_fixed_port = loss.ports.iter().any(|port| *port < FIRST_EPHEMERAL_PORT);
        let other = pids.into_iter().find(|pid| {
            !has_fixed_port
                && has_lived(*pid, SETTLED_AGE_WITH_OTHER_ARGUMENTS)
                && claims.iter().all(|(_, claimed)| claimed != pid)
        });
        if let Some(pid) = other {
            claims.push((loss.at, pid));
        } else if loss.is_missing
            && !port_servers(inquiry, loss).into_iter().any(|pid| has_lived(pid, SETTLED_AGE))
        {
            missing.push(loss);
        }
    }
    missing
}

/// Returns the [`successors`], less those that are the workers of another.
fn topmost_successors(inquiry: &Inquiry, loss: &Loss) -> Vec<Pid> {
    let pids = successors(inquiry, loss);
    let is_worker =
        |pid: &Pid| inquiry.host.stat(*pid).is_some_and(|stat| pids.contains(&stat.ppid));
    pids.iter().copied().filter(|pid| !is_worker(pid)).collect()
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

/// Returns the processes that have started since the loss, and listen on one of the daemon's ports.
/// Another person's process does not count, since anybody can bind a free port.
fn port_servers(inquiry: &Inquiry, loss: &Loss) -> Vec<Pid> {
    if loss.ports.is_empty() {
        return Vec::new();
    }
    let mut pids = inquiry.host.pids_named(|_| true);
    pids.retain(|&pid| {
        let uid = inquiry.host.stat(pid).map(|stat| stat.uid);
        (uid == loss.uid || uid.is_some_and(|uid| uid < FIRST_REGULAR_UID))
            && has_started_since(inquiry, pid, loss)
            && ports(inquiry, pid).iter().any(|port| loss.ports.contains(port))
    });
    pids
}
