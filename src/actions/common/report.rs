//! The pieces of text and JSON that the reports of several actions use.

use serde_json::Value;

use super::result::ActionResult;
use crate::host::{Host, Pid, UnitId};
use crate::output::doc::{Doc, Line, Tone, line};
use crate::text::Text;
use crate::tree::process::command_line;

/// How many processes a list shows before it only counts the rest.
const MAX_LISTED: usize = 12;
/// The length at which a command line in a list is cut.
const MAX_COMMAND_LENGTH: usize = 200;

/// The text in which an action says what it is about to do. `actions/report.rs` prints the plan's
/// warnings between the two halves.
pub struct PlanText {
    pub before_findings: Doc,
    pub after_findings: Doc,
}

impl PlanText {
    /// Returns a text that has nothing after the findings.
    pub fn all_before_findings(before_findings: Doc) -> Self {
        Self { before_findings, after_findings: Doc::new() }
    }
}

/// Returns a line with the PID and command line of each of the first `MAX_LISTED` processes, and
/// a count of the rest.
pub fn process_list(host: &Host, pids: impl IntoIterator<Item = Pid>) -> Doc {
    let mut pids = pids.into_iter();
    let mut doc = Doc::new();
    for pid in pids.by_ref().take(MAX_LISTED) {
        let command = command_line(host, pid, MAX_COMMAND_LENGTH);
        // A default line is cut at the edge of the screen, where `line` would wrap.
        doc.push(Line::default().add(Tone::Plain, format_args!("  {pid:>7}  {command}")));
    }
    let unlisted = pids.count();
    if unlisted > 0 {
        doc.push(line(Tone::Dim, format_args!("  {:>7}  and {unlisted} more", "")));
    }
    doc
}

pub fn unit_names_json<'u>(units: impl IntoIterator<Item = &'u UnitId>) -> Value {
    units.into_iter().map(UnitId::name).collect()
}

/// Returns the paths of the files that the action changed, as a JSON array. A dry run has no
/// result, and lists the planned paths.
pub fn files_json(planned: &[&Text], result: Option<&ActionResult>) -> Value {
    match result {
        Some(result) => result.files.iter().map(Text::to_string).collect(),
        None => planned.iter().map(ToString::to_string).collect(),
    }
}
