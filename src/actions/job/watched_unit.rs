//! Follows one unit after a restart, stop or reload, sample after sample, and reports the
//! surprises: the ways in which the unit differs from the `Expectation` that was noted before the
//! job.
//!
//! This file decides whether systemd has the unit running, stopped or crashed. Whether a running
//! unit has its processes and ports back is left to `Readiness`. A run is one start of a unit.

use super::expectation::{Expectation, ExpectedUnit};
use crate::actions::common::readiness::{FirstRun, Readiness, RunContents, UnmetRequirements};
use crate::actions::common::result::{SubjectState, Surprise};
use crate::forecast::scenario::Action;
use crate::host::{ActiveState, Pid, StopSettings, UnitId, UnitKind};
use crate::query::Inquiry;

/// A unit's state after a job, as far as systemd knows it.
#[derive(Clone, Copy, PartialEq)]
enum Liveness {
    Active,
    Down,
    /// The run that the job started has ended, and systemd has started another or is about to.
    Crashed,
    /// The unit is a one-off service that has done its work.
    RanAndEnded,
    /// The unit still has a job or is starting, or its manager does not answer.
    Unknown,
}

/// What a unit looks like at one moment.
pub struct VerificationSample {
    liveness: Liveness,
    /// When the current run began, if the unit is an active daemon.
    run_started_at: Option<u64>,
    /// Whether systemd's own counters show a crash since the request.
    has_crashed: bool,
    contents: RunContents,
}

impl VerificationSample {
    /// Returns what the unit looks like now.
    pub fn take(inquiry: &Inquiry, expectation: &Expectation, unit: &UnitId) -> Self {
        let liveness = liveness(inquiry, unit);
        let is_daemon = unit.kind() == UnitKind::Service
            && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon);
        let run_started_at = match inquiry.run(unit) {
            Some(run) if is_daemon && liveness == Liveness::Active => Some(run.started_at),
            _ => None,
        };
        Self {
            liveness,
            run_started_at,
            has_crashed: expectation.has_crashed(inquiry, unit),
            contents: RunContents::sample(inquiry, unit),
        }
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
    if state.has_job {
        return Liveness::Unknown;
    }
    match state.active {
        ActiveState::Active | ActiveState::Reloading => Liveness::Active,
        ActiveState::Inactive
            if is_one_off
                && inquiry.history(unit).is_some_and(|history| !history.skipped_by_condition) =>
        {
            Liveness::RanAndEnded
        }
        // A restart of another unit can leave this unit between two states for a moment.
        ActiveState::Activating if !state.awaits_auto_restart() => Liveness::Unknown,
        ActiveState::Activating
        | ActiveState::Deactivating
        | ActiveState::Inactive
        | ActiveState::Failed => Liveness::Down,
    }
}

/// What the samples so far have shown of one unit.
pub struct WatchedUnit<'w> {
    pub unit: &'w UnitId,
    pub expected: &'w ExpectedUnit,
    liveness: Liveness,
    first_run: FirstRun,
    /// `None` until the unit has been seen active, and for a unit that should be down.
    readiness: Option<Readiness>,
}

impl<'w> WatchedUnit<'w> {
    /// Begins to watch a unit, whose state is unknown until the first sample.
    pub fn new(unit: &'w UnitId, expected: &'w ExpectedUnit) -> Self {
        Self {
            unit,
            expected,
            liveness: Liveness::Unknown,
            first_run: FirstRun::default(),
            readiness: None,
        }
    }

    /// Takes in a sample. A unit that has crashed once stays crashed, whatever later samples show.
    pub fn observe(&mut self, sample: &VerificationSample) {
        let is_new_run =
            sample.run_started_at.is_some_and(|at| self.first_run.observe_is_later_run(at));
        let has_crashed = self.liveness == Liveness::Crashed || is_new_run || sample.has_crashed;
        self.liveness = if has_crashed { Liveness::Crashed } else { sample.liveness };

        let is_expected_down = self.expected.is_up == Some(false);
        if self.liveness == Liveness::Active && !is_expected_down {
            let requirements = &self.expected.requirements;
            let readiness =
                self.readiness.get_or_insert_with(|| Readiness::new(requirements.clone(), None));
            readiness.observe(/* is_active */ true, &sample.contents);
        }
    }

