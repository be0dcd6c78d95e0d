//! Whether each unit that is stopped and started again will really run, given its own start
//! problems and those of the units that it requires. A problem is an "obstacle" if it is certain to
//! keep the unit down, and a "doubt" if it may.
//!
//! `transaction` follows the same dependencies to decide which jobs are queued. This module passes
//! on the results of those jobs, which are known only once the stops have been simulated. The rule
//! for one dependency is `start::inherited_failure`.

use rustc_hash::FxHashMap;

use super::affected::{AffectedUnit, AffectedUnits};
use super::edges;
use super::scenario::Scenario;
use super::start::{
    self, FailureMode, InheritedFailure, PathDefect, REQUIREMENT_DEPTH_LIMIT, REQUIREMENTS,
    StartChecks, StartDoubt, StartObstacle, StartProblem, StartVerdict, StateAfterStop,
    WhyPathMayWork,
};
use super::transaction::JobKind;
use crate::host::{Edge, UnitId, UnitKind};
use crate::query::Inquiry;

/// Returns an entry for each affected unit, in order: the checks of its start if it is stopped and
/// started again, else `None`. A unit that is only started is checked when a unit that requires it
/// is.
pub fn check_starts(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
) -> Vec<Option<StartChecks>> {
    let mut walk = RequirementWalk { inquiry, scenario, affected, checked: FxHashMap::default() };
    let mut all_checks = Vec::with_capacity(affected.units().len());
    for entry in affected.units() {
        let starts_again = entry.is_started() && entry.stops();
        all_checks.push(if starts_again { Some(walk.check_start(entry, 0)) } else { None });
    }
    all_checks
}

/// A depth-first walk along the requirements of the units that are started.
struct RequirementWalk<'w, 'h> {
    inquiry: &'w Inquiry<'h>,
    scenario: Scenario<'w>,
    affected: &'w AffectedUnits,
    checked: FxHashMap<UnitId, StartChecks>,
}

impl RequirementWalk<'_, '_> {
    /// Returns the unit's own start problems, together with those that it inherits.
    fn check_start(&mut self, starting: &AffectedUnit, depth: usize) -> StartChecks {
        if let Some(checks) = self.checked.get(&starting.unit) {
            return checks.clone();
        }
        // A cycle of requirements blocks nothing by itself, so a unit counts as fine while it is
        // being checked.
        self.checked.insert(starting.unit.clone(), StartChecks::default());

        let inquiry = self.inquiry;
        let after = StateAfterStop {
            stop: starting.stop.as_ref(),
            dead: &self.affected.dead,
            what_if: self.scenario.what_if,
            stops: &|unit| self.affected.stops(unit),
            is_restart: starting.job == JobKind::Restart,
            is_imminent: true,
        };
        let mut checks = start::examine(inquiry, &starting.unit, &after);
        self.soften_missing_paths(&starting.unit, &mut checks);
        if starting.job_may_be_cancelled {
            checks.problems.push(StartDoubt::JobMayBeCancelled.into());
        }
        if starting.start_races_with_stop {
            checks.problems.push(StartDoubt::RacesWithStop.into());
        }
        // `run_rule` keeps a requirement that cannot be read from passing for one that is met.
        checks.add(inquiry.run_rule(|| self.inherited_problems(starting, depth)));

        self.checked.insert(starting.unit.clone(), checks.clone());
        checks
    }

    /// Turns a missing path from an obstacle into a doubt, if a unit that starts first may create
    /// it.
    fn soften_missing_paths(&self, unit: &UnitId, checks: &mut StartChecks) {
        for problem in &mut checks.problems {
            if let StartProblem::Obstacle(_, StartObstacle::Path(bad)) = problem
                && matches!(bad.defect, PathDefect::Missing | PathDefect::DirectoryMissing)
                && let Some(provider) = edges::targets(self.inquiry, unit, Edge::After)
                    .find(|earlier| self.may_create_paths(earlier))
            {
                let why = WhyPathMayWork::PulledIn(provider.clone());
                *problem = StartDoubt::Path(bad.clone(), why).into();
            }
        }
    }

    /// Returns whether the unit is a mount or a oneshot service that is down now and gets started.
    fn may_create_paths(&self, unit: &UnitId) -> bool {
        if !self.affected.get(unit).is_some_and(|entry| entry.was_down && entry.is_started()) {
            return false;
        }
        match unit.kind() {
            UnitKind::Mount => true,
            UnitKind::Service => {
                self.inquiry.stop_settings(unit).is_some_and(|settings| !settings.is_daemon())
            }
            _ => false,
        }
    }

    /// Returns the problems that the unit inherits from its requirements.
    fn inherited_problems(&mut self, starting: &AffectedUnit, depth: usize) -> Vec<StartProblem> {
        if depth >= REQUIREMENT_DEPTH_LIMIT {
            edges::record_chain_too_long(self.inquiry, &starting.unit);
            return Vec::new();
        }
        let Some(dependencies) = self.inquiry.dependencies(&starting.unit) else {
            return Vec::new();
        };
        let mut problems = Vec::new();
        for (edge, required) in dependencies.of_kinds(&REQUIREMENTS) {
            let is_ordered = dependencies.has(Edge::After, required);
            problems.extend(self.problem_from(starting, edge, required, is_ordered, depth));
        }
        problems
    }

    /// Returns the problem that `starting` inherits from one required unit, if any. `is_ordered`
    /// says whether it also has After= on that unit.
    fn problem_from(
        &mut self,
        starting: &AffectedUnit,
        edge: Edge,
        required: &UnitId,
        is_ordered: bool,
        depth: usize,
    ) -> Option<StartProblem> {
        let entry = self.affected.get(required);
        let (failure, cause) = match entry.filter(|entry| entry.is_started()) {
            Some(entry) => match self.check_start(entry, depth + 1).verdict() {
                StartVerdict::Runs => return None,
                StartVerdict::MayFail(_) | StartVerdict::Unread(_) => {
                    let doubt =
                        StartDoubt::Requirement { edge, unit: required.clone(), is_down: false };
                    return Some(doubt.into());
                }
                StartVerdict::Fails(failure, obstacle) => {
                    (failure, Some(Box::new(obstacle.clone())))
                }
            },
            // Requisite= starts nothing, and fails unless the unit is active.
            None if edge == Edge::Requisite
                && !self.affected.is_up_afterwards(self.inquiry, required) =>
            {
                (FailureMode::JobFails, None)
            }
            None => return None,
        };

        // systemd passes a failure only to start jobs, and a restart job becomes a start job only
        // after its stop. A required job that fails without ever running may fail before that.
        let may_fail_too_early = failure == FailureMode::DependencyFails
            && starting.job == JobKind::Restart
            && edge == Edge::Requires
            && entry.is_some_and(|entry| entry.job == JobKind::Start);
        let inherited = if may_fail_too_early {
            InheritedFailure::Possible
        } else {
            start::inherited_failure(failure, edge, is_ordered)?
        };

        let unit = required.clone();
        Some(match inherited {
            InheritedFailure::Possible => {
                StartDoubt::Requirement { edge, unit, is_down: true }.into()
            }
            InheritedFailure::Certain(failure) => {
                let is_restarted = entry.is_some_and(AffectedUnit::stops);
                let obstacle = StartObstacle::Requirement { edge, unit, cause, is_restarted };
                StartProblem::Obstacle(failure, obstacle)
            }
        })
    }
}
