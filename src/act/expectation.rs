//! What a job is forecast to do, in a form that can be handed to a witness.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::journal::Who;
use crate::findings::forecast::Forecast;
use crate::forecast::affected::Reach;
use crate::forecast::comes_back::ComesBack;
use crate::forecast::fate::Fate;
use crate::forecast::scenario::Action;
use crate::history::record::Particulars;
use crate::host::{Manager, Pid, State, UnitId, UnitKind};
use crate::query::Inquiry;

/// A child that is younger than this is taken to do one short task.
const SHORT_LIFE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct ExpectedProcess {
    pub particulars: Particulars,
    /// `None` if the forecast leaves it open.
    pub dies: Option<bool>,
    /// For a young child without a port: if that parent lives on, the child has merely finished.
    pub finishes_under: Option<(Pid, u64)>,
}

#[derive(Serialize, Deserialize)]
pub struct ExpectedUnit {
    name: String,
    /// `None` if the forecast leaves it open.
    pub is_up: Option<bool>,
    /// The job is done to it too, and should go well.
    pub gets_the_job: bool,
    /// NRestarts before the job.
    restarts: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Expectation {
    pub who: Who,
    pub action: Action,
    manager_uid: Option<u32>,
    /// On the monotonic clock.
    asked_at: u64,
    /// How long the stops may take.
    pub stop_time: Duration,
    /// The named unit first.
    pub units: Vec<ExpectedUnit>,
    pub processes: Vec<ExpectedProcess>,
}

impl Expectation {
    /// `moved` have left the units already, and are listed by the forecast only if something still ties them.
    pub fn of(q: &Inquiry, forecast: &Forecast, moved: &[Pid], who: &Who) -> Self {
        let Forecast { named, effects, .. } = forecast;
        let listed = effects.processes.all().iter().map(|outcome| {
            let home = q.host.process(outcome.pid).map(|process| &process.unit);
            let dies = match outcome.fate {
                _ if home.is_some_and(|home| effects.affected.stops_later(home)) => None,
                Fate::Dies(_) => Some(true),
                Fate::Survives(_) => Some(false),
                Fate::AtRisk(..) | Fate::Unknown(_) => None,
            };
            (outcome.pid, dies)
        });
        let clear = moved
            .iter()
            .filter(|pid| effects.processes.get(**pid).is_none());
        let fates = listed.chain(clear.map(|pid| {
            (
                *pid,
                (effects.affected.reach == Reach::Whole).then_some(false),
            )
        }));
        let comes_up = match named.comes_back {
            ComesBack::Yes(_) => Some(true),
            ComesBack::No(_) => Some(false),
            ComesBack::OnDemand(_) | ComesBack::Unknown(_) => None,
        };
        let others = effects
            .other_units()
            .filter(|other| other.unit.manager == named.unit.manager);
        let others =
            others.map(|other| (&other.unit, other.is_certain().then(|| !other.ends_down())));
        let units = std::iter::once((&named.unit, comes_up)).chain(others);
        Self {
            who: who.clone(),
            action: named.action,
            manager_uid: named.unit.manager.uid(),
            asked_at: q.host.clock.monotonic,
            stop_time: effects.stop_time.at_most.unwrap_or(Duration::MAX),
            units: units
                .map(|(unit, is_up)| ExpectedUnit {
                    name: unit.name().into(),
                    is_up,
                    gets_the_job: *unit == named.unit
                        || effects.affected.get(unit).is_some_and(|one| {
                            one.gets(named.action) && one.effect() == named.action
                        }),
                    restarts: restarts_of(q, unit),
                })
                .collect(),
            processes: fates
                .filter(|(pid, _)| *pid != std::process::id())
                .filter_map(|(pid, dies)| expect(q, pid, dies))
                .collect(),
        }
    }

    /// Parallel to `units`.
    pub fn unit_ids(&self) -> Vec<UnitId> {
        let manager = Manager::from_uid(self.manager_uid);
        self.units
            .iter()
            .filter_map(|unit| UnitId::new(manager, &unit.name))
            .collect()
    }

    /// Whether a run that began after the request has ended, and Restart= has come into play.
    pub fn has_crashed(&self, q: &Inquiry, unit: &UnitId) -> bool {
        let before = self
            .units
            .iter()
            .find(|expected| expected.name == unit.name())
            .and_then(|expected| expected.restarts);
        // A requested start clears the counter, except in the middle of a crash loop.
        let has_counted = restarts_of(q, unit).is_some_and(|now| now > 0 && Some(now) != before);
        q.run(unit)
            .is_some_and(|run| run.started_at > self.asked_at)
            && (has_counted || q.state(unit).is_some_and(State::awaits_auto_restart))
    }
}

fn restarts_of(q: &Inquiry, unit: &UnitId) -> Option<u32> {
    (unit.kind() == UnitKind::Service).then(|| q.history(unit)?.restarts)?
}

fn expect(q: &Inquiry, pid: Pid, dies: Option<bool>) -> Option<ExpectedProcess> {
    let (particulars, stat) = (Particulars::of(q, pid)?, q.host.stat(pid)?);
    let is_brief = q.host.age(stat) < SHORT_LIFE
        && particulars.ports.as_ref().is_none_or(Vec::is_empty)
        && !q.is_service_manager(stat.ppid);
    let parent = q.host.stat(stat.ppid).filter(|_| is_brief);
    Some(ExpectedProcess {
        particulars,
        dies,
        finishes_under: parent.map(|parent| (stat.ppid, parent.start_time)),
    })
}
