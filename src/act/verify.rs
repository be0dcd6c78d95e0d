//! Comparing a job's result with its forecast.

use std::time::{Duration, Instant};

use super::Actor;
use super::contact::PATIENCE;
use super::expectation::{Expectation, ExpectedProcess};
use super::pinned::is_alive;
use crate::forecast::scenario::Action;
use crate::host::{ActiveState, ProcessId, StopSettings, UnitId, UnitKind};
use crate::plan::{Observed, Surprise};
use crate::query::{Inquiry, Refusal};
use crate::systemd::JobResult;
use crate::text::words;

/// Time for a signal that was sent to take effect, and for a daemon that cannot start to say so.
const SETTLE: Duration = Duration::from_millis(500);
/// However long a unit may take to stop, the operator gets an answer.
const LONGEST_STOP: Duration = Duration::from_secs(300);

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

/// One unit, as it is seen again and again after the job.
#[derive(Clone, Copy)]
struct Watch {
    liveness: Liveness,
    /// When the run began that it had when it was first seen up and without a job.
    first_run: Option<u64>,
}

impl Watch {
    fn next(self, q: &Inquiry, expected: &Expectation, unit: &UnitId) -> Self {
        let now = liveness(q, unit);
        let is_daemon = unit.kind() == UnitKind::Service
            && q.stop_settings(unit).is_some_and(StopSettings::is_daemon);
        let run = q
            .run(unit)
            .filter(|_| is_daemon && now == Liveness::Up)
            .map(|run| run.started_at);
        let is_another_run = self
            .first_run
            .zip(run)
            .is_some_and(|(first, run)| first != run);
        let has_crashed =
            self.liveness == Liveness::Crashed || is_another_run || expected.has_crashed(q, unit);
        Self {
            liveness: if has_crashed { Liveness::Crashed } else { now },
            first_run: self.first_run.or(run),
        }
    }
}

