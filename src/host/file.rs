//! What is known about a path on disk, and which users may read or execute it.

use std::path::Path;

use crate::text::Text;

/// The directories in which systemd looks for a program that is given without a path, unless
/// ExecSearchPath= is set.
pub const DEFAULT_SEARCH_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// The mode bits that let the group or others write.
const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY_BIT: u32 = 0o1000;

/// The file or directory that a path leads to once its symbolic links are followed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileInfo {
    /// Whether the path leads to a directory.
    pub is_directory: bool,
    /// Whether the path leads to a regular file with an execute bit.
    pub is_executable: bool,
    /// The program in the `#!` line of an executable script.
    pub interpreter: Option<Text>,
    /// The program that `env` would look up, if the interpreter is `env`.
    pub program_behind_env: Option<Text>,
    /// Whether the file has an execute bit, but is empty or is text without `#!`. A shell would run
    /// such a file, whereas execve(2) refuses it.
    pub is_script_without_shebang: bool,
    /// The canonical path, or `None` if that is the path that was asked for.
    pub real_path: Option<Text>,
    /// The directories that hold the symbolic links on the way to `real_path`.
    pub link_directories: Vec<Text>,
    /// The number of a character device, in the form in which `/proc/PID/stat` gives a terminal.
    pub device: Option<u32>,
    /// The owner, mode and ACL, or `None` in a snapshot that did not record them.
    pub permissions: Option<Permissions>,
}

/// Returns the key in `Host::files` for `path` as a process sees it after a chroot to `root`. The
/// two parts are joined by a NUL, which no path can hold.
pub fn chroot_file_key(root: &Text, path: &Text) -> Text {
    [root.bytes(), path.bytes()].join(&0).as_slice().into()
}

/// What decides who may use a file or directory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    /// The owner's UID.
    pub owner: u32,
    /// The GID of the file's group.
    pub group: u32,
    /// The mode bits. If the file has an ACL, the group's bits are the ACL's mask.
    pub mode: u32,
    /// The users in the ACL, each as a UID with its `rwx` bits.
    pub acl_users: Vec<(u32, u32)>,
    /// The groups in the ACL, the file's own included, each as a GID with its `rwx` bits.
    pub acl_groups: Vec<(u32, u32)>,
    /// Whether the file system is mounted `ro`.
    pub is_on_read_only_mount: bool,
    /// Whether the file system is mounted `noexec`.
    pub is_on_noexec_mount: bool,
    /// Whether the file system has next to no free space or inodes.
    pub is_on_full_mount: bool,
}

/// The user and groups with which a command would run.
#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    /// The user's name, for messages.
    pub name: Text,
    /// The user's ID.
    pub uid: u32,
    /// The IDs of the primary and supplementary groups.
    pub groups: Vec<u32>,
    /// Whether `groups` is complete. It is not if a directory service or PAM may add a group.
    pub has_every_group: bool,
}

/// A kind of access to a file. Each value is the matching bit of `rwx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// The right to read a file.
    Read = 4,
    /// The right to execute a file, or to enter a directory.
    Execute = 1,
}

impl Permissions {
    /// Returns whether root owns the file or directory, and nobody else can write to it.
    pub fn is_writable_only_by_root(&self) -> bool {
        self.owner == 0 && self.mode & WRITABLE_BY_OTHERS == 0
    }

    /// Returns whether root is the owner and the sticky bit is set. In such a directory, no other
    /// user can replace an entry that is root's. On a file the bit means nothing.
    pub fn is_root_owned_and_sticky(&self) -> bool {
        self.owner == 0 && self.mode & STICKY_BIT != 0
    }

    /// Returns whether the user has the right, by the access check that acl(5) describes.
    pub fn allows(&self, user: &Credentials, right: Right) -> bool {
        let has_right = |rwx: u32| rwx & right as u32 != 0;
        // The first class that matches decides: the owner, a user in the ACL, the groups, or the
        // others.
        if user.uid == self.owner {
            return has_right(self.mode >> 6);
        }

        // The group's bits are the ACL's mask, or without an ACL, the rights of the owning group.
        let mask = self.mode >> 3;
        if let Some((_, rwx)) = self.acl_users.iter().find(|(uid, _)| *uid == user.uid) {
            return has_right(rwx & mask);
        }

        let owning_group = [(self.group, mask)];
        let groups = if self.acl_groups.is_empty() { &owning_group[..] } else { &self.acl_groups };
        let mut matching = groups.iter().filter(|(gid, _)| user.groups.contains(gid)).peekable();
        if matching.peek().is_some() {
            return matching.any(|(_, rwx)| has_right(rwx & mask));
        }
        has_right(self.mode)
    }
}

/// Returns the rest of a path that begins with /run, or with its other name /var/run.
pub fn below_run(path: &Text) -> Option<&Path> {
    ["/run", "/var/run"].iter().find_map(|run| path.path().strip_prefix(run).ok())
}
