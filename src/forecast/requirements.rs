//! Whether each unit that is started will really run, given its own obstacles and those of what it requires.

use rustc_hash::FxHashMap;

use super::affected::{AffectedUnit, AffectedUnits};
use super::scenario::Scenario;
use super::start::{
    self, Doubt, FailureMode, Obstacle, PathDefect, StartChecks, StartProblem, StartVerdict,
    StateAfterStop, WhyPathMayWork,
};
use super::transaction::JobKind;
use crate::host::{Edge, Need, UnitFact, UnitId, UnitKind};
use crate::query::{Gap, GapReason, GapSubject, Inquiry};

const DEPTH_LIMIT: usize = 500;

struct RequirementWalk<'w, 'h> {
    inquiry: &'w Inquiry<'h>,
    scenario: Scenario<'w>,
    affected: &'w AffectedUnits,
    known: FxHashMap<UnitId, StartChecks>,
}

/// One entry for each affected unit. A unit that is merely pulled in matters only through those that require it.
pub fn outlooks(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
) -> Vec<Option<StartChecks>> {
    let mut walk = RequirementWalk { inquiry, scenario, affected, known: FxHashMap::default() };
    affected
        .units()
        .iter()
        .map(|one| (one.is_started() && one.stops()).then(|| walk.outlook(one, 0)))
        .collect()
}

impl RequirementWalk<'_, '_> {
    fn outlook(&mut self, one: &AffectedUnit, depth: usize) -> StartChecks {
        if let Some(found) = self.known.get(&one.unit) {
            return found.clone();
        }
        // A cycle of requirements holds nothing back by itself.
        self.known.insert(one.unit.clone(), StartChecks::default());
        let inquiry = self.inquiry;
        let after = StateAfterStop {
            stop: one.stop.as_ref(),
            dead: &self.affected.dead,
            what_if: self.scenario.what_if,
            stops: &|unit| self.affected.get(unit).is_some_and(AffectedUnit::stops),
            is_restart: one.job == JobKind::Restart,
            is_imminent: true,
        };
        let mut outlook = start::examine(inquiry, &one.unit, &after);
        self.excuse_missing_paths(one, &mut outlook);
        outlook.problems.extend(one.may_lose_its_job.then_some(Doubt::JobMayBeFlushed.into()));
        outlook.problems.extend(one.races_with_a_stop.then_some(Doubt::RacesWithAStop.into()));
        outlook.add(inquiry.check(|| self.inherited(one, depth)));
        self.known.insert(one.unit.clone(), outlook.clone());
        outlook
    }

    /// A mount or a one-off job that is started first may bring what is missing now.
    fn excuse_missing_paths(&self, one: &AffectedUnit, outlook: &mut StartChecks) {
        let inquiry = self.inquiry;
        let may_provide = |other: &&UnitId| {
            self.affected.get(other).is_some_and(|other| other.was_down && other.is_started())
                && match other.kind() {
                    UnitKind::Mount => true,
                    UnitKind::Service => {
                        inquiry.stop_settings(other).is_some_and(|settings| !settings.is_daemon())
                    }
                    _ => false,
                }
        };
        for hindrance in &mut outlook.problems {
            if let StartProblem::Obstacle(_, Obstacle::Path(bad)) = hindrance
                && matches!(bad.defect, PathDefect::Gone | PathDefect::DirectoryGone)
                && let Some(provider) = inquiry
                    .dependencies(&one.unit)
                    .and_then(|found| found.by(Edge::After).find(may_provide))
            {
                *hindrance =
                    Doubt::Path(bad.clone(), WhyPathMayWork::PulledIn(provider.clone())).into();
            }
        }
    }

    fn inherited(&mut self, one: &AffectedUnit, depth: usize) -> Vec<StartProblem> {
        if depth >= DEPTH_LIMIT {
            let about = GapSubject::Fact(Need::Unit(UnitFact::Dependencies, one.unit.clone()));
            self.inquiry.note(&Gap { about, why: GapReason::ChainTooLong });
            return Vec::new();
        }
        let Some(dependencies) = self.inquiry.dependencies(&one.unit) else {
            return Vec::new();
        };
        let required = dependencies.any_of(&[Edge::Requires, Edge::BindsTo, Edge::Requisite]);
        required
            .filter_map(|(edge, other)| {
                self.through(one, edge, other, dependencies.has(Edge::After, other), depth)
            })
            .collect()
    }

    /// What one requirement passes on. Mirrors `job_fail_dependencies` and `unit_verify_deps`.
    fn through(
        &mut self,
        one: &AffectedUnit,
        edge: Edge,
        other: &UnitId,
        is_ordered: bool,
        depth: usize,
    ) -> Option<StartProblem> {
        let required = self.affected.get(other);
        let doubt =
            |is_down| Some(Doubt::Requirement { edge, unit: other.clone(), is_down }.into());
        let (their_failure, theirs) = match required.filter(|required| required.is_started()) {
            Some(required) => match self.outlook(required, depth + 1).prognosis() {
                StartVerdict::Runs => return None,
                StartVerdict::Open(_) | StartVerdict::Unread(_) => return doubt(false),
                StartVerdict::Fails(failure, obstacle) => {
                    (failure, Some(Box::new(obstacle.clone())))
                }
            },
            None if edge == Edge::Requisite
                && !self.affected.is_up_afterwards(self.inquiry, other) =>
            {
                (FailureMode::JobFails, None)
            }
            None => return None,
        };
        // A failure passes only to start jobs, and a restart is none until its stop has finished.
        let may_come_too_early = one.job == JobKind::Restart
            && edge == Edge::Requires
            && required.is_some_and(|required| required.job == JobKind::Start);
        let failure = match their_failure {
            FailureMode::DependencyFails if may_come_too_early => return doubt(true),
            FailureMode::JobFails | FailureMode::DependencyFails if is_ordered => {
                FailureMode::DependencyFails
            }
            FailureMode::Skipped if edge == Edge::BindsTo && is_ordered => {
                FailureMode::DependencyFails
            }
            _ if edge == Edge::BindsTo => FailureMode::DiesAtOnce,
            // Without After= the two jobs race.
            FailureMode::JobFails | FailureMode::DependencyFails => return doubt(true),
            FailureMode::DiesAtOnce | FailureMode::Skipped => return None,
        };
        let is_restarted = required.is_some_and(AffectedUnit::stops);
        Some(StartProblem::Obstacle(
            failure,
            Obstacle::Requirement { edge, unit: other.clone(), theirs, is_restarted },
        ))
    }
}