fn liveness(q: &Inquiry, unit: &UnitId) -> Liveness {
    if q.manager(unit.manager)
        .is_none_or(|info| info.stale_since.is_some())
    {
        return Liveness::Unknown;
    }
    let Some(state) = q.state(unit) else {
        return if q.is_absent(unit) {
            Liveness::Down
        } else {
            Liveness::Unknown
        };
    };
    let is_one_off = unit.kind() == UnitKind::Service
        && q.stop_settings(unit)
            .is_some_and(|settings| !settings.is_daemon() && !settings.remain_after_exit);
    match state.active {
        _ if state.has_job => Liveness::Unknown,
        ActiveState::Active | ActiveState::Reloading => Liveness::Up,
        ActiveState::Inactive
            if is_one_off
                && q.history(unit)
                    .is_some_and(|history| !history.skipped_by_condition) =>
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
    pub(super) fn conclude(
        &mut self,
        expected: &Expectation,
        job_result: Option<&JobResult>,
    ) -> Result<(), Refusal> {
        let (units, action) = (expected.unit_ids(), expected.action);
        let Some(named) = units.first() else {
            return Ok(());
        };
        let observed = self.watch(expected, &units)?;
        let mut surprises = self.compare_processes(expected, named);
        surprises.extend(
            expected
                .units
                .iter()
                .zip(&units)
                .zip(&observed)
                .filter_map(|((wanted, unit), found)| compare_unit(unit, wanted.is_up?, *found)),
        );
        let (state, is_up) = match observed[0] {
            Liveness::Up => ("it is up", Some(true)),
            Liveness::Down => ("it is down", Some(false)),
            Liveness::Crashed => ("it has crashed since its start", Some(false)),
            Liveness::RanAndEnded => ("it ran and ended", Some(false)),
            Liveness::Unknown => ("its state is unknown", None),
        };
        let unfinished = job_result.filter(|result| **result != JobResult::Done);
        let reached_its_goal = observed[0].is_the_goal_of(action) == Some(true);
        let asked = expected
            .units
            .iter()
            .zip(&units)
            .zip(&observed)
            .filter(|((wanted, _), _)| wanted.gets_the_job);
        for ((_, unit), found) in asked {
            match found.is_the_goal_of(action) {
                Some(true) if unit != named || unfinished.is_none() => {
                    self.report.done.push(unit.clone());
                }
                None if unit != named => {}
                Some(_) | None => self.report.failed.push(unit.clone()),
            }
        }
        let unseen: Vec<&UnitId> = units
            .iter()
            .zip(&observed)
            .filter(|(_, found)| **found == Liveness::Unknown)
            .map(|(unit, _)| unit)
            .collect();
        self.report.is_up = is_up;
        self.report.fell_short |= !reached_its_goal || unfinished.is_some() || !unseen.is_empty();
        let job = unfinished
            .map(|result| format!(" (the job ended as '{result}')"))
            .unwrap_or_default();
        let described: Vec<String> = surprises.iter().map(Surprise::describe).collect();
        let verdict = if !surprises.is_empty() {
            format!(
                "{}: {}",
                words::count(surprises.len(), "surprise", "surprises"),
                words::list(&described)
            )
        } else if !unseen.is_empty() {
            format!("{} could not be verified", words::list(&unseen))
        } else {
            "all as forecast".into()
        };
        let ended = self.report.ended.clone();
        self.record(
            action.into(),
            Some(named),
            &ended,
            &format!(
                "finished the {action} of {named}: {state}{job}; {} ended; {verdict}",
                ended.len()
            ),
        );
        self.report.surprises = surprises;
        Ok(())
    }

    /// Until every unit has been settled for a moment, or patience runs out. One that has crashed never settles.
    fn watch(
        &mut self,
        expected: &Expectation,
        units: &[UnitId],
    ) -> Result<Vec<Liveness>, Refusal> {
        let mut watches = vec![
            Watch {
                liveness: Liveness::Unknown,
                first_run: None
            };
            units.len()
        ];
        let (began, patience) = (
            Instant::now(),
            PATIENCE + expected.stop_time.min(LONGEST_STOP),
        );
        let (mut quiet_since, mut reported_at) = (began, began);
        loop {
            self.collector.refresh_units(units);
            watches = self
                .collector
                .ask(|q| {
                    watches
                        .iter()
                        .zip(units)
                        .map(|(watch, unit)| watch.next(q, expected, unit))
                        .collect()
                })
                .value;
            let busy: Vec<&UnitId> = units
                .iter()
                .zip(&watches)
                .filter(|(_, watch)| watch.liveness == Liveness::Unknown)
                .map(|(unit, _)| unit)
                .collect();
            if !busy.is_empty() {
                quiet_since = Instant::now();
            }
            if quiet_since.elapsed() >= SETTLE || began.elapsed() > patience {
                return Ok(watches.into_iter().map(|watch| watch.liveness).collect());
            }
            if !busy.is_empty() && reported_at.elapsed() >= Duration::from_secs(5) {
                reported_at = Instant::now();
                (self.progress)(&format!("Waiting for {}", words::list(&busy)));
            }
            self.check_interrupt(|| {
                format!(
                    "systemd goes on with the jobs that the {} of {} brought along",
                    expected.action, units[0]
                )
            })?;
            std::thread::sleep(SETTLE / 4);
        }
    }

    fn compare_processes(&mut self, expected: &Expectation, named: &UnitId) -> Vec<Surprise> {
        let (mut surprises, mut ended) = (Vec::new(), Vec::new());
        for ExpectedProcess {
            particulars,
            dies,
            finishes_under,
        } in &expected.processes
        {
            let died = !is_alive(particulars.id());
            let has_finished = finishes_under
                .is_some_and(|(pid, start_time)| is_alive(ProcessId { pid, start_time }));
            if died && has_finished && *dies == Some(false) {
                continue;
            }
            ended.extend(died.then_some(particulars));
            if *dies == Some(!died) {
                let (expected, observed) = if died {
                    (Observed::Survives, Observed::Dies)
                } else {
                    (Observed::Dies, Observed::Survives)
                };
                surprises.push(Surprise {
                    pid: Some(particulars.pid),
                    subject: particulars.label(),
                    expected,
                    observed,
                });
            }
        }
        self.report.ended = ended.iter().map(|process| process.pid).collect();
        self.record_ends(Some(named), ended);
        surprises
    }
}

fn compare_unit(unit: &UnitId, is_wanted_up: bool, found: Liveness) -> Option<Surprise> {
    let (expected, observed) = match (is_wanted_up, found) {
        (true, Liveness::Down) => (Observed::Up, Observed::Down),
        (true, Liveness::Crashed) => (Observed::Up, Observed::Crashed),
        (false, Liveness::Up) => (Observed::Down, Observed::Up),
        (true, Liveness::Up)
        | (false, Liveness::Down | Liveness::Crashed)
        | (_, Liveness::RanAndEnded | Liveness::Unknown) => return None,
    };
    Some(Surprise {
        pid: None,
        subject: unit.name().into(),
        expected,
        observed,
    })
}
