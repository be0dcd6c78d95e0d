//! Whether a named unit runs afterwards. Only `judge` can say yes.

use strum::{Display, IntoStaticStr};

use super::affected::{Affected, Because, Reach};
use super::scenario::{Action, Event};
use super::start::{Doubt, Obstacle, Prognosis};
use crate::host::{Edge, Restart, UnitId, UnitKind};
use crate::query::{Gap, Inquiry};

#[derive(Clone, Debug, PartialEq, Display, IntoStaticStr)]
pub enum ComesBack {
    #[strum(serialize = "yes")]
    Yes(Assurance),
    #[strum(serialize = "on-demand")]
    OnDemand(Activator),
    #[strum(serialize = "no")]
    No(Absence),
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
pub struct Assurance(Return);

impl Assurance {
    pub fn how(&self) -> &Return {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Return {
    StaysUp,
    Started,
    Revived(Because),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Activator {
    Trigger(UnitId),
    Bus,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    StaysDown,
    Stopped(Because),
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
    MayStop(Because),
}

pub fn judge(q: &Inquiry, unit: &UnitId, event: &Event, affected: &Affected) -> ComesBack {
    let (expected, missing) = q.watch(|| expect(q, unit, event, affected));
    let gap = match &affected.reach {
        Reach::Whole => missing.any,
        Reach::Partial(gap) => Some(gap.clone()),
        Reach::Unknown => return ComesBack::Unknown(Uncertainty::JobsUnknown),
    };
    match (expected, gap) {
        (Err(answer @ (ComesBack::No(Absence::Fails(_)) | ComesBack::Unknown(_))), _)
        | (Err(answer), None) => answer,
        (_, Some(gap)) => ComesBack::Unknown(Uncertainty::Unread(gap)),
        (Ok(how), None) => ComesBack::Yes(Assurance(how)),
    }
}

/// How it is up afterwards, or else any other answer.
fn expect(
    q: &Inquiry,
    unit: &UnitId,
    event: &Event,
    affected: &Affected,
) -> Result<Return, ComesBack> {
    let Some(one) = affected.get(unit) else {
        return without_a_job(q, unit, affected);
    };
    if let Some(outlook) = one.start.as_ref().filter(|_| one.is_started()) {
        return match outlook.prognosis() {
            Prognosis::Runs => Ok(one.revived_by.clone().map_or(Return::Started, Return::Revived)),
            Prognosis::Open(doubt) => Err(ComesBack::Unknown(Uncertainty::Open(doubt.clone()))),
            Prognosis::Unread(gap) => Err(ComesBack::Unknown(Uncertainty::Unread(gap.clone()))),
            Prognosis::Fails(_, obstacle) => Err(ComesBack::No(Absence::Fails(obstacle.clone()))),
        };
    }
    let activator = match event {
        Event::On(..) => activator(q, unit, affected),
        Event::StopAlone(_) | Event::Shutdown => None,
    };
    let absence = || match (&one.because, event.action()) {
        (Because::Loses(_), Action::Reload | Action::Crash) => Absence::NotRestarted(
            q.stop_settings(unit).map_or(Restart::No, |settings| settings.restart),
        ),
        (because, _) => Absence::Stopped(because.clone()),
    };
    Err(activator.map_or_else(|| ComesBack::No(absence()), ComesBack::OnDemand))
}

fn without_a_job(q: &Inquiry, unit: &UnitId, affected: &Affected) -> Result<Return, ComesBack> {
    let loses_its_main = || {
        !affected.dead.is_empty()
            && q.run(unit)
                .and_then(|run| run.main)
                .is_some_and(|main| affected.dead.contains(&main))
    };
    match affected.threats.iter().find(|threat| threat.unit == *unit) {
        _ if !affected.is_up_afterwards(q, unit) => Err(ComesBack::No(Absence::StaysDown)),
        Some(threat) => Err(ComesBack::Unknown(Uncertainty::MayStop(threat.because.clone()))),
        None if loses_its_main() => Err(ComesBack::No(Absence::ActiveWithoutMain)),
        None => Ok(Return::StaysUp),
    }
}

fn activator(q: &Inquiry, unit: &UnitId, affected: &Affected) -> Option<Activator> {
    let mut triggers = q.dependencies(unit)?.by(Edge::TriggeredBy);
    if let Some(trigger) =
        triggers.find(|trigger| affected.is_up_afterwards(q, trigger) && has_more_to_do(q, trigger))
    {
        return Some(Activator::Trigger(trigger.clone()));
    }
    (unit.kind() == UnitKind::Service && q.start(unit)?.bus_activated).then_some(Activator::Bus)
}

fn has_more_to_do(q: &Inquiry, trigger: &UnitId) -> bool {
    trigger.kind() != UnitKind::Timer
        || q.trigger(trigger).is_some_and(|timer| {
            timer.period.is_some() || timer.next_at.is_some_and(|at| at > q.host.clock.monotonic)
        })
}
