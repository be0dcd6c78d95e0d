//! Checks systemd's complaints about lines of unit files against the files on disk.
//!
//! systemd logs each line that it rejects by its file and its number. Only the file tells whether
//! that complaint still holds, and which key the line sets.

use std::io;

use rustc_hash::FxHashMap;

use crate::collect::blocking::read_each;
use crate::collect::files::host_paths::{changed_at, on_host, read_regular, with_rights_of};
use crate::collect::unit::lines::logical_lines;
use crate::host::{JournalEntry, Manager};
use crate::text::Text;

const SIZE_LIMIT: u64 = 1 << 20;

/// A unit file that systemd has complained about.
struct RejectedFile {
    /// The file's ctime, in microseconds since the epoch.
    changed_at: u64,
    /// The first line and the key of each setting, in order. The key is empty if there is none.
    settings: Vec<(u32, Text)>,
}

/// Keeps only the entries of `manager`, and drops each outdated complaint about a file. A complaint
/// is outdated if it was logged before the last reload (`loaded_at`) or before the file's last
/// change. A complaint about a file that cannot be read is dropped too.
///
/// A remaining complaint about a file gets the field `CONFIG_KEY`, and its `CONFIG_LINE` becomes
/// the line on which a continued setting begins.
pub fn keep_current_complaints(
    manager: Manager,
    loaded_at: Option<u64>,
    entries: &mut Vec<JournalEntry>,
) {
    entries.retain(|entry| {
        entry.manager() == Some(manager)
            && (config_file(entry).is_none() || loaded_at.is_none_or(|at| entry.at >= at))
    });

    let mut paths: Vec<Text> = entries.iter().filter_map(config_file).cloned().collect();
    paths.sort_unstable();
    paths.dedup();
    let files: FxHashMap<Text, RejectedFile> =
        read_each("rejected file", paths, move |path| read_rejected_file(manager, path))
            .into_iter()
            .filter_map(|(path, outcome)| match outcome {
                Some(Ok(Some(file))) => Some((path, file)),
                _ => None,
            })
            .collect();

    entries.retain_mut(|entry| {
        let Some(path) = config_file(entry) else {
            return true;
        };
        let Some((first_line, key)) =
            files.get(path).and_then(|file| rejected_setting(file, entry))
        else {
            return false;
        };
        entry.fields.retain(|(name, _)| name.as_str() != "CONFIG_LINE");
        entry.fields.push(("CONFIG_LINE".into(), first_line.to_string().into()));
        entry.fields.push(("CONFIG_KEY".into(), key.clone()));
        true
    });
}

fn config_file(entry: &JournalEntry) -> Option<&Text> {
    entry.values("CONFIG_FILE").next()
}

/// Reads a file's settings. Returns `None` if the file's time cannot be represented.
fn read_rejected_file(manager: Manager, path: &Text) -> io::Result<Option<RejectedFile>> {
    let path = on_host(path.path());
    with_rights_of(manager.uid(), || {
        let lines = logical_lines(&read_regular(&path, SIZE_LIMIT)?.bytes);
        let settings =
            lines.iter().map(|line| (line.number, line.key().unwrap_or_default())).collect();
        let changed_at = changed_at(&std::fs::metadata(&path)?);
        Ok(changed_at.map(|changed_at| RejectedFile { changed_at, settings }))
    })
}

/// Returns the setting that a complaint is about, or `None` if the file has changed since.
fn rejected_setting<'a>(
    file: &'a RejectedFile,
    complaint: &JournalEntry,
) -> Option<&'a (u32, Text)> {
    if file.changed_at > complaint.at {
        return None;
    }
    let line: u32 = complaint.field("CONFIG_LINE")?.parse().ok()?;
    file.settings.iter().rfind(|(first_line, _)| *first_line <= line)
}
