//! `Propagation`, the state of following simulated events from unit to unit, and its methods that
//! add systemd jobs.
//!
//! A job is either requested from outside, as by systemctl, or is a consequence that systemd queues
//! by itself. The "anchor" of a transaction is the unit whose job brings in the others.

use rustc_hash::FxHashSet;

use crate::forecast::affected::{AffectedUnits, JobOrigin, JobReason, Reach};
use crate::forecast::scenario::Scenario;
use crate::forecast::transaction::{self, Job, JobKind, NoJobs};
use crate::host::{Behaviour, JobMode, Teardown, UnitId};
use crate::query::Inquiry;

/// The state of following the events through the host's units.
pub(super) struct Propagation<'p, 'h> {
    pub inquiry: &'p Inquiry<'h>,
    pub scenario: Scenario<'p>,
    /// The result so far.
    pub affected: AffectedUnits,
    /// The units whose stops have been simulated.
    pub simulated_stops: FxHashSet<UnitId>,
    /// The jobs that systemd has queued by itself, so that none is followed twice.
    queued: FxHashSet<(UnitId, JobKind)>,
}

impl<'p, 'h> Propagation<'p, 'h> {
    pub fn new(inquiry: &'p Inquiry<'h>, scenario: Scenario<'p>) -> Self {
        Self {
            inquiry,
            scenario,
            affected: AffectedUnits::default(),
            simulated_stops: FxHashSet::default(),
            queued: FxHashSet::default(),
        }
    }

    /// Adds the jobs for a request from outside systemd, such as from systemctl.
    pub fn request(&mut self, unit: &UnitId, kind: JobKind) -> Result<(), NoJobs> {
        transaction::admit(self.inquiry, unit, kind)?;
        let jobs = self.build_transaction(unit, kind, JobMode::Replace)?;
        self.add_jobs(jobs, unit, &JobReason::Requested, JobOrigin::Request);
        Ok(())
    }

    /// Like `queue_in_mode`, in the job mode `replace`.
    pub fn queue(&mut self, unit: &UnitId, kind: JobKind, reason: &JobReason) -> bool {
        self.queue_in_mode(unit, kind, JobMode::Replace, reason)
    }

    /// Adds a job that systemd queues by itself, with its whole transaction. If systemd rejects its
    /// own job, nothing happens. Returns whether this is the first attempt at the job.
    pub fn queue_in_mode(
        &mut self,
        unit: &UnitId,
        kind: JobKind,
        mode: JobMode,
        reason: &JobReason,
    ) -> bool {
        if !self.queued.insert((unit.clone(), kind)) {
            return false;
        }
        match self.build_transaction(unit, kind, mode) {
            Ok(jobs) => {
                self.mark_racing_starts(&jobs, unit);
                self.add_jobs(jobs, unit, reason, JobOrigin::Consequence);
            }
            Err(NoJobs::Unknown) => self.affected.reach = Reach::Unknown,
            Err(NoJobs::Rejected(_)) => {}
        }
        true
    }

    /// Calls `queue` for each unit, and returns whether any of the jobs is new.
    pub fn queue_all(&mut self, kind: JobKind, units: Vec<(UnitId, JobReason)>) -> bool {
        let mut has_changed = false;
        for (unit, reason) in units {
            has_changed |= self.queue(&unit, kind, &reason);
        }
        has_changed
    }

    /// Adds a stop of this unit only, as a part of the request and without a transaction.
    pub fn add_requested_stop(&mut self, unit: &UnitId, reason: JobReason) {
        self.affected.add_job(self.inquiry, unit, JobKind::Stop, reason, JobOrigin::Request);
    }

    /// Adds a stop of this unit only, as a consequence and without a transaction.
    pub fn add_consequent_stop(&mut self, unit: &UnitId, reason: JobReason) {
        self.affected.add_job(self.inquiry, unit, JobKind::Stop, reason, JobOrigin::Consequence);
    }

    /// Returns the jobs that systemd would queue at this point of the simulation, without adding
    /// them.
    pub fn build_transaction(
        &self,
        anchor: &UnitId,
        kind: JobKind,
        mode: JobMode,
    ) -> Result<Vec<Job>, NoJobs> {
        transaction::build(self.inquiry, anchor, kind, mode, &|unit| self.has_stopped(unit))
    }

    /// Returns whether the unit's job fails because the unit is frozen. The rest of the transaction
    /// still runs.
    pub fn is_frozen(&self, unit: &UnitId) -> bool {
        self.inquiry.behaviour(unit.manager).is_some_and(Behaviour::refuses_frozen_units)
            && self.inquiry.dependencies(unit).is_some_and(|dependencies| dependencies.frozen)
    }

    /// Returns whether the events so far stop the unit, and nothing starts it again.
    pub fn has_stopped(&self, unit: &UnitId) -> bool {
        self.affected.get(unit).is_some_and(|entry| !entry.is_started())
    }

    /// Returns the unit's settings for the end of a run, or systemd's defaults if they cannot be
    /// read. The inquiry then records that the answer is incomplete.
    pub fn teardown(&self, unit: &UnitId) -> Teardown {
        self.inquiry.teardown(unit).cloned().unwrap_or_default()
    }

    /// Marks each unit that the transaction starts although an earlier job stops it, since the two
    /// jobs race. There is no race if the anchor is the only such unit, because systemd queues the
    /// anchor's start only once the anchor has stopped.
    fn mark_racing_starts(&mut self, jobs: &[Job], anchor: &UnitId) {
        let started_again: Vec<&UnitId> = jobs
            .iter()
            .filter(|job| job.kind == JobKind::Start && self.has_stopped(&job.unit))
            .map(|job| &job.unit)
            .collect();
        if started_again.iter().all(|unit| *unit == anchor) {
            return;
        }
        for unit in started_again {
            if let Some(entry) = self.affected.get_mut(unit) {
                entry.start_races_with_stop = true;
            }
        }
    }

    /// Records the jobs of a transaction. `anchor_reason` is the reason for the job on `anchor`.
    fn add_jobs(
        &mut self,
        jobs: Vec<Job>,
        anchor: &UnitId,
        anchor_reason: &JobReason,
        origin: JobOrigin,
    ) {
        for job in jobs {
            // A verify job changes nothing, and the job of a frozen unit fails.
            if job.kind == JobKind::Verify || self.is_frozen(&job.unit) {
                continue;
            }
            let reason = match job.via {
                Some((edge, from)) => JobReason::Dependency(edge, from),
                None if job.unit == *anchor => anchor_reason.clone(),
                // Only the job mode `isolate` adds jobs that no dependency asks for.
                None => JobReason::Isolate(anchor.clone()),
            };
            self.affected.add_job(self.inquiry, &job.unit, job.kind, reason, origin);
        }
    }
}
