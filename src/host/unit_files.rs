//! What a unit's files on disk say, which can differ from what systemd has loaded.
//!
//! The values of settings can be secrets, so only paths and the names of units are kept from the
//! files. Line numbers count from 1.

use super::{PathSetting, ReadError};
use crate::text::{Text, contains};

/// The unit file and drop-ins of one unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitFiles {
    /// FragmentPath and then DropInPaths, in the order in which systemd reads them.
    pub files: Vec<UnitFile>,
    /// The paths of new files that systemd has not loaded yet.
    pub unloaded: Vec<Text>,
    /// Whether NeedDaemonReload is set, or there are unloaded files.
    pub needs_reload: bool,
    /// Whether a file or drop-in directory of this very unit changed after systemd last loaded its
    /// units. `None` means that it cannot be told.
    pub changed_since_load: Option<bool>,
    /// The keys of the ignored lines, each with the value that systemd has in force instead.
    pub values_in_force: Vec<(Text, Text)>,
}

impl UnitFiles {
    /// Returns whether the unit was made at run time, as by `systemd-run`.
    pub fn is_transient(&self) -> bool {
        self.files.first().is_some_and(|file| is_transient_file(&file.path))
    }

    /// Returns whether the unit file, not counting its drop-ins, comes from a package.
    pub fn is_packaged(&self) -> bool {
        self.files.first().is_some_and(|file| is_packaged_file(&file.path))
    }

    /// Returns whether a package vouches for the unit's daemon and its reload, because the unit
    /// comes from a package and no local drop-in replaces either command.
    pub fn has_packaged_commands(&self) -> bool {
        let mut local = self.files.iter().filter(|file| !is_packaged_file(&file.path));
        self.is_packaged()
            && local.all(|file| file.exec_start_line.is_none() && file.has_reload != Some(true))
    }

    /// Returns whether `systemctl enable` would make something pull the unit in.
    pub fn is_installable(&self) -> bool {
        self.files.iter().any(|file| file.is_installable)
    }
}

/// What unitscope found in one unit file or drop-in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitFile {
    /// The file's path.
    pub path: Text,
    /// The reason why the file could not be read, if it could not.
    pub unreadable: Option<Text>,
    /// The lines that systemd ignores.
    pub ignored: Vec<IgnoredLine>,
    /// The number of the last line that validly sets KillMode=.
    pub kill_mode_line: Option<u32>,
    /// The number of the last line that sets ExecStart=.
    pub exec_start_line: Option<u32>,
    /// The standard streams that go to or come from a file. Specifiers are not expanded.
    pub redirections: Vec<PathSetting>,
    /// Whether the file has a line about the sandbox or environment of the unit's commands, so that
    /// those properties are worth reading. `None` means that a snapshot from an older release did
    /// not record this.
    pub has_setup: Option<bool>,
    /// Whether the file has a line, such as ExecReload=, that makes a reload do something. `None`
    /// means that a snapshot from an older release did not record this.
    pub has_reload: Option<bool>,
    /// Whether the file's `[Install]` section names something that would pull the unit in.
    pub is_installable: bool,
    /// The names in the file's Wants=, Requires=, BindsTo= and Upholds= lines, as they were typed.
    pub pulls_in: Vec<Text>,
}

/// The text of a unit file or drop-in, for the screen.
#[derive(Clone, Debug, PartialEq)]
pub struct FileText {
    /// The file's path.
    pub path: Text,
    /// The lines, in which every value that may be a secret is hidden.
    pub lines: Result<Vec<Text>, ReadError>,
}

/// A line of a unit file that has no effect.
#[derive(Clone, Debug, PartialEq)]
pub struct IgnoredLine {
    /// The line's number.
    pub line: u32,
    /// Why systemd ignores the line.
    pub flaw: LineFlaw,
    /// The key as it was typed.
    pub typed_key: Text,
    /// The key as systemd spells it.
    pub key: Text,
    /// The section that the line is in.
    pub section: Text,
    /// The section that the key belongs in.
    pub right_section: Text,
}

/// Why systemd ignores a line of a unit file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineFlaw {
    /// The key belongs in another section.
    WrongSection,
    /// The line comes before the first section header.
    NoSection,
    /// The key is a misspelling of a known key.
    Spelling,
    /// The line has no `=`.
    NoEqualsSign,
    /// The key does not take this value.
    BadValue,
    /// No version of systemd that unitscope knows takes this key.
    UnknownKey,
    /// The line is a malformed section header, which makes systemd give up on the rest of the file.
    BadHeader,
    /// The line is not valid UTF-8.
    NotUtf8,
    /// The whole file is in UTF-16.
    Utf16,
    /// The file is not text.
    Binary,
}

/// Returns whether the path is that of a transient unit's file or drop-in. systemd writes such a
/// file itself whenever the unit is made or changed, and cannot always read it back.
pub fn is_transient_file(path: &Text) -> bool {
    path.path().ancestors().any(|directory| directory.ends_with("systemd/transient"))
}

/// Returns whether the path is where packages put unit files. Such files are written for many
/// versions of systemd, and are not the operator's to mend.
pub fn is_packaged_file(path: &Text) -> bool {
    ["/usr/lib/", "/lib/"].iter().any(|directory| path.bytes().starts_with(directory.as_bytes()))
}

/// Returns whether a file at this path will be there after a reboot. The output of generators
/// counts although it is under `/run`, because they write it again at each boot.
pub fn outlasts_reboot(path: &Text) -> bool {
    const CLEARED_AT_BOOT: [&str; 4] = ["/run", "/var/run", "/tmp", "/dev/shm"];
    let is_cleared = CLEARED_AT_BOOT.iter().any(|directory| path.path().starts_with(directory));
    !is_cleared || contains(path.bytes(), b"/systemd/generator")
}
