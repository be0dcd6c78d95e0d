//! Asks systemd for a restart, stop or reload exactly once, even if its answer is lost, and follows
//! the job to its end.

use std::time::{Duration, Instant};

use super::expectation::Expectation;
use super::plan::SingleJob;
use super::verify::JobEnd;
use crate::actions::common::actor::{Actor, MANAGER_TIMEOUT, POLL_INTERVAL};
use crate::forecast::scenario::Action;
use crate::host::{ActiveState, UnitId};
use crate::impact::wording::stop::TimelineEntry;
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobState, RequestedJob};
use crate::text::words;

/// The time that a manager which answers again gets to work off the requests in its queue.
const BACKLOG_TIME: Duration = Duration::from_millis(500);
/// How often the operator is told that the job goes on. Until that much time has passed, the
/// operator is told every second.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
const EARLY_REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// The properties of a unit that change when the unit is given a job.
#[derive(PartialEq)]
pub struct JobMarkers {
    job: Option<RequestedJob>,
    active: Option<ActiveState>,
    started_at: Option<u64>,
}

impl JobMarkers {
    /// Reads the unit's markers afresh.
    pub fn read(actor: &mut Actor, unit: &UnitId) -> Result<Self, BusError> {
        let job = actor.call_with_retries(unit.manager, |systemd| systemd.current_job(unit))?;
        actor.collector.refresh_units(std::slice::from_ref(unit));
        let (active, started_at) = actor.query_host(|inquiry| {
            let active = inquiry.state(unit).map(|state| state.active);
            (active, inquiry.run(unit).map(|run| run.started_at))
        });
        Ok(Self { job, active, started_at })
    }

    /// Returns whether the changes since `before` show that a request has arrived.
    ///
    /// If the unit had a job before, only a new run is proof: somebody else's stop moves on by
    /// itself, and a second request joins a job that is still queued.
    fn prove_request_since(&self, before: &Self) -> bool {
        self != before && (before.job.is_none() || self.started_at != before.started_at)
    }
}

/// Asks systemd for the job. Returns `None` if the answer was lost and the job has ended already.
///
/// A restart must not be done twice, so a request whose answer is lost is repeated only if the
/// unit's markers, compared with `before`, show no trace of the request.
pub fn enqueue(
    actor: &mut Actor,
    request: &SingleJob,
    before: &JobMarkers,
) -> Result<Option<RequestedJob>, Refusal> {
    let SingleJob { ref unit, action, .. } = *request;
    let method = match action {
        Action::Restart => "RestartUnit",
        Action::Stop => "StopUnit",
        Action::Reload => "ReloadUnit",
        Action::Crash | Action::Logout => unreachable!("these are only forecast"),
    };
    let began = Instant::now();
    loop {
        let error =
            match actor.collector.call(unit.manager, |systemd| systemd.enqueue(method, unit)) {
                Ok(job) => return Ok(Some(job)),
                Err(error) => error,
            };
        // systemd itself has answered with the error, so the request is known to have failed.
        if error.is_definitive() {
            let description = format!("got no job for the {action} of {unit}: {error}");
            actor.record(action.into(), Some(unit), &[], &description);
            let message = format!("systemd did not accept the {action} of {unit}: {error}");
            return Err(Refusal::new(ErrorCode::Refused, message));
        }

        actor.progress(&format!("Finding out whether systemd has the request: {error}"));
        match markers_after_backlog(actor, unit) {
            Some(now) if now.prove_request_since(before) => return Ok(now.job),
            // There is no trace of the request, so it is sent again.
            Some(_) if began.elapsed() < MANAGER_TIMEOUT => {}
            _ => {
                // The request may still be in systemd's queue.
                actor.result.changed = true;
                let message = format!(
                    "the {action} of {unit} may have happened, or may yet: {error}. See \
                     `systemctl status {}`",
                    unit.name()
                );
                return Err(Refusal::new(ErrorCode::NoSystemd, message));
            }
        }
    }
}

/// Reads a unit's markers once its manager answers again. Returns `None` if the manager does not.
fn markers_after_backlog(actor: &mut Actor, unit: &UnitId) -> Option<JobMarkers> {
    actor.await_manager(unit.manager).ok()?;
    std::thread::sleep(BACKLOG_TIME);
    JobMarkers::read(actor, unit).ok()
}

/// Waits for the end of the job. Meanwhile the operator is told the unit's state, and each
/// predicted step of the stop in `timeline`, such as SIGKILL, as it falls due.
pub fn follow(
    actor: &mut Actor,
    request: &SingleJob,
    job: &RequestedJob,
    expectation: &Expectation,
    timeline: &[TimelineEntry],
) -> Result<JobEnd, Refusal> {
    let SingleJob { unit, action, .. } = request;
    let began = Instant::now();
    let mut reported_at = began;
    let mut steps = timeline.iter().peekable();
    loop {
        while let Some(step) = steps.next_if(|step| step.at <= began.elapsed()) {
            // The plan has shown what happens at once.
            if !step.at.is_zero() {
                let time = words::duration(step.at);
                actor.progress(&format!("{time:>6}  expected now: {}", step.description));
            }
        }

        let state =
            actor.call_with_retries(unit.manager, |systemd| systemd.job_state(job, POLL_INTERVAL));
        if let Ok(JobState::Ended(result)) = state {
            return Ok(result.map_or(JobEnd::ResultLost, JobEnd::Reported));
        }
        actor.check_interrupt(|| {
            format!(
                "systemd goes on with the {action} of {unit}; see `systemctl status {}`",
                unit.name()
            )
        })?;
        if let Err(error) = state {
            let message =
                format!("systemd took the {action} of {unit}, and has stopped answering: {error}");
            return Err(Refusal::new(ErrorCode::NoSystemd, message));
        }

        let interval =
            if began.elapsed() < REPORT_INTERVAL { EARLY_REPORT_INTERVAL } else { REPORT_INTERVAL };
        if reported_at.elapsed() < interval {
            continue;
        }
        reported_at = Instant::now();
        actor.collector.refresh_units(std::slice::from_ref(unit));
        let (sub_state, has_crashed) = actor.query_host(|inquiry| {
            let sub_state = inquiry.state(unit).map(|state| state.sub.to_string());
            (sub_state, expectation.has_crashed(inquiry, unit))
        });
        // With RestartMode=direct the job lasts for as long as the crashes do.
        if has_crashed {
            return Ok(JobEnd::NotFollowed);
        }
        actor.progress(&waiting_line(began.elapsed(), sub_state.as_deref(), steps.peek().copied()));
    }
}

fn waiting_line(
    waited: Duration,
    sub_state: Option<&str>,
    next_step: Option<&TimelineEntry>,
) -> String {
    let waited = words::duration(Duration::from_secs(waited.as_secs()));
    let next = match next_step {
        Some(step) => format!("; expected at {}: {}", words::duration(step.at), step.description),
        None => String::new(),
    };
    format!("{waited:>6}  still waiting (state: {}){next}", sub_state.unwrap_or("unknown"))
}
