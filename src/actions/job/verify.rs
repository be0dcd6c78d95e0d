//! Comparing the host after a job with the `Expectation` from before it. This file watches the units and gives the
//! verdict, `readiness` says when a unit is up, and `losses` compares the processes.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::expectation::{Expectation, ExpectedUnit};
use super::losses;
use crate::actions::Actor;
use crate::actions::common::connection::PATIENCE;
use crate::actions::common::readiness::{Readiness, ReadinessStage, RunContents, STEADY};
use crate::actions::common::result::{Observed, Surprise};
use crate::forecast::scenario::Action;
use crate::host::{ActiveState, Pid, StopSettings, UnitId, UnitKind};
use crate::query::{Inquiry, Refusal};
use crate::systemd::JobResult;
use crate::text::words;

/// Time for a signal that was sent to take effect.
const SETTLE: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(125);
/// However long a unit may take to stop, the operator gets an answer.
const LONGEST_STOP: Duration = Duration::from_secs(300);

/// What is known of the end of the job itself.
pub enum JobEnd {
    Heard(JobResult),
    /// The job ended while systemd could not tell us.
    ResultLost,
    /// The unit crashed while the job went on, or a witness has taken over from the command that asked.
    NotFollowed,
}

#[derive(Clone, Copy, PartialEq)]
enum Liveness {
    Up,
    Down,
    /// The run that the job started has ended, and systemd has started another or is about to.
    Crashed,
    /// A one-off job that did its work.
    RanAndEnded,
    /// It still has a job, or its manager does not answer.
    Unknown,
}

impl Liveness {
    fn is_the_goal_of(self, action: Action) -> Option<bool> {
        match self {
            Self::Up | Self::RanAndEnded => Some(action.keeps_it_up()),
            Self::Down => Some(!action.keeps_it_up()),
            Self::Crashed => Some(false),
            Self::Unknown => None,
        }
    }
}

/// One look at a unit.
struct VerificationSample {
    liveness: Liveness,
    /// When the run began, for a daemon that is up.
    run: Option<u64>,
    has_crashed: bool,
    contents: RunContents,
}

impl VerificationSample {
    fn at(inquiry: &Inquiry, expectation: &Expectation, unit: &UnitId) -> Self {
        let liveness = liveness(inquiry, unit);
        let is_daemon = unit.kind() == UnitKind::Service
            && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon);
        let run = inquiry.run(unit).filter(|_| is_daemon && liveness == Liveness::Up);
        Self {
            liveness,
            run: run.map(|run| run.started_at),
            has_crashed: expectation.has_crashed(inquiry, unit),
            contents: RunContents::of(inquiry, unit),
        }
    }
}

/// One unit, as it is seen again and again after the job.
struct WatchedUnit<'w> {
    unit: &'w UnitId,
    expected: &'w ExpectedUnit,
    liveness: Liveness,
    /// When the run began that the unit had when it was first seen up and without a job.
    first_run: Option<u64>,
    /// Present once the unit has been seen up.
    readiness: Option<Readiness>,
}

