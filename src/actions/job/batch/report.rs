//! The plan and the result of a batch, which is the restart or the stop of several units, as text
//! and as JSON. A rescue is a move of processes into a new scope, so that a job spares them.

use serde_json::Value;

use super::plan::BatchPlan;
use crate::actions::common::report::PlanText;
use crate::actions::common::result::ActionResult;
use crate::actions::job::report::{outcome_json, preparation_text};
use crate::actions::rescue::report::{moves_json, moves_text};
use crate::host::Host;
use crate::impact;
use crate::impact::report::json;
use crate::output::doc::{Doc, Tone, labelled, plain};
use crate::output::json::merged;
use crate::text::words;

/// Returns the plan of a batch. `is_complete` says that everything that the planner asked for could
/// be read.
pub fn text(host: &Host, batch: &BatchPlan, is_complete: bool) -> PlanText {
    let mut doc = impact::report::batch::summary(host, &batch.forecast, is_complete);
    let moves = moves_text(host, &batch.rescues);
    if !moves.is_empty() {
        doc.push(plain(""));
        doc.extend(moves);
    }
    doc.extend(preparation_text(&batch.preparation));
    PlanText::all_before_findings(doc)
}

/// Returns the lines that say which units of a batch are done, which have failed, and which are
/// left.
pub fn tally(result: &ActionResult) -> Doc {
    let lists = [("Done: ", Tone::Good, &result.done), ("Failed: ", Tone::Bad, &result.failed)];
    let mut doc = Doc::new();
    for (label, tone, units) in lists {
        if !units.is_empty() {
            let names: Vec<String> =
                units.iter().map(|unit| unit.short_name().to_owned()).collect();
            doc.push(labelled(label, "").add(tone, words::full_list(&names)));
        }
    }
    doc.extend(impact::report::batch::skipped_lines("Left: ", &result.skipped));
    doc
}

/// Returns the JSON of a batch. A dry run has no result, and lists what is planned.
pub fn json(
    host: &Host,
    batch: &BatchPlan,
    result: Option<&ActionResult>,
    is_complete: bool,
) -> Value {
    let BatchPlan { request, forecast, rescues, .. } = batch;
    let body = json::batch_forecast(host, forecast, request.selection.first_named(), is_complete);
    let outcome = outcome_json(forecast.action, forecast.units(), &forecast.skipped, result);
    merged(merged(body, moves_json(rescues, result)), outcome)
}
