//! The jobs that follow from the results of others. Each rule returns whether it changed anything.

use super::queue::Propagation;
use crate::forecast::affected::JobReason;
use crate::forecast::start::StartChecks;
use crate::forecast::transaction::{self, JobKind};
use crate::host::{Edge, JobMode, UnitId, UnitKind};

const PINNING: [Edge; 5] =
    [Edge::RequiredBy, Edge::RequisiteOf, Edge::WantedBy, Edge::BoundBy, Edge::UpheldBy];
const PINNED: [Edge; 5] =
    [Edge::Requires, Edge::Requisite, Edge::Wants, Edge::BindsTo, Edge::Upholds];
pub(super) const BOUND: [Edge; 2] = [Edge::BoundBy, Edge::PropagatesStopTo];

impl Propagation<'_, '_> {
    /// A user's manager stops its own units when it is told to end.
    pub(super) fn stop_user_units(&mut self) -> bool {
        let (inquiry, count) = (self.inquiry, self.affected.units().len());
        let stopping = self.affected.units().iter().filter(|one| one.stops());
        let managers: Vec<_> =
            stopping.filter_map(|one| Some((one.unit.runs_manager()?, one.unit.clone()))).collect();
        for (manager, service) in
            managers.into_iter().filter(|(_, service)| inquiry.is_running(service))
        {
            for unit in inquiry.host.sorted_units() {
                if unit.id.manager == manager && !unit.members.is_empty() {
                    self.affected.add(
                        inquiry,
                        &unit.id,
                        JobKind::Stop,
                        JobReason::ManagerEnds(service.clone()),
                        false,
                    );
                }
            }
        }
        self.affected.units().len() > count
    }

    /// Mirrors `unit_is_bound_by_inactive`.
    pub(super) fn stop_what_is_bound(&mut self) -> bool {
        let failing = self.affected.units().iter().filter_map(|one| {
            let outlook = one.start.as_ref().filter(|outlook| outlook.is_down())?;
            Some((one.unit.clone(), outlook.never_becomes_active()))
        });
        let mut has_changed = false;
        for (unit, never_becomes_active) in failing.collect::<Vec<_>>() {
            has_changed |= self.stop_those_bound_to(
                &unit,
                if never_becomes_active { &[Edge::BoundBy] } else { &BOUND },
            );
        }
        has_changed
    }

    pub(super) fn stop_those_bound_to(&mut self, unit: &UnitId, edges: &[Edge]) -> bool {
        let inquiry = self.inquiry;
        let mut has_changed = false;
        for (edge, other) in
            inquiry.dependencies(unit).into_iter().flat_map(|found| found.any_of(edges))
        {
            let was_up = inquiry.state(other).is_some_and(|state| !state.active.is_down());
            let never_starts = self.affected.get(other).is_some_and(|one| {
                !one.is_started()
                    || one.start.as_ref().is_some_and(StartChecks::never_becomes_active)
            });
            if was_up && !never_starts {
                has_changed |=
                    self.follow(other, JobKind::Stop, &JobReason::BoundToDown(edge, unit.clone()));
            }
        }
        has_changed
    }

    /// Mirrors `unit_is_unneeded`.
    pub(super) fn stop_what_is_unneeded(&mut self) -> bool {
        let (inquiry, affected) = (self.inquiry, &self.affected);
        let mut unneeded = Vec::new();
        for one in affected.units().iter().filter(|one| self.scenario.heeds(&one.unit)) {
            let released = inquiry.dependencies(&one.unit).filter(|_| one.ends_down());
            let released = released
                .into_iter()
                .flat_map(|found| found.any_of(&PINNED))
                .map(|(_, other)| other);
            for other in released
                .chain([&one.unit])
                .filter(|other| affected.is_up_afterwards(inquiry, other))
            {
                let dependencies =
                    inquiry.dependencies(other).filter(|found| found.stop_when_unneeded);
                if dependencies.is_some_and(|found| {
                    found.any_of(&PINNING).all(|(_, pin)| !affected.is_up_afterwards(inquiry, pin))
                }) {
                    unneeded.push((other.clone(), JobReason::Unneeded));
                }
            }
        }
        let mut has_changed = false;
        for (unit, because) in unneeded {
            let Some(starting) = self.starts_in_the_way_of_stopping(&unit) else {
                has_changed |= self.follow(&unit, JobKind::Stop, &because);
                continue;
            };
            let units = self.affected.units_mut().iter_mut();
            for one in units.filter(|one| starting.contains(&one.unit)) {
                has_changed |= !std::mem::replace(&mut one.races_with_a_stop, true);
            }
        }
        has_changed
    }

    /// systemd tries the stop of an unneeded unit once, and drops it if another of its units still has a start job.
    fn starts_in_the_way_of_stopping(&self, unit: &UnitId) -> Option<Vec<UnitId>> {
        let has_stopped = |unit: &UnitId| self.has_stopped(unit);
        let jobs =
            transaction::build(self.inquiry, unit, JobKind::Stop, JobMode::Replace, &has_stopped)
                .ok()?;
        let mut units: Vec<UnitId> = jobs.into_iter().map(|job| job.unit).collect();
        units.retain(|unit| self.affected.is_up_afterwards(self.inquiry, unit));
        // One that the events leave alone would die of the stop, and that must be said.
        (units.len() > 1 && units.iter().all(|unit| self.affected.get(unit).is_some()))
            .then_some(units)
    }

    /// Upholds, and a path unit whose watch holds.
    pub(super) fn start_what_is_triggered(&mut self) -> bool {
        let (inquiry, affected) = (self.inquiry, &self.affected);
        let mut starts = Vec::new();
        for one in affected.stopping(self.scenario) {
            let unit = &one.unit;
            let Some(dependencies) = inquiry.dependencies(unit) else {
                continue;
            };
            if one.is_started() {
                continue;
            }
            for upholder in dependencies
                .by(Edge::UpheldBy)
                .filter(|other| affected.is_up_afterwards(inquiry, other))
            {
                starts.push((unit.clone(), JobReason::Edge(Edge::Upholds, upholder.clone())));
            }
            let paths =
                dependencies.by(Edge::TriggeredBy).filter(|other| other.kind() == UnitKind::Path);
            for path in paths.filter(|path| affected.is_up_afterwards(inquiry, path)) {
                let mut watches =
                    inquiry.trigger(path).into_iter().flat_map(|trigger| &trigger.standing_watches);
                let holding =
                    watches.find(|watch| inquiry.test_of(path, watch, &watch.test) == Some(true));
                starts
                    .extend(holding.map(|watch| {
                        (unit.clone(), JobReason::Watch(path.clone(), watch.clone()))
                    }));
            }
        }
        self.follow_all(JobKind::Start, starts)
    }

    /// Whether a start that is in doubt would take other units down if it failed.
    pub(super) fn may_be_changed_by_a_start(&self) -> bool {
        let inquiry = self.inquiry;
        let mut doubtful = self.affected.units().iter().filter(|one| !one.is_certain());
        doubtful.any(|one| {
            inquiry.dependencies(&one.unit).is_none_or(|found| {
                found.any_of(&BOUND).next().is_some()
                    || found.any_of(&PINNED).any(|(_, other)| {
                        inquiry.dependencies(other).is_some_and(|theirs| theirs.stop_when_unneeded)
                    })
            })
        })
    }
}