impl WatchedUnit<'_> {
    fn take_in(&mut self, look: &VerificationSample) {
        let is_another_run = self.first_run.zip(look.run).is_some_and(|(first, run)| first != run);
        let has_crashed = self.liveness == Liveness::Crashed || is_another_run || look.has_crashed;
        self.liveness = if has_crashed { Liveness::Crashed } else { look.liveness };
        self.first_run = self.first_run.or(look.run);
        if self.liveness == Liveness::Up && self.expected.is_up != Some(false) {
            let wanted = &self.expected.wanted;
            let readiness =
                self.readiness.get_or_insert_with(|| Readiness::new(wanted.clone(), None));
            readiness.observe(true, &look.contents);
        }
    }

    /// The unit's readiness, while systemd calls the unit active.
    fn readiness(&self) -> Option<&Readiness> {
        self.readiness.as_ref().filter(|_| self.liveness == Liveness::Up)
    }

    fn lacks_something(&self) -> bool {
        self.readiness().is_some_and(|readiness| !readiness.lacking.is_nothing())
    }

    fn has_reached_the_goal_of(&self, action: Action) -> Option<bool> {
        Some(self.liveness.is_the_goal_of(action)? && !self.lacks_something())
    }

    fn surprises(&self) -> Vec<Surprise> {
        let about_the_unit = |expected, observed| Surprise {
            pid: None,
            subject: self.unit.name().into(),
            expected,
            observed,
        };
        match (self.expected.is_up, self.liveness) {
            (Some(true), Liveness::Down) => {
                return vec![about_the_unit(Observed::Up, Observed::Down)];
            }
            (Some(true), Liveness::Crashed) => {
                return vec![about_the_unit(Observed::Up, Observed::Crashed)];
            }
            (Some(false), Liveness::Up) => {
                return vec![about_the_unit(Observed::Down, Observed::Up)];
            }
            _ => {}
        }
        let Some(lacking) = self.readiness().map(|readiness| &readiness.lacking) else {
            return Vec::new();
        };
        if lacking.is_empty {
            return vec![about_the_unit(Observed::Up, Observed::Empty)];
        }
        let ports = lacking.ports.iter().map(|port| (None, format!("port {port}")));
        let programs =
            lacking.programs.iter().map(|program| (Some(program.pid), program.label.clone()));
        let missing = |(pid, what)| Surprise {
            pid,
            subject: format!("{what} of {}", self.unit.name()),
            expected: Observed::Up,
            observed: Observed::Missing,
        };
        ports.chain(programs).map(missing).collect()
    }

    /// The unit's state in words, and whether that counts as up.
    fn describe(&self) -> (String, Option<bool>) {
        let (words, is_up) = match (self.liveness, self.readiness()) {
            (_, Some(readiness)) if self.lacks_something() => {
                return (format!("it is active, but {}", readiness.lacking), Some(false));
            }
            (Liveness::Up, _) => ("it is up", Some(true)),
            (Liveness::Down, _) => ("it is down", Some(false)),
            (Liveness::Crashed, _) => ("it has crashed since its start", Some(false)),
            (Liveness::RanAndEnded, _) => ("it ran and ended", Some(false)),
            (Liveness::Unknown, _) => ("its state is unknown", None),
        };
        (words.into(), is_up)
    }
}

fn liveness(inquiry: &Inquiry, unit: &UnitId) -> Liveness {
    if inquiry.manager(unit.manager).is_none_or(|info| info.stale_since.is_some()) {
        return Liveness::Unknown;
    }
    let Some(state) = inquiry.state(unit) else {
        return if inquiry.is_absent(unit) { Liveness::Down } else { Liveness::Unknown };
    };
    let is_one_off = unit.kind() == UnitKind::Service
        && inquiry
            .stop_settings(unit)
            .is_some_and(|settings| !settings.is_daemon() && !settings.remain_after_exit);
    match state.active {
        _ if state.has_job => Liveness::Unknown,
        ActiveState::Active | ActiveState::Reloading => Liveness::Up,
        ActiveState::Inactive
            if is_one_off
                && inquiry.history(unit).is_some_and(|history| !history.skipped_by_condition) =>
        {
            Liveness::RanAndEnded
        }
        // A restart of another unit can leave this one between two states for a moment.
        ActiveState::Activating if !state.awaits_auto_restart() => Liveness::Unknown,
        ActiveState::Activating
        | ActiveState::Deactivating
        | ActiveState::Inactive
        | ActiveState::Failed => Liveness::Down,
    }
}

