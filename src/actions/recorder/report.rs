//! The plans of `unitscope watch --enable` and `--disable`, as text and as JSON.

use serde_json::{Value, json};

use super::plan::RecorderChange;
use crate::actions::common::report::{PlanText, files_json};
use crate::actions::common::result::ActionResult;
use crate::host::UnitId;
use crate::output::doc::{labelled, plain};
use crate::output::finding::Finding;
use crate::output::json;

/// Returns the plan as text.
pub fn text(change: &RecorderChange) -> PlanText {
    let is_done = change.changes.is_empty();
    let mut doc = vec![plain(match &change.program {
        Some(_) if is_done => "The recorder is on already.",
        None if is_done => "The recorder is off already.",
        Some(_) => {
            "Turn the recorder on, now and at every boot. It notes who asks for each stop and which \
             daemons end with it, and changes nothing."
        }
        None => "Turn the recorder off. What it has recorded stays.",
    })];
    doc.extend(change.changes.file_lines());
    if let Some(program) = change.program.as_ref().filter(|_| !is_done) {
        doc.push(labelled("  Runs: ", format_args!("{program}, as root")));
    }
    PlanText::all_before_findings(doc)
}

/// Returns the plan and its result as JSON.
pub fn json(change: &RecorderChange, findings: &[Finding], result: Option<&ActionResult>) -> Value {
    json!({
        "unit": UnitId::recorder().name(),
        "files": files_json(&change.changes.paths(), result),
        "findings": json::findings(findings),
    })
}
