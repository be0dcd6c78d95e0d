//! The plan of `unitscope undo`, as text and as JSON. An undo puts the processes that unitscope has
//! moved into a scope back into their origins, the units that they came from.

use serde_json::{Value, json};

use super::plan::Undo;
use crate::actions::common::report::{PlanText, process_list};
use crate::actions::common::result::ActionResult;
use crate::host::Host;
use crate::output::doc::{Tone, plain};
use crate::text::words;

/// Returns the plan of `unitscope undo`.
pub fn text(host: &Host, undo: &Undo) -> PlanText {
    let mut units: Vec<_> = undo.origins.iter().map(|origin| &origin.unit).collect();
    units.dedup();
    let mut doc = vec![
        plain("Put the members of ")
            .add(Tone::Strong, &undo.scope)
            .add(Tone::Plain, " back into ")
            .add(Tone::Accent, words::list(&units)),
    ];
    doc.extend(process_list(host, undo.pids()));

    let note = "A stop of that unit will then kill them again.";
    PlanText { before_findings: doc, after_findings: vec![plain(""), plain(note)] }
}

/// Returns the JSON of `unitscope undo`. A dry run has no result, and lists what is planned.
pub fn json(undo: &Undo, result: Option<&ActionResult>) -> Value {
    let moved = match result {
        Some(result) => result.moved.clone(),
        None => undo.pids().collect(),
    };
    json!({ "unit": undo.origins.first().map(|origin| origin.unit.name()), "moved": moved })
}
