//! What a unit's files on disk say. Values other than paths are left out, since they can be secrets.

use super::{PathSetting, ReadError};
use crate::text::{Text, contains};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitFiles {
    /// The unit file, then its drop-ins, in the order that systemd reads them.
    pub files: Vec<UnitFile>,
    /// New files that systemd has not loaded yet.
    pub unloaded: Vec<Text>,
    pub needs_reload: bool,
    /// A file or drop-in directory of this unit changed after the last load, where that can be told.
    pub changed_since_load: Option<bool>,
    /// What systemd has loaded for each ignored key.
    pub in_force: Vec<(Text, Text)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitFile {
    pub path: Text,
    pub unreadable: Option<Text>,
    pub ignored: Vec<IgnoredLine>,
    /// The last line that validly sets KillMode.
    pub kill_mode_line: Option<u32>,
    /// The last line that sets ExecStart.
    pub exec_start_line: Option<u32>,
    /// The standard streams that it sends to or takes from a file, with any specifiers as they were typed.
    pub redirections: Vec<PathSetting>,
    /// It has a line that may show in the unit's `Setup`.
    pub has_setup: Option<bool>,
    /// It has a line that makes a reload do something.
    pub has_reload: Option<bool>,
    /// Its [Install] section names something that would pull it in.
    pub is_installable: bool,
    /// The names in its Wants=, Requires=, BindsTo= and Upholds= lines, as they were typed.
    pub pulls_in: Vec<Text>,
}

/// One of those files line by line, for the screen. The values that may be secrets are hidden.
#[derive(Clone, Debug, PartialEq)]
pub struct FileText {
    pub path: Text,
    pub lines: Result<Vec<Text>, ReadError>,
}

impl UnitFiles {
    pub fn is_transient(&self) -> bool {
        self.files.first().is_some_and(|file| is_transient(&file.path))
    }

    pub fn is_packaged(&self) -> bool {
        self.files.first().is_some_and(|file| is_packaged(&file.path))
    }

    pub fn is_installable(&self) -> bool {
        self.files.iter().any(|file| file.is_installable)
    }
}

/// systemd writes these itself, whenever such a unit is made, and cannot always read them back.
pub fn is_transient(path: &Text) -> bool {
    path.path().parent().is_some_and(|parent| parent.ends_with("systemd/transient"))
}

/// A package's unit files are written for many versions of systemd, and are not the operator's to mend.
pub fn is_packaged(path: &Text) -> bool {
    ["/usr/lib/", "/lib/"].iter().any(|root| path.bytes().starts_with(root.as_bytes()))
}

/// Generators write their files under /run again at each boot.
pub fn outlasts_a_reboot(path: &Text) -> bool {
    let is_cleared =
        ["/run", "/var/run", "/tmp", "/dev/shm"].iter().any(|root| path.path().starts_with(root));
    !is_cleared || contains(path.bytes(), b"/systemd/generator")
}

#[derive(Clone, Debug, PartialEq)]
pub struct IgnoredLine {
    pub line: u32,
    pub flaw: LineFlaw,
    /// The key as it was typed, and as systemd spells it.
    pub typed: Text,
    pub key: Text,
    pub section: Text,
    pub right_section: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineFlaw {
    WrongSection,
    NoSection,
    Spelling,
    NoEqualsSign,
    BadValue,
    /// No systemd that unitscope knows takes this key.
    UnknownKey,
    /// A section header that makes systemd give up on the rest of the file.
    BadHeader,
    NotUtf8,
    Utf16,
    Binary,
}
