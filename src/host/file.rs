//! What is known about a path, and who may use it.

use crate::text::Text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileInfo {
    pub is_directory: bool,
    pub is_executable: bool,
    /// From a script's first line.
    pub interpreter: Option<Text>,
    /// The program that it names, if that interpreter is `env`.
    pub behind_env: Option<Text>,
    /// It is executable, and is empty or text without `#!`. Only a shell would run it.
    pub is_plain_text: bool,
    /// Where its symbolic links lead, if it has any.
    pub real_path: Option<Text>,
    /// The directories that hold the links on the way to `real_path`.
    pub link_directories: Vec<Text>,
    /// A terminal's device number, as `Stat::terminal` has it.
    pub device: Option<u32>,
    pub permissions: Option<Permissions>,
}

/// The key in `Host::files` of a path as it is seen after a chroot.
pub fn path_inside(root: &Text, path: &Text) -> Text {
    [root.bytes(), path.bytes()].join(&0).as_slice().into()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    pub owner: u32,
    pub group: u32,
    pub mode: u32,
    /// From its ACL: each user with their bits, and each group, its own included. The mode's group bits are the mask.
    pub acl_users: Vec<(u32, u32)>,
    pub acl_groups: Vec<(u32, u32)>,
    pub is_on_read_only_mount: bool,
    pub is_on_noexec_mount: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub name: Text,
    pub uid: u32,
    pub groups: Vec<u32>,
    /// False if a directory service may add some.
    pub has_every_group: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read = 4,
    /// For a directory, to enter it.
    Execute = 1,
}

impl Permissions {
    /// Whether only root can write to the file or directory.
    pub fn is_roots_alone(&self) -> bool {
        self.owner == 0 && self.mode & 0o022 == 0
    }

    /// In a directory with this bit, nobody but root can replace what is root's. On a file the bit means nothing.
    pub fn is_roots_and_sticky(&self) -> bool {
        self.owner == 0 && self.mode & 0o1000 != 0
    }

    /// As acl(5) describes the check.
    pub fn grant(&self, user: &Credentials, right: Right) -> bool {
        let allows = |bits: u32| bits & right as u32 != 0;
        let mask = self.mode >> 3;
        if user.uid == self.owner {
            return allows(self.mode >> 6);
        }
        if let Some((_, bits)) = self.acl_users.iter().find(|(uid, _)| *uid == user.uid) {
            return allows(bits & mask);
        }
        let own = [(self.group, mask)];
        let groups = if self.acl_groups.is_empty() { &own[..] } else { &self.acl_groups };
        let mut matching = groups.iter().filter(|(gid, _)| user.groups.contains(gid)).peekable();
        match matching.peek() {
            Some(_) => matching.any(|(_, bits)| allows(bits & mask)),
            None => allows(self.mode),
        }
    }
}
