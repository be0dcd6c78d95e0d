//! Compares the host after a restart, stop or reload with the `Expectation` that was noted before
//! it. Each difference is a surprise. The named unit is the unit that the operator asked for, as
//! opposed to the others that the job reaches.
//!
//! This file watches the units until the host is quiet, and records the verdict. `watched_unit`
//! judges each unit, and `losses` compares the processes.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::expectation::Expectation;
use super::losses;
use super::watched_unit::{VerificationSample, WatchedUnit};
use crate::actions::common::actor::{Actor, MANAGER_TIMEOUT};
use crate::actions::common::readiness::{Readiness, ReadinessStage, STEADY_TIME};
use crate::actions::common::result::{ActionResult, SubjectState, Surprise};
use crate::forecast::scenario::Action;
use crate::host::{Pid, UnitId};
use crate::query::{Refusal, logins};
use crate::systemd::JobResult;
use crate::text::words;

/// How long after the last job has ended the processes are first checked, so that its signals have
/// taken effect.
const SIGNAL_EFFECT_TIME: Duration = Duration::from_millis(500);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(125);
/// The longest wait for the stops. However long a unit may take to stop, the operator gets an
/// answer.
const MAX_STOP_TIME: Duration = Duration::from_secs(300);

/// What is known of the end of the job itself.
pub enum JobEnd {
    /// systemd has reported the job's result.
    Reported(JobResult),
    /// The job ended while systemd could not report its result.
    ResultLost,
    /// The unit crashed while the job went on, or the unitscope process that asked for the job has
    /// gone and a helper process verifies in its place.
    NotFollowed,
}

impl JobEnd {
    /// Returns a remark for the journal if the job did not end well, or may not have.
    fn problem(&self) -> Option<String> {
        match self {
            Self::Reported(JobResult::Done) | Self::NotFollowed => None,
            Self::Reported(result) => Some(format!(" (the job ended as '{result}')")),
            Self::ResultLost => Some(" (the job's result was lost)".into()),
        }
    }
}

/// What the watch after a job has seen.
struct Observation<'w> {
    /// The units of the expectation, with the named unit first.
    units: Vec<WatchedUnit<'w>>,
    /// The processes that were gone a moment after the last job.
    gone_with_job: FxHashSet<Pid>,
}

/// Watches the host after a job, adds the outcome to the actor's result, and records the outcome in
/// the journal. Fails only if it is interrupted.
pub fn verify(actor: &mut Actor, expectation: &Expectation, end: &JobEnd) -> Result<(), Refusal> {
    let action = expectation.action;
    let unit_ids = expectation.unit_ids();
    let Some(named) = unit_ids.first() else {
        return Ok(());
    };
    let Observation { units, gone_with_job } = watch(actor, expectation, &unit_ids)?;

    let mut surprises = losses::compare_processes(actor, expectation, &gone_with_job, named);
    surprises.extend(units.iter().flat_map(WatchedUnit::surprises));
    if matches!(end, JobEnd::ResultLost) {
        surprises.push(Surprise {
            pid: None,
            subject: format!("the {action} of {}", named.name()),
            expected: SubjectState::Done,
            observed: SubjectState::Unknown,
        });
    }

    let job_problem = end.problem();
    let unverified = unsettled(&units);
    let result = &mut actor.result;
    sort_into_done_and_failed(result, &units, action, job_problem.is_none());
    result.is_up = units[0].is_up();
    result.fell_short |= result.failed.contains(named) || !unverified.is_empty();
    result.surprises = surprises;

    let ended = result.ended.clone();
    let state = units[0].describe();
    let job_note = job_problem.unwrap_or_default();
    // A surprise about the named unit gives its state already.
    if !result.surprises.iter().any(|surprise| surprise.subject.ends_with(named.name())) {
        result.summary.push(format!("{} {state}{job_note}.", named.short_name()));
    }
    if !unverified.is_empty() {
        result.summary.push(format!("{} could not be verified.", words::list(&unverified)));
    }
    if action != Action::Stop && result.failed.iter().any(logins::is_ssh_unit) {
        result.caveats.push("Do not log out.".into());
    }
    let verdict = verdict(result, &unverified);
    let description = format!(
        "finished the {action} of {named}: it {state}{job_note}; {} ended; {verdict}",
        ended.len()
    );
    actor.record(action.into(), Some(named), &ended, &description);
    Ok(())
}

