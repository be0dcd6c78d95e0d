//! The jobs that systemd queues by itself when a unit changes state: through BindsTo=,
//! PropagatesStopTo=, StopWhenUnneeded=, Upholds= and path units.
//!
//! `self.affected` has an entry for each unit that the simulation has given a job so far. An `Edge`
//! is a kind of dependency.

use super::jobs::Propagation;
use crate::forecast::affected::JobReason;
use crate::forecast::edges;
use crate::forecast::start::StartChecks;
use crate::forecast::transaction::JobKind;
use crate::host::{Condition, Edge, JobMode, UnitId, UnitKind};

/// The dependencies by which a unit needs others, in the sense of StopWhenUnneeded=.
const NEEDS: [Edge; 5] =
    [Edge::Requires, Edge::Requisite, Edge::Wants, Edge::BindsTo, Edge::Upholds];
/// The reverse of `NEEDS`.
const NEEDED_BY: [Edge; 5] =
    [Edge::RequiredBy, Edge::RequisiteOf, Edge::WantedBy, Edge::BoundBy, Edge::UpheldBy];
/// The dependencies that lead to the units which stop when an active unit goes down without a job.
pub(super) const STOPPED_ALONG: [Edge; 2] = [Edge::BoundBy, Edge::PropagatesStopTo];

