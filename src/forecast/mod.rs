//! What a stop or restart will do. systemd has no dry run, so this models it.

mod comeback;
pub mod obstacles;
mod propagation;
pub mod signalling;
pub mod start_half;
pub mod stop;
pub mod ties;
mod transaction;
mod verdict;
pub mod warnings;

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use strum::{Display, EnumString, IntoStaticStr};

use crate::findings::finding::Finding;
use crate::host::{Edge, KillMode, Pid, Signal, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::roles::Role;
use comeback::Chance;
use propagation::{Course, Touch};
use stop::{Ending, Treatment};
use ties::{Risk, Ties};

pub use verdict::{Comparison, compare_kill_modes};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr, clap::ValueEnum,
)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Restart,
    Stop,
}

impl Action {
    /// A scope can only be stopped.
    pub fn usual_for(unit: &UnitId) -> Self {
        if unit.kind() == UnitKind::Scope {
            Self::Stop
        } else {
            Self::Restart
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Fate {
    Dies,
    AtRisk,
    Unknown,
    Survives,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ComesBack {
    Yes,
    No,
    OnDemand,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub unit: UnitId,
    pub action: Action,
    /// In place of the loaded one.
    pub kill_mode: Option<KillMode>,
    /// Processes to treat as already moved out, and whether their pipes are drained.
    pub moved: FxHashSet<Pid>,
    pub drains: bool,
    /// Leaves out dependencies and refusals.
    pub only_this_unit: bool,
}

impl Scenario {
    pub fn new(unit: UnitId, action: Action) -> Self {
        Self {
            unit,
            action,
            kill_mode: None,
            moved: FxHashSet::default(),
            drains: false,
            only_this_unit: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub pid: Pid,
    pub role: Role,
    pub fate: Fate,
    pub signals: Vec<Signal>,
    pub reason: String,
    pub risks: Vec<Risk>,
    /// It dies, or systemd tells it to.
    pub is_targeted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OtherUnit {
    pub unit: UnitId,
    pub effect: Action,
    /// False if it is restarted and something that cannot be decided may keep it down.
    pub is_certain: bool,
    pub because: String,
    pub kill_mode: Option<KillMode>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub at: Duration,
    pub what: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub unit: UnitId,
    pub action: Action,
    pub kill_mode: Option<KillMode>,
    /// The loaded KillMode, when `kill_mode` is a what-if.
    pub instead_of: Option<KillMode>,
    pub refusal: Option<String>,
    pub is_blind: bool,
    pub verdict: String,
    pub processes: Vec<Outcome>,
    by_pid: FxHashMap<Pid, usize>,
    pub units: Vec<OtherUnit>,
    pub timeline: Vec<Step>,
    /// Who can make the stop take longer than the timeline shows.
    pub may_delay: Option<String>,
    pub at_least: Duration,
    pub at_most: Option<Duration>,
    pub comes_back: ComesBack,
    pub comes_back_because: String,
    pub findings: Vec<Finding>,
}

impl Forecast {
    pub fn outcome(&self, pid: Pid) -> Option<&Outcome> {
        self.by_pid.get(&pid).map(|index| &self.processes[*index])
    }

    /// A process that the forecast does not list was not examined, and is never said to survive.
    pub fn fate_of(&self, pid: Pid) -> Fate {
        self.outcome(pid)
            .map_or(Fate::Unknown, |outcome| outcome.fate)
    }
}

pub fn forecast(q: &Inquiry, scenario: &Scenario) -> Forecast {
    let unit = &scenario.unit;
    // Asked now, so that they are read in the same round as the dependencies.
    q.tree(unit);
    let loaded = unit
        .kind()
        .has_kill_mode()
        .then(|| q.run(unit)?.kill_mode)
        .flatten();
    let course = Course::new(q, scenario);
    let ties = ties::find(&course);
    let processes = outcomes(&course, &ties);
    let (at_least, at_most) = course.duration();
    let (comes_back, comes_back_because) = comes_back(&course);
    let named = course.touch(unit).and_then(|touch| touch.stop.as_ref());
    let mut forecast = Forecast {
        unit: unit.clone(),
        action: scenario.action,
        kill_mode: scenario.kill_mode.or(loaded),
        instead_of: loaded
            .filter(|loaded| scenario.kill_mode.is_some_and(|asked| asked != *loaded)),
        refusal: course.refusal.clone(),
        is_blind: course.is_blind,
        verdict: String::new(),
        by_pid: processes
            .iter()
            .enumerate()
            .map(|(index, outcome)| (outcome.pid, index))
            .collect(),
        processes,
        units: other_units(&course),
        timeline: named
            .map(|stop| verdict::timeline(q, stop))
            .unwrap_or_default(),
        may_delay: named.and_then(|stop| verdict::may_delay(q, stop)),
        at_least,
        at_most,
        comes_back,
        comes_back_because,
        findings: Vec::new(),
    };
    forecast.findings = warnings::of(&course, &forecast, &ties);
    forecast.verdict = verdict::verdict(q, &forecast, scenario);
    forecast
}

fn other_units(course: &Course) -> Vec<OtherUnit> {
    let q = course.q;
    let is_listed = |touch: &&Touch| {
        touch.stops()
            && *touch.unit != course.scenario.unit
            && q.optional(|| q.state(touch.unit))
                .is_none_or(|state| !state.active.is_down())
    };
    let describe = |touch: &Touch| {
        let mut because = touch.because.clone();
        match (&touch.prospect, &touch.revived_by) {
            (Some(prospect), _) if prospect.is_down() => {
                because = format!("{because}; it stays down, as {}", prospect.reason);
            }
            (Some(prospect), _) if prospect.chance == Chance::Unknown => {
                because = format!("{because}; it may stay down, as {}", prospect.reason);
            }
            (_, Some(cause)) => because = format!("{because}; it starts again, as {cause}"),
            _ => {}
        }
        let kill_mode = touch
            .unit
            .kind()
            .has_kill_mode()
            .then(|| q.optional(|| q.run(touch.unit))?.kill_mode)
            .flatten();
        let is_certain = touch
            .prospect
            .as_ref()
            .is_none_or(|prospect| prospect.chance != Chance::Unknown);
        OtherUnit {
            unit: touch.unit.clone(),
            is_certain,
            effect: if touch.ends_down() {
                Action::Stop
            } else {
                Action::Restart
            },
            because,
            kill_mode,
        }
    };
    course
        .touches
        .iter()
        .filter(is_listed)
        .map(describe)
        .collect()
}

fn comes_back(course: &Course) -> (ComesBack, String) {
    let (q, unit) = (course.q, &course.scenario.unit);
    if course.is_blind {
        return (
            ComesBack::Unknown,
            "what decides it could not be read".into(),
        );
    }
    let Some(touch) = course.touch(unit) else {
        let is_up = course.is_up_afterwards(unit);
        return (
            if is_up { ComesBack::Yes } else { ComesBack::No },
            format!("it stays {}", if is_up { "up" } else { "down" }),
        );
    };
    if let Some(prospect) = touch.prospect.as_ref().filter(|_| touch.is_started()) {
        return match prospect.chance {
            Chance::Runs => (ComesBack::Yes, touch.revived_by.clone().unwrap_or_default()),
            Chance::Unknown => (ComesBack::Unknown, prospect.reason.clone()),
            _ => (ComesBack::No, prospect.reason.clone()),
        };
    }
    let dependencies = (!course.scenario.only_this_unit)
        .then(|| q.dependencies(unit))
        .flatten();
    let is_armed = |trigger: &&UnitId| {
        let has_more_to_do = || {
            trigger.kind() != UnitKind::Timer
                || q.trigger(trigger).is_none_or(|timer| {
                    timer.period.is_some()
                        || timer.next_at.is_some_and(|at| at > q.host.clock.monotonic)
                })
        };
        course.is_up_afterwards(trigger) && has_more_to_do()
    };
    if let Some(trigger) = dependencies
        .into_iter()
        .flat_map(|dependencies| dependencies.by(Edge::TriggeredBy))
        .find(is_armed)
    {
        let when = match trigger.kind() {
            UnitKind::Timer => "when it next elapses",
            UnitKind::Socket => "on the next connection",
            _ => "when its path is next touched",
        };
        return (
            ComesBack::OnDemand,
            format!("{} starts it {when}", trigger.name()),
        );
    }
    if dependencies.is_some()
        && unit.kind() == UnitKind::Service
        && q.start(unit).is_some_and(|start| start.bus_activated)
    {
        return (
            ComesBack::OnDemand,
            "D-Bus starts it on the next call".into(),
        );
    }
    (
        ComesBack::No,
        if course.scenario.action == Action::Stop {
            String::new()
        } else {
            touch.because.clone()
        },
    )
}

fn outcomes(course: &Course, ties: &Ties) -> Vec<Outcome> {
    let (q, scenario) = (course.q, course.scenario);
    let mut treatments: FxHashMap<Pid, Vec<(&Touch, &Treatment)>> = FxHashMap::default();
    for touch in &course.touches {
        for treatment in touch.stop.iter().flat_map(|stop| &stop.treatments) {
            treatments
                .entry(treatment.pid)
                .or_default()
                .push((touch, treatment));
        }
    }
    // A user's manager never changes an answer about a system unit, so its silence does not make one incomplete.
    let within = |unit: &UnitId, ask: &dyn Fn() -> Vec<Pid>| {
        if unit.manager == scenario.unit.manager {
            ask()
        } else {
            q.optional(ask)
        }
    };
    let units = std::iter::once(&scenario.unit).chain(
        course
            .touches
            .iter()
            .filter(|touch| touch.stops())
            .map(|touch| touch.unit),
    );
    let mut pids: Vec<Pid> = Vec::new();
    for unit in units {
        pids.extend(within(unit, &|| {
            q.tree(unit)
                .members
                .iter()
                .map(|member| member.pid)
                .collect()
        }));
        pids.extend(signalling::cgroup_members(q, unit));
    }
    let mut elsewhere: Vec<Pid> = course
        .dead
        .iter()
        .chain(ties.risks.keys())
        .chain(&ties.unread)
        .copied()
        .collect();
    elsewhere.sort_unstable();
    pids.extend(elsewhere);
    let mut seen = FxHashSet::default();
    pids.retain(|pid| seen.insert(*pid));
    let describe = |pid: Pid| {
        q.program(pid);
        let is_foreign = q
            .host
            .process(pid)
            .is_some_and(|process| process.unit.manager != scenario.unit.manager);
        let role = if is_foreign {
            q.optional(|| q.role(pid))
        } else {
            q.role(pid)
        };
        outcome(
            course,
            ties,
            pid,
            role,
            treatments.get(&pid).map_or(&[], Vec::as_slice),
        )
    };
    pids.into_iter().map(describe).collect()
}

fn outcome(
    course: &Course,
    ties: &Ties,
    pid: Pid,
    role: Role,
    treatments: &[(&Touch, &Treatment)],
) -> Outcome {
    let q = course.q;
    let is_decisive =
        |(touch, _): &&(&Touch, &Treatment)| touch.unit.manager == course.scenario.unit.manager;
    let decisive = treatments
        .iter()
        .filter(is_decisive)
        .max_by_key(|(_, treatment)| (treatment.dies(), treatment.is_targeted()));
    let mut signals = Vec::new();
    // A user's manager stops its units before PID 1 turns to what is left.
    for (_, treatment) in treatments
        .iter()
        .filter(|found| !is_decisive(found))
        .chain(decisive)
    {
        signals.extend(&treatment.signals);
        if matches!(treatment.ending, Ending::Killed(_)) {
            break;
        }
    }
    let by_systemd = match decisive {
        Some((touch, treatment)) => verdict::treatment(course, touch, treatment),
        None if course.scenario.moved.contains(&pid) => "it is moved out first".into(),
        None if course.refusal.is_some() => "systemd refuses the job".into(),
        None => "systemd sends it nothing".into(),
    };
    let risks = ties.risks.get(&pid).cloned().unwrap_or_default();
    let is_targeted = course.dead.contains(&pid)
        || decisive.is_some_and(|(_, treatment)| treatment.is_targeted());
    let is_unplayed = q
        .host
        .process(pid)
        .and_then(|process| course.touch(&process.unit))
        .is_some_and(|touch| touch.stops() && touch.stop.is_none());
    let (fate, reason) = match (course.lost_with_namespace.get(&pid), risks.first()) {
        (Some(init), _) => (
            Fate::Dies,
            format!("its PID namespace ends with {}", q.label(*init)),
        ),
        _ if course.dead.contains(&pid) => (Fate::Dies, by_systemd),
        _ if course.is_blind || is_unplayed => (
            Fate::Unknown,
            "what systemd would do could not be read".into(),
        ),
        _ if q.stat(pid).is_none() && course.refusal.is_none() => {
            (Fate::Unknown, "the process could not be read".into())
        }
        _ if is_targeted => (Fate::AtRisk, by_systemd),
        (_, Some(risk)) => (Fate::AtRisk, format!("{by_systemd}, but {}", risk.cause)),
        _ if ties.unread.contains(&pid) => (
            Fate::Unknown,
            format!("{by_systemd}, but its ties could not be read"),
        ),
        _ => (Fate::Survives, by_systemd),
    };
    Outcome {
        pid,
        role,
        fate,
        signals,
        reason,
        risks,
        is_targeted: is_targeted || ties.swept.contains(&pid),
    }
}