/// Lists each unit that got the action as done or as failed. The named unit, which is the first, is
/// done only if its job has ended well too. Another unit whose state is unknown is in neither list.
fn sort_into_done_and_failed(
    result: &mut ActionResult,
    units: &[WatchedUnit],
    action: Action,
    has_job_ended_well: bool,
) {
    for watched in units.iter().filter(|watched| watched.expected.gets_action) {
        let is_named = watched.unit == units[0].unit;
        match watched.has_reached_goal(action) {
            Some(true) if !is_named || has_job_ended_well => result.done.push(watched.unit.clone()),
            None if !is_named => {}
            Some(_) | None => result.failed.push(watched.unit.clone()),
        }
    }
}

/// Returns the last clause of the journal's message, which says how the host compares with the
/// forecast.
fn verdict(result: &ActionResult, unverified: &[&UnitId]) -> String {
    if !result.surprises.is_empty() {
        let described: Vec<String> = result.surprises.iter().map(Surprise::describe).collect();
        let count = words::count(described.len(), "surprise", "surprises");
        format!("{count}: {}", words::list(&described))
    } else if !unverified.is_empty() {
        format!("{} could not be verified", words::list(unverified))
    } else if !result.unread.is_empty() {
        "the host could not be compared in full".into()
    } else {
        "all as forecast".into()
    }
}

/// Samples the units until none has been unsettled (with a job, starting or unreadable) for
/// `STEADY_TIME`, and each active unit is up or overdue. After a timeout, an unsettled unit no
/// longer prolongs the watch.
fn watch<'w>(
    actor: &mut Actor,
    expectation: &'w Expectation,
    unit_ids: &'w [UnitId],
) -> Result<Observation<'w>, Refusal> {
    let mut units: Vec<WatchedUnit> = unit_ids
        .iter()
        .zip(&expectation.units)
        .map(|(unit, expected)| WatchedUnit::new(unit, expected))
        .collect();
    let timeout = MANAGER_TIMEOUT + expectation.stop_time.min(MAX_STOP_TIME);
    let began = Instant::now();
    let mut quiet_since = began;
    let mut reported_at = began;
    let mut gone_with_job = None;

    actor.progress(&format!("Watching the host for {}", words::duration(STEADY_TIME)));
    loop {
        actor.collector.refresh();
        actor.collector.refresh_units(unit_ids);
        let samples: Vec<VerificationSample> = actor.query_host(|inquiry| {
            unit_ids
                .iter()
                .map(|unit| VerificationSample::take(inquiry, expectation, unit))
                .collect()
        });
        for (watched, sample) in units.iter_mut().zip(&samples) {
            watched.observe(sample);
        }

        if units.iter().any(WatchedUnit::is_unsettled) && began.elapsed() <= timeout {
            quiet_since = Instant::now();
        }
        if quiet_since.elapsed() >= SIGNAL_EFFECT_TIME && gone_with_job.is_none() {
            gone_with_job = Some(losses::gone_now(expectation));
        }
        let are_decided =
            units.iter().filter_map(WatchedUnit::readiness).all(Readiness::is_decided);
        if quiet_since.elapsed() >= STEADY_TIME && are_decided {
            return Ok(Observation { units, gone_with_job: gone_with_job.unwrap_or_default() });
        }

        if reported_at.elapsed() >= STEADY_TIME {
            reported_at = Instant::now();
            report_waiting(actor, &units);
        }
        actor.check_interrupt(|| {
            format!("the {} of {} was not verified", expectation.action, unit_ids[0])
        })?;
        std::thread::sleep(SAMPLE_INTERVAL);
    }
}

/// Returns the units that have a job, are starting, or cannot be read.
fn unsettled<'w>(units: &[WatchedUnit<'w>]) -> Vec<&'w UnitId> {
    units.iter().filter(|watched| watched.is_unsettled()).map(|watched| watched.unit).collect()
}

/// Tells the operator which units the watch is waiting for, and why.
fn report_waiting(actor: &Actor, units: &[WatchedUnit]) {
    let busy = unsettled(units);
    if !busy.is_empty() {
        actor.progress(&format!("Waiting for {}", words::list(&busy)));
    }
    for watched in units {
        if let Some(readiness) = watched.readiness()
            && readiness.stage == ReadinessStage::Waiting
        {
            let waited = readiness.describe_wait();
            actor.progress(&format!(
                "{waited:>6}  waiting for {}: {}",
                watched.unit, readiness.unmet
            ));
        }
    }
}