impl<'h> Propagation<'_, 'h> {
    /// Stops the units that are bound to a unit whose start fails, and returns whether any job is
    /// new. Mirrors `unit_is_bound_by_inactive`.
    pub(super) fn stop_units_bound_to_failed_starts(&mut self) -> bool {
        let mut failed: Vec<(UnitId, &[Edge])> = Vec::new();
        for entry in self.affected.units() {
            if let Some(checks) = entry.start.as_ref().filter(|checks| checks.is_blocked()) {
                // PropagatesStopTo= acts only when a unit goes down after having been active.
                let edges: &[Edge] =
                    if checks.never_becomes_active() { &[Edge::BoundBy] } else { &STOPPED_ALONG };
                failed.push((entry.unit.clone(), edges));
            }
        }
        let mut has_changed = false;
        for (unit, edges) in failed {
            has_changed |= self.stop_bound_units(&unit, edges);
        }
        has_changed
    }

    /// Stops the units that `edges` lead to from `unit`, which goes down. Returns whether any job
    /// is new.
    pub(super) fn stop_bound_units(&mut self, unit: &UnitId, edges: &'static [Edge]) -> bool {
        let inquiry = self.inquiry;
        let mut has_changed = false;
        for (edge, bound) in edges::targets_of_any(inquiry, unit, edges) {
            let was_up = inquiry.state(bound).is_some_and(|state| !state.active.is_down());
            let stays_down = self.affected.get(bound).is_some_and(|entry| {
                !entry.is_started()
                    || entry.start.as_ref().is_some_and(StartChecks::never_becomes_active)
            });
            if was_up && !stays_down {
                let reason = JobReason::BoundToInactive(edge, unit.clone());
                has_changed |= self.queue(bound, JobKind::Stop, &reason);
            }
        }
        has_changed
    }

    /// Stops the units with StopWhenUnneeded=yes that nothing needs any longer, and returns whether
    /// anything changed.
    pub(super) fn stop_unneeded_units(&mut self) -> bool {
        let mut has_changed = false;
        for unit in self.unneeded_units() {
            let Some(racing) = self.starts_racing_with_stop_of(&unit) else {
                has_changed |= self.queue(&unit, JobKind::Stop, &JobReason::Unneeded);
                continue;
            };
            for entry in self.affected.units_mut() {
                if racing.contains(&entry.unit) && !entry.start_races_with_stop {
                    entry.start_races_with_stop = true;
                    has_changed = true;
                }
            }
        }
        has_changed
    }

    /// Returns the unneeded units among the affected units, and among those that were needed by a
    /// unit which ends down.
    fn unneeded_units(&self) -> Vec<UnitId> {
        let mut unneeded = Vec::new();
        for entry in self.affected.units() {
            if !self.scenario.trusts_manager_of(&entry.unit) {
                continue;
            }
            let needed = edges::targets_of_any(self.inquiry, &entry.unit, &NEEDS);
            if entry.ends_down() {
                let released = needed.map(|(_, unit)| unit);
                unneeded.extend(released.filter(|unit| self.is_unneeded(unit)).cloned());
            }
            if self.is_unneeded(&entry.unit) {
                unneeded.push(entry.unit.clone());
            }
        }
        unneeded
    }

    /// Returns whether the unit is up, has StopWhenUnneeded=yes, and is needed by no unit that is
    /// up. Mirrors `unit_is_unneeded`.
    fn is_unneeded(&self, unit: &UnitId) -> bool {
        self.is_up_afterwards(unit)
            && self.inquiry.dependencies(unit).is_some_and(|dependencies| {
                dependencies.stop_when_unneeded
                    && !dependencies
                        .of_kinds(&NEEDED_BY)
                        .any(|(_, user)| self.is_up_afterwards(user))
            })
    }

    /// Returns the units whose starts race with the stop of an unneeded unit, or `None` if the stop
    /// goes ahead. systemd tries such a stop once, and drops it if another unit in its transaction
    /// still has a start job.
    fn starts_racing_with_stop_of(&self, unneeded: &UnitId) -> Option<Vec<UnitId>> {
        let jobs = self.build_transaction(unneeded, JobKind::Stop, JobMode::Replace).ok()?;
        let mut units: Vec<UnitId> = jobs.into_iter().map(|job| job.unit).collect();
        units.retain(|unit| self.is_up_afterwards(unit));
        // `units` includes the unneeded unit, so a race takes a second one. If the stop would take
        // down a unit that the events otherwise leave alone, it is assumed to go ahead, so that
        // this loss is reported.
        let is_race = units.len() > 1 && units.iter().all(|unit| self.affected.get(unit).is_some());
        if is_race { Some(units) } else { None }
    }

    /// Starts each stopped unit that another unit upholds, or whose path unit has a watch that
    /// still holds. Returns whether any job is new.
    pub(super) fn start_triggered_units(&mut self) -> bool {
        let mut starts = Vec::new();
        for entry in self.affected.stopping(self.scenario) {
            let unit = &entry.unit;
            let Some(dependencies) = self.inquiry.dependencies(unit) else {
                continue;
            };
            if entry.is_started() {
                continue;
            }
            for upholder in dependencies.units(Edge::UpheldBy) {
                if self.is_up_afterwards(upholder) {
                    starts.push((
                        unit.clone(),
                        JobReason::Dependency(Edge::Upholds, upholder.clone()),
                    ));
                }
            }
            for trigger in dependencies.units(Edge::TriggeredBy) {
                if trigger.kind() == UnitKind::Path
                    && self.is_up_afterwards(trigger)
                    && let Some(watch) = self.satisfied_watch(trigger)
                {
                    starts.push((
                        unit.clone(),
                        JobReason::PathTriggered(trigger.clone(), watch.clone()),
                    ));
                }
            }
        }
        self.queue_all(JobKind::Start, starts)
    }

    /// Returns a watch of the path unit that holds now, such as PathExists= for a file that exists.
    fn satisfied_watch(&self, path_unit: &UnitId) -> Option<&'h Condition> {
        let watches = &self.inquiry.trigger(path_unit)?.standing_watches;
        watches
            .iter()
            .find(|watch| self.inquiry.test_result(path_unit, watch, &watch.test) == Some(true))
    }

    /// Returns whether a unit whose final state is uncertain would take other units down with it,
    /// through BindsTo=, PropagatesStopTo= or StopWhenUnneeded=. Unreadable dependencies count as
    /// yes.
    pub(super) fn may_failed_start_spread(&self) -> bool {
        let inquiry = self.inquiry;
        let mut uncertain = self.affected.units().iter().filter(|entry| !entry.is_certain());
        uncertain.any(|entry| {
            inquiry.dependencies(&entry.unit).is_none_or(|dependencies| {
                dependencies.of_kinds(&STOPPED_ALONG).next().is_some()
                    || dependencies.of_kinds(&NEEDS).any(|(_, needed)| {
                        inquiry.dependencies(needed).is_some_and(|needed| needed.stop_when_unneeded)
                    })
            })
        })
    }

    fn is_up_afterwards(&self, unit: &UnitId) -> bool {
        self.affected.is_up_afterwards(self.inquiry, unit)
    }
}
