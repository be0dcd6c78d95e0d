//! Finds every unit that the simulated events (a restart, a crash and so on) reach, and every
//! process that is certain to die.
//!
//! An event begins with a requested transaction (`jobs`), or with direct effects on processes
//! (`reloads`, `exits` for a crash, `hangup` for a logout). The stops are then simulated (`stops`,
//! `namespaces`), and their consequences are followed until nothing changes:
//!
//! - `exits`: a unit loses its main process, and Restart= may start it again.
//! - `containers`: a unit's commands, or the end of Docker's daemon, stop containers.
//! - `bus`: a message bus stops.
//! - `sessions`: logind stops a session or a user's manager, and a manager stops its units.
//! - `handlers`: OnFailure= and OnSuccess= units start.
//! - `dependencies`: BindsTo=, StopWhenUnneeded=, Upholds= and path units act.
//!
//! A `shutdown` stops nearly everything at once, and so needs no such loop.
//!
//! Each of these files adds methods to `Propagation`. If one of them cannot read a fact that could
//! hide further units (a "deciding gap"), the result is marked as `Reach::Partial`.

mod bus;
mod containers;
mod dependencies;
mod exits;
mod handlers;
mod hangup;
mod jobs;
mod namespaces;
mod reloads;
mod sessions;
mod shutdown;
mod stops;

use super::affected::{AffectedUnits, JobReason, Reach, UnitAtRisk};
use super::requirements;
use super::scenario::{Action, Event, Scenario};
use super::start::StartChecks;
use super::transaction::{JobKind, JobRejection, NoJobs};
use crate::host::UnitId;
use crate::query::{FirstGaps, Inquiry};
use jobs::Propagation;

/// Returns the affected units, and for each event the reason why systemd would reject it, if any.
pub fn propagate(
    inquiry: &Inquiry,
    scenario: Scenario,
) -> (AffectedUnits, Vec<Option<JobRejection>>) {
    let mut propagation = Propagation::new(inquiry, scenario);
    // A process that could not be listed might be the one that takes another unit down.
    propagation.run_step(|_| inquiry.require_all_processes());
    let mut rejections = Vec::new();
    let mut has_deferred = false;
    for event in scenario.events {
        // Following the consequences looks at every unit that has been reached so far. Doing that
        // after each of many jobs would take quadratic time, so a job without any is deferred.
        if scenario.events.len() > 1 && is_job_without_consequences(inquiry, scenario, event) {
            rejections.push(propagation.apply(event, |_| has_deferred = true));
        } else {
            rejections.push(propagation.apply(event, |it| _ = it.follow_consequences()));
        }
    }
    if has_deferred {
        propagation.follow_consequences();
    }
    (propagation.affected, rejections)
}

/// Returns whether the event is a restart or a stop that, taken alone, makes systemd do nothing
/// further and has no start that fails. Such a job does not change what the next job does.
fn is_job_without_consequences(inquiry: &Inquiry, scenario: Scenario, event: &Event) -> bool {
    if !matches!(event, Event::On(_, Action::Restart | Action::Stop)) {
        return false;
    }
    let mut alone = Propagation::new(inquiry, scenario);
    let mut has_consequences = false;
    alone.apply(event, |it| has_consequences = it.follow_consequences());
    let mut starts = alone.affected.units().iter().filter_map(|entry| entry.start.as_ref());
    !has_consequences && !starts.any(StartChecks::is_blocked)
}

impl Propagation<'_, '_> {
    /// Simulates one event, and returns why systemd would reject it, if it would. `follow_up` is
    /// called once an action on a unit has been accepted, and is there to follow its consequences.
    fn apply(&mut self, event: &Event, follow_up: impl FnOnce(&mut Self)) -> Option<JobRejection> {
        match event {
            Event::On(unit, action) => return self.apply_action(unit, *action, follow_up),
            Event::StopAlone(unit) => {
                self.add_requested_stop(unit, JobReason::Requested);
                self.run_step(Self::simulate_stops);
            }
            Event::Shutdown => self.run_step(Self::shut_down),
        }
        None
    }

