//! Putting jobs on the affected units.

use rustc_hash::FxHashSet;

use crate::forecast::affected::{AffectedUnits, JobReason, Reach};
use crate::forecast::scenario::Scenario;
use crate::forecast::transaction::{self, JobKind, NoJobs};
use crate::host::{Behaviour, JobMode, UnitId};
use crate::query::Inquiry;

pub(super) struct Propagation<'p, 'h> {
    pub inquiry: &'p Inquiry<'h>,
    pub scenario: Scenario<'p>,
    pub affected: AffectedUnits,
    /// The jobs that systemd has added by itself, so that none is followed twice.
    pub followed: FxHashSet<(UnitId, JobKind)>,
    pub played: FxHashSet<UnitId>,
}

impl Propagation<'_, '_> {
    /// A job from outside.
    pub fn request(&mut self, unit: &UnitId, kind: JobKind) -> Result<(), NoJobs> {
        transaction::admit(self.inquiry, unit, kind)?;
        self.enqueue(unit, kind, JobMode::Replace, &JobReason::Requested, true)
    }

    /// A job that systemd adds by itself. If it refuses its own request, nothing happens. Returns whether it is new.
    pub fn follow(&mut self, unit: &UnitId, kind: JobKind, because: &JobReason) -> bool {
        self.follow_in(JobMode::Replace, unit, kind, because)
    }

    pub fn follow_in(
        &mut self,
        mode: JobMode,
        unit: &UnitId,
        kind: JobKind,
        because: &JobReason,
    ) -> bool {
        let is_new = self.followed.insert((unit.clone(), kind));
        if is_new && self.enqueue(unit, kind, mode, because, false) == Err(NoJobs::Unknown) {
            self.affected.reach = Reach::Unknown;
        }
        is_new
    }

    pub fn follow_all(&mut self, kind: JobKind, jobs: Vec<(UnitId, JobReason)>) -> bool {
        let mut has_changed = false;
        for (unit, because) in jobs {
            has_changed |= self.follow(&unit, kind, &because);
        }
        has_changed
    }

    /// Its own job fails, and the rest of the transaction runs all the same.
    pub fn is_frozen(&self, unit: &UnitId) -> bool {
        self.inquiry.behaviour(unit.manager).is_some_and(Behaviour::refuses_frozen_units)
            && self.inquiry.dependencies(unit).is_some_and(|dependencies| dependencies.frozen)
    }

    pub fn has_stopped(&self, unit: &UnitId) -> bool {
        self.affected.get(unit).is_some_and(|one| !one.is_started())
    }

    fn enqueue(
        &mut self,
        anchor: &UnitId,
        kind: JobKind,
        mode: JobMode,
        because: &JobReason,
        is_direct: bool,
    ) -> Result<(), NoJobs> {
        let jobs =
            transaction::build(self.inquiry, anchor, kind, mode, &|unit| self.has_stopped(unit))?;
        let revived =
            jobs.iter().filter(|job| job.kind == JobKind::Start && self.has_stopped(&job.unit));
        let revived: Vec<&UnitId> = revived.map(|job| &job.unit).collect();
        if !is_direct && revived.iter().any(|unit| *unit != anchor) {
            for one in
                self.affected.units_mut().iter_mut().filter(|one| revived.contains(&&one.unit))
            {
                one.races_with_a_stop = true;
            }
        }
        for job in jobs {
            if job.kind != JobKind::Verify && !self.is_frozen(&job.unit) {
                let because = match job.via {
                    Some((edge, from)) => JobReason::Edge(edge, from),
                    None if job.unit == *anchor => because.clone(),
                    None => JobReason::Isolate(anchor.clone()),
                };
                self.affected.add(self.inquiry, &job.unit, job.kind, because, is_direct);
            }
        }
        Ok(())
    }
}
