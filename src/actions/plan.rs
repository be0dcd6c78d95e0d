//! The request and the plan of any action, and the dispatch to each action's own planner.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, and
//! a leftover remains from an earlier run of the unit. To rescue a process is to move it into a new
//! scope, so that its old unit's stop spares it. A finding is a warning with a code and a fix.

use std::collections::BTreeSet;

use super::common::plan::{Planned, WarningKey};
use super::common::unit_changes::Content;
use super::common::{plan as common, policy};
use super::job::batch::plan::{BatchEssence, BatchPlan, BatchRequest};
use super::job::plan::{JobEssence, JobPlan, SingleJob};
use super::job::preparation::Preparation;
use super::promote::options::PromoteOptions;
use super::promote::plan::{Promotion, PromotionEssence};
use super::protect::plan::ProtectionChange;
use super::reap::plan::{Reap, SignalPlan};
use super::recorder::plan::RecorderChange;
use super::rescue::move_plan::{MoveEssence, MovePlan};
use super::rescue::plan::MoveOptions;
use super::rescue::undo::plan::{Undo, UndoEssence};
use super::{job, promote, protect, reap, recorder, rescue};
use crate::forecast::scenario::Action;
use crate::host::{ProcessId, Signal, UnitId};
use crate::impact::job::Forecast;
use crate::output::finding::{Code, Finding};
use crate::query::targets::Target;
use crate::query::{Inquiry, Refusal};
use crate::text::Text;

/// An action as the operator asked for it, on the command line or on the screen.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Move processes out of their units, into new scopes.
    Move { targets: Vec<Target>, options: MoveOptions },
    /// Put the members of a scope that unitscope made back where they came from.
    Undo { scope: UnitId },
    /// Restart, stop or reload one unit. `rescue` first moves out the orphans that the job would
    /// end, and `drain` starts a new reader for each pipe that the job would break.
    Job { unit: UnitId, action: Action, rescue: bool, drain: bool },
    /// Restart or stop several units, one at a time.
    Batch(BatchRequest),
    /// End leftovers of a unit. Without `targets`, end only those that run the same program as the
    /// current run, or with `all` every leftover.
    Reap { unit: UnitId, targets: Vec<Target>, all: bool },
    /// Send a signal to processes, and with `whole_tree` to their descendants too.
    Signal { targets: Vec<Target>, signal: Signal, whole_tree: bool },
    /// Turn a running daemon into a service.
    Promote { target: Target, options: PromoteOptions },
    /// Have a service's orphans rescued before it ends. `None` stands for every service.
    Protect { unit: Option<UnitId> },
    /// Take that protection away.
    Unprotect { unit: Option<UnitId> },
    /// Install and start the recorder's service, or take it away.
    Recorder { enable: bool },
}

impl Request {
    /// Returns the same restart or stop, without the rescue of the orphans.
    pub fn without_rescue(&self) -> Self {
        let mut request = self.clone();
        if let Self::Job { rescue, .. } | Self::Batch(BatchRequest { rescue, .. }) = &mut request {
            *rescue = false;
        }
        request
    }

    /// Returns whether the request holds a command that the operator typed.
    pub(super) fn has_command(&self) -> bool {
        matches!(self, Self::Promote { options, .. } if !options.command.is_empty())
    }
}

/// The changes to the host that a plan would make.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Move(MovePlan),
    Undo(Undo),
    /// A restart, stop or reload. `forecast` is for the host as `rescues` leaves it.
    Job {
        forecast: Box<Forecast>,
        rescues: MovePlan,
    },
    Batch(Box<BatchPlan>),
    Reap(Reap),
    Signal(SignalPlan),
    Promote(Box<Promotion>),
    /// The installation or the removal of a protection.
    Protect(ProtectionChange),
    Recorder(RecorderChange),
}

/// An action as a value, which can be shown, compared with a later plan, and carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub request: Request,
    pub work: Work,
    /// The configuration tests and counter resets that come before `Work::Job`. A batch keeps its
    /// own in `BatchPlan`, and other work has none.
    pub(super) preparation: Preparation,
    /// What remains wrong once the plan has been carried out, worst first.
    pub findings: Vec<Finding>,
    /// Why the plan can be shown but not carried out, or `None` if it can be carried out.
    pub blocker: Option<Refusal>,
    essence: Essence,
}

/// The part of a plan that the operator agrees to. If the essence changes, the operator is asked
/// again, so it leaves out what changes all the time and harms nobody, such as short-lived workers.
#[derive(Clone, Debug, PartialEq)]
struct Essence {
    findings: BTreeSet<WarningKey>,
    work: WorkEssence,
}

/// The essence of each kind of `Work`.
#[derive(Clone, Debug, PartialEq)]
enum WorkEssence {
    Move(MoveEssence),
    Undo(UndoEssence),
    Job(JobEssence),
    Batch(BatchEssence),
    /// The roots of the process trees that are reaped or signalled.
    Roots(BTreeSet<ProcessId>),
    Promote(PromotionEssence),
    /// The files that are written or removed.
    Files(Vec<(Text, Content)>),
}

impl Plan {
    fn new<W>(
        request: &Request,
        essence: WorkEssence,
        planned: Planned<W>,
        into_work: impl FnOnce(W) -> Work,
    ) -> Self {
        Self {
            request: request.clone(),
            work: into_work(planned.work),
            preparation: Preparation::default(),
            essence: Essence { findings: common::warning_keys(&planned.findings), work: essence },
            findings: planned.findings,
            blocker: planned.blocker,
        }
    }

