//! What a unit's files on disk say. Values other than paths are left out, since they can be secrets.

use super::PathSetting;
use crate::text::Text;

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
    pub has_setup: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IgnoredLine {
    pub line: u32,
    pub flaw: Flaw,
    /// The key as it was typed, and as systemd spells it.
    pub typed: Text,
    pub key: Text,
    pub section: Text,
    pub right_section: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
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
