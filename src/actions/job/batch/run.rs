//! Carries out a batch, which is the restart or the stop of several units, one job at a time. The
//! batch halts at the first failure or surprise, which is a difference between the forecast and the
//! host after a job.

use super::plan::BatchPlan;
use crate::actions::common::actor::Actor;
use crate::actions::common::plan::critical;
use crate::actions::common::result::ActionResult;
use crate::actions::job::{self, config_test};
use crate::host::UnitId;
use crate::impact::batch::BatchForecast;
use crate::impact::selection::SkippedUnit;
use crate::impact::wording::job::action_title;
use crate::output::finding::Code;
use crate::query::Refusal;

/// Runs every configuration test, and then each job. The actor's result is the sum of the jobs'
/// results.
pub fn run(actor: &mut Actor, batch: &BatchPlan) -> Result<(), Refusal> {
    let BatchPlan { request, forecast, preparation, .. } = batch;
    config_test::run_all(actor, &preparation.config_tests)?;

    let mut total = ActionResult { is_batch: true, ..ActionResult::default() };
    let mut outcome = Ok(());
    let mut halt_reason = None;
    for unit in units_in_job_order(forecast) {
        // systemd has propagated an earlier job to this unit, as through PartOf=.
        if total.done.contains(unit) {
            continue;
        }
        let number = forecast.units().filter(|unit| total.done.contains(unit)).count() + 1;
        actor.progress(&format!(
            "[{number}/{}] {} {unit}",
            forecast.jobs.len(),
            action_title(request.action)
        ));

        // What the operator confirmed for one unit of a batch does not hold for the next.
        actor.operator.set_confirmed(critical_codes(forecast, unit));
        outcome = job::run::replan_and_run(actor, &request.job_for(unit));
        let job_result = std::mem::take(&mut actor.result);
        halt_reason = reason_to_halt(unit, &job_result, &outcome);
        add_to_total(&mut total, job_result);
        if halt_reason.is_some() {
            break;
        }
    }

    // A job also reports the other units that it reached. Only the batch's own units are listed.
    total.done = forecast.units().filter(|unit| total.done.contains(unit)).cloned().collect();
    total.fell_short |= halt_reason.is_some();
    let reason = halt_reason.unwrap_or_default();
    let untried =
        forecast.units().filter(|unit| !total.done.contains(unit) && !total.failed.contains(unit));
    total.skipped = untried
        .map(|unit| SkippedUnit::new(unit, &reason))
        .chain(forecast.skipped.clone())
        .collect();
    actor.result = total;
    outcome
}

/// Returns the units that need a job of their own, and then the units that another unit's job
/// should take with it. A unit of the second kind gets its own job only if it is not done by then.
fn units_in_job_order(forecast: &BatchForecast) -> Vec<&UnitId> {
    let mut jobs: Vec<_> = forecast.jobs.iter().map(|(job, _)| job).collect();
    jobs.sort_by_key(|job| job.propagated_from.is_some());
    jobs.into_iter().map(|job| &job.unit).collect()
}

/// Returns the codes of the critical findings that the confirmed plan had for one unit's job.
fn critical_codes(batch: &BatchForecast, unit: &UnitId) -> impl Iterator<Item = Code> {
    let of_unit = batch.jobs.iter().filter(|(job, _)| job.unit == *unit);
    of_unit.flat_map(|(_, forecast)| critical(&forecast.findings)).map(|finding| finding.code)
}

/// Returns why the remaining units are not tried after this unit's job, or `None` if the batch goes
/// on.
fn reason_to_halt(
    unit: &UnitId,
    result: &ActionResult,
    outcome: &Result<(), Refusal>,
) -> Option<String> {
    if let Some(failed) = result.failed.first() {
        Some(format!("not tried, since {failed} failed"))
    } else if outcome.is_err() {
        Some(format!("halted at {unit}"))
    } else if !result.surprises.is_empty() {
        Some(format!("not tried, after a surprise with {unit}"))
    } else if result.fell_short || !result.unread.is_empty() {
        Some(format!("not tried, since {unit} could not be verified"))
    } else {
        None
    }
}

/// Adds one job's result to the result of the batch.
fn add_to_total(total: &mut ActionResult, job: ActionResult) {
    // The first job sets `is_up`. Later jobs replace it only while every unit so far is up.
    if !total.changed || total.is_up == Some(true) {
        total.is_up = job.is_up;
    }
    total.changed |= job.changed;
    total.fell_short |= job.fell_short;
    total.scopes.extend(job.scopes);
    total.rescued.extend(job.rescued);
    total.caveats.extend(job.caveats);
    total.caveats.dedup();
    total.moved.extend(job.moved);
    total.ended.extend(job.ended);
    total.surprises.extend(job.surprises);
    total.foreseen_losses.extend(job.foreseen_losses);
    total.unread.extend(job.unread);
    total.record.extend(job.record);
    total.log.extend(job.log);
    // A later job can break a unit that was done.
    total.done.retain(|unit| !job.failed.contains(unit));
    total.done.extend(job.done);
    total.failed.extend(job.failed);
}
