//! Finds out which containers a service runs and stops with its own commands, as in
//! `ExecStop=docker stop web`, or with the shell scripts that those commands run.
//!
//! A container's *monitor*, such as conmon, is the parent of the container's processes.

use std::collections::BTreeSet;
use std::path::Path;

use super::inquiry::Inquiry;
use crate::host::known_programs::CONTAINER_CLIENTS;
use crate::host::shell::split_commands;
use crate::host::{
    Container, ContainerCommand, DEFAULT_SEARCH_PATH, Exec, Manager, Pid, UnitId, UnitKind,
};
use crate::text::file_name;

/// What the commands of a stop do to one container.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandReach {
    Nothing,
    /// A command stops containers that a variable or another command picks.
    Perhaps,
    /// A script names the container, but need not get to that line.
    NamedInScript,
    /// A command names the container, or its Compose project.
    Named,
}

/// Returns the container's processes, beginning with its monitor.
pub fn processes(inquiry: &Inquiry, container: &Container) -> Vec<Pid> {
    inquiry.subtree(container.monitor, |_| true)
}

/// Returns whether the service's main process is a program such as `docker` or `podman`, or these
/// commands of its stop call one.
pub fn uses_client(inquiry: &Inquiry, unit: &UnitId, stop_commands: &[Exec]) -> bool {
    is_main_a_client(inquiry, unit)
        || !direct_calls(stop_commands).is_empty()
        || !calls_in_scripts(inquiry, unit, stop_commands).is_empty()
}

/// Asks for the scripts that a stop of the unit runs, so that a snapshot holds their calls.
pub fn prefetch_stop_scripts(inquiry: &Inquiry, unit: &UnitId) {
    if unit.kind() == UnitKind::Service
        && inquiry.is_running(unit)
        && let Some(settings) = inquiry.stop_settings(unit)
    {
        calls_in_scripts(inquiry, unit, &settings.exec_stop);
        calls_in_scripts(inquiry, unit, &settings.exec_stop_post);
    }
}

fn is_main_a_client(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let main = inquiry.run(unit).and_then(|run| inquiry.host.stat(run.main?));
    main.is_some_and(|main| CONTAINER_CLIENTS.contains(main.name.bytes()))
}

/// Returns what these commands of the unit's stop do to the container.
pub fn reach_of_stop(
    inquiry: &Inquiry,
    unit: &UnitId,
    commands: &[Exec],
    container: &Container,
) -> CommandReach {
    let direct = direct_calls(commands);
    let in_scripts = calls_in_scripts(inquiry, unit, commands);
    let calls = (direct.iter().map(|call| (call, CommandReach::Named)))
        .chain(in_scripts.into_iter().map(|call| (call, CommandReach::NamedInScript)));
    let stops = calls.filter(|(call, _)| call.stops && container.is_within_reach_of(call));
    let reaches = stops.map(|(call, reach_if_named)| {
        // podman's own units keep the container's ID in a file.
        if container.is_named_by(call, working_directory(inquiry, unit))
            || is_monitored_by(inquiry, unit, container)
        {
            reach_if_named
        } else if call.is_indirect {
            CommandReach::Perhaps
        } else {
            CommandReach::Nothing
        }
    });
    reaches.max().unwrap_or(CommandReach::Nothing)
}

/// Returns whether the service's main process is the container's monitor, or a client that has
/// started the container and passes its own signals on.
pub fn is_attached_to(inquiry: &Inquiry, unit: &UnitId, container: &Container) -> bool {
    is_monitored_by(inquiry, unit, container)
        || (is_main_a_client(inquiry, unit) && is_started_by(inquiry, unit, container))
}

/// Returns the running service whose start runs the container.
pub fn owner<'h>(inquiry: &Inquiry<'h>, container: &Container) -> Option<&'h UnitId> {
    if let Some((unit, _)) = inquiry.unit_with_main_or_control(container.monitor) {
        return Some(unit);
    }
    let mut services = inquiry.active_units(Manager::System, UnitKind::Service);
    // Every service is asked about before one is chosen, so that one round of reading serves all.
    services.retain(|service| is_started_by(inquiry, service, container));
    services.first().copied()
}

/// Returns the running services whose start may run the container, through a script or a variable.
pub fn possible_owners<'h>(inquiry: &Inquiry<'h>, container: &Container) -> Vec<&'h UnitId> {
    let mut services = inquiry.active_units(Manager::System, UnitKind::Service);
    services.retain(|service| {
        let commands = start_commands(inquiry, service);
        let direct = direct_calls(commands);
        direct.iter().chain(calls_in_scripts(inquiry, service, commands)).any(|call| {
            call.starts
                && container.is_within_reach_of(call)
                && (call.is_indirect
                    || container.is_named_by(call, working_directory(inquiry, service)))
        })
    });
    services
}

fn is_monitored_by(inquiry: &Inquiry, unit: &UnitId, container: &Container) -> bool {
    inquiry.run(unit).is_some_and(|run| run.main == Some(container.monitor))
}

fn is_started_by(inquiry: &Inquiry, unit: &UnitId, container: &Container) -> bool {
    direct_calls(start_commands(inquiry, unit)).iter().any(|call| {
        call.starts
            && container.is_within_reach_of(call)
            && container.is_named_by(call, working_directory(inquiry, unit))
    })
}

fn start_commands<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> &'h [Exec] {
    inquiry.start_settings(unit).map_or(&[], |start| &start.exec_start)
}

fn working_directory<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> &'h Path {
    let directory = inquiry.start_settings(unit).and_then(|it| it.working_directory.as_ref());
    directory.map_or(Path::new("/"), |directory| directory.path())
}

/// Returns the calls of a client that stand in the commands themselves.
fn direct_calls(commands: &[Exec]) -> Vec<ContainerCommand> {
    commands.iter().flat_map(|exec| ContainerCommand::find_all(&exec.as_shell_line())).collect()
}

/// Returns the calls of a client in the scripts that the unit's commands run. No script is read on
/// a host without containers.
fn calls_in_scripts<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    commands: &[Exec],
) -> Vec<&'h ContainerCommand> {
    if commands.is_empty() || inquiry.containers().is_empty() {
        return Vec::new();
    }
    let mut paths = BTreeSet::new();
    for exec in commands {
        let line = exec.as_shell_line();
        let behind_shells = split_commands(&line).into_iter().filter_map(|it| it.first().copied());
        for program in behind_shells.chain([exec.path.as_str()]) {
            if CONTAINER_CLIENTS.contains(file_name(program.as_bytes())) {
                continue;
            }
            // `sh NAME` finds its script in the working directory.
            paths.insert(working_directory(inquiry, unit).join(program));
            if !program.contains('/') {
                paths.extend(DEFAULT_SEARCH_PATH.map(|it| Path::new(it).join(program)));
            }
        }
    }
    paths.iter().flat_map(|path| inquiry.script(path.as_path().into())).collect()
}
