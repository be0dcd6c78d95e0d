//! The actions, such as restart, move and promote, which are the only code that changes the host.
//!
//! An action goes through these steps: a `Request` is planned, the `Plan` is shown and confirmed,
//! the request is planned again in case the host has changed, and only then is the plan carried
//! out, verified and recorded in the journal.
//!
//! Each action has a folder with a `plan.rs`, a `run.rs` and a `report.rs`. Planning and reporting
//! are pure, and only the run side does I/O. What the actions share is in `common`. The files at
//! this level only dispatch, so no action imports them: `plan` to the planners, this file to the
//! run sides, `report` to the text and the JSON, and `helper` to unitscope's helper processes.

pub mod common;
pub mod helper;
pub mod job;
pub mod plan;
pub mod promote;
mod protect;
mod reap;
mod recorder;
pub mod report;
pub mod rescue;

pub use common::actor::Interrupts;

use crate::collect::Collector;
use crate::impact::findings::caller_inside::CALLER_INSIDE;
use crate::output::finding::Code;
use crate::query::Refusal;
use common::actor::Actor;
use common::record::Operator;
use common::result::ActionResult;
use job::plan::SingleJob;
use plan::{Plan, Request, Work};
use rescue::run::IfEnded;

/// Carries out a confirmed plan, and returns what happened.
///
/// `collector` must be the collector that `plan` was just made from. `allowed` holds the codes of
/// the findings (the plan's warnings) that were given with `--allow`, and `progress` is told of
/// each step.
pub fn carry_out(
    collector: &mut Collector,
    plan: &Plan,
    allowed: &[Code],
    interrupts: &Interrupts,
    progress: &dyn Fn(&str),
) -> ActionResult {
    let mut operator = Operator::new(&collector.host.machine, &plan.findings, allowed);
    operator.has_command_arguments = plan.request.has_command();

    let mut actor = Actor::new(collector, operator, interrupts.clone(), progress);
    // If unitscope runs inside what the action ends, a SIGTERM is no request to give up.
    actor.expects_sigterm = plan.findings.iter().any(|finding| finding.code == CALLER_INSIDE);

    let outcome = run(&mut actor, plan);
    actor.finish(outcome)
}

fn run(actor: &mut Actor, plan: &Plan) -> Result<(), Refusal> {
    if let Some(blocker) = &plan.blocker {
        return Err(blocker.clone());
    }
    match &plan.work {
        Work::Move(moves) => rescue::run::run(actor, moves, IfEnded::Fail),
        Work::Undo(undo) => rescue::undo::run::run(actor, undo),
        Work::Job { rescues, .. } => {
            let Request::Job { unit, action, rescue, drain } = plan.request.clone() else {
                unreachable!("only a request for a job is planned as one")
            };
            let request = SingleJob { unit, action, rescue, drain };
            job::run::run(actor, &request, &plan.preparation, rescues)
        }
        Work::Batch(batch) => job::batch::run::run(actor, batch),
        Work::Promote(promotion) => promote::run::run(actor, promotion),
        Work::Protect(change) => protect::run::run(actor, change),
        Work::Recorder(change) => recorder::run::run(actor, change),
        Work::Reap(reap) => reap::run::reap(actor, reap),
        Work::Signal(plan) => reap::run::signal(actor, plan),
    }
}
