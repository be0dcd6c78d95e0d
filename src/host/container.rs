//! A container of Docker, podman or containerd, as the engine's files and processes describe it.
//!
//! Each container has a *monitor*, such as a shim of containerd or podman's conmon. The monitor is
//! the parent of the container's processes, and outlives the engine that started it.

use std::path::Path;

use super::known_programs::OCI_MONITORS;
use super::{ContainerCommand, Host, Pid, UnitId, UnitKind};
use crate::text::Text;

/// One running container. Nothing of its environment is kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub id: Text,
    /// The name that the operator knows, or else the beginning of the ID.
    pub name: Text,
    /// The command that manages the container: `docker`, `podman` or `ctr`.
    pub client: Text,
    pub monitor: Pid,
    /// The container's first process.
    pub init: Pid,
    /// Docker's word for the restart policy, such as `no` or `unless-stopped`, if it is known.
    pub restart_policy: Option<Text>,
    /// The name of the container's Compose project, and the directory that it was started from.
    pub compose_project: Option<(Text, Text)>,
    /// The daemon of a Docker container, if it is running.
    pub dockerd: Option<Dockerd>,
}

/// What decides whether the end of Docker's daemon ends its containers.
#[derive(Clone, Debug, PartialEq)]
pub struct Dockerd {
    pub pid: Pid,
    /// Whether the arguments or daemon.json turn live-restore on, or `None` if that is unreadable
    /// or the daemon is rootless.
    pub has_live_restore: Option<bool>,
    /// When daemon.json last changed, in microseconds since the epoch, if that file decides.
    pub configured_at: Option<u64>,
}

impl Container {
    /// How many digits of an ID the engines show, and accept in place of the whole ID.
    pub const SHORT_ID_LENGTH: usize = 12;

    /// Returns whether Docker starts the container again whenever its daemon starts. After a crash
    /// of the daemon, `unless-stopped` is not enough for that.
    pub fn starts_with_dockerd(&self, has_crashed: bool) -> bool {
        match self.restart_policy.as_ref().map(Text::as_str) {
            Some("always") => true,
            Some("unless-stopped") => !has_crashed,
            _ => false,
        }
    }

    /// Returns whether the container is known to have no restart policy.
    pub fn has_no_restart_policy(&self) -> bool {
        self.restart_policy.as_ref().is_some_and(|policy| policy.as_str() == "no")
    }

    /// Returns whether a command's argument stands for the container, as its name or its ID.
    pub fn is_called(&self, word: &str) -> bool {
        self.name.as_str() == word
            || (word.len() >= Self::SHORT_ID_LENGTH && self.id.as_str().starts_with(word))
    }

    /// Returns whether the container is of a kind that the command can be about.
    pub fn is_within_reach_of(&self, command: &ContainerCommand) -> bool {
        let client = command.client.as_str().replace("nerdctl", "ctr");
        // The command `docker` can be podman under another name.
        let is_for_engine = client.starts_with(self.client.as_str()) || client == "docker";
        // The project is known only if the files were read that also hold the restart policy.
        let is_in_no_project = self.compose_project.is_none() && self.restart_policy.is_some();
        is_for_engine && !(command.compose_file.is_some() && is_in_no_project)
    }

    /// Returns whether the command is about the container, by its name or its Compose project, when
    /// it is run in `working_directory`.
    pub fn is_named_by(&self, command: &ContainerCommand, working_directory: &Path) -> bool {
        match (&command.compose_file, &command.project, &self.compose_project) {
            (None, ..) => command.operands.iter().any(|word| self.is_called(word.as_str())),
            (Some(_), _, None) => false,
            (Some(_), Some(name), Some((project, _))) => name == project,
            (Some(file), None, Some((_, directory))) => {
                working_directory.join(file.path()).parent() == Some(directory.path())
            }
        }
    }
}

impl Host {
    /// Returns the processes that are Docker's daemon.
    pub fn dockerds(&self) -> Vec<Pid> {
        self.pids_named(|name| name.bytes().starts_with(b"dockerd"))
    }

    /// Returns whether the process is the monitor of a container.
    pub fn is_oci_monitor(&self, pid: Pid) -> bool {
        self.stat(pid).is_some_and(|stat| OCI_MONITORS.contains(stat.name.bytes()))
    }

    /// Returns the containers, or none if they have not been read.
    pub fn known_containers(&self) -> &[Container] {
        self.containers.get().map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the known container that the process runs in, or is the monitor of.
    pub fn container_of(&self, pid: Pid) -> Option<&Container> {
        let containers = self.known_containers();
        if containers.is_empty() {
            return None;
        }
        let mut lineage = std::iter::once(pid).chain(self.ancestors(pid));
        lineage.find_map(|pid| containers.iter().find(|container| container.monitor == pid))
    }

    /// Returns the known container whose first process this is.
    pub fn container_with_init(&self, pid: Pid) -> Option<&Container> {
        self.known_containers().iter().find(|container| container.init == pid)
    }

    /// Returns the known container for which its runtime has made this scope.
    pub fn container_in_scope(&self, scope: &UnitId) -> Option<&Container> {
        self.known_containers().iter().find(|container| {
            scope.kind() == UnitKind::Scope
                && scope.name().contains(container.id.as_str())
                && self.process(container.init).is_some_and(|init| init.unit == *scope)
        })
    }

    /// Returns a unit's name without `.service`, or for a container's scope that container's name.
    pub fn short_unit_name(&self, unit: &UnitId) -> String {
        match self.container_in_scope(unit) {
            Some(container) => container.name.to_string(),
            None => unit.short_name().to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::shell::expand_script;

    #[test]
    fn a_script_stops_what_it_names() {
        let web = Container {
            name: "web".into(),
            client: "docker".into(),
            compose_project: Some(("shop".into(), "/srv/shop".into())),
            ..Container::default()
        };
        for (script, expected) in [
            ("docker stop web", "named"),
            ("docker stop website", "spared"),
            ("ssh standby docker stop web; docker network rm web $NET", "spared"),
            ("podman stop web", "spared"),
            ("# cd /; docker stop web\necho docker stop web", "spared"),
            ("if ! sudo -u app /usr/bin/docker stop \\\n  -t 5 web; then exit 1; fi", "named"),
            ("D=docker\nNAME=\"web\"\ncase $1 in\nstop) $D rm -f \"${NAME}\";;\nesac", "named"),
            ("NAME=db\ndocker stop $NAME >>$LOG", "spared"),
            ("NAME=db\ndocker stop $NAMES", "perhaps"),
            ("NAME=db\n[ -e /x ] && NAME=web\ndocker stop $NAME", "perhaps"),
            ("docker stop $(docker ps -q)", "perhaps"),
            ("docker ps -q | xargs -r docker stop", "perhaps"),
            ("cd shop && docker compose down", "named"),
            ("cd /srv/blog\ndocker-compose rm -f web", "spared"),
            ("cd \"$(dirname \"$0\")\"\ndocker compose down", "perhaps"),
            ("cd $HOME\ndocker compose -p blog down", "spared"),
            ("docker compose --file=/srv/shop/prod.yml stop", "named"),
        ] {
            let mut stops = ContainerCommand::find_all(&expand_script(script));
            stops.retain(|command| command.stops && web.is_within_reach_of(command));
            let reach = match stops.first() {
                Some(command) if web.is_named_by(command, Path::new("/srv")) => "named",
                Some(command) if command.is_indirect => "perhaps",
                _ => "spared",
            };
            assert_eq!(reach, expected, "{script}");
        }
    }
}