    /// Returns the critical findings, each of which the operator has to allow or confirm.
    pub fn critical_findings(&self) -> impl Iterator<Item = &Finding> {
        common::critical(&self.findings)
    }

    /// Returns whether the operator's consent to this plan also covers `fresh`, a later plan for
    /// the same request.
    pub fn still_holds(&self, fresh: &Self) -> bool {
        self.essence == fresh.essence
    }

    /// Returns whether the plan moves orphans out before a restart or a stop.
    pub fn rescues_orphans(&self) -> bool {
        match &self.work {
            Work::Job { rescues, .. } => !rescues.scopes.is_empty(),
            Work::Batch(batch) => !batch.rescues.scopes.is_empty(),
            _ => false,
        }
    }

    /// Returns whether carrying the plan out would change nothing.
    pub fn has_nothing_to_do(&self) -> bool {
        match &self.work {
            Work::Reap(reap) => reap.to_end.is_empty(),
            Work::Move(moves) => moves.is_empty(),
            Work::Batch(batch) => batch.forecast.jobs.is_empty(),
            Work::Protect(ProtectionChange { changes, .. })
            | Work::Recorder(RecorderChange { changes, .. }) => changes.is_empty(),
            Work::Undo(_) | Work::Job { .. } | Work::Signal(_) | Work::Promote(_) => false,
        }
    }
}

/// Plans a request, without changing the host.
pub fn plan(inquiry: &Inquiry, request: &Request) -> Result<Plan, Refusal> {
    Ok(match request {
        Request::Move { targets, options } => {
            let planned = rescue::plan::plan(inquiry, targets, options)?;
            Plan::new(request, WorkEssence::Move(planned.work.essence()), planned, Work::Move)
        }
        Request::Undo { scope } => {
            let planned = rescue::undo::plan::plan(inquiry, scope)?;
            Plan::new(request, WorkEssence::Undo(planned.work.essence()), planned, Work::Undo)
        }
        &Request::Job { ref unit, action, rescue, drain } => {
            let job = SingleJob { unit: unit.clone(), action, rescue, drain };
            let planned = job::plan::plan(inquiry, &job)?;
            let preparation = planned.work.preparation.clone();
            let essence = WorkEssence::Job(planned.work.essence.clone());
            Plan { preparation, ..Plan::new(request, essence, planned, job_work) }
        }
        Request::Batch(batch) => {
            let planned = job::batch::plan::plan(inquiry, batch)?;
            let essence = WorkEssence::Batch(planned.work.essence.clone());
            let mut plan =
                Plan::new(request, essence, planned, |batch| Work::Batch(Box::new(batch)));
            // `BatchEssence` holds each job's findings already. The findings about the batch as a
            // whole are not compared.
            plan.essence.findings.clear();
            plan
        }
        Request::Reap { unit, targets, all } => {
            let planned = reap::plan::reap(inquiry, unit, targets, *all)?;
            let roots = planned.work.roots.iter().copied().collect();
            Plan::new(request, WorkEssence::Roots(roots), planned, Work::Reap)
        }
        Request::Signal { targets, signal, whole_tree } => {
            let planned = reap::plan::signal(inquiry, targets, *signal, *whole_tree)?;
            let roots = planned.work.roots(inquiry.host);
            Plan::new(request, WorkEssence::Roots(roots), planned, Work::Signal)
        }
        Request::Promote { target, options } => {
            let planned = promote::plan::plan(inquiry, *target, options)?;
            let essence = WorkEssence::Promote(planned.work.essence());
            Plan::new(request, essence, planned, |promotion| Work::Promote(Box::new(promotion)))
        }
        Request::Protect { unit } | Request::Unprotect { unit } => {
            let planned = match (request, unit) {
                (Request::Protect { .. }, Some(unit)) => protect::plan::protect(inquiry, unit)?,
                (Request::Protect { .. }, None) => protect::plan::protect_all(inquiry)?,
                (_, Some(unit)) => protect::plan::unprotect(inquiry, unit)?,
                (_, None) => protect::plan::unprotect_all(inquiry),
            };
            let essence = WorkEssence::Files(planned.work.changes.files.clone());
            Plan::new(request, essence, planned, Work::Protect)
        }
        Request::Recorder { enable } => {
            let planned = if *enable {
                recorder::plan::enable(inquiry)?
            } else {
                recorder::plan::disable(inquiry)
            };
            let essence = WorkEssence::Files(planned.work.changes.files.clone());
            Plan::new(request, essence, planned, Work::Recorder)
        }
    })
}

fn job_work(job: JobPlan) -> Work {
    Work::Job { forecast: Box::new(job.forecast), rescues: job.rescues }
}

/// Refuses a plan that `--yes` may not carry out, because `allowed` lacks the code of one of its
/// critical findings.
pub fn check_allowed(plan: &Plan, allowed: &[Code]) -> Result<(), Refusal> {
    let could_add_rescue = matches!(
        plan.request,
        Request::Job { rescue: false, action: Action::Restart | Action::Stop, .. }
            | Request::Batch(BatchRequest { rescue: false, .. })
    );
    policy::check_findings(&plan.findings, allowed, could_add_rescue)
}
