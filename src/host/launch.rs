//! What it would take to start a process again.

use super::CommandLine;
use crate::text::Text;

/// Each as the directive that sets it, and its value: `SOFT:HARD`, or one number for both.
pub type ResourceLimits = Vec<(Text, Text)>;

pub fn limit_value(soft: u64, hard: u64) -> Text {
    let word = |number| match number {
        u64::MAX => "infinity".to_owned(),
        _ => number.to_string(),
    };
    if soft == hard { word(soft).into() } else { format!("{}:{}", word(soft), word(hard)).into() }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// Present only when `Process::command` is cut.
    pub whole_command: Option<CommandLine>,
    /// The path to its executable or script, with the links that it was started through.
    pub started_by: Option<Text>,
    /// How many of its first arguments the kernel took from a script's first line.
    pub interpreter_words: u32,
    /// Where it was started, if it has left that directory and an argument only makes sense there.
    pub started_in: Option<Text>,
    /// A file that holds its PID. Only looked for if it has put itself in the background.
    pub pid_file: Option<Text>,
    pub outputs: Vec<OutputFile>,
    pub uid: u32,
    pub gid: u32,
    /// Its real and effective IDs differ, as under a setuid program.
    pub is_setid: bool,
    /// The real user and group at the moment when its program started. The kernel notes them in the auxiliary vector.
    pub first_ids: Option<(u32, u32)>,
    /// The kernel has closed its files in /proc to its user, as it does when a process changes its IDs.
    pub is_undumpable: bool,
    pub groups: Vec<u32>,
    /// Those that /etc/group gives its user.
    pub account_groups: Vec<u32>,
    /// The lowest port that its program could bind if it were started anew.
    pub lowest_port: u16,
    /// Present if it is smaller than PID 1's.
    pub bounding_set: Option<u64>,
    pub ambient_set: u64,
    pub no_new_privileges: bool,
    pub umask: Option<u32>,
    pub nice: i32,
    pub oom_score_adjust: i32,
    /// It was forked and has run no program since, as a daemon that puts itself in the background.
    pub forked_itself: bool,
    pub limits: ResourceLimits,
    pub environment_names: Vec<Text>,
    /// Each variable that tells a program where to find code, with one of the places that it names. A snapshot has none.
    pub search_paths: Vec<(Text, Text)>,
    /// Present after a chroot.
    pub root_directory: Option<Text>,
    /// Restrictions on the process itself, in words.
    pub confinement: Vec<Text>,
}

/// A regular file that standard output or standard error is written to.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputFile {
    pub fd: u32,
    pub path: Text,
    /// Only root could put a link in its place.
    pub is_in_roots_directory: bool,
    /// The process's user owns it.
    pub is_own: bool,
}

impl Launch {
    pub const NO_NEW_PRIVILEGES: &str = "no new privileges";
    pub const BOUNDED: &str = "a reduced capability set";
    pub const AMBIENT: &str = "ambient capabilities";
    pub const OWN_MOUNTS: &str = "its own mount namespace";
    /// The process has a private /tmp, and its mounts are otherwise those of the host.
    pub const PRIVATE_TMP: &str = "a /tmp of its own";
    pub const OWN_PIDS: &str = "its own PID namespace";
    pub const OWN_USERS: &str = "its own user namespace";

    /// Whether a user other than root started the process, and a setuid or setgid program gave it other IDs.
    pub fn has_borrowed_rights(&self) -> bool {
        match self.first_ids {
            Some((uid, gid)) => uid != 0 && (uid, gid) != (self.uid, self.gid),
            None => self.is_setid,
        }
    }

    /// The groups that systemd would add for its user. It adds none if the user or the group is root.
    pub fn missing_groups(&self) -> Vec<u32> {
        let is_missing = |gid: &u32| {
            self.uid != 0 && self.gid != 0 && *gid != self.gid && !self.groups.contains(gid)
        };
        self.account_groups.iter().copied().filter(is_missing).collect()
    }

    pub fn is_in_a_container(&self) -> bool {
        self.confinement
            .iter()
            .any(|kind| [Self::OWN_PIDS, Self::OWN_USERS].contains(&kind.keyword()))
    }
}
