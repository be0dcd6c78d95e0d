//! Finds out which containers a service runs and stops with its own commands, as in
//! `ExecStop=docker stop web`.
//!
//! A container's *monitor*, such as conmon, is the parent of the container's processes.

use super::inquiry::Inquiry;
use super::requests::split_commands;
use crate::host::known_programs::CONTAINER_CLIENTS;
use crate::host::{Container, Exec, Manager, Pid, UnitId, UnitKind};
use crate::text::{Text, file_name};

const STOP_VERBS: [&str; 4] = ["stop", "kill", "rm", "down"];
const START_VERBS: [&str; 3] = ["run", "start", "up"];

/// What the commands of a stop do to one container.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandReach {
    Nothing,
    /// A command stops containers that a variable or another command picks.
    Perhaps,
    /// A command names the container, or its Compose project.
    Named,
}

/// Returns the container's processes, beginning with its monitor.
pub fn processes(inquiry: &Inquiry, container: &Container) -> Vec<Pid> {
    inquiry.subtree(container.monitor, |_| true)
}

/// Returns whether the service's main process, or any of these commands of its stop, is a program
/// such as `docker` or `podman`.
pub fn uses_client(inquiry: &Inquiry, unit: &UnitId, stop_commands: &[Exec]) -> bool {
    is_main_a_client(inquiry, unit)
        || stop_commands.iter().any(|exec| !client_commands(&exec.as_shell_line()).is_empty())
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
    let reaches = commands.iter().map(|exec| {
        let line = exec.as_shell_line();
        let mut stops = client_commands(&line);
        stops.retain(|words| has_verb(words, &STOP_VERBS) && is_for_engine(words, container));
        if stops.iter().any(|words| names(inquiry, unit, words, container)) {
            CommandReach::Named
        } else if !stops.is_empty() && is_monitored_by(inquiry, unit, container) {
            // podman's own units keep the container's ID in a file.
            CommandReach::Named
        } else if !stops.is_empty() && line.contains(['$', '`']) {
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

fn is_monitored_by(inquiry: &Inquiry, unit: &UnitId, container: &Container) -> bool {
    inquiry.run(unit).is_some_and(|run| run.main == Some(container.monitor))
}

fn is_started_by(inquiry: &Inquiry, unit: &UnitId, container: &Container) -> bool {
    let commands = inquiry.start_settings(unit).into_iter().flat_map(|start| &start.exec_start);
    commands.map(Exec::as_shell_line).any(|line| {
        client_commands(&line).iter().any(|words| {
            has_verb(words, &START_VERBS)
                && is_for_engine(words, container)
                && names(inquiry, unit, words, container)
        })
    })
}

/// Returns the commands in a line of shell that call a container engine's client.
fn client_commands(line: &str) -> Vec<Vec<&str>> {
    let mut commands = split_commands(line);
    commands.retain(|words| {
        words.first().is_some_and(|it| CONTAINER_CLIENTS.contains(file_name(it.as_bytes())))
    });
    commands
}

fn has_verb(words: &[&str], verbs: &[&str]) -> bool {
    words.iter().any(|word| verbs.contains(word))
}

fn is_for_engine(words: &[&str], container: &Container) -> bool {
    let client =
        if words[0].ends_with("nerdctl") { b"ctr" } else { file_name(words[0].as_bytes()) };
    // The command `docker` can be podman under another name.
    client.starts_with(container.client.bytes()) || client == b"docker"
}

/// Returns whether a client's command is about the container, by its name or its Compose project.
fn names(inquiry: &Inquiry, unit: &UnitId, words: &[&str], container: &Container) -> bool {
    let value_of = |options: [&str; 2]| {
        let pairs = words.windows(2).map(|pair| (pair[0], pair[1]));
        let mut pairs = pairs.chain(words.iter().filter_map(|word| word.split_once('=')));
        pairs.find(|(option, _)| options.contains(option)).map(|(_, value)| Text::from(value))
    };
    if !words.iter().take(2).any(|word| word.ends_with("compose")) {
        // The operands of `run` are an image and its command.
        return if words.contains(&"run") {
            value_of(["--name", "--name"]).is_some_and(|name| name == container.name)
        } else {
            words.iter().skip(1).any(|word| container.is_called(word))
        };
    }

    let Some((project, directory)) = &container.compose_project else {
        return false;
    };
    if let Some(name) = value_of(["-p", "--project-name"]) {
        return name == *project;
    }
    let start = inquiry.start_settings(unit);
    let working_directory = start.and_then(|it| it.working_directory.clone()).unwrap_or_default();
    let file = value_of(["-f", "--file"]).unwrap_or_else(|| "compose.yaml".into());
    working_directory.path().join(file.path()).parent() == Some(directory.path())
}
