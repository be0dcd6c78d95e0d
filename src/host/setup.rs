//! What systemd arranges between forking and executing a unit's command: the sandbox, the user,
//! and the files that it opens. Each of these settings can make a start fail.

use std::fmt;
use std::time::Duration;

use super::{Credentials, Exec, Fact, UnitId};
use crate::text::Text;

/// A directive with one path that it names. `Display` writes it as `Key=path`.
#[derive(Clone, Debug, PartialEq)]
pub struct PathSetting {
    /// The directive, such as `ReadWritePaths`.
    pub key: Text,
    /// The path, without a `-` or `+` prefix.
    pub path: Text,
}

impl PathSetting {
    /// Creates the setting `key=path`.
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
    /// RootDirectory=.
    pub root_directory: Option<Text>,
    /// Whether the service has RootImage=, MountImages= or extensions, whose contents cannot be
    /// seen until systemd mounts them.
    pub has_images: bool,
    /// The paths that must exist on the host to be mounted: RootDirectory=, RootImage= and the
    /// sources of bind mounts that are not optional.
    pub mount_sources: Vec<PathSetting>,
    /// The paths in ReadOnlyPaths=, ReadWritePaths= and the like that must exist in the sandbox.
    pub required_paths: Vec<PathSetting>,
    /// BindPaths= and BindReadOnlyPaths=, each as the destination followed by the source.
    pub binds: Vec<(Text, Text)>,
    /// The paths that an empty or inaccessible directory covers, through InaccessiblePaths=,
    /// TemporaryFileSystem=, ProtectHome= or PrivateTmp=.
    pub hidden: Vec<PathSetting>,
    /// ExecPaths=.
    pub exec_paths: Vec<Text>,
    /// NoExecPaths=.
    pub no_exec_paths: Vec<Text>,
}

/// How many units a slice lets run at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Concurrency {
    /// ConcurrencyHardMax=, beyond which a start fails. `None` means no limit.
    pub hard_max: Option<u32>,
    /// ConcurrencySoftMax=, beyond which a start waits. `None` means no limit.
    pub soft_max: Option<u32>,
    /// SliceOf: the units that are directly in the slice.
    pub members: Vec<UnitId>,
}

/// The sandbox, user and environment in which a unit's commands run, and the limits on the unit's
/// jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    /// The service's view of the file system.
    pub sandbox: Sandbox,
    /// The paths that systemd opens on the host for each command, such as those of LoadCredential=,
    /// NetworkNamespacePath= and TTYPath=.
    pub opened_paths: Vec<PathSetting>,
    /// Which of `StandardInput`, `StandardOutput` and `StandardError` are set to a file. systemd
    /// does not publish the paths, so only the unit files have them.
    pub redirected_streams: Vec<Text>,
    /// The AppArmor, SELinux and SMACK labels that must exist, each as `Key=value`.
    pub security_labels: Vec<Text>,
    /// ExecStartPost=.
    pub exec_start_post: Vec<Exec>,
    /// The commands that run as root whatever User= says, through a `+` or `!` prefix or
    /// PermissionsStartOnly=.
    pub elevated: Vec<Exec>,
    /// The commands that run outside the sandbox, through a `+` prefix or PermissionsStartOnly=.
    pub unconfined: Vec<Exec>,
    /// ExecSearchPath=.
    pub exec_search_path: Vec<Text>,
    /// The directories in the PATH that the commands get.
    pub environment_path: Fact<Vec<Text>>,
    /// Whether the commands get LD_LIBRARY_PATH, and so may find libraries that the host lacks.
    pub has_library_path: bool,
    /// The arguments of ExecStart= that begin with a variable and are paths, such as
    /// `${HOME}/bin/run`, each with its expansion.
    pub expanded_paths: Vec<(Text, Text)>,
    /// The user that the commands run as. It is `None` for a user who may read and enter anything,
    /// such as root, and for an account that is not known.
    pub user: Option<Credentials>,
    /// The user's home directory, if the service has `WorkingDirectory=~`.
    pub working_home: Option<Text>,
    /// Whether the service has PAMName=.
    pub uses_pam: bool,
    /// A socket's Accept=, with which it starts an instance of a service for each connection.
    pub accept: bool,
    /// The shorter of JobTimeoutSec= and JobRunningTimeoutSec=, or `None` if neither is set.
    pub job_timeout: Option<Duration>,
    /// JobTimeoutAction=, or `None` if it is `none`.
    pub job_timeout_action: Option<Text>,
    /// Slice=.
    pub slice: Option<UnitId>,
    /// A slice's limits on concurrency, if this version of systemd has such limits.
    pub concurrency: Option<Concurrency>,
}

impl Setup {
    /// Returns whether the command runs as root whatever User= says.
    pub fn is_elevated(&self, exec: &Exec) -> bool {
        self.elevated.iter().any(|elevated| elevated.args == exec.args)
    }

    /// Returns whether the command runs outside the sandbox.
    pub fn is_unconfined(&self, exec: &Exec) -> bool {
        self.unconfined.iter().any(|unconfined| unconfined.args == exec.args)
    }
}
