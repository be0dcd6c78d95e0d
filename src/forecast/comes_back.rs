//! Whether a named unit runs afterwards. Only `judge` can say yes.

use strum::{Display, IntoStaticStr};

use super::affected::{AffectedUnits, JobReason, Reach};
use super::scenario::{Action, Event};
use super::start::{Doubt, Obstacle, StartVerdict};
use crate::host::{Edge, Restart, UnitId, UnitKind};
use crate::query::{Gap, Inquiry};

#[derive(Clone, Debug, PartialEq, Display, IntoStaticStr)]
pub enum ComesBack {
    #[strum(serialize = "yes")]
    Yes(ComesBackProof),
    #[strum(serialize = "on-demand")]
    OnDemand(Activator),
    #[strum(serialize = "no")]
    No(WhyItStaysDown),
    #[strum(serialize = "unknown")]
    Unknown(Uncertainty),
}

impl ComesBack {
    /// The higher, the worse for a unit that should run.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Yes(_) => 0,
            Self::OnDemand(_) => 1,
            Self::Unknown(_) => 2,
            Self::No(_) => 3,
        }
    }
}

/// Proof that every check was clear. Its field is private, so that nothing but `judge` can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct ComesBackProof(HowItReturns);

impl ComesBackProof {
    pub fn how(&self) -> &HowItReturns {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum HowItReturns {
    StaysUp,
    Started,
    Revived(JobReason),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Activator {
    Trigger(UnitId),
    Bus,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WhyItStaysDown {
    StaysDown,
    Stopped(JobReason),
    /// It ends by itself, and this does not apply.
    NotRestarted(Restart),
    /// The unit stays active through RemainAfterExit=, ExitType=cgroup or a wrapper that hides the exit from systemd.
    ActiveWithoutMain,
    Fails(Obstacle),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Uncertainty {
    JobsUnknown,
    Unread(Gap),
    Open(Doubt),
    MayStop(JobReason),
}

pub fn judge(
    inquiry: &Inquiry,
    unit: &UnitId,
    event: &Event,
    affected: &AffectedUnits,
) -> ComesBack {
    let (expected, missing) = inquiry.watch(|| expect(inquiry, unit, event, affected));
    let gap = match &affected.reach {
        Reach::Whole => missing.any,
        Reach::Partial(gap) => Some(gap.clone()),
        Reach::Unknown => return ComesBack::Unknown(Uncertainty::JobsUnknown),
    };
    match (expected, gap) {
        (Err(answer @ (ComesBack::No(WhyItStaysDown::Fails(_)) | ComesBack::Unknown(_))), _)
        | (Err(answer), None) => answer,
        (_, Some(gap)) => ComesBack::Unknown(Uncertainty::Unread(gap)),
        (Ok(how), None) => ComesBack::Yes(ComesBackProof(how)),
    }
}

/// How it is up afterwards, or else any other answer.
fn expect(
    inquiry: &Inquiry,
    unit: &UnitId,
    event: &Event,
    affected: &AffectedUnits,
) -> Result<HowItReturns, ComesBack> {
    let Some(one) = affected.get(unit) else {
        return without_a_job(inquiry, unit, affected);
    };
    if let Some(outlook) = one.start.as_ref().filter(|_| one.is_started()) {
        return match outlook.prognosis() {
            StartVerdict::Runs => {
                Ok(one.revived_by.clone().map_or(HowItReturns::Started, HowItReturns::Revived))
            }
            StartVerdict::Open(doubt) => Err(ComesBack::Unknown(Uncertainty::Open(doubt.clone()))),
            StartVerdict::Unread(gap) => Err(ComesBack::Unknown(Uncertainty::Unread(gap.clone()))),
            StartVerdict::Fails(_, obstacle) => {
                Err(ComesBack::No(WhyItStaysDown::Fails(obstacle.clone())))
            }
        };
    }
    let activator = match event {
        Event::On(..) => activator(inquiry, unit, affected),
        Event::StopAlone(_) | Event::Shutdown => None,
    };
    let absence = || match (&one.because, event.action()) {
        (JobReason::Loses(_), Action::Reload | Action::Crash) => WhyItStaysDown::NotRestarted(
            inquiry.stop_settings(unit).map_or(Restart::No, |settings| settings.restart),
        ),
        (because, _) => WhyItStaysDown::Stopped(because.clone()),
    };
    Err(activator.map_or_else(|| ComesBack::No(absence()), ComesBack::OnDemand))
}

fn without_a_job(
    inquiry: &Inquiry,
    unit: &UnitId,
    affected: &AffectedUnits,
) -> Result<HowItReturns, ComesBack> {
    let loses_its_main = || {
        !affected.dead.is_empty()
            && inquiry
                .run(unit)
                .and_then(|run| run.main)
                .is_some_and(|main| affected.dead.contains(&main))
    };
    match affected.threats.iter().find(|threat| threat.unit == *unit) {
        _ if !affected.is_up_afterwards(inquiry, unit) => {
            Err(ComesBack::No(WhyItStaysDown::StaysDown))
        }
        Some(threat) => Err(ComesBack::Unknown(Uncertainty::MayStop(threat.because.clone()))),
        None if loses_its_main() => Err(ComesBack::No(WhyItStaysDown::ActiveWithoutMain)),
        None => Ok(HowItReturns::StaysUp),
    }
}

fn activator(inquiry: &Inquiry, unit: &UnitId, affected: &AffectedUnits) -> Option<Activator> {
    let mut triggers = inquiry.dependencies(unit)?.by(Edge::TriggeredBy);
    if let Some(trigger) = triggers.find(|trigger| {
        affected.is_up_afterwards(inquiry, trigger) && has_more_to_do(inquiry, trigger)
    }) {
        return Some(Activator::Trigger(trigger.clone()));
    }
    (unit.kind() == UnitKind::Service && inquiry.start(unit)?.bus_activated)
        .then_some(Activator::Bus)
}

fn has_more_to_do(inquiry: &Inquiry, trigger: &UnitId) -> bool {
    trigger.kind() != UnitKind::Timer
        || inquiry.trigger(trigger).is_some_and(|timer| {
            timer.period.is_some()
                || timer.next_at.is_some_and(|at| at > inquiry.host.clock.monotonic)
        })
}
