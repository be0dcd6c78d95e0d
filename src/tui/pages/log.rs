//! The page that shows the journal of a unit or a process.
//!
//! The host is live, or is a snapshot that was saved to a file. An excerpt is the entries that one
//! query of the journal returned.

use crate::host::{Host, JournalEntry, JournalTopic, Pid, UnitId};
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::query::Inquiry;
use crate::text::time;
use crate::why::log;

/// Returns the latest journal entries of the process `pid`, or for `None` of the whole unit.
pub fn page(inquiry: &Inquiry, unit: &UnitId, pid: Option<Pid>) -> Doc {
    let Some(excerpt) = inquiry.journal(JournalTopic::Log(unit.clone(), pid)) else {
        return vec![no_journal_line(inquiry.host)];
    };

    let mut doc = Doc::new();
    if excerpt.is_truncated {
        doc.push(line(Tone::Dim, "Older lines are in journalctl."));
    }
    // A snapshot answers every query with its one excerpt, which holds the entries of other units
    // too.
    let entries = excerpt.entries.iter().filter(|entry| match pid {
        Some(pid) => entry.pid == Some(pid),
        None => entry.is_from_or_about(unit),
    });
    doc.extend(entries.filter_map(entry_line));

    // Only on a live host does unitscope have a PID of its own.
    let is_snapshot = inquiry.host.machine.own_pid.is_none();
    if let Some(why) = &excerpt.failure {
        doc.push(line(Tone::Warn, format_args!("Lines may be missing: {why}.")));
    } else if is_snapshot {
        doc.push(line(Tone::Dim, "A snapshot has what processes wrote only with --with-logs."));
    } else if doc.is_empty() {
        doc.push(line(Tone::Dim, "Nothing has been logged."));
    }
    doc
}

fn no_journal_line(host: &Host) -> Line {
    match host.journal.values().find_map(|excerpt| excerpt.failure()) {
        Some(why) => plain(format_args!("The journal cannot be read: {why}.")),
        None => plain("This snapshot has no journal."),
    }
}

/// Returns the entry's time and message, or `None` if the entry has no message to show.
fn entry_line(entry: &JournalEntry) -> Option<Line> {
    // syslog's priorities 0 to 3 are errors or worse, and 4 is a warning.
    let tone = match entry.field("PRIORITY") {
        Some("0" | "1" | "2" | "3") => Tone::Bad,
        Some("4") => Tone::Warn,
        _ => Tone::Plain,
    };
    Some(
        labelled(time::format_local(entry.at, "%b %d %H:%M:%S "), "")
            .add(tone, log::format_line(entry)?),
    )
}
