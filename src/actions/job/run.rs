//! Carries out a restart, stop or reload: rescue the orphans, plan again, move unitscope out of the
//! job's way, ask systemd, follow the job, and verify the host.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. To rescue it is to move it into a scope of its own. The forecast
//! is the simulation of the job. The verifier is a detached helper process that records the result
//! if the job kills the running unitscope.

use std::collections::BTreeSet;

use super::config_test;
use super::detached_verifier::DetachedVerifier;
use super::enqueue::{self, JobMarkers};
use super::expectation::Expectation;
use super::plan::{self, JobPlan, SingleJob};
use super::preparation::Preparation;
use super::verify::{JobEnd, verify};
use crate::actions::common::actor::{Actor, no_answer};
use crate::actions::common::plan::critical;
use crate::actions::common::result::with_note;
use crate::actions::common::scopes::{enter_own_scope, name_own_scope};
use crate::actions::rescue;
use crate::actions::rescue::move_plan::MovePlan;
use crate::actions::rescue::run::IfEnded;
use crate::collect::read_clock;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::Action;
use crate::host::{ActiveState, Edge, Manager, Pid, RESET_ACTION, UnitId};
use crate::impact::job::Forecast;
use crate::impact::report::forecast::stop_timeline;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::words;
use crate::why::log;

/// How many times the job is planned again. Each round rescues the orphans that were born during
/// the rescue before it.
const MAX_RESCUE_ROUNDS: usize = 5;
/// For how many failed units, beside the named unit, the log is shown.
const MAX_OTHER_LOGS: usize = 5;

/// Carries out the confirmed plan of a single job.
pub fn run(
    actor: &mut Actor,
    request: &SingleJob,
    preparation: &Preparation,
    rescues: &MovePlan,
) -> Result<(), Refusal> {
    config_test::run_all(actor, &preparation.config_tests)?;
    rescue::run::run(actor, rescues, IfEnded::CarryOn).map_err(|error| not_done(request, error))?;
    let outcome = replan_and_run(actor, request);
    // The job may have reached other units too, but only the requested unit is reported as done.
    actor.result.done.retain(|unit| *unit == request.unit);
    outcome
}

/// Plans a job afresh and carries it out, unless the new plan has a critical finding that the
/// operator has not accepted. The configuration tests must have been run.
pub(super) fn replan_and_run(actor: &mut Actor, request: &SingleJob) -> Result<(), Refusal> {
    let SingleJob { unit, action, .. } = request;
    let untried = |error| not_done(request, error);

    let JobPlan { forecast, preparation, .. } =
        replan_and_rescue(actor, request).map_err(untried)?;
    reset_start_counters(actor, &preparation.counters_to_reset).map_err(untried)?;
    let expectation = note_expectation(actor, &forecast);
    let timeline = stop_timeline(actor.host(), &forecast);

    // The forecast lists unitscope's own process if the job concerns it, as when unitscope was
    // started from inside the unit. A reload matters only if it would signal unitscope.
    let own_outcome = forecast.effects.processes.get(std::process::id());
    if own_outcome.is_some_and(|outcome| *action != Action::Reload || outcome.is_targeted) {
        actor.expects_sigterm = true;
        leave_affected_unit(actor, &forecast).map_err(untried)?;
    }
    let before =
        JobMarkers::read(actor, unit).map_err(|error| untried(no_answer(unit.manager, &error)))?;
    actor.check_interrupt(|| format!("there was no {action} of {unit}"))?;
    let verifier = start_verifier_if_needed(actor, &expectation).map_err(untried)?;

    record_request(actor, &forecast);
    let asked_at = read_clock().real;
    let job = match enqueue::enqueue(actor, request, &before) {
        Ok(job) => job,
        Err(error) if error.code == ErrorCode::Refused => {
            dismiss(verifier);
            return Err(error);
        }
        // systemd has not refused, so the job may run all the same, and the verifier takes over.
        Err(error) => return Err(error),
    };
    actor.result.changed = true;
    let end = match job {
        Some(job) => enqueue::follow(actor, request, &job, &expectation, &timeline)?,
        None => JobEnd::ResultLost,
    };
    verify(actor, &expectation, &end)?;
    dismiss(verifier);

    let result = &actor.result;
    let has_gone_well =
        result.failed.is_empty() && result.is_up == Some(true) && result.surprises.is_empty();
    if action.expects_unit_up() && !has_gone_well {
        let units = expectation.unit_ids();
        // The cached journal is from before the job.
        actor.collector.forget_journal();
        actor.result.log = actor.query_host(|inquiry| failure_logs(inquiry, &units, asked_at));
    }
    Ok(())
}

/// Appends a note to an error, which says that systemd has not been asked for the job.
fn not_done(request: &SingleJob, error: Refusal) -> Refusal {
    let SingleJob { unit, action, .. } = request;
    with_note(error, &format!("There was no {action} of {unit}"))
}

/// Plans the job again just before it is asked for, and rescues the orphans that have been born
/// since, until a plan has none left to rescue. Returns the last plan.
fn replan_and_rescue(actor: &mut Actor, request: &SingleJob) -> Result<JobPlan, Refusal> {
    let mut rounds = 0;
    loop {
        let job = replan(actor, request)?;
        rescue::run::run(actor, &job.rescues, IfEnded::CarryOn)?;
        if job.rescues.is_empty() {
            return Ok(job);
        }
        rounds += 1;
        if rounds == MAX_RESCUE_ROUNDS {
            actor.result.fell_short = true;
            let description = "found new orphans at every look, so one that is born at the last \
                               moment is not rescued";
            actor.record_outcome("move", Some(&request.unit), &[], description);
            return Ok(job);
        }
    }
}

