//! Several restarts or stops, one at a time. The first failure or surprise halts them.

use super::plan::BatchRequest;
use crate::actions::Actor;
use crate::actions::common::result::ActionResult;
use crate::actions::rescue::plan::MovePlan;
use crate::host::UnitId;
use crate::impact::batch::{BatchForecast, SkippedUnit};
use crate::impact::report::forecast::title;
use crate::query::Refusal;

impl Actor<'_> {
    pub fn batch(&mut self, request: &BatchRequest, batch: &BatchForecast) -> Result<(), Refusal> {
        let (carried, asked): (Vec<_>, Vec<_>) =
            batch.each.iter().map(|(turn, _)| turn).partition(|turn| turn.carried_by.is_some());
        let (mut total, mut halt) =
            (ActionResult { is_a_batch: true, ..ActionResult::default() }, None);
        // One that should have gone with another and did not gets a job of its own after all.
        for unit in asked.into_iter().chain(carried).map(|turn| &turn.unit) {
            if total.done.contains(unit) {
                continue;
            }
            let number = batch.units().filter(|unit| total.done.contains(unit)).count() + 1;
            (self.progress)(&format!(
                "[{number}/{}] {} {unit}",
                batch.each.len(),
                title(request.action)
            ));
            self.who.turn_to(unit, batch);
            let outcome =
                self.job(&request.for_one(unit), unit, request.action, &MovePlan::default());
            let step = std::mem::take(&mut self.report);
            halt = why_to_halt(unit, &step, outcome.is_err()).map(|because| (because, outcome));
            total.absorb(step);
            if halt.is_some() {
                break;
            }
        }
        total.done = batch.units().filter(|unit| total.done.contains(unit)).cloned().collect();
        let (because, outcome) = halt.unwrap_or((String::new(), Ok(())));
        let left =
            batch.units().filter(|unit| !total.done.contains(unit) && !total.failed.contains(unit));
        total.skipped = left
            .map(|unit| SkippedUnit::new(unit, &because))
            .chain(batch.skipped.clone())
            .collect();
        total.fell_short |= !because.is_empty();
        self.report = total;
        outcome
    }
}

fn why_to_halt(unit: &UnitId, step: &ActionResult, has_an_error: bool) -> Option<String> {
    Some(match step.failed.first() {
        Some(failed) => format!("not tried, since {failed} failed"),
        None if has_an_error => format!("halted at {unit}"),
        None if !step.surprises.is_empty() => format!("not tried, after a surprise with {unit}"),
        None if step.fell_short || !step.unread.is_empty() => {
            format!("not tried, since {unit} could not be verified")
        }
        None => return None,
    })
}
