//! TODO

use super::common::result::ActionResult;
use super::plan::{Plan, Work};
use super::promote;
use super::rescue::plan::MovePlan;
use crate::forecast::effects::NamedUnit;
use crate::forecast::scenario::Action;
use crate::host::{Host, UnitId};
use crate::impact::batch::SkippedUnit;
use crate::impact::report::batch;
use crate::impact::report::json::{forecast, skipped};
use crate::output::json::{findings, merged};
use serde_json::Value;
use serde_json::json;

/// What came of a restart, a stop or a reload. Without a report, what would.
fn result<'u>(
    action: Action,
    planned: impl Iterator<Item = &'u UnitId>,
    left_out: &[SkippedUnit],
    report: Option<&ActionResult>,
) -> Value {
    let names = |units: &[UnitId]| units.iter().map(UnitId::name).collect::<Value>();
    let done = match action {
        Action::Stop => "stopped",
        Action::Reload => "reloaded",
        _ => "restarted",
    };
    json!({
        done: report.map_or_else(|| planned.map(UnitId::name).collect(), |report| names(&report.done)),
        "failed": names(report.map_or(&[], |report| &report.failed)),
        "skipped": skipped(report.map_or(left_out, |report| &report.skipped)),
        "surprises": report.map_or(&[][..], |report| &report.surprises),
        "log": report.map_or(&[][..], |report| &report.log),
        "up": report.and_then(|report| report.is_up),
    })
}

/// Without a report it is a dry run, and the lists say what would happen.
pub fn action(host: &Host, plan: &Plan, report: Option<&ActionResult>, is_complete: bool) -> Value {
    let relocation = |planned: &MovePlan| {
        let (scopes, moved) = match report {
            Some(report) => (report.scopes.iter().collect(), report.moved.clone()),
            None => (planned.units(), planned.pids().collect()),
        };
        json!({ "scopes": scopes.into_iter().map(UnitId::name).collect::<Value>(), "moved": moved })
    };
    let ended = |planned: &[crate::host::ProcessId]| {
        report.map_or_else(
            || planned.iter().map(|id| id.pid).collect(),
            |report| report.ended.clone(),
        )
    };
    let body = match &plan.work {
        Work::Move(scopes) => {
            merged(relocation(scopes), json!({ "hazards": findings(&plan.findings) }))
        }
        Work::Undo(undo) => {
            let moved = report.map_or_else(
                || undo.members.iter().map(|(pid, _)| *pid).collect(),
                |report| report.moved.clone(),
            );
            json!({ "unit": undo.origins.first().map(|origin| origin.unit.name()), "moved": moved })
        }
        Work::Job { forecast: expected, rescues } => {
            let NamedUnit { unit, action, .. } = &expected.named;
            let mut body = merged(forecast(host, expected), relocation(rescues));
            body["findings"] = findings(&plan.findings);
            merged(body, result(*action, std::iter::once(unit), &[], report))
        }
        Work::Batch { batch, rescues } => merged(
            merged(batch::json(host, batch, plan.request.unit(), is_complete), relocation(rescues)),
            result(batch.action, batch.units(), &batch.skipped, report),
        ),
        Work::Reap(reap) => {
            json!({ "ended": ended(&reap.ending), "spared": reap.spared, "findings": findings(&plan.findings) })
        }
        Work::Promote(promotion) => merged(
            promote::report::promotion_json(promotion, report),
            json!({ "findings": findings(&plan.findings) }),
        ),
        Work::Protect(guard) => merged(
            promote::report::guard_json(guard, report),
            json!({ "findings": findings(&plan.findings) }),
        ),
        Work::Signal(_, recipients) => json!({ "ended": ended(recipients) }),
    };
    merged(
        body,
        json!({ "changed": report.is_some_and(|report| report.changed), "record": report.map_or(&[][..], |report| &report.record) }),
    )
}
