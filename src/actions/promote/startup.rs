//! Waits for a unit of `unitscope promote` to come up: either the daemon's new service, or the
//! scope in which the daemon was started again after the service failed.
//!
//! `Readiness` decides when the unit is up, which is once it has kept a process and its ports for
//! `STEADY_TIME`. This file takes the samples, and says why a unit has ended instead.

use std::time::{Duration, Instant};

use crate::actions::common::actor::{Actor, MANAGER_TIMEOUT, POLL_INTERVAL};
use crate::actions::common::ports::Ports;
use crate::actions::common::readiness::{
    FirstRun, Readiness, ReadinessStage, Requirements, RunContents, STEADY_TIME,
};
use crate::host::{ActiveState, History, Pid, ServiceResult, Signal, UnitId, UnitKind};
use crate::query::{Inquiry, Refusal};
use crate::text::words;

/// A unit that has come up and stayed up.
pub struct ReadyUnit {
    /// The moment from which the unit has had its process and its ports.
    since: Instant,
    pub pids: Vec<Pid>,
    ports: Vec<u16>,
}

impl ReadyUnit {
    /// Returns the words " on port 80", or nothing for a unit without ports.
    pub fn on_ports(&self) -> String {
        if self.ports.is_empty() {
            return String::new();
        }
        format!(" on port {}", words::list(&self.ports))
    }

    /// Returns a clause for the journal, with the ports and the downtime since the daemon began to
    /// stop at `stopped_at`.
    pub fn describe(&self, stopped_at: Instant) -> String {
        let ports = self.on_ports();
        let downtime = self.since.saturating_duration_since(stopped_at);
        format!("has stayed up{ports}; the downtime was {:.1} s", downtime.as_secs_f64())
    }
}

/// Why a unit did not come up. It displays as the rest of a sentence that begins with the unit.
#[derive(Debug, thiserror::Error)]
pub enum StartFailure {
    /// The main process exited with success, as it does when a command puts itself in the
    /// background.
    #[error("exited with status 0")]
    CleanExit,
    #[error("{0}")]
    Other(String),
}

impl From<Refusal> for StartFailure {
    fn from(error: Refusal) -> Self {
        Self::Other(format!("could not be started ({error})"))
    }
}

/// What a starting or running unit looks like at one moment.
struct StartupSample {
    is_active: bool,
    /// When the unit's run began. This is 0 for a scope, which has only one run.
    started_at: u64,
    contents: RunContents,
}

/// Waits until a unit that has just been started is up with the given ports. Without a `timeout`,
/// how long the unit may take depends on whether it is busy.
pub fn await_up(
    actor: &mut Actor,
    unit: &UnitId,
    ports: &Ports,
    timeout: Option<Duration>,
) -> Result<ReadyUnit, StartFailure> {
    let requirements =
        Requirements { needs_process: true, ports: ports.clone(), programs: Vec::new() };
    let mut readiness = Readiness::new(requirements, timeout);
    let mut first_run = FirstRun::default();
    let mut reported_at = Instant::now();
    let mut sampled_at = Instant::now();
    loop {
        let sample = next_sample(actor, unit, sampled_at)?;
        sampled_at = Instant::now();
        if sample.is_active && first_run.observe_is_later_run(sample.started_at) {
            return Err(StartFailure::Other("ended, and was started again".into()));
        }

        let previous_stage = readiness.stage;
        readiness.observe(sample.is_active, &sample.contents);
        let waited = readiness.describe_wait();
        let unmet = &readiness.unmet;
        match readiness.stage {
            ReadinessStage::Up(since) => {
                let RunContents { pids, ports, .. } = sample.contents;
                return Ok(ReadyUnit { since, pids, ports });
            }
            ReadinessStage::Overdue => {
                return Err(StartFailure::Other(format!("was not up after {waited} ({unmet})")));
            }
            ReadinessStage::Steadying(_) if previous_stage == ReadinessStage::Waiting => {
                actor.progress(&format!(
                    "It is up. Watching it for {}",
                    words::duration(STEADY_TIME)
                ));
            }
            ReadinessStage::Waiting if reported_at.elapsed() >= STEADY_TIME => {
                reported_at = Instant::now();
                actor.progress(&format!("{waited:>6}  waiting: {unmet}"));
            }
            ReadinessStage::Waiting | ReadinessStage::Steadying(_) => {}
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Samples the unit, and tries again while systemd does not answer, until `MANAGER_TIMEOUT` after
/// the last sample. Fails if the unit has ended.
fn next_sample(
    actor: &mut Actor,
    unit: &UnitId,
    last_sampled_at: Instant,
) -> Result<StartupSample, StartFailure> {
    loop {
        actor.collector.refresh();
        actor.collector.refresh_units(std::slice::from_ref(unit));
        let answer = actor.collector.ask(|inquiry| sample(inquiry, unit));
        match answer.value {
            Some(Ok(sample)) => return Ok(sample),
            // The end of the unit is believed only if everything could be read.
            Some(Err(failure)) if answer.unread.is_empty() => return Err(failure),
            Some(Err(_)) | None => {}
        }
        if last_sampled_at.elapsed() > MANAGER_TIMEOUT {
            let why = "could not be watched, since systemd does not answer";
            return Err(StartFailure::Other(why.into()));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Returns what the unit looks like now, or how it has ended. Returns `None` if systemd did not
/// say.
fn sample(inquiry: &Inquiry, unit: &UnitId) -> Option<Result<StartupSample, StartFailure>> {
    let contents = RunContents::sample(inquiry, unit);
    if unit.kind() == UnitKind::Scope {
        if contents.pids.is_empty() {
            return Some(Err(StartFailure::Other("exited".into())));
        }
        return Some(Ok(StartupSample { is_active: true, started_at: 0, contents }));
    }

    let state = inquiry.state(unit)?;
    let (Some(run), Some(history)) = (inquiry.run(unit), inquiry.history(unit)) else {
        return None;
    };
    // A stopped unit that has a job is still waiting for its start.
    let has_ended = (state.has_stopped() && !state.has_job)
        || state.awaits_auto_restart()
        || state.active == ActiveState::Deactivating;
    if has_ended {
        return Some(Err(failure_from(history)));
    }
    let is_active = state.active == ActiveState::Active;
    Some(Ok(StartupSample { is_active, started_at: run.started_at, contents }))
}

/// Returns how a service ended, from what systemd remembers of its last run.
fn failure_from(history: &History) -> StartFailure {
    let status = history.main_status;
    StartFailure::Other(if history.main_killed {
        format!("was killed by {}", Signal(status))
    } else if status != 0 {
        format!("exited with status {status}")
    } else if let Some(command) = &history.failed_command {
        format!("exited with status {}", command.status)
    } else if history.result == Some(ServiceResult::Success) {
        return StartFailure::CleanExit;
    } else {
        format!("failed with the result '{}'", history.result_word())
    })
}
