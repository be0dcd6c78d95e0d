//! A restart or stop: rescue, step out of the way, ask systemd, follow the job, and compare with the forecast.

use std::time::{Duration, Instant};

use super::Actor;
use super::verify::Expectation;
use super::witness::Witness;
use crate::findings::forecast::Forecast;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::Action;
use crate::host::{Manager, UnitId};
use crate::plan::NewScope;
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, Job, JobState};
use crate::text::words;
use crate::wording::stop::Moment;

const POLL: Duration = Duration::from_millis(100);
/// Long enough for a daemon-reexec or a restart of the bus.
const CONTACT_PATIENCE: Duration = Duration::from_secs(30);

impl Actor<'_> {
    pub(super) fn job(&mut self, forecast: &Forecast, rescues: &[NewScope]) -> Result<(), Refusal> {
        let (unit, action) = (&forecast.named.unit, forecast.named.action);
        let untouched = |error: Refusal| Refusal {
            message: format!("{error}. There was no {action} of {unit}"),
            ..error
        };
        let expectation = self
            .collector
            .ask(|q| Expectation::of(q, forecast, &self.who))
            .value;
        // Worded now, while the processes that it names are there.
        let timeline = crate::report::forecast::moments(&self.collector.host, forecast);
        self.move_all(rescues).map_err(untouched)?;
        let own = forecast.effects.processes.get(std::process::id());
        if own.is_some() {
            self.expects_termination = true;
            self.step_out(forecast).map_err(untouched)?;
        }
        self.check_interrupt(|| format!("there was no {action} of {unit}"))?;
        let is_in_danger = self.expects_termination
            || own.is_some_and(|own| own.fate.kind() != FateKind::Survives);
        let witness = is_in_danger
            .then(|| Witness::start(&expectation))
            .transpose();
        let witness = witness.map_err(|error| {
            untouched(Refusal::new(
                ErrorCode::NoWitness,
                format!("nothing would be left to record the result: {error}"),
            ))
        })?;

        let dying = forecast.effects.processes.with_fate(FateKind::Dies);
        let dying: Vec<_> = dying.filter(|pid| *pid != std::process::id()).collect();
        self.record(
            action.into(),
            Some(unit),
            &dying,
            &format!(
                "asked for a {action} of {unit}, forecast to end {}",
                words::count(dying.len(), "process", "processes")
            ),
        );
        let method = if action == Action::Restart {
            "RestartUnit"
        } else {
            "StopUnit"
        };
        let job = match self
            .collector
            .call(unit.manager, |systemd| systemd.enqueue(method, unit))
        {
            Ok(job) => job,
            Err(why) => {
                Witness::dismiss(witness);
                self.record(
                    action.into(),
                    Some(unit),
                    &[],
                    &format!("got no job for the {action} of {unit}: {why}"),
                );
                // Without an answer the request may still be in systemd's queue.
                self.report.changed |= matches!(why, BusError::Timeout(_));
                return Err(Refusal::new(
                    ErrorCode::Refused,
                    format!("systemd did not accept the {action} of {unit}: {why}"),
                ));
            }
        };
        self.report.changed = true;
        let result = self.follow(forecast, &timeline, &job)?;
        self.conclude(&expectation, result.as_deref())?;
        Witness::dismiss(witness);
        Ok(())
    }

    /// Moves unitscope itself into a scope, if it lives in a unit that the job reaches.
    fn step_out(&mut self, forecast: &Forecast) -> Result<(), Refusal> {
        let host = &self.collector.host;
        let Some((home, id)) = host
            .process(std::process::id())
            .and_then(|own| Some((&own.unit, own.id()?)))
        else {
            return Ok(());
        };
        let is_reached = |unit: &UnitId| {
            *unit == forecast.named.unit
                || forecast
                    .effects
                    .other_units()
                    .any(|other| other.unit == *unit)
        };
        let manager = if host.machine.reader_uid == 0 {
            Manager::System
        } else {
            forecast.named.unit.manager
        };
        match UnitId::new(
            manager,
            &format!("unitscope-{}-{}.scope", id.pid, host.clock.monotonic / 1000),
        ) {
            Some(scope)
                if is_reached(home) || home.manager.service().as_ref().is_some_and(is_reached) =>
            {
                (self.progress)(&format!("Stepping out of {home}, into {scope}"));
                self.start_scope(
                    &scope,
                    "unitscope, seeing a restart or stop through",
                    id,
                    false,
                )
            }
            _ => Ok(()),
        }
    }

    /// Returns the job's result, if we heard it.
    fn follow(
        &mut self,
        forecast: &Forecast,
        timeline: &[Moment],
        job: &Job,
    ) -> Result<Option<String>, Refusal> {
        let (unit, began) = (&forecast.named.unit, Instant::now());
        let (mut heard_at, mut reported_at) = (began, began);
        let mut steps = timeline.iter().peekable();
        loop {
            while let Some(step) = steps.next_if(|step| step.at <= began.elapsed()) {
                (self.progress)(&format!("{:>6}  due: {}", words::span(step.at), step.what));
            }
            match self
                .collector
                .call(unit.manager, |systemd| systemd.job_state(job, POLL))
            {
                Ok(JobState::Ended(result)) => return Ok(result),
                Ok(JobState::Pending) => heard_at = Instant::now(),
                Err(why) if heard_at.elapsed() > CONTACT_PATIENCE => {
                    return Err(Refusal::new(
                        ErrorCode::NoSystemd,
                        format!(
                            "systemd took the {} of {unit}, and has stopped answering: {why}",
                            forecast.named.action
                        ),
                    ));
                }
                Err(_) => std::thread::sleep(POLL),
            }
            self.check_interrupt(|| {
                format!(
                    "systemd goes on with the {} of {unit}; see `systemctl status {}`",
                    forecast.named.action,
                    unit.name()
                )
            })?;
            if reported_at.elapsed()
                >= Duration::from_secs(if began.elapsed().as_secs() < 5 { 1 } else { 5 })
            {
                reported_at = Instant::now();
                let state = self
                    .collector
                    .call(unit.manager, |systemd| systemd.look_up(unit))
                    .ok()
                    .flatten()
                    .map_or_else(|| "unknown".into(), |(_, state)| state.sub.to_string());
                let next = steps
                    .peek()
                    .map(|step| format!("; at {}: {}", words::span(step.at), step.what))
                    .unwrap_or_default();
                (self.progress)(&format!(
                    "{:>6}  {state}{next}",
                    words::span(Duration::from_secs(began.elapsed().as_secs()))
                ));
            }
        }
    }
}
