//! The machine, its clocks and its service managers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use strum::Display;

use super::process::Pid;
use crate::text::{Text, words};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
pub enum CgroupLayout {
    #[strum(to_string = "v2")]
    Unified,
    #[strum(to_string = "hybrid")]
    Hybrid,
    #[strum(to_string = "v1")]
    Legacy,
    #[default]
    #[strum(to_string = "none")]
    Absent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    pub name: Text,
    pub kernel: Text,
    pub layout: CgroupLayout,
    pub runs_systemd: bool,
    pub ticks_per_second: u64,
    /// Who read all this.
    pub reader_uid: u32,
    /// unitscope's own process, on a live host.
    pub caller: Option<Pid>,
    pub operators_shell: OperatorsShell,
    pub users: Arc<BTreeMap<u32, Text>>,
    pub groups: Arc<BTreeMap<u32, Text>>,
}

/// What a command needs in order to work when it is pasted where unitscope was started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OperatorsShell {
    /// The path of unitscope, if the bare name would not find it.
    pub own_path: Option<Text>,
    /// The shell is not root's, and sudo is there.
    pub needs_sudo: bool,
}

impl Machine {
    pub fn user_name(&self, uid: u32) -> String {
        self.users.get(&uid).map_or_else(|| uid.to_string(), Text::to_string)
    }

    pub fn uid_of(&self, name: &str) -> Option<u32> {
        let mut users = self.users.iter();
        users.find(|(_, known)| known.keyword() == name).map(|(uid, _)| *uid)
    }

    pub fn group_name(&self, gid: u32) -> String {
        self.groups.get(&gid).map_or_else(|| gid.to_string(), Text::to_string)
    }
}

/// Microseconds. Process start times follow `boot`, which runs on during suspend; systemd's follow `monotonic`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    pub real: u64,
    pub monotonic: u64,
    pub boot: u64,
}

impl Clock {
    pub fn since(&self, monotonic: u64) -> Duration {
        Duration::from_micros(self.monotonic.saturating_sub(monotonic))
    }

    /// How long ago a time on the monotonic clock was, in whole seconds.
    pub fn ago(&self, monotonic: u64) -> String {
        words::span(Duration::from_secs(self.since(monotonic).as_secs()))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManagerInfo {
    pub version: u32,
    /// The whole version string, which names the distribution's build.
    pub build: Text,
    pub virtualization: Text,
    pub architecture: Text,
    pub unit_path: Vec<Text>,
    /// Set while the manager does not answer: when it last did, on the monotonic clock.
    pub stale_since: Option<u64>,
}

impl ManagerInfo {
    pub fn is_in_container(&self) -> bool {
        let containers = "openvz lxc lxc-libvirt systemd-nspawn docker podman rkt wsl proot pouch container-other other";
        containers.split(' ').any(|name| name == self.virtualization.keyword())
    }
}