impl Actor<'_> {
    pub fn conclude(&mut self, expectation: &Expectation, job: &JobEnd) -> Result<(), Refusal> {
        let (units, action) = (expectation.unit_ids(), expectation.action);
        let Some(named) = units.first() else {
            return Ok(());
        };
        let (watches, ended_with_the_job) = self.watch(expectation, &units)?;
        let mut surprises = self.compare_processes(expectation, &ended_with_the_job, named);
        surprises.extend(watches.iter().flat_map(WatchedUnit::surprises));
        let job_note = match job {
            JobEnd::Heard(JobResult::Done) | JobEnd::NotFollowed => String::new(),
            JobEnd::Heard(result) => format!(" (the job ended as '{result}')"),
            JobEnd::ResultLost => {
                surprises.push(Surprise {
                    pid: None,
                    subject: format!("the {action} of {}", named.name()),
                    expected: Observed::Done,
                    observed: Observed::Unknown,
                });
                " (the job's result was lost)".into()
            }
        };
        for watch in watches.iter().filter(|watch| watch.expected.gets_the_job) {
            match watch.has_reached_the_goal_of(action) {
                Some(true) if watch.unit != named || job_note.is_empty() => {
                    self.report.done.push(watch.unit.clone());
                }
                None if watch.unit != named => {}
                Some(_) | None => self.report.failed.push(watch.unit.clone()),
            }
        }
        let unseen = watches.iter().filter(|watch| watch.liveness == Liveness::Unknown);
        let unseen: Vec<&UnitId> = unseen.map(|watch| watch.unit).collect();
        let (state, is_up) = watches[0].describe();
        self.report.is_up = is_up;
        self.report.fell_short |= self.report.failed.contains(named) || !unseen.is_empty();
        let verdict = if !surprises.is_empty() {
            let described: Vec<String> = surprises.iter().map(Surprise::describe).collect();
            format!(
                "{}: {}",
                words::count(surprises.len(), "surprise", "surprises"),
                words::list(&described)
            )
        } else if !unseen.is_empty() {
            format!("{} could not be verified", words::list(&unseen))
        } else if !self.report.unread.is_empty() {
            "the host could not be compared in full".into()
        } else {
            "all as forecast".into()
        };
        let ended = self.report.ended.clone();
        let what = format!(
            "finished the {action} of {named}: {state}{job_note}; {} ended; {verdict}",
            ended.len()
        );
        self.record(action.into(), Some(named), &ended, &what);
        self.report.surprises = surprises;
        Ok(())
    }

    /// Watches the units until none has had a job for `STEADY`, and each active one is up or overdue. Also returns the
    /// processes that were gone a moment after the last job.
    fn watch<'w>(
        &mut self,
        expectation: &'w Expectation,
        units: &'w [UnitId],
    ) -> Result<(Vec<WatchedUnit<'w>>, FxHashSet<Pid>), Refusal> {
        let mut watches = Vec::new();
        for (unit, expected) in units.iter().zip(&expectation.units) {
            watches.push(WatchedUnit {
                unit,
                expected,
                liveness: Liveness::Unknown,
                first_run: None,
                readiness: None,
            });
        }
        let (began, patience) =
            (Instant::now(), PATIENCE + expectation.stop_time.min(LONGEST_STOP));
        let (mut quiet_since, mut reported_at, mut ended_with_the_job) = (began, began, None);
        (self.progress)(&format!("Watching the host for {}", words::span(STEADY)));
        loop {
            self.collector.refresh();
            self.collector.refresh_units(units);
            let looks = self.collector.ask(|inquiry| {
                units
                    .iter()
                    .map(|unit| VerificationSample::at(inquiry, expectation, unit))
                    .collect::<Vec<_>>()
            });
            for (watch, look) in watches.iter_mut().zip(&looks.value) {
                watch.take_in(look);
            }
            // A unit that has crashed will get job after job, and nobody waits for that.
            let is_busy = watches.iter().any(|watch| watch.liveness == Liveness::Unknown);
            if is_busy && began.elapsed() <= patience {
                quiet_since = Instant::now();
            }
            if quiet_since.elapsed() >= SETTLE && ended_with_the_job.is_none() {
                ended_with_the_job = Some(losses::ended(expectation));
            }
            let are_decided =
                watches.iter().filter_map(WatchedUnit::readiness).all(Readiness::is_decided);
            if quiet_since.elapsed() >= STEADY && are_decided {
                return Ok((watches, ended_with_the_job.unwrap_or_default()));
            }
            if reported_at.elapsed() >= STEADY {
                reported_at = Instant::now();
                self.report_waiting(&watches);
            }
            self.check_interrupt(|| {
                format!("the {} of {} was not verified", expectation.action, units[0])
            })?;
            std::thread::sleep(LOOK_EVERY);
        }
    }

    fn report_waiting(&self, watches: &[WatchedUnit]) {
        let busy = watches.iter().filter(|watch| watch.liveness == Liveness::Unknown);
        let busy: Vec<&UnitId> = busy.map(|watch| watch.unit).collect();
        if !busy.is_empty() {
            (self.progress)(&format!("Waiting for {}", words::list(&busy)));
        }
        for watch in watches {
            if let Some(readiness) =
                watch.readiness().filter(|readiness| readiness.stage == ReadinessStage::Waiting)
            {
                (self.progress)(&format!(
                    "{:>6}  waiting for {}: {}",
                    readiness.waited(),
                    watch.unit,
                    readiness.lacking
                ));
            }
        }
    }
}
