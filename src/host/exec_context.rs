//! How a process was started, as far as `/proc` still shows it. This is what it takes to start the
//! same program again, as `unitscope promote` does when it turns a running daemon into a service.

use super::CommandLine;
use crate::text::Text;

/// Resource limits, each as a directive such as `LimitNOFILE` and a value from [`limit_value`].
pub type ResourceLimits = Vec<(Text, Text)>;

/// Formats a resource limit in the syntax of a unit file: `SOFT:HARD`, or one value if both are
/// equal.
pub fn limit_value(soft: u64, hard: u64) -> Text {
    if soft == hard {
        format_limit(soft).into()
    } else {
        format!("{}:{}", format_limit(soft), format_limit(hard)).into()
    }
}

fn format_limit(limit: u64) -> String {
    if limit == u64::MAX { "infinity".to_owned() } else { limit.to_string() }
}

/// The command, identity, limits and surroundings of a running process. CapBnd, CapAmb and
/// NoNewPrivs are lines of `/proc/PID/status`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExecContext {
    /// The whole command line, which is present only if `Process::command` had to be truncated.
    pub whole_command: Option<CommandLine>,
    /// The absolute path by which the executable or script was started. Unlike `/proc/PID/exe`,
    /// the path keeps its symbolic links.
    pub start_path: Option<Text>,
    /// How many of the first arguments the kernel took from a script's `#!` line.
    pub interpreter_word_count: u32,
    /// The directory in which the process was started, from PWD. It is present only if the process
    /// has left that directory, and some argument names a file that exists only there.
    pub start_directory: Option<Text>,
    /// A file that holds the PID. It is looked for only if the process has put itself in the
    /// background.
    pub pid_file: Option<Text>,
    /// The regular files that standard output and standard error go to.
    pub outputs: Vec<StreamFile>,
    /// The effective UID.
    pub uid: u32,
    /// The effective GID.
    pub gid: u32,
    /// Whether the real and effective IDs differ, as they do under a setuid or setgid program.
    pub is_setid: bool,
    /// The real UID and GID at the moment when the program was executed, from `/proc/PID/auxv`.
    pub ids_at_exec: Option<(u32, u32)>,
    /// Whether the kernel has closed the files under `/proc/PID` to the process's own user, as it
    /// does when a process changes its IDs.
    pub is_undumpable: bool,
    /// The process's supplementary groups.
    pub groups: Vec<u32>,
    /// The groups that `/etc/group` gives the process's user.
    pub account_groups: Vec<u32>,
    /// The lowest port that the program could bind if it were started again.
    pub lowest_bindable_port: u16,
    /// The bits of CapBnd, or `None` if the set is the same as PID 1's.
    pub bounding_set: Option<u64>,
    /// The bits of CapAmb.
    pub ambient_set: u64,
    /// Whether NoNewPrivs is set for the process, and not for PID 1 as well.
    pub no_new_privileges: bool,
    /// The umask, which old kernels do not show.
    pub umask: Option<u32>,
    /// The nice value, from `/proc/PID/stat`.
    pub nice: i32,
    /// `/proc/PID/oom_score_adj`.
    pub oom_score_adjust: i32,
    /// Whether the process was forked and has executed no program since (PF_FORKNOEXEC), like a
    /// daemon that puts itself in the background.
    pub is_fork_without_exec: bool,
    /// The resource limits, from `/proc/PID/limits`.
    pub limits: ResourceLimits,
    /// The names in `/proc/PID/environ`. The values are secrets, and are not kept.
    pub environment_names: Vec<Text>,
    /// The variables that tell a program where to find code, such as PYTHONPATH. Each entry is a
    /// variable's name with one of its paths. They are not saved in a snapshot.
    pub search_paths: Vec<(Text, Text)>,
    /// The root directory, if the process is in a chroot.
    pub root_directory: Option<Text>,
    /// The restrictions on the process itself, in words. Those that other code has to recognise are
    /// the constants of `ExecContext`.
    pub confinement: Vec<Text>,
}

/// A regular file that is open as standard input, standard output or standard error.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamFile {
    /// The descriptor: 0, 1 or 2.
    pub fd: u32,
    /// The file's path.
    pub path: Text,
    /// Whether only root can write to the directories above the file, so that no other user could
    /// put a link in its place.
    pub has_root_only_path: bool,
    /// Whether the process's user owns the file.
    pub is_owned_by_user: bool,
}

impl ExecContext {
    /// The entry of `confinement` for NoNewPrivs.
    pub const NO_NEW_PRIVILEGES: &str = "no new privileges";
    /// The entry of `confinement` for a reduced capability bounding set.
    pub const REDUCED_CAPABILITIES: &str = "a reduced capability set";
    /// The entry of `confinement` for ambient capabilities.
    pub const AMBIENT_CAPABILITIES: &str = "ambient capabilities";
    /// The entry of `confinement` for a mount namespace other than the host's.
    pub const MOUNT_NAMESPACE: &str = "its own mount namespace";
    /// The entry of `confinement` for a private `/tmp`, where the other mounts are the host's.
    pub const PRIVATE_TMP: &str = "a /tmp of its own";
    /// The entry of `confinement` for a PID namespace other than the host's.
    pub const PID_NAMESPACE: &str = "its own PID namespace";
    /// The entry of `confinement` for a user namespace other than the host's.
    pub const USER_NAMESPACE: &str = "its own user namespace";

    /// Returns whether a user other than root started the process, and a setuid or setgid program
    /// gave it other IDs.
    pub fn has_setid_rights(&self) -> bool {
        match self.ids_at_exec {
            Some((uid, gid)) => uid != 0 && (uid != self.uid || gid != self.gid),
            // Without the IDs from the time of the exec, the present IDs are the only evidence.
            None => self.is_setid,
        }
    }

    /// Returns the groups that the process lacks, and that systemd would give a service of its
    /// user. systemd adds no groups if the user or the group is root.
    pub fn missing_groups(&self) -> Vec<u32> {
        if self.uid == 0 || self.gid == 0 {
            return Vec::new();
        }
        let account_groups = self.account_groups.iter().copied();
        account_groups.filter(|gid| *gid != self.gid && !self.groups.contains(gid)).collect()
    }

    /// Returns whether the process has a PID namespace or a user namespace of its own.
    pub fn is_in_container(&self) -> bool {
        let mut restrictions = self.confinement.iter().map(Text::as_str);
        restrictions
            .any(|restriction| matches!(restriction, Self::PID_NAMESPACE | Self::USER_NAMESPACE))
    }
}
