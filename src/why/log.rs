//! Log lines: the few that explain a failure, and those that a snapshot keeps.

use super::notice::ManagerMessage;
use super::requesters;
use super::runs::RunEnding;
use crate::host::{JournalEntry, JournalExcerpt, JournalTopic, UnitId};
use crate::query::Inquiry;
use crate::text::words;

/// "nginx[812]: text". The name is the kernel's, since a writer can choose any identifier.
pub fn line(entry: &JournalEntry) -> Option<String> {
    let name = entry.name.as_ref().map_or_else(|| "?".into(), ToString::to_string);
    let pid = entry.pid.map(|pid| format!("[{pid}]")).unwrap_or_default();
    Some(format!("{name}{pid}: {}", entry.message.as_ref()?))
}

/// The last lines that the unit's own processes wrote in the run that ended so.
pub fn own_lines(
    unit: &UnitId,
    entries: &[JournalEntry],
    end: &RunEnding,
    count: usize,
) -> Vec<String> {
    let own =
        entries.iter().rev().filter(|entry| entry.unit.as_ref() == Some(unit) && end.covers(entry));
    let mut lines: Vec<String> =
        own.filter_map(line).take(count).map(|line| words::cut(&line, 400)).collect();
    lines.reverse();
    lines
}

/// What the unit and its manager have written since then.
pub fn since(inquiry: &Inquiry, unit: &UnitId, at: u64) -> Vec<String> {
    let entries = inquiry.entries(JournalTopic::Tail(unit.clone())).iter();
    let lines = entries.filter(|entry| entry.at >= at && entry.concerns(unit)).filter_map(line);
    lines.map(|line| words::cut(&line, 400)).collect()
}

/// Joins what has been read. Unless `keeps_text`, only the words that events are made from are left.
pub fn for_a_snapshot<'e>(
    recent: &JournalExcerpt,
    others: impl Iterator<Item = &'e JournalExcerpt>,
    keeps_text: bool,
) -> JournalExcerpt {
    let mut entries: Vec<JournalEntry> =
        others.flat_map(|excerpt| excerpt.entries.clone()).chain(recent.entries.clone()).collect();
    // Of two copies, the one with more fields has been checked against its unit file.
    entries.sort_by_key(|entry| (entry.at, entry.pid, std::cmp::Reverse(entry.fields.len())));
    entries.dedup_by(|a, b| (a.at, a.pid, &a.message) == (b.at, b.pid, &b.message));
    for entry in entries.iter_mut().filter(|_| !keeps_text) {
        let wordless = JournalEntry { message: None, ..entry.clone() };
        if ManagerMessage::of(entry) == ManagerMessage::of(&wordless)
            && entry.field("CONFIG_KEY").is_none()
            && !requesters::is_evidence(entry)
        {
            entry.message = None;
            // sudo's own command line is the command that it ran.
            entry.command =
                entry.command.take().filter(|_| entry.field("SYSLOG_IDENTIFIER") != Some("sudo"));
        }
    }
    // Without its words a line only shows that its process was there, and the last one does that.
    let mut seen = rustc_hash::FxHashSet::default();
    entries.reverse();
    entries.retain(|entry| {
        entry.message.is_some()
            || entry.field("MESSAGE_ID").is_some()
            || seen.insert((entry.pid, entry.gid, entry.unit.clone()))
    });
    entries.reverse();
    JournalExcerpt { entries, ..recent.clone() }
}
