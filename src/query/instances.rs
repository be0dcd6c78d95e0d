//! A stopped daemon's command, running somewhere else.

use std::time::Duration;

use super::inquiry::Inquiry;
use super::known_programs;
use super::programs;
use super::roles::Role;
use crate::host::program::{NAME_LIMIT, Runs, is_host_of_programs, runs};
use crate::host::{Exec, Pid, UnitId};
use crate::text::{Text, file_name};

/// Where a stopped daemon's command is running instead.
pub fn running_elsewhere(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let is_stopped_daemon =
        inquiry.state(unit).is_some_and(|state| state.has_stopped() && state.is_loaded())
            && inquiry.stop_settings(unit).is_some_and(crate::host::StopSettings::is_daemon);
    let Some(exec) = is_stopped_daemon.then(|| inquiry.start(unit)?.exec_start.first()).flatten()
    else {
        return Vec::new();
    };
    let words: Vec<&[u8]> =
        std::iter::once(&exec.path).chain(exec.args.iter().skip(1)).map(Text::bytes).collect();
    let name = file_name(exec.path.bytes());
    let script = if let Runs::Script(path) = runs(&words) { file_name(path) } else { name };
    let is_named = |kernel_name: &[u8]| {
        [name, script].iter().any(|name| kernel_name == &name[..name.len().min(NAME_LIMIT)])
    };
    inquiry.if_permitted(|| inquiry.require_every_stat());
    let mut found =
        inquiry.host.named(|name| is_named(name.bytes()) || is_host_of_programs(name.bytes()));
    found.retain(|pid| {
        inquiry.host.members(unit).binary_search(pid).is_err()
            && inquiry.if_permitted(|| is_instance(inquiry, *pid, unit, exec))
    });
    let all = found.clone();
    found.retain(|pid| {
        inquiry.host.stat(*pid).is_some_and(|stat| all.binary_search(&stat.ppid).is_err())
    });
    found
}

fn is_instance(inquiry: &Inquiry, pid: Pid, unit: &UnitId, exec: &Exec) -> bool {
    /// These run for many reasons, so only the very same arguments count.
    const TOOLS: &str = "sleep tail cat env docker podman ssh socat nc agetty getty systemd systemctl sudo su runuser flock timeout watch tmux screen start-stop-daemon";
    let Some(command) = inquiry.command(pid) else {
        return false;
    };
    let (args, wanted): (Vec<&[u8]>, Vec<&[u8]>) =
        (command.args().collect(), exec.args.iter().skip(1).map(Text::bytes).collect());
    let name = file_name(exec.path.bytes());
    let (is_tool, is_interpreter) =
        (TOOLS.split(' ').any(|tool| tool.as_bytes() == name), is_host_of_programs(name));
    let has_same_arguments = args.len() > wanted.len()
        && args.ends_with(&wanted)
        && args.len() <= wanted.len() + 2
        && (args.len() == wanted.len() + 1 || is_host_of_programs(args[0]));
    let mentions_it = is_interpreter
        || crate::text::contains(command.raw.bytes(), name)
        || inquiry.host.stat(pid).is_some_and(|stat| name.starts_with(stat.name.bytes()));
    if !mentions_it
        || !has_same_arguments && (is_tool || unit.is_instance())
        || is_interpreter && wanted.is_empty()
    {
        return false;
    }
    // Another service may run the same program in its own right, as a second instance.
    let is_supervised =
        matches!(inquiry.role(pid), Role::Main | Role::Control | Role::Worker | Role::Helper);
    let is_sibling = inquiry.host.process(pid).is_some_and(|process| {
        process.unit.manager != unit.manager && unit.manager.uid().is_some()
            || process.unit.is_instance() && is_supervised
    });
    if is_sibling
        || is_supervised && !has_same_arguments
        || !programs::runs_command(inquiry, pid, exec)
        || known_programs::survives_by_design(inquiry, pid).is_some()
    {
        return false;
    }
    let namespace = |pid| inquiry.signal_state(pid).map(|context| context.pid_namespace);
    let is_a_client = !has_same_arguments
        && inquiry.host.stat(pid).is_some_and(|stat| {
            stat.terminal != 0 && inquiry.host.age(stat) < Duration::from_secs(5)
        });
    namespace(pid) == namespace(1) && !is_a_client
}
