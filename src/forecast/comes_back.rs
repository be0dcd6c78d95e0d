//! Whether a unit runs again after a simulated event on it, such as a restart or a crash.
//!
//! Only `judge` can answer yes, and it does so only if there was no gap (a fact that could not be
//! read). An "obstacle" is certain to make a start fail, and a "doubt" may.

use strum::{Display, IntoStaticStr};

use super::affected::{AffectedUnits, JobReason, Reach};
use super::scenario::{Action, Event};
use super::start::{StartDoubt, StartObstacle, StartVerdict};
use crate::host::{Edge, Restart, UnitId, UnitKind};
use crate::query::requests::JobRequest;
use crate::query::{Gap, Inquiry};

/// Whether a unit runs after the events.
#[derive(Clone, Debug, PartialEq, Display, IntoStaticStr)]
pub enum ComesBack {
    /// The unit is up afterwards, as far as any check can see.
    #[strum(serialize = "yes")]
    Yes(ComesBackProof),
    /// The unit is down afterwards, and is started again when it is needed.
    #[strum(serialize = "on-demand")]
    OnDemand(Activator),
    /// The unit, or its daemon, stays down.
    #[strum(serialize = "no")]
    No(WhyDown),
    /// The unit may or may not run afterwards.
    #[strum(serialize = "unknown")]
    Unknown(Uncertainty),
}

impl ComesBack {
    /// Ranks the answer. The higher the number, the worse for a unit that should run.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Yes(_) => 0,
            Self::OnDemand(_) => 1,
            Self::Unknown(_) => 2,
            Self::No(_) => 3,
        }
    }
}

/// Proof that every check was clear. The field is private, so that only `judge` can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct ComesBackProof(WhyUp);

impl ComesBackProof {
    /// Returns why the unit is up afterwards.
    pub fn why_up(&self) -> &WhyUp {
        &self.0
    }
}

/// Why a unit is up after the events.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyUp {
    /// The unit is never stopped.
    StaysUp,
    /// The unit's restart job starts it.
    Started,
    /// The unit stops, and something starts it again for this reason.
    StartedAgain(JobReason),
}

/// What starts a stopped unit when it is next needed.
#[derive(Clone, Debug, PartialEq)]
pub enum Activator {
    /// This socket, timer or path unit starts the unit.
    Trigger(UnitId),
    /// This timer starts a service whose command starts the unit.
    TimerJob(UnitId),
    /// D-Bus starts the service on the next call to its name.
    Bus,
}

/// Why a unit is down after the events.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyDown {
    /// The unit is down already, and gets no job.
    AlreadyDown,
    /// The unit stops for this reason, and nothing starts it.
    Stopped(JobReason),
    /// The unit ends by itself, and this Restart= setting does not cover such an end.
    NotRestarted(Restart),
    /// The main process dies, but the unit stays active: through RemainAfterExit=,
    /// ExitType=cgroup, or a wrapper that hides the exit from systemd.
    ActiveWithoutMain,
    /// The unit is started, and this obstacle makes the start fail.
    Fails(StartObstacle),
}

/// Why it is not known whether a unit runs after the events.
#[derive(Clone, Debug, PartialEq)]
pub enum Uncertainty {
    /// systemd's jobs could not be worked out.
    JobsUnknown,
    /// A fact that the answer depends on could not be read.
    Unread(Gap),
    /// The unit is started, and the start may fail.
    StartMayFail(StartDoubt),
    /// The unit gets no job for certain, but may go down for this reason.
    MayStop(JobReason),
}

/// Returns whether the unit runs after the event. After a gap the answer is `Unknown`, unless the
/// start is certain to fail.
pub(super) fn judge(
    inquiry: &Inquiry,
    unit: &UnitId,
    event: &Event,
    affected: &AffectedUnits,
) -> ComesBack {
    let (expected, gaps) = inquiry.track_gaps(|| expected_state(inquiry, unit, event, affected));
    let gap = match &affected.reach {
        Reach::Complete => gaps.any,
        Reach::Partial(gap) => Some(gap.clone()),
        Reach::Unknown => return ComesBack::Unknown(Uncertainty::JobsUnknown),
    };
    match (expected, gap) {
        // A failing start and an unknown answer stand despite a gap. Any other answer might change
        // with the missing fact.
        (Err(answer @ (ComesBack::No(WhyDown::Fails(_)) | ComesBack::Unknown(_))), _)
        | (Err(answer), None) => answer,
        (_, Some(gap)) => ComesBack::Unknown(Uncertainty::Unread(gap)),
        (Ok(why_up), None) => ComesBack::Yes(ComesBackProof(why_up)),
    }
}

