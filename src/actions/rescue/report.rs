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
    notes.push(line(Tone::Dim, "Nothing starts a moved process again after a crash or a reboot."));
    PlanText { before_findings: moves_text(host, moves), after_findings: notes }
}

/// Returns the lines that say which processes go where, and which pipes get a drain.
pub fn moves_text(host: &Host, moves: &MovePlan) -> Doc {
    let mut doc = Doc::new();
    for scope in &moves.scopes {
        doc.extend(scope_text(host, scope));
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

/// Returns the lines for one new scope. Its processes are listed if any goes along with a root.
fn scope_text(host: &Host, scope: &NewScope) -> Doc {
    let origins: BTreeSet<&str> = scope.origins().into_iter().map(UnitId::short_name).collect();
    let roots = scope.root_pids();
    let mut doc = vec![
        plain("Move ")
            .hanging()
            .add(Tone::Strong, host.labels(&roots))
            .add(Tone::Plain, format_args!(" from {} to ", words::list(&Vec::from_iter(origins))))
            .add(Tone::Accent, &scope.unit),
    ];
    if roots.len() > 1 || scope.pids().count() > 1 {
        doc.extend(process_list(host, scope.pids()));
    }
    if !scope.staying.is_empty() {
        doc.push(labelled("  Not moved: ", host.labels(&scope.staying)));
    }
    doc
}

/// Returns the line that says which pipe a drain reads, and from when.
pub fn drain_line(host: &Host, drain: &Drain) -> Line {
    let when = if drain.readers.is_empty() {
        "from now on".to_owned()
    } else {
        format!("once {} is gone", host.names(&drain.readers))
    };
    let writer = host.name(drain.writer.pid);
    let pipe = match drain.pipe.fd {
        1 => format!("the output of {writer}"),
        2 => format!("the error output of {writer}"),
        fd => format!("descriptor {fd} of {writer}"),
    };
    labelled("Drain: ", format_args!("{pipe} goes to the journal {when}"))
}

/// Says where the moved processes now run, or returns `None` if no process was moved.
pub fn moved_sentence(result: &ActionResult) -> Option<String> {
    let labels = words::list(&result.rescued);
    match &result.scopes[..] {
        [] => None,
        [scope] => Some(format!("Moved {labels} to {scope}.")),
        _ => Some(format!("Moved {labels} to scopes of their own.")),
    }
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