    /// Like `apply`, for an action on a unit.
    fn apply_action(
        &mut self,
        unit: &UnitId,
        action: Action,
        follow_up: impl FnOnce(&mut Self),
    ) -> Option<JobRejection> {
        let result = self.run_step(|this| match action {
            Action::Restart => this.request(unit, JobKind::Restart),
            Action::Stop => this.request(unit, JobKind::Stop),
            Action::Reload => this.reload(unit),
            Action::Crash => this.crash(unit),
            Action::Logout => this.log_out(unit),
        });
        match result {
            Ok(()) => follow_up(self),
            Err(NoJobs::Unknown) => self.affected.reach = Reach::Unknown,
            Err(NoJobs::Rejected(rejection)) => return Some(rejection),
        }

        // A frozen unit fails only its own job, so the rest of the transaction has been followed.
        let has_job = matches!(action, Action::Restart | Action::Stop)
            && self.affected.reach != Reach::Unknown;
        if has_job && self.is_frozen(unit) { Some(JobRejection::Frozen) } else { None }
    }

    /// Applies the rules for what systemd and logind do by themselves, until none changes anything.
    /// The loop starts again after each change, since one rule can alter what the later ones see.
    /// Returns whether any rule has changed anything.
    fn follow_consequences(&mut self) -> bool {
        let mut has_changed = false;
        let start_gaps = loop {
            self.run_step(Self::simulate_stops);
            if !self.run_step(Self::apply_rules_about_stops) {
                // These gaps are only collected here. Those of the last pass are judged below.
                let ((), start_gaps) = self.inquiry.track_gaps(|| self.check_starts());
                if !self.run_step(Self::apply_rules_about_final_states) {
                    break start_gaps;
                }
            }
            has_changed = true;
        };

        // A gap in the checks of a start hides other units only if a failed start would reach any.
        if start_gaps.deciding.is_some() && self.run_step(|this| this.may_failed_start_spread()) {
            self.mark_reach_partial(start_gaps);
        }
        self.affected.logged_out_users = self.run_step(|this| this.logged_out_users());
        self.run_step(Self::find_units_at_risk);
        has_changed
    }

    /// Applies the rules that depend only on what has stopped or died, until one changes something.
    /// Returns whether one did.
    fn apply_rules_about_stops(&mut self) -> bool {
        self.stop_user_units()
            || self.stop_units_that_lose_processes()
            || self.stop_containers()
            || self.stop_bus_name_holders()
            || self.stop_closed_sessions()
            || self.stop_forgotten_sessions()
    }

    /// Applies the rules that depend on which starts succeed, until one changes something. Returns
    /// whether one did.
    fn apply_rules_about_final_states(&mut self) -> bool {
        self.start_handlers()
            || self.start_triggered_units()
            || self.stop_units_bound_to_failed_starts()
            || self.stop_unneeded_units()
            || self.stop_managers_without_session()
    }

    /// Updates the start checks of each unit that is stopped and started again.
    fn check_starts(&mut self) {
        let all_checks = requirements::check_starts(self.inquiry, self.scenario, &self.affected);
        for (entry, checks) in self.affected.units_mut().iter_mut().zip(all_checks) {
            // A start that was found to fail stays failed. Its own consequences, such as the stop
            // of the unit that blocked it, come too late to help it.
            let would_undo_failure = entry.start.as_ref().is_some_and(StartChecks::is_blocked)
                && checks.as_ref().is_some_and(|checks| !checks.is_blocked());
            if !would_undo_failure {
                entry.start = checks;
            }
        }
    }

    /// Records the units that may go down: one entry for each, with the first reason found.
    fn find_units_at_risk(&mut self) {
        let candidates = [
            self.units_at_risk_from_exits(),
            self.units_at_risk_from_handlers(),
            self.units_at_risk_from_buses(),
            self.units_at_risk_from_logouts(),
            self.units_at_risk_from_logind(),
        ];
        let mut at_risk: Vec<UnitAtRisk> = Vec::new();
        for mut candidate in candidates.into_iter().flatten() {
            candidate.pids.retain(|pid| !self.affected.dead.contains(pid));
            if candidate.pids.is_empty() {
                continue;
            }
            match at_risk.iter_mut().find(|known| known.unit == candidate.unit) {
                Some(known) => known.pids.extend(candidate.pids),
                None => at_risk.push(candidate),
            }
        }
        self.affected.at_risk = at_risk;
    }

    /// Runs a step, and marks the result as partial if the step runs into a deciding gap.
    fn run_step<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let (result, gaps) = self.inquiry.track_gaps(|| step(self));
        self.mark_reach_partial(gaps);
        result
    }

    /// Marks a result that was complete as partial, if one of the gaps is deciding.
    fn mark_reach_partial(&mut self, gaps: FirstGaps) {
        if let (Reach::Complete, Some(gap)) = (&self.affected.reach, gaps.deciding) {
            self.affected.reach = Reach::Partial(gap);
        }
    }
}