/// Plans the job for the host as it is now. Refuses a plan that is blocked, or that has a critical
/// finding which the operator has not accepted.
fn replan(actor: &mut Actor, request: &SingleJob) -> Result<JobPlan, Refusal> {
    actor.await_manager(request.unit.manager)?;
    actor.collector.refresh();
    let planned = actor.query_host(|inquiry| plan::plan(inquiry, request))?;
    if let Some(blocker) = planned.blocker {
        return Err(blocker);
    }
    if let Some(finding) =
        critical(&planned.findings).find(|finding| !actor.operator.has_accepted(finding.code))
    {
        let message = format!(
            "the host has changed since the plan, and now has {}: {}",
            finding.code,
            finding.message.trim_end_matches('.')
        );
        return Err(Refusal::new(ErrorCode::CriticalFinding, message));
    }
    Ok(planned.work)
}

/// Resets the units' start counters. systemd applies a start limit only after the stop, and would
/// then leave the unit down.
fn reset_start_counters(actor: &mut Actor, units: &[UnitId]) -> Result<(), Refusal> {
    for unit in units {
        if let Err(error) =
            actor.call_with_retries(unit.manager, |systemd| systemd.reset_failed(unit))
        {
            let message = format!("the start counter of {unit} could not be reset: {error}");
            return Err(Refusal::new(ErrorCode::Refused, message));
        }
        actor.result.changed = true;
        actor.record(RESET_ACTION, Some(unit), &[], &format!("reset the start counter of {unit}"));
    }
    if !units.is_empty() {
        actor.collector.refresh_units(units);
    }
    Ok(())
}

/// Returns what the host should look like after the job, and notes in the result what could not be
/// read for that.
fn note_expectation(actor: &mut Actor, forecast: &Forecast) -> Expectation {
    let answer = actor
        .collector
        .ask(|inquiry| Expectation::new(inquiry, forecast, &actor.result.moved, &actor.operator));
    actor.result.unread = answer.unread;
    answer.value
}

/// Moves unitscope itself into a scope, if it runs in a unit that the job stops, or under a user's
/// manager that the job stops.
fn leave_affected_unit(actor: &mut Actor, forecast: &Forecast) -> Result<(), Refusal> {
    let host = actor.host();
    let Some(process) = host.process(std::process::id()) else { return Ok(()) };
    let own_unit = &process.unit;
    let is_affected = is_reached(forecast, own_unit)
        || own_unit.manager.service().is_some_and(|service| is_reached(forecast, &service));
    // Only root may create a system scope.
    let manager =
        if host.machine.reader_uid == 0 { Manager::System } else { forecast.named.unit.manager };
    if is_affected
        && let Some(own_id) = process.id()
        && let Some(scope) = name_own_scope(host, manager)
    {
        actor.progress(&format!("Stepping out of {own_unit}, into {scope}"));
        enter_own_scope(actor, &scope, "unitscope, seeing a restart or stop through", own_id)?;
    }
    Ok(())
}

/// Returns whether a unit is the job's own unit, or another unit that stops with it.
fn is_reached(forecast: &Forecast, unit: &UnitId) -> bool {
    *unit == forecast.named.unit
        || forecast.effects.other_units().any(|affected| affected.unit == *unit)
}

/// Starts a detached verifier if the job may end unitscope itself.
fn start_verifier_if_needed(
    actor: &Actor,
    expectation: &Expectation,
) -> Result<Option<DetachedVerifier>, Refusal> {
    if !actor.expects_sigterm {
        return Ok(None);
    }
    DetachedVerifier::start(expectation).map(Some).map_err(|error| {
        let message = format!("nothing would be left to record the result: {error}");
        Refusal::new(ErrorCode::NoWitness, message)
    })
}

/// Tells the verifier that it is not needed. A verifier that is merely dropped takes over.
fn dismiss(verifier: Option<DetachedVerifier>) {
    if let Some(verifier) = verifier {
        verifier.dismiss();
    }
}

/// Records in the journal that the job is being asked for. The message is a released format, which
/// `unitscope why` reads back.
fn record_request(actor: &mut Actor, forecast: &Forecast) {
    let unit = &forecast.named.unit;
    let action = forecast.named.action;
    let outcomes = forecast.effects.processes.all().iter();
    let dying: Vec<Pid> = outcomes
        .filter(|outcome| outcome.fate.kind() == FateKind::Dies || outcome.is_asked_to_end())
        .map(|outcome| outcome.pid)
        .filter(|pid| *pid != std::process::id())
        .collect();
    let count = words::count(dying.len(), "process", "processes");
    let description = format!("asked for a {action} of {unit}, forecast to end {count}");
    actor.record(action.into(), Some(unit), &dying, &description);
}

/// Returns what the named unit, which is the first of `units`, has logged since the wall-clock time
/// `since`. Before those lines come the lines of the other units and of the named unit's
/// requirements that have failed, since one of them may be the cause.
fn failure_logs(inquiry: &Inquiry, units: &[UnitId], since: u64) -> Vec<String> {
    let named = &units[0];
    let required = inquiry
        .dependencies(named)
        .into_iter()
        .flat_map(|edges| edges.of_kinds(&[Edge::Requires, Edge::BindsTo]))
        .map(|(_, unit)| unit);
    let failed: BTreeSet<&UnitId> = required
        .chain(&units[1..])
        .filter(|unit| has_failed(inquiry, unit))
        .take(MAX_OTHER_LOGS)
        .collect();
    failed
        .into_iter()
        .chain([named])
        .flat_map(|unit| log::lines_since(inquiry, unit, since))
        .collect()
}

fn has_failed(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry
        .state(unit)
        .is_some_and(|state| state.active == ActiveState::Failed || state.awaits_auto_restart())
}
