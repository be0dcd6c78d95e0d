//! A restart, stop or reload: rescue, look again, step out of the way, ask systemd, follow the job, and verify.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::detached_verifier::DetachedVerifier;
use super::expectation::Expectation;
use super::preparation::Preparation;
use super::verify::JobEnd;
use crate::actions::Actor;
use crate::actions::common::connection::{PATIENCE, POLL, silent};
use crate::actions::common::scopes::NewUnit;
use crate::actions::plan::{self, Request, Work};
use crate::actions::rescue::plan::MovePlan;
use crate::actions::rescue::run::IfGone;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::Action;
use crate::host::{ActiveState, Edge, Manager, RESET_ACTION, UnitId};
use crate::impact::job::Forecast;
use crate::impact::wording::stop::TimelineEntry;
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobState, Placement, RequestedJob};
use crate::text::words;
use crate::why::log;

/// How often to rescue those that were born during the rescue before.
const LOOKS: usize = 5;
/// Time for systemd to get to a request that came before it stalled.
const BACKLOG: Duration = Duration::from_millis(500);

/// What shows that a unit has been given a job.
#[derive(PartialEq)]
struct JobMarkers {
    job: Option<RequestedJob>,
    active: Option<ActiveState>,
    started_at: Option<u64>,
}

impl Actor<'_> {
    pub fn job(
        &mut self,
        request: &Request,
        unit: &UnitId,
        action: Action,
        rescues: &MovePlan,
    ) -> Result<(), Refusal> {
        let untouched = |error: Refusal| Refusal {
            message: format!("{error}. There was no {action} of {unit}"),
            ..error
        };
        self.relocate(rescues, IfGone::CarryOn).map_err(untouched)?;
        let (forecast, preparation) = self.look_again(request, unit.manager).map_err(untouched)?;
        self.reset_start_counters(&preparation.counters_to_reset).map_err(untouched)?;
        let (moved, who) = (&self.report.moved, &self.who);
        let answer = self.collector.ask(|inquiry| Expectation::of(inquiry, &forecast, moved, who));
        let expectation = answer.value;
        self.report.unread = answer.unread;
        let timeline = crate::impact::report::forecast::moments(&self.collector.host, &forecast);
        let own = forecast.effects.processes.get(std::process::id());
        if own.is_some_and(|own| action != Action::Reload || own.is_targeted) {
            self.expects_termination = true;
            self.step_out(&forecast).map_err(untouched)?;
        }
        let before = self.standing(unit).map_err(|why| untouched(silent(unit.manager, &why)))?;
        self.check_interrupt(|| format!("there was no {action} of {unit}"))?;
        let witness =
            self.expects_termination.then(|| DetachedVerifier::start(&expectation)).transpose();
        let witness = witness.map_err(|error| {
            untouched(Refusal::new(
                ErrorCode::NoWitness,
                format!("nothing would be left to record the result: {error}"),
            ))
        })?;

        let listed = forecast.effects.processes.all().iter();
        let dying = listed
            .filter(|one| one.fate.kind() == FateKind::Dies || one.is_asked_to_end())
            .map(|one| one.pid);
        let dying: Vec<_> = dying.filter(|pid| *pid != std::process::id()).collect();
        let count = words::count(dying.len(), "process", "processes");
        self.record(
            action.into(),
            Some(unit),
            &dying,
            &format!("asked for a {action} of {unit}, forecast to end {count}"),
        );
        let asked_at = crate::collect::read_clock().real;
        let job = match self.request(unit, action, &before) {
            Ok(job) => job,
            Err(error) => {
                if error.code == ErrorCode::Refused {
                    DetachedVerifier::dismiss(witness);
                }
                return Err(error);
            }
        };
        self.report.changed = true;
        let end = match job {
            Some(job) => self.follow(&expectation, &forecast, &timeline, &job)?,
            None => JobEnd::ResultLost,
        };
        self.conclude(&expectation, &end)?;
        DetachedVerifier::dismiss(witness);
        if action.keeps_it_up()
            && (!self.report.failed.is_empty()
                || self.report.is_up != Some(true)
                || !self.report.surprises.is_empty())
        {
            self.report.log = self.lines_of_the_fallen(&expectation.unit_ids(), asked_at);
        }
        Ok(())
    }

    /// A unit that it requires may be the one that failed.
    fn lines_of_the_fallen(&mut self, units: &[UnitId], since: u64) -> Vec<String> {
        self.collector.forget_the_journal();
        let answer = self.collector.ask(|inquiry| {
            let has_fallen = |unit: &&UnitId| {
                inquiry.state(unit).is_some_and(|state| {
                    state.active == ActiveState::Failed || state.awaits_auto_restart()
                })
            };
            let required = inquiry
                .dependencies(&units[0])
                .into_iter()
                .flat_map(|found| found.any_of(&[Edge::Requires, Edge::BindsTo]));
            let others: BTreeSet<&UnitId> = required
                .map(|(_, other)| other)
                .chain(&units[1..])
                .filter(has_fallen)
                .take(5)
                .collect();
            others
                .into_iter()
                .chain([&units[0]])
                .flat_map(|unit| log::since(inquiry, unit, since))
                .collect()
        });
        answer.value
    }

    /// Plans once more just before the job, and rescues whoever has been born since. Returns the forecast to act on.
    fn look_again(
        &mut self,
        request: &Request,
        manager: Manager,
    ) -> Result<(Forecast, Preparation), Refusal> {
        let mut looks = 0;
        loop {
            self.await_contact(manager)?;
            self.collector.refresh();
            let fresh = self.collector.ask(|inquiry| plan::plan(inquiry, request)).value?;
            fresh.blocker.clone().map_or(Ok(()), Err)?;
            if let Some(new) = fresh.critical().find(|finding| !self.who.has_accepted(finding.code))
            {
                let message = format!(
                    "the host has changed since the plan, and now has {}: {}",
                    new.code,
                    new.message.trim_end_matches('.')
                );
                return Err(Refusal::new(ErrorCode::CriticalFinding, message));
            }
            let Work::Job { forecast, rescues } = fresh.work else {
                unreachable!("a request for a job is planned as one")
            };
            self.relocate(&rescues, IfGone::CarryOn)?;
            looks += 1;
            if rescues.is_empty() {
                return Ok((*forecast, fresh.preparation));
            }
            if looks == LOOKS {
                self.report.fell_short = true;
                let unit = Some(&forecast.named.unit);
                self.record("move", unit, &[], "found new orphans at every look, so one that is born at the last moment is not rescued");
                return Ok((*forecast, fresh.preparation));
            }
        }
    }

    /// systemd applies a start limit only after the stop, and would then leave the unit down.
    fn reset_start_counters(&mut self, units: &[UnitId]) -> Result<(), Refusal> {
        for unit in units {
            self.patiently(unit.manager, |systemd| systemd.reset_failed(unit)).map_err(|why| {
                Refusal::new(
                    ErrorCode::Refused,
                    format!("the start counter of {unit} could not be reset: {why}"),
                )
            })?;
            self.report.changed = true;
            self.record(
                RESET_ACTION,
                Some(unit),
                &[],
                &format!("reset the start counter of {unit}"),
            );
        }
        if !units.is_empty() {
            self.collector.refresh_units(units);
        }
        Ok(())
    }

    /// Moves unitscope itself into a scope, if it lives in a unit that the job reaches.
    fn step_out(&mut self, forecast: &Forecast) -> Result<(), Refusal> {
        let host = &self.collector.host;
        let Some((home, id)) =
            host.process(std::process::id()).and_then(|own| Some((&own.unit, own.id()?)))
        else {
            return Ok(());
        };
        let is_reached = |unit: &UnitId| {
            *unit == forecast.named.unit
                || forecast.effects.other_units().any(|other| other.unit == *unit)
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
                let (description, placement) =
                    ("unitscope, seeing a restart or stop through", &Placement::default());
                let new = NewUnit { scope: &scope, description, delegate: false, placement };
                self.start_scope(&new, id).map_err(|why| why.into_refusal(&scope, id.pid))
            }
            _ => Ok(()),
        }
    }

    /// `None` for a job that has already ended. A restart must not be done twice, so a request whose answer is lost is
    /// repeated only if the unit shows no trace of it.
    fn request(
        &mut self,
        unit: &UnitId,
        action: Action,
        before: &JobMarkers,
    ) -> Result<Option<RequestedJob>, Refusal> {
        let method = match action {
            Action::Restart => "RestartUnit",
            Action::Stop => "StopUnit",
            Action::Reload => "ReloadUnit",
            Action::Crash | Action::Logout => unreachable!("these are only forecast"),
        };
        let began = Instant::now();
        loop {
            let why =
                match self.collector.call(unit.manager, |systemd| systemd.enqueue(method, unit)) {
                    Ok(job) => return Ok(Some(job)),
                    Err(why) if why.is_an_answer() => {
                        self.record(
                            action.into(),
                            Some(unit),
                            &[],
                            &format!("got no job for the {action} of {unit}: {why}"),
                        );
                        return Err(Refusal::new(
                            ErrorCode::Refused,
                            format!("systemd did not accept the {action} of {unit}: {why}"),
                        ));
                    }
                    Err(why) => why,
                };
            (self.progress)(&format!("Finding out whether systemd has the request: {why}"));
            let now = self.await_contact(unit.manager).ok().and_then(|()| {
                std::thread::sleep(BACKLOG);
                self.standing(unit).ok()
            });
            match now {
                // Someone else's stop moves on by itself, and a second request joins a job that is still queued.
                Some(now)
                    if now != *before
                        && (before.job.is_none() || now.started_at != before.started_at) =>
                {
                    return Ok(now.job);
                }
                Some(_) if began.elapsed() < PATIENCE => {}
                _ => {
                    self.report.changed = true;
                    let message = format!(
                        "the {action} of {unit} may have happened, or may yet: {why}. See `systemctl status {}`",
                        unit.name()
                    );
                    return Err(Refusal::new(ErrorCode::NoSystemd, message));
                }
            }
        }
    }

    fn standing(&mut self, unit: &UnitId) -> Result<JobMarkers, BusError> {
        let job = self.patiently(unit.manager, |systemd| systemd.job_of(unit))?;
        self.collector.refresh_units(std::slice::from_ref(unit));
        let answer = self.collector.ask(|inquiry| {
            (
                inquiry.state(unit).map(|state| state.active),
                inquiry.run(unit).map(|run| run.started_at),
            )
        });
        let (active, started_at) = answer.value;
        Ok(JobMarkers { job, active, started_at })
    }

    /// Waits for the end of the job, and tells the operator what it waits for.
    fn follow(
        &mut self,
        expectation: &Expectation,
        forecast: &Forecast,
        timeline: &[TimelineEntry],
        job: &RequestedJob,
    ) -> Result<JobEnd, Refusal> {
        let (unit, action, began) = (&forecast.named.unit, forecast.named.action, Instant::now());
        let mut reported_at = began;
        let mut steps = timeline.iter().peekable();
        loop {
            while let Some(step) = steps.next_if(|step| step.at <= began.elapsed()) {
                (self.progress)(&format!(
                    "{:>6}  expected now: {}",
                    words::span(step.at),
                    step.what
                ));
            }
            let state = self.patiently(unit.manager, |systemd| systemd.job_state(job, POLL));
            if let Ok(JobState::Ended(result)) = state {
                return Ok(result.map_or(JobEnd::ResultLost, JobEnd::Heard));
            }
            self.check_interrupt(|| {
                format!(
                    "systemd goes on with the {action} of {unit}; see `systemctl status {}`",
                    unit.name()
                )
            })?;
            state.map_err(|why| {
                Refusal::new(
                    ErrorCode::NoSystemd,
                    format!(
                        "systemd took the {action} of {unit}, and has stopped answering: {why}"
                    ),
                )
            })?;
            if reported_at.elapsed()
                < Duration::from_secs(if began.elapsed().as_secs() < 5 { 1 } else { 5 })
            {
                continue;
            }
            reported_at = Instant::now();
            self.collector.refresh_units(std::slice::from_ref(unit));
            let (sub, has_crashed) = self
                .collector
                .ask(|inquiry| {
                    (
                        inquiry.state(unit).map(|state| state.sub.to_string()),
                        expectation.has_crashed(inquiry, unit),
                    )
                })
                .value;
            // With RestartMode=direct the job lasts for as long as the crashes do.
            if has_crashed {
                return Ok(JobEnd::NotFollowed);
            }
            let next = steps
                .peek()
                .map(|step| format!("; expected at {}: {}", words::span(step.at), step.what))
                .unwrap_or_default();
            let spent = words::span(Duration::from_secs(began.elapsed().as_secs()));
            (self.progress)(&format!(
                "{spent:>6}  still waiting (state: {}){next}",
                sub.as_deref().unwrap_or("unknown")
            ));
        }
    }
}
