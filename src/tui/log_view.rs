//! The journal of a unit or a process. It follows the end until the operator scrolls up or searches.

use crate::host::{JournalTopic, Pid, UnitId};
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::query::Inquiry;
use crate::text::time;
use crate::why::log;

#[derive(Default)]
pub struct LogView {
    /// The lines as they were when it stopped following, so that they do not move while they are read.
    pub held: Option<Doc>,
    pub search: String,
    pub is_searching: bool,
}

impl LogView {
    pub fn shown(&self, live: &[Line]) -> Doc {
        let wanted = self.search.to_lowercase();
        let is_found = |line: &&Line| {
            line.spans().iter().any(|(_, text)| text.to_lowercase().contains(&wanted))
        };
        let lines: Doc =
            self.held.as_deref().unwrap_or(live).iter().filter(is_found).cloned().collect();
        if lines.is_empty() && !wanted.is_empty() {
            vec![line(Tone::Dim, "No line matches.")]
        } else {
            lines
        }
    }
}

pub fn page(inquiry: &Inquiry, unit: &UnitId, pid: Option<Pid>) -> Doc {
    let Some(excerpt) = inquiry.journal(JournalTopic::Log(unit.clone(), pid)) else {
        let why = inquiry.host.journal.values().find_map(|excerpt| excerpt.failure());
        return vec![plain(why.map_or_else(
            || "This snapshot has no journal.".into(),
            |why| format!("The journal cannot be read: {why}."),
        ))];
    };
    let own = excerpt
        .entries
        .iter()
        .filter(|entry| pid.map_or_else(|| entry.concerns(unit), |pid| entry.pid == Some(pid)));
    let row = |entry: &crate::host::JournalEntry| {
        let tone = match entry.field("PRIORITY") {
            Some("0" | "1" | "2" | "3") => Tone::Bad,
            Some("4") => Tone::Warn,
            _ => Tone::Plain,
        };
        Some(labelled(time::local(entry.at, "%b %d %H:%M:%S "), "").add(tone, log::line(entry)?))
    };
    let mut doc: Doc = excerpt
        .is_full
        .then(|| line(Tone::Dim, "Older lines are in journalctl."))
        .into_iter()
        .chain(own.filter_map(row))
        .collect();
    match &excerpt.failure {
        Some(why) => doc.push(line(Tone::Warn, format_args!("Lines may be missing: {why}."))),
        None if inquiry.host.machine.caller.is_none() => {
            doc.push(line(Tone::Dim, "A snapshot has what processes wrote only with --with-logs."));
        }
        None if doc.is_empty() => doc.push(line(Tone::Dim, "Nothing has been logged.")),
        None => {}
    }
    doc
}
