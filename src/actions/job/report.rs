//! The plan and the result of a restart, stop or reload, as text and as JSON. The forecast is the
//! simulation of the job, and the rescues are the moves that first take processes out of its way.

use serde_json::{Value, json};

use super::preparation::Preparation;
use crate::actions::common::report::{PlanText, unit_names_json};
use crate::actions::common::result::ActionResult;
use crate::actions::rescue::move_plan::MovePlan;
use crate::actions::rescue::report::{moves_json, moves_text};
use crate::forecast::scenario::Action;
use crate::host::{Exec, Host, UnitId};
use crate::impact;
use crate::impact::job::Forecast;
use crate::impact::report::process_table::Rows;
use crate::impact::selection::SkippedUnit;
use crate::output::doc::{Doc, labelled};
use crate::output::finding::Finding;
use crate::output::json::{self, merged};

/// Returns the plan of one job: the verdict, the rescues, the forecast and the preparation.
pub fn text(
    host: &Host,
    forecast: &Forecast,
    rescues: &MovePlan,
    preparation: &Preparation,
) -> PlanText {
    let mut doc = vec![impact::report::forecast::verdict_line(host, forecast)];
    doc.extend(moves_text(host, rescues));
    doc.push(impact::report::forecast::heading(host, forecast));
    doc.extend(impact::report::forecast::summary(host, forecast));
    doc.extend(preparation_text(preparation));
    PlanText {
        before_findings: doc,
        after_findings: impact::report::forecast::units_and_processes(
            host,
            forecast,
            Rows::Unexpected,
        ),
    }
}

/// Returns a line for each step that comes before the job.
pub(super) fn preparation_text(preparation: &Preparation) -> Doc {
    let mut steps = Vec::new();
    for test in &preparation.config_tests {
        let command = Exec::summarize(std::slice::from_ref(&test.command));
        steps.push(format!("the configuration test of {} must pass ({command})", test.unit));
    }
    for unit in &preparation.counters_to_reset {
        steps.push(format!(
            "the start counter of {unit} is reset, since its start limit may be spent"
        ));
    }
    steps.iter().map(|step| labelled("First: ", step)).collect()
}

/// Returns the JSON of one job. `findings` are the plan's, which replace those of the forecast.
pub fn json(
    host: &Host,
    forecast: &Forecast,
    rescues: &MovePlan,
    findings: &[Finding],
    result: Option<&ActionResult>,
) -> Value {
    let mut body =
        merged(impact::report::json::forecast(host, forecast), moves_json(rescues, result));
    body["findings"] = json::findings(findings);
    merged(body, outcome_json(forecast.named.action, [&forecast.named.unit], &[], result))
}

/// Returns the JSON for what came of one job or several. A dry run has no result, and lists the
/// `planned` units as done and the `left_out` units as skipped.
pub(super) fn outcome_json<'u>(
    action: Action,
    planned: impl IntoIterator<Item = &'u UnitId>,
    left_out: &[SkippedUnit],
    result: Option<&ActionResult>,
) -> Value {
    let done_key = match action {
        Action::Stop => "stopped",
        Action::Reload => "reloaded",
        _ => "restarted",
    };
    let result = match result {
        Some(result) => result,
        None => &ActionResult {
            done: planned.into_iter().cloned().collect(),
            skipped: left_out.to_vec(),
            ..ActionResult::default()
        },
    };
    json!({
        done_key: unit_names_json(&result.done),
        "failed": unit_names_json(&result.failed),
        "skipped": impact::report::json::skipped_units(&result.skipped),
        "surprises": result.surprises,
        "log": result.log,
        "up": result.is_up,
    })
}