    /// Returns whether the unit's state is still unknown, because it has a job, is starting, or its
    /// manager does not answer. A unit that has crashed gets job after job, and counts as settled.
    pub fn is_unsettled(&self) -> bool {
        self.liveness == Liveness::Unknown
    }

    /// Returns the unit's readiness, for as long as systemd calls the unit active.
    pub fn readiness(&self) -> Option<&Readiness> {
        if self.liveness == Liveness::Active { self.readiness.as_ref() } else { None }
    }

    /// Returns what an active unit lacks, or `None` if the unit lacks nothing or is not active.
    fn unmet(&self) -> Option<&UnmetRequirements> {
        self.readiness().map(|readiness| &readiness.unmet).filter(|unmet| !unmet.is_empty())
    }

    /// Returns whether the unit is as `action` should leave it, or `None` if its state is unknown.
    pub fn has_reached_goal(&self, action: Action) -> Option<bool> {
        match self.liveness {
            Liveness::Active | Liveness::RanAndEnded => {
                Some(action.expects_unit_up() && self.unmet().is_none())
            }
            Liveness::Down => Some(!action.expects_unit_up()),
            Liveness::Crashed => Some(false),
            Liveness::Unknown => None,
        }
    }

    /// Returns whether the unit is active and lacks nothing, or `None` if its state is unknown.
    pub fn is_up(&self) -> Option<bool> {
        match self.liveness {
            Liveness::Active => Some(self.unmet().is_none()),
            Liveness::Down | Liveness::Crashed | Liveness::RanAndEnded => Some(false),
            Liveness::Unknown => None,
        }
    }

    /// Returns the unit's state as a clause for the journal.
    pub fn describe(&self) -> String {
        if let Some(unmet) = self.unmet() {
            return format!("is active, but {unmet}");
        }
        let clause = match self.liveness {
            Liveness::Active => "is up",
            Liveness::Down => "is down",
            Liveness::Crashed => "has crashed since its start",
            Liveness::RanAndEnded => "ran and ended",
            Liveness::Unknown => "is in an unknown state",
        };
        clause.into()
    }

    /// Returns the ways in which the unit differs from what was expected.
    pub fn surprises(&self) -> Vec<Surprise> {
        let (expected, observed) = match (self.expected.is_up, self.liveness, self.unmet()) {
            (Some(true), Liveness::Down, _) => (SubjectState::Up, SubjectState::Down),
            (Some(true), Liveness::Crashed, _) => (SubjectState::Up, SubjectState::Crashed),
            (Some(false), Liveness::Active, _) => (SubjectState::Down, SubjectState::Up),
            (_, _, Some(unmet)) if unmet.lacks_process => (SubjectState::Up, SubjectState::Empty),
            (_, _, Some(unmet)) => {
                let ports =
                    unmet.ports.iter().map(|port| self.missing(None, &format!("port {port}")));
                let programs = unmet
                    .programs
                    .iter()
                    .map(|program| self.missing(Some(program.pid), &program.label));
                return ports.chain(programs).collect();
            }
            (_, _, None) => return Vec::new(),
        };
        vec![Surprise { pid: None, subject: self.unit.name().into(), expected, observed }]
    }

    /// Returns the surprise that a port or a program of the unit has not come back.
    fn missing(&self, pid: Option<Pid>, name: &str) -> Surprise {
        Surprise {
            pid,
            subject: format!("{name} of {}", self.unit.name()),
            expected: SubjectState::Up,
            observed: SubjectState::Missing,
        }
    }
}
