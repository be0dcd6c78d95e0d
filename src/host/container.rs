//! A container of Docker, podman or containerd, as the engine's files and processes describe it.
//!
//! Each container has a *monitor*, such as a shim of containerd or podman's conmon. The monitor is
//! the parent of the container's processes, and outlives the engine that started it.

use super::known_programs::OCI_MONITORS;
use super::{Host, Pid, UnitId, UnitKind};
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
    /// Whether the arguments or daemon.json turn live-restore on, or `None` if that is unreadable.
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
