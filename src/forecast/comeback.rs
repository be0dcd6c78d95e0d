//! Whether each unit that is started will really run, given its own obstacles and those of what it requires.

use rustc_hash::FxHashMap;

use super::obstacles::{self, Aftermath};
use super::propagation::Course;
use super::transaction::JobKind;
use crate::findings::finding::{Code, Finding, systemctl_on};
use crate::host::{Edge, UnitId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chance {
    Runs,
    Unknown,
    /// The job succeeds, and the process then fails.
    DiesAtOnce,
    JobFails,
    /// A false condition: the job succeeds, and nothing runs.
    Skipped,
}

#[derive(Clone, Debug)]
pub struct Prospect {
    pub chance: Chance,
    pub reason: String,
    pub findings: Vec<Finding>,
    /// Its job fails through a dependency, which can happen before its own turn.
    is_inherited: bool,
}

impl Prospect {
    pub fn clear() -> Self {
        Self {
            chance: Chance::Runs,
            reason: String::new(),
            findings: Vec::new(),
            is_inherited: false,
        }
    }

    pub fn is_down(&self) -> bool {
        self.chance > Chance::Unknown
    }

    pub fn never_runs(&self) -> bool {
        self.chance > Chance::DiesAtOnce
    }

    /// Keeps the obstacle that systemd meets first.
    pub fn lower(&mut self, chance: Chance, reason: impl Into<String>) {
        if chance > self.chance {
            (self.chance, self.reason) = (chance, reason.into());
        }
    }
}

/// One entry for each of the course's touches.
pub fn prospects(course: &Course) -> Vec<Option<Prospect>> {
    let mut known = FxHashMap::default();
    // A unit that is merely pulled in matters only through those that require it.
    let of = |touch: &super::propagation::Touch<'_>| {
        (touch.is_started() && touch.stops()).then_some(touch.unit.clone())
    };
    course
        .touches
        .iter()
        .map(of)
        .map(|unit| Some(prospect(course, &unit?, &mut known, 0)))
        .collect()
}

fn prospect(
    course: &Course,
    unit: &UnitId,
    known: &mut FxHashMap<UnitId, Prospect>,
    depth: usize,
) -> Prospect {
    if let Some(found) = known.get(unit) {
        return found.clone();
    }
    // A cycle of requirements holds nothing back by itself.
    known.insert(unit.clone(), Prospect::clear());
    let q = course.q;
    let stop = course.touch(unit).and_then(|touch| touch.stop.as_ref());
    let kill_mode = course
        .scenario
        .kill_mode
        .filter(|_| *unit == course.scenario.unit);
    let is_restart = course
        .touch(unit)
        .is_some_and(|touch| touch.job == JobKind::Restart);
    let mut own = obstacles::examine(
        q,
        unit,
        &Aftermath {
            stop,
            dead: &course.dead,
            moved: &course.scenario.moved,
            kill_mode,
            is_restart,
            is_imminent: true,
        },
    );
    if course
        .touch(unit)
        .is_some_and(|touch| touch.is_revived_in_a_race)
    {
        own.lower(
            Chance::Unknown,
            "its start may clash with a stop that is still queued",
        );
    }
    let Some(dependencies) = q.dependencies(unit).filter(|_| depth < 500) else {
        own.lower(Chance::Unknown, "its dependencies could not be read");
        return own;
    };
    for (edge, other) in dependencies.any_of(&[Edge::Requires, Edge::BindsTo, Edge::Requisite]) {
        let is_started = course
            .touch(other)
            .is_some_and(super::propagation::Touch::is_started);
        let theirs = match (is_started, course.is_up_afterwards(other)) {
            (true, _) => prospect(course, other, known, depth + 1),
            (false, false) if edge == Edge::Requisite => Prospect {
                chance: Chance::JobFails,
                reason: "it is not active".into(),
                ..Prospect::clear()
            },
            (false, _) => continue,
        };
        let is_ordered = dependencies.has(Edge::After, other);
        // A failure passes only to start jobs, and a restart is none until its stop has finished.
        let may_fail_too_early = is_restart
            && edge == Edge::Requires
            && theirs.is_inherited
            && course
                .touch(other)
                .is_some_and(|touch| touch.job == JobKind::Start);
        let chance = match theirs.chance {
            Chance::JobFails if may_fail_too_early => Chance::Unknown,
            Chance::JobFails if is_ordered => Chance::JobFails,
            Chance::Skipped if edge == Edge::BindsTo && is_ordered => Chance::JobFails,
            _ if theirs.is_down() && edge == Edge::BindsTo => Chance::DiesAtOnce,
            // Without After= the two jobs race.
            Chance::JobFails | Chance::Unknown => Chance::Unknown,
            _ => continue,
        };
        let reason = format!(
            "it has {edge}={}, and {}",
            other.name(),
            if theirs.is_down() {
                "that will not be running"
            } else {
                "that may not start"
            }
        );
        if chance > Chance::Unknown && course.touch(other).is_none_or(|touch| !touch.stops()) {
            let finding = Finding::new(
                Code::CannotStart,
                unit,
                format!("{unit} would not start again: {reason}."),
            );
            own.findings.push(
                finding
                    .evidence([format!("{other}: {}.", theirs.reason)])
                    .run(systemctl_on("start", other)),
            );
        }
        if chance == Chance::JobFails {
            // Its own job never runs, so not even a false condition makes it succeed.
            (own.chance, own.is_inherited) = (Chance::Runs, true);
        }
        own.lower(chance, reason);
    }
    known.insert(unit.clone(), own.clone());
    own
}
