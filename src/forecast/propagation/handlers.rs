//! Handlers are the units that OnFailure= and OnSuccess= name. This file finds those that a
//! simulated stop starts, and in which job mode.
//!
//! A handler is "expected" if the simulated outcome of the stop starts it. Any other handler only
//! may start, so the units that it would stop are merely "at risk".

use super::jobs::Propagation;
use crate::forecast::affected::{AffectedUnit, JobReason, UnitAtRisk};
use crate::forecast::edges;
use crate::forecast::stop::UnitStop;
use crate::forecast::transaction::JobKind;
use crate::host::{Edge, JobMode, Teardown, UnitId};

/// An OnFailure= or OnSuccess= unit that a stop starts, or may start.
struct Handler {
    unit: UnitId,
    /// The stopping unit that names the handler.
    source: UnitId,
    /// `OnFailure` or `OnSuccess`.
    edge: Edge,
    mode: JobMode,
    /// False if the handler starts only after a failure that nothing shows beforehand.
    is_expected: bool,
}

impl Propagation<'_, '_> {
    /// Starts the expected handlers, and marks the restarts that a handler's job mode may cancel.
    /// Returns whether anything changed.
    pub(super) fn start_handlers(&mut self) -> bool {
        let mut has_changed = false;
        for handler in self.handlers() {
            // Both modes cancel other queued jobs. An expected isolate needs no such mark, because
            // it is queued below with the stops that it causes.
            let may_cancel_jobs = handler.mode == JobMode::Flush
                || (handler.mode == JobMode::Isolate && !handler.is_expected);
            if may_cancel_jobs {
                for entry in self.affected.units_mut() {
                    if entry.job == JobKind::Restart && !entry.job_may_be_cancelled {
                        entry.job_may_be_cancelled = true;
                        has_changed = true;
                    }
                }
            }
            if handler.is_expected {
                let reason = JobReason::Dependency(handler.edge, handler.source);
                has_changed |=
                    self.queue_in_mode(&handler.unit, JobKind::Start, handler.mode, &reason);
            }
        }
        has_changed
    }

    /// Returns the units that would be stopped by the handlers which only may start.
    pub(super) fn units_at_risk_from_handlers(&self) -> Vec<UnitAtRisk> {
        let mut at_risk = Vec::new();
        for handler in self.handlers().into_iter().filter(|handler| !handler.is_expected) {
            // A rejected start stops nothing, and for unknown jobs the inquiry has recorded why.
            let Ok(jobs) = self.build_transaction(&handler.unit, JobKind::Start, handler.mode)
            else {
                continue;
            };
            for job in jobs.into_iter().filter(|job| job.kind.stops()) {
                at_risk.push(UnitAtRisk {
                    pids: self.inquiry.cgroup_members(&job.unit),
                    unit: job.unit,
                    reason: JobReason::OnFailureHandler(
                        handler.source.clone(),
                        handler.unit.clone(),
                    ),
                });
            }
        }
        at_risk
    }

    /// Returns the handlers of all stopping units that will or may start.
    fn handlers(&self) -> Vec<Handler> {
        const HANDLER_EDGES: [Edge; 2] = [Edge::OnFailure, Edge::OnSuccess];
        let mut handlers = Vec::new();
        for source in self.affected.stopping(self.scenario) {
            for (edge, unit) in edges::targets_of_any(self.inquiry, &source.unit, &HANDLER_EDGES) {
                handlers.extend(self.handler(source, edge, unit));
            }
        }
        handlers
    }

    /// Returns `unit` as a handler of `source`, or `None` if the stop of `source` cannot start it.
    fn handler(&self, source: &AffectedUnit, edge: Edge, unit: &UnitId) -> Option<Handler> {
        let inquiry = self.inquiry;
        let stop = source.stop.as_ref()?;
        if !inquiry.is_running(&source.unit) {
            return None;
        }
        let teardown = self.teardown(&source.unit);
        let is_on_failure = edge == Edge::OnFailure;
        let mode = if is_on_failure { teardown.on_failure_mode } else { teardown.on_success_mode };

        // With RestartMode=direct, and in some systemd versions, an automatic restart starts no
        // handler.
        let is_skipped_for_restart = source.restarts_by_itself()
            && !source.ends_down()
            && (teardown.restarts_directly
                || !inquiry.behaviour(unit.manager)?.runs_handlers_between_runs());
        // systemd refuses to isolate a unit that lacks AllowIsolate=yes.
        if is_skipped_for_restart
            || (mode == JobMode::Isolate && !inquiry.teardown(unit)?.allow_isolate)
        {
            return None;
        }

        // A stop that looks clean can still fail by the program's exit status. A start that fails
        // after systemd has begun it counts as a failure too.
        let may_fail = (stop.may_fail && !stop.ends_failed)
            || source.start.as_ref().is_some_and(|start| start.is_blocked() && !start.is_refused());
        let is_expected = ends_failed(stop, &teardown) == is_on_failure;
        if is_expected || (is_on_failure && may_fail) {
            Some(Handler {
                unit: unit.clone(),
                source: source.unit.clone(),
                edge,
                mode,
                is_expected,
            })
        } else {
            None
        }
    }
}

/// Returns whether the stop leaves the unit failed, counting SuccessExitStatus=.
fn ends_failed(stop: &UnitStop, teardown: &Teardown) -> bool {
    let counts_as_success =
        stop.main_killed_by.is_some_and(|signal| teardown.success_signals.contains(&signal));
    stop.times_out || (stop.ends_failed && !counts_as_success)
}
