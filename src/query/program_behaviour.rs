//! Says what a running process is known to do, by matching it against the table [`BEHAVIOURS`].
//!
//! Nothing on the host shows these things, such as that sshd leaves its connections alone when it
//! is stopped. A row of the table has a program's name, a rule for matching it and one behaviour.
//! For a process that matches no row, every question here answers no.

use super::inquiry::Inquiry;
use super::roles::Role;
use crate::host::known_programs::{BEHAVIOURS, KnownBehaviour, ProcessMatch};
use crate::host::program::is_interpreter_binary;
use crate::host::{Pid, Process};

/// Returns the behaviours of the rows that match the process.
fn behaviours(inquiry: &Inquiry, pid: Pid) -> impl Iterator<Item = KnownBehaviour> {
    let process = inquiry.host.process(pid).zip(inquiry.host.stat(pid));
    process.into_iter().flat_map(move |(process, stat)| {
        let comm = stat.name.as_str();
        let rows = BEHAVIOURS.iter();
        rows.filter(move |(name, rule, _)| is_match(inquiry, process, comm, name, *rule))
            .map(|(_, _, behaviour)| *behaviour)
    })
}

fn has_behaviour(inquiry: &Inquiry, pid: Pid, wanted: KnownBehaviour) -> bool {
    behaviours(inquiry, pid).any(|behaviour| behaviour == wanted)
}

/// Returns whether the process, whose name is `comm`, matches the row with this name and rule. A
/// fact that a rule cannot read does not make the answer incomplete.
fn is_match(
    inquiry: &Inquiry,
    process: &Process,
    comm: &str,
    name: &str,
    rule: ProcessMatch,
) -> bool {
    let pid = process.pid;
    match rule {
        ProcessMatch::Script if is_interpreter_binary(comm.as_bytes()) => {
            inquiry.program(pid).as_str() == name
        }
        ProcessMatch::Name | ProcessMatch::Script => comm == name,
        ProcessMatch::NamePrefix => comm.starts_with(name),
        ProcessMatch::InUnit(units) => {
            comm.starts_with(name) && units.contains(process.unit.stem())
        }
        // A fork that runs a task has the daemon's name and a child, but is not the main process.
        ProcessMatch::BusyFork => {
            comm == name
                && !inquiry.host.children(pid).is_empty()
                && inquiry
                    .ignoring_gaps(|| inquiry.run(&process.unit))
                    .is_none_or(|run| run.main != Some(pid))
        }
        // The title is what the process has written over its command line.
        ProcessMatch::Title(is_title) => {
            comm == name
                && inquiry
                    .ignoring_gaps(|| inquiry.command(pid))
                    .is_some_and(|command| is_title(command.raw.bytes()))
        }
    }
}

/// Returns whether the process is a main process that leaves its descendants alone when it is told
/// to stop.
pub fn spares_children(inquiry: &Inquiry, pid: Pid) -> bool {
    has_behaviour(inquiry, pid, KnownBehaviour::SparesChildren) && inquiry.role(pid) == Role::Main
}

/// Returns whether the process's handler of SIGTERM always ends in an exit.
pub fn exits_on_sigterm(inquiry: &Inquiry, pid: Pid) -> bool {
    has_behaviour(inquiry, pid, KnownBehaviour::ExitsOnSigterm)
}

/// Returns whether the process's runtime catches SIGHUP only to exit, as Java's does. The program
/// may have installed a handler of its own instead.
pub fn usually_exits_on_sighup(inquiry: &Inquiry, pid: Pid) -> bool {
    has_behaviour(inquiry, pid, KnownBehaviour::ExitsOnSighup)
}

/// Returns a description such as "a tmux server" if the process is meant to outlive whatever
/// started it, and otherwise `None`.
pub fn survives_by_design(inquiry: &Inquiry, pid: Pid) -> Option<&'static str> {
    behaviours(inquiry, pid).find_map(|behaviour| match behaviour {
        KnownBehaviour::Outlives(description)
        | KnownBehaviour::OutlivesAsTask(description)
        | KnownBehaviour::KeptByRuntime(description)
        | KnownBehaviour::HoldsNoWork(description) => Some(description),
        KnownBehaviour::SparesChildren
        | KnownBehaviour::ExitsOnSigterm
        | KnownBehaviour::ExitsOnSighup
        | KnownBehaviour::Supervises
        | KnownBehaviour::MonitorsContainer
        | KnownBehaviour::DetachesWorkers => None,
    })
}

/// Returns whether the process serves one SSH connection, cron job or at job.
pub fn is_connection_or_scheduled_task(inquiry: &Inquiry, pid: Pid) -> bool {
    behaviours(inquiry, pid).any(|behaviour| matches!(behaviour, KnownBehaviour::OutlivesAsTask(_)))
}

/// Returns whether a container runtime or a similar daemon started the process, and may start it
/// again after a reboot.
pub fn is_kept_by_runtime(inquiry: &Inquiry, pid: Pid) -> bool {
    behaviours(inquiry, pid).any(|behaviour| matches!(behaviour, KnownBehaviour::KeptByRuntime(_)))
}

/// Returns whether the process does no work of its own and is started again on demand, like
/// ssh-agent.
pub fn holds_no_work(inquiry: &Inquiry, pid: Pid) -> bool {
    behaviours(inquiry, pid).any(|behaviour| matches!(behaviour, KnownBehaviour::HoldsNoWork(_)))
}

/// Returns whether the process's children are programs that it is configured to keep running.
pub(super) fn is_supervisor(inquiry: &Inquiry, pid: Pid) -> bool {
    has_behaviour(inquiry, pid, KnownBehaviour::Supervises)
}

/// Returns whether the process's oldest child is the first process of a container.
pub(super) fn is_container_monitor(inquiry: &Inquiry, pid: Pid) -> bool {
    has_behaviour(inquiry, pid, KnownBehaviour::MonitorsContainer)
}

/// Returns whether the process gives its descendants sessions of their own in its ordinary work.
pub(super) fn detaches_by_design(inquiry: &Inquiry, pid: Pid) -> bool {
    use KnownBehaviour::{DetachesWorkers, SparesChildren, Supervises};
    survives_by_design(inquiry, pid).is_some()
        || behaviours(inquiry, pid)
            .any(|behaviour| matches!(behaviour, SparesChildren | Supervises | DetachesWorkers))
}
