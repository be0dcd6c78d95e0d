//! The plan of a move, as text and as JSON. A move takes processes out of their unit into new
//! scopes, so that the unit's stop spares them. A drain is a helper process that reads a pipe in
//! place of a reader that has died, so that the writer gets no SIGPIPE. A hazard is a warning about
//! a move.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::move_plan::{Drain, MovePlan, NewScope};
use crate::actions::common::report::{PlanText, process_list, unit_names_json};
use crate::actions::common::result::ActionResult;
use crate::host::{Host, Pid, UnitId};
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::finding::Finding;
use crate::output::json::{self, merged};
use crate::text::words;

/// With more scopes than this, one heading says where they all come from.
const MAX_SCOPES_WITHOUT_HEADING: usize = 2;

/// Returns the plan of `unitscope move`. `is_complete` says that everything that the planner asked
/// for could be read.
pub fn text(host: &Host, moves: &MovePlan, findings: &[Finding], is_complete: bool) -> PlanText {
    let mut notes = vec![plain("")];
    if findings.is_empty() {
        notes.push(if is_complete {
            line(Tone::Good, "No hazard was found.")
        } else {
            line(Tone::Warn, "Hazards are unknown: not everything could be read.")
        });
    }
    let caveat = "A parent can still kill a moved process in ways that cannot be seen. After a \
                  reboot nothing starts it again.";
    notes.push(line(Tone::Dim, caveat));
    PlanText { before_findings: moves_text(host, moves), after_findings: notes }
}

/// Returns the lines that say which processes go where, and which pipes get a drain.
pub fn moves_text(host: &Host, moves: &MovePlan) -> Doc {
    let mut doc = Doc::new();
    let has_heading = moves.scopes.len() > MAX_SCOPES_WITHOUT_HEADING;
    if has_heading {
        let origins = list_origins(&moves.scopes);
        doc.push(plain(format_args!("Move these out of {origins}, each into a scope of its own:")));
    }
    for scope in &moves.scopes {
        doc.extend(scope_text(host, scope, has_heading));
    }
    for same_scope in moves.already_moved.chunk_by(|(_, left), (_, right)| left == right) {
        let (root, scope) = &same_scope[0];
        let label = host.label(*root);
        doc.push(plain(format_args!("{label} is in {scope} already, and stays there.")));
    }
    doc.extend(moves.drains.iter().map(|drain| drain_line(host, drain)));
    if moves.is_empty() && !moves.already_moved.is_empty() {
        doc.push(plain("No pipe needs a drain, so there is nothing to do."));
    }
    doc
}

/// Returns the lines for one new scope. `has_heading` says that a heading has named the units that
/// the processes leave.
fn scope_text(host: &Host, scope: &NewScope, has_heading: bool) -> Doc {
    let (lead, from) = if has_heading {
        ("  ", String::new())
    } else {
        ("Move ", format!(" from {}", list_origins([scope])))
    };
    let mut doc = vec![
        plain(lead)
            .add(Tone::Strong, host.labels(&scope.root_pids()))
            .add(Tone::Plain, format_args!("{from} to "))
            .add(Tone::Accent, &scope.unit),
    ];
    doc.extend(process_list(host, scope.pids()));
    if !scope.staying.is_empty() {
        doc.push(labelled("  Not moved: ", host.labels(&scope.staying)));
    }
    doc
}

fn list_origins<'s>(scopes: impl IntoIterator<Item = &'s NewScope>) -> String {
    let origins: BTreeSet<&UnitId> = scopes.into_iter().flat_map(NewScope::origins).collect();
    words::list(&Vec::from_iter(origins))
}

/// Returns the line that says which pipe a drain reads, and from when.
pub fn drain_line(host: &Host, drain: &Drain) -> Line {
    let when = if drain.readers.is_empty() {
        "from now on, since nobody reads it".to_owned()
    } else {
        format!("once {} no longer reads it", host.labels(&drain.readers))
    };
    let writer = host.label(drain.writer.pid);
    let fd = drain.pipe.fd;
    labelled("  Drain: ", format_args!("descriptor {fd} of {writer} goes to the journal {when}"))
}

/// Returns the JSON of `unitscope move`.
pub fn json(moves: &MovePlan, findings: &[Finding], result: Option<&ActionResult>) -> Value {
    merged(moves_json(moves, result), json!({ "hazards": json::findings(findings) }))
}

/// Returns the scopes and the moved processes as a JSON object. A dry run has no result, and lists
/// what is planned.
pub fn moves_json(moves: &MovePlan, result: Option<&ActionResult>) -> Value {
    let (scopes, pids): (Value, Vec<Pid>) = match result {
        Some(result) => (unit_names_json(&result.scopes), result.moved.clone()),
        None => (unit_names_json(moves.destinations()), moves.pids().collect()),
    };
    json!({ "scopes": scopes, "moved": pids })
}
