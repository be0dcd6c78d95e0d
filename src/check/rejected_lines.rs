//! The lines of a unit's files that systemd itself complained about in the journal when it loaded
//! them.

use crate::host::{JournalEntry, UnitFiles, UnitId, is_transient_file};
use crate::query::Inquiry;
use crate::text::Text;

/// A line of a unit file that systemd has complained about.
pub(super) struct RejectedLine<'h> {
    pub path: &'h Text,
    pub line: u32,
    /// The key that the line sets, or an empty string if it has none.
    pub key: &'h str,
    /// systemd's words, without the line's value.
    pub complaint: &'h str,
}

impl<'h> RejectedLine<'h> {
    /// Returns the rejected lines of the unit's files, sorted by path and line. Of several
    /// complaints about a line, one that says that the line is ignored is kept.
    pub fn find_all(inquiry: &Inquiry<'h>, unit: &UnitId, files: &UnitFiles) -> Vec<Self> {
        let mut lines: Vec<Self> = inquiry
            .manager_warnings(unit.manager)
            .iter()
            .filter(|entry| is_about_unit_file(entry, unit, files))
            .filter_map(Self::from_entry)
            // systemd writes a transient unit's file itself, so the operator cannot correct it.
            .filter(|rejected| !is_transient_file(rejected.path))
            .collect();
        lines.sort_by_key(|rejected| (rejected.path, rejected.line, !rejected.is_ignored()));
        lines.dedup_by_key(|rejected| (rejected.path, rejected.line));
        lines
    }

    /// Returns whether systemd says that it ignores the line. Its other complaints are about lines
    /// that still apply.
    pub fn is_ignored(&self) -> bool {
        // "gnor" matches both "Ignoring" and "ignoring". A complaint that ignores an unknown escape
        // sequence leaves the rest of the line in force.
        // systemd drops a stream's relative path without saying so.
        (self.complaint.contains("gnor") && !self.complaint.contains("escape sequence"))
            || (self.key.starts_with("Standard") && self.complaint.contains("not absolute"))
    }

    /// Returns the line's place as `PATH:LINE`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.path, self.line)
    }

    /// Parses a complaint of the form `PATH:LINE: TEXT`. The field `CONFIG_KEY` is not systemd's:
    /// unitscope adds it when it reads the journal, if the complaint still holds.
    fn from_entry(entry: &'h JournalEntry) -> Option<Self> {
        Some(Self {
            path: entry.values("CONFIG_FILE").next()?,
            line: entry.field("CONFIG_LINE")?.parse().ok()?,
            key: entry.field("CONFIG_KEY")?,
            complaint: entry.text().split_once(": ")?.1,
        })
    }
}

/// Returns whether the entry is about a line of this unit. The path decides only if the entry names
/// no unit, because a template's line can be wrong for just one instance.
fn is_about_unit_file(entry: &JournalEntry, unit: &UnitId, files: &UnitFiles) -> bool {
    entry.values("CONFIG_FILE").any(|path| {
        entry.is_about(unit)
            || (files.files.iter().any(|file| file.path == *path)
                && entry.subjects().next().is_none())
    })
}
