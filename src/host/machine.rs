//! What is true of the whole machine: its cgroup layout, accounts, clocks and service managers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use strum::Display;

use super::Pid;
use crate::text::{Text, words};

/// Which version of cgroups is mounted at `/sys/fs/cgroup`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
pub enum CgroupLayout {
    /// Only cgroup v2 is mounted.
    #[strum(to_string = "v2")]
    Unified,
    /// The controllers are on v1, and systemd tracks processes in a v2 hierarchy beside them.
    #[strum(to_string = "hybrid")]
    Hybrid,
    /// Only cgroup v1 is mounted.
    #[strum(to_string = "v1")]
    Legacy,
    /// No hierarchy of systemd's is mounted.
    #[default]
    #[strum(to_string = "none")]
    Absent,
}

/// The machine, and the circumstances in which unitscope has read it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// The host name.
    pub name: Text,
    /// The kernel's release, as `uname -r` prints it.
    pub kernel: Text,
    /// The version of cgroups in use.
    pub layout: CgroupLayout,
    /// Whether the machine was booted with systemd.
    pub runs_systemd: bool,
    /// `_SC_CLK_TCK`: the unit of the times in `/proc/PID/stat`.
    pub ticks_per_second: u64,
    /// The effective UID with which unitscope read the host.
    pub reader_uid: u32,
    /// The PID of the running unitscope process, or `None` if the host was loaded from a snapshot
    /// file.
    pub own_pid: Option<Pid>,
    /// How a suggested command has to be written for the operator's shell.
    pub operators_shell: OperatorsShell,
    /// The names of the users by UID: those in `/etc/passwd`, and those that a name service was
    /// asked for.
    pub users: Arc<BTreeMap<u32, Text>>,
    /// The names of the groups by GID, from `/etc/group`.
    pub groups: Arc<BTreeMap<u32, Text>>,
}

impl Machine {
    /// Returns the user's name, or the UID in digits if the name is not known.
    pub fn user_name(&self, uid: u32) -> String {
        self.users.get(&uid).map_or_else(|| uid.to_string(), Text::to_string)
    }

    /// Returns the UID of the user with this name, if that user is known.
    pub fn uid_of(&self, name: &str) -> Option<u32> {
        self.users.iter().find(|(_, user)| user.as_str() == name).map(|(uid, _)| *uid)
    }

    /// Returns the group's name, or the GID in digits if the group is not in `/etc/group`.
    pub fn group_name(&self, gid: u32) -> String {
        self.groups.get(&gid).map_or_else(|| gid.to_string(), Text::to_string)
    }
}

/// What a suggested command needs in order to work in the shell from which unitscope was started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OperatorsShell {
    /// The path of unitscope, if the bare name would not find this executable.
    pub own_path: Option<Text>,
    /// Whether the shell is not root's and sudo is installed.
    pub needs_sudo: bool,
}

/// The readings of three clocks at one moment, each in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// CLOCK_REALTIME: the time since the epoch.
    pub real: u64,
    /// CLOCK_MONOTONIC, which stands still during a suspend. systemd's timestamps follow this
    /// clock.
    pub monotonic: u64,
    /// CLOCK_BOOTTIME, which runs on during a suspend. Processes' start times follow this clock.
    pub boot: u64,
}

impl Clock {
    /// Returns how long ago a time on the monotonic clock was. A future time gives zero.
    pub fn since(&self, monotonic: u64) -> Duration {
        Duration::from_micros(self.monotonic.saturating_sub(monotonic))
    }

    /// Converts a past time on the monotonic clock to microseconds since the epoch.
    pub fn to_real(self, monotonic: u64) -> u64 {
        self.real.saturating_sub(self.monotonic.saturating_sub(monotonic))
    }

    /// Returns how long ago a time on the monotonic clock was, as a text such as "15 min". The text
    /// has no fractions of a second, and does not include the word "ago".
    pub fn ago(&self, monotonic: u64) -> String {
        words::duration(Duration::from_secs(self.since(monotonic).as_secs()))
    }

    /// Returns the microseconds that the machine has spent suspended, by which the boot clock is
    /// ahead of the monotonic clock. A difference of up to a second is taken for noise.
    pub fn time_suspended(&self) -> u64 {
        const NOISE_MICROS: u64 = 1_000_000;
        let difference = self.boot.saturating_sub(self.monotonic);
        if difference > NOISE_MICROS { difference } else { 0 }
    }
}

/// What a service manager says about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManagerInfo {
    /// The major version, such as 252.
    pub version: u32,
    /// The whole Version property, which also names the distribution's build.
    pub build: Text,
    /// Virtualization, such as `kvm` or `docker`. It is empty on bare metal.
    pub virtualization: Text,
    /// Architecture, such as `x86-64`.
    pub architecture: Text,
    /// UnitPath: the directories that are searched for unit files, in order of precedence.
    pub unit_path: Vec<Text>,
    /// Since when the manager has not answered, in microseconds on the monotonic clock. It is
    /// `None` while the manager answers.
    pub stale_since: Option<u64>,
}

impl ManagerInfo {
    /// Returns whether systemd has detected a container, as opposed to a virtual or real machine.
    pub fn is_in_container(&self) -> bool {
        #[rustfmt::skip]
        const CONTAINER_TYPES: [&str; 12] = [
            "openvz", "lxc", "lxc-libvirt", "systemd-nspawn", "docker", "podman", "rkt", "wsl",
            "proot", "pouch", "container-other", "other",
        ];
        CONTAINER_TYPES.contains(&self.virtualization.as_str())
    }
}
