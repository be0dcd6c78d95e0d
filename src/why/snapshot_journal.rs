//! Reduces what has been read from the journal to the one excerpt that a snapshot keeps.
//!
//! A *snapshot* is the state of a host, saved to a file, and an *excerpt* is the result of one read
//! of the journal. A snapshot is passed around, and a log line can hold a secret. So by default an
//! entry keeps its message only if unitscope's own analysis reads the words of that message.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::manager_message::ManagerMessage;
use super::{logged_commands, oom_kills};
use crate::host::{JournalEntry, JournalExcerpt};
use crate::store::own_entry;

/// Merges the other excerpts into the excerpt of recent events, without duplicates. With
/// `keeps_log_text`, every entry keeps its message.
pub fn merge<'e>(
    recent: &JournalExcerpt,
    others: impl Iterator<Item = &'e JournalExcerpt>,
    keeps_log_text: bool,
) -> JournalExcerpt {
    let mut entries: Vec<JournalEntry> =
        others.flat_map(|excerpt| excerpt.entries.clone()).chain(recent.entries.clone()).collect();
    // Two reads can return the same entry. The copy with more fields sorts first and is kept,
    // because the collector adds fields such as `CONFIG_KEY` to one copy only.
    entries.sort_by_key(|entry| (entry.at, entry.pid, Reverse(entry.fields.len())));
    entries.dedup_by(|a, b| (a.at, a.pid, &a.message) == (b.at, b.pid, &b.message));

    if !keeps_log_text {
        for entry in entries.iter_mut().filter(|entry| !is_message_needed(entry)) {
            entry.message = None;
            // sudo's own command line repeats the command that its message named.
            if logged_commands::claims_to_be_sudo(entry) {
                entry.command = None;
            }
        }
    }
    drop_repeated_empty_lines(&mut entries);
    JournalExcerpt { entries, ..recent.clone() }
}

/// Returns whether an analysis would learn less from the entry without its message. `CONFIG_KEY`
/// marks systemd's complaint about a line of a unit file.
fn is_message_needed(entry: &JournalEntry) -> bool {
    let without_message = JournalEntry { message: None, ..entry.clone() };
    ManagerMessage::parse(entry) != ManagerMessage::parse(&without_message)
        || entry.field("CONFIG_KEY").is_some()
        || own_entry::is_trusted(entry)
        || oom_kills::is_about_kill(entry)
        || logged_commands::is_evidence_of_request(entry)
}

/// Keeps only the last of each process's lines that have neither a message nor a `MESSAGE_ID`.
/// Such a line shows only that the process was there, and the last line is enough for that.
fn drop_repeated_empty_lines(entries: &mut Vec<JournalEntry>) {
    let mut seen_writers = FxHashSet::default();
    entries.reverse();
    entries.retain(|entry| {
        entry.message.is_some()
            || entry.field("MESSAGE_ID").is_some()
            || seen_writers.insert((entry.pid, entry.gid, entry.unit.clone()))
    });
    entries.reverse();
}
