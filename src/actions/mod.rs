//! The only code that changes the host. It carries out a confirmed plan, verifies the result and records it.

pub mod common;
pub mod job;
pub mod json;
pub mod plan;
pub mod policy;
pub mod promote;
pub mod protect;
pub mod reap;
pub mod report;
pub mod rescue;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::collect::Collector;
use crate::forecast::effects::NamedUnit;
use crate::host::{Pid, UnitId};
use crate::output::finding::Code;
use crate::query::{ErrorCode, Refusal};
use common::record::Operator;
use common::result::ActionResult;
use plan::{Plan, Request, Work};
use rescue::run::IfGone;

/// Requests to stop waiting, which an action looks at between its steps.
#[derive(Clone, Default)]
pub struct Interrupts {
    pub by_operator: Arc<AtomicBool>,
    /// SIGTERM, which a unit's own shutdown may send.
    pub by_signal: Arc<AtomicBool>,
}

struct Actor<'a> {
    collector: &'a mut Collector,
    progress: &'a dyn Fn(&str),
    interrupts: &'a Interrupts,
    /// Set when the action itself may be what sends SIGTERM.
    expects_termination: bool,
    who: Operator,
    report: ActionResult,
}

/// `collector` must be the one that `plan` was just made from. `allowed` are the codes given with `--allow`.
pub fn carry_out(
    collector: &mut Collector,
    plan: &Plan,
    allowed: &[Code],
    interrupts: &Interrupts,
    progress: &dyn Fn(&str),
) -> ActionResult {
    let who = Operator::of(&collector.host.machine, plan, allowed);
    let expects_termination = plan
        .findings
        .iter()
        .any(|finding| finding.code == crate::output::finding::Code::CallerInside);
    let mut actor = Actor {
        collector,
        progress,
        interrupts,
        expects_termination,
        who,
        report: ActionResult::default(),
    };
    let outcome = plan.blocker.clone().map_or(Ok(()), Err).and_then(|()| actor.work(plan));
    if let Err(error) = outcome {
        if actor.report.changed {
            // These two can quote a unit's commands, whose arguments must stay out of the journal.
            let why = match error.code {
                ErrorCode::CriticalFinding => "a new critical finding came up",
                ErrorCode::CannotStart => "a unit would not start again",
                _ => &error.message,
            };
            actor.record("failure", None, &[], &format!("stopped short: {why}"));
        }
        actor.report.error = Some(error);
    }
    actor.collector.disconnect();
    actor.report
}

impl Actor<'_> {
    fn work(&mut self, plan: &Plan) -> Result<(), Refusal> {
        self.run_config_tests(&plan.preparation.config_tests)?;
        match (&plan.work, &plan.request) {
            (Work::Move(relocation), _) => self.relocate(relocation, IfGone::Fail),
            (Work::Undo(undo), _) => self.undo(undo),
            (Work::Job { forecast, rescues }, request) => {
                let NamedUnit { unit, action, .. } = &forecast.named;
                let outcome = self.job(request, unit, *action, rescues);
                self.report.done.retain(|done| done == unit);
                outcome
            }
            (Work::Batch { batch, .. }, Request::Batch(request)) => self.batch(request, batch),
            (Work::Batch { .. }, _) => unreachable!("only a request for a batch is planned as one"),
            (Work::Promote(promotion), _) => self.promote(promotion),
            (Work::Protect(guard), _) => self.guard(guard),
            (Work::Reap(reap), _) => self.reap(reap),
            (Work::Signal(signal, recipients), _) => self.signal(*signal, recipients),
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupts.by_operator.load(Ordering::Relaxed)
            || !self.expects_termination && self.interrupts.by_signal.load(Ordering::Relaxed)
    }

    fn check_interrupt(&self, state: impl FnOnce() -> String) -> Result<(), Refusal> {
        if self.is_interrupted() {
            Err(Refusal::new(ErrorCode::Interrupted, format!("interrupted; {}", state())))
        } else {
            Ok(())
        }
    }

    fn record(&mut self, action: &str, unit: Option<&UnitId>, pids: &[Pid], what: &str) {
        let entry = common::record::ActionEntry {
            who: &self.who,
            action,
            unit,
            pids,
            what,
            more_fields: &[],
        };
        let line = entry.message();
        self.report.record.push(match entry.send() {
            Ok(()) => line,
            Err(error) => format!("{line} (not in the journal: {})", crate::text::explain(&error)),
        });
    }
}
