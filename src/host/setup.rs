//! What systemd arranges before it runs a unit's program. Each of these settings can make a start fail.

use std::fmt;
use std::time::Duration;

use super::{Credentials, Exec, Fact, UnitId};
use crate::text::Text;

/// A directive, and one path that it names.
#[derive(Clone, Debug, PartialEq)]
pub struct PathSetting {
    pub key: Text,
    pub path: Text,
}

impl PathSetting {
    pub fn new(key: &str, path: impl Into<Text>) -> Self {
        Self { key: key.into(), path: path.into() }
    }
}

impl fmt::Display for PathSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.path)
    }
}

/// How a service's view of the file system differs from the host's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sandbox {
    pub root_directory: Option<Text>,
    /// Disk images, whose contents cannot be seen until they are mounted.
    pub has_images: bool,
    /// The sources of its mounts, where they are not optional.
    pub sources: Vec<PathSetting>,
    /// The paths that it marks read-only and the like, where they are not optional.
    pub marked: Vec<PathSetting>,
    /// Each place, with what is bound there.
    pub binds: Vec<(Text, Text)>,
    /// Covered by an empty or closed directory.
    pub hidden: Vec<PathSetting>,
    pub exec_paths: Vec<Text>,
    pub no_exec_paths: Vec<Text>,
}

/// How many units a slice lets run.
#[derive(Clone, Debug, PartialEq)]
pub struct Concurrency {
    pub hard_max: Option<u32>,
    pub soft_max: Option<u32>,
    pub members: Vec<UnitId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    pub sandbox: Sandbox,
    /// What systemd opens on the host for each command: credentials, namespaces, a terminal.
    pub opened: Vec<PathSetting>,
    /// Those of StandardInput, StandardOutput and StandardError that go to a file. Only the unit files say which.
    pub redirected: Vec<Text>,
    /// The security labels that must exist, as `Key=value`.
    pub labels: Vec<Text>,
    pub exec_start_post: Vec<Exec>,
    /// The commands that run as root whatever User= says.
    pub elevated: Vec<Exec>,
    /// The commands that run outside the sandbox.
    pub unconfined: Vec<Exec>,
    pub exec_search_path: Vec<Text>,
    /// The directories in its PATH.
    pub environment_path: Fact<Vec<Text>>,
    /// `None` for one who may read and enter anything, or whose account is not known.
    pub user: Option<Credentials>,
    /// With `WorkingDirectory=~`.
    pub working_home: Option<Text>,
    pub uses_pam: bool,
    /// A socket that starts an instance for each connection.
    pub accepts: bool,
    pub job_timeout: Option<Duration>,
    pub job_timeout_action: Option<Text>,
    pub slice: Option<UnitId>,
    /// For a slice, where systemd has such limits.
    pub concurrency: Option<Concurrency>,
}

impl Setup {
    pub fn is_elevated(&self, exec: &Exec) -> bool {
        self.elevated.iter().any(|other| other.args == exec.args)
    }

    pub fn is_unconfined(&self, exec: &Exec) -> bool {
        self.unconfined.iter().any(|other| other.args == exec.args)
    }
}