/// Returns `Ok` with the reason if the unit is up afterwards, and `Err` with the answer otherwise.
/// Gaps are left to `judge`.
fn expected_state(
    inquiry: &Inquiry,
    unit: &UnitId,
    event: &Event,
    affected: &AffectedUnits,
) -> Result<WhyUp, ComesBack> {
    let Some(entry) = affected.get(unit) else {
        return expected_state_without_job(inquiry, unit, affected);
    };
    if entry.is_started()
        && let Some(checks) = &entry.start
    {
        return match checks.verdict() {
            StartVerdict::Runs => {
                Ok(entry.started_again_by.clone().map_or(WhyUp::Started, WhyUp::StartedAgain))
            }
            StartVerdict::MayFail(doubt) => {
                Err(ComesBack::Unknown(Uncertainty::StartMayFail(doubt.clone())))
            }
            StartVerdict::Unread(gap) => Err(ComesBack::Unknown(Uncertainty::Unread(gap.clone()))),
            StartVerdict::Fails(_, obstacle) => {
                Err(ComesBack::No(WhyDown::Fails(obstacle.clone())))
            }
        };
    }

    // `Event::StopAlone` leaves every other unit out, and so also the triggers.
    if matches!(event, Event::On(..))
        && let Some(activator) = activator(inquiry, unit, affected)
    {
        return Err(ComesBack::OnDemand(activator));
    }
    Err(ComesBack::No(match (&entry.reason, event.action()) {
        (JobReason::LosesProcess(_), Action::Reload | Action::Crash) => WhyDown::NotRestarted(
            inquiry.stop_settings(unit).map_or(Restart::No, |settings| settings.restart),
        ),
        (reason, _) => WhyDown::Stopped(reason.clone()),
    }))
}

/// Like `expected_state`, for a unit that gets no job, as in a harmless reload.
fn expected_state_without_job(
    inquiry: &Inquiry,
    unit: &UnitId,
    affected: &AffectedUnits,
) -> Result<WhyUp, ComesBack> {
    if !affected.is_up_afterwards(inquiry, unit) {
        return Err(ComesBack::No(WhyDown::AlreadyDown));
    }
    if let Some(at_risk) = affected.at_risk.iter().find(|at_risk| at_risk.unit == *unit) {
        return Err(ComesBack::Unknown(Uncertainty::MayStop(at_risk.reason.clone())));
    }
    // The first test saves reading the unit's main PID when no process dies.
    if !affected.dead.is_empty()
        && let Some(main) = inquiry.run(unit).and_then(|run| run.main)
        && affected.dead.contains(&main)
    {
        return Err(ComesBack::No(WhyDown::ActiveWithoutMain));
    }
    Ok(WhyUp::StaysUp)
}

/// Returns what will start the stopped unit on demand, if anything will.
fn activator(inquiry: &Inquiry, unit: &UnitId, affected: &AffectedUnits) -> Option<Activator> {
    for trigger in inquiry.dependencies(unit)?.units(Edge::TriggeredBy) {
        if affected.is_up_afterwards(inquiry, trigger) && can_fire_again(inquiry, trigger) {
            return Some(Activator::Trigger(trigger.clone()));
        }
    }
    if unit.kind() == UnitKind::Service && inquiry.start_settings(unit)?.bus_activated {
        return Some(Activator::Bus);
    }
    // Every timer is asked about before one is chosen, so that one round of reading serves all.
    let mut timers = inquiry.active_units(unit.manager, UnitKind::Timer);
    timers.retain(|timer| {
        inquiry.ignoring_gaps(|| runs_start_of(inquiry, timer, unit))
            && affected.is_up_afterwards(inquiry, timer)
            && can_fire_again(inquiry, timer)
    });
    Some(Activator::TimerJob((*timers.first()?).clone()))
}

/// Returns whether the timer's service has a command line that starts the stopped unit. A script
/// that such a line calls is not read.
fn runs_start_of(inquiry: &Inquiry, timer: &UnitId, unit: &UnitId) -> bool {
    let services = inquiry.trigger(timer).into_iter().flat_map(|trigger| &trigger.starts);
    let commands = services
        .filter_map(|service| inquiry.start_settings(service))
        .flat_map(|start| &start.exec_start);
    commands
        .flat_map(|exec| JobRequest::parse_shell_line(&exec.as_shell_line()))
        .any(|request| request.starts_stopped_unit && request.names_unit(inquiry, unit))
}

/// Returns whether the trigger can start its unit again. Only a timer can run out.
fn can_fire_again(inquiry: &Inquiry, trigger: &UnitId) -> bool {
    trigger.kind() != UnitKind::Timer
        || inquiry.trigger(trigger).is_some_and(|timer| {
            timer.period.is_some()
                || timer.next_at.is_some_and(|at| at > inquiry.host.clock.monotonic)
        })
}
