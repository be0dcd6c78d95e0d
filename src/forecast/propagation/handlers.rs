//! OnFailure= and OnSuccess=: which of them a stop sets off, and in which job mode.

use super::queue::Propagation;
use crate::forecast::affected::{AffectedUnit, JobReason, UnitAtRisk};
use crate::forecast::stop::UnitStop;
use crate::forecast::transaction::{self, JobKind, NoJobs};
use crate::host::{Edge, JobMode, Teardown, UnitId};

struct Handler {
    of: UnitId,
    edge: Edge,
    unit: UnitId,
    mode: JobMode,
    /// Otherwise it takes an exit status that nothing shows beforehand.
    is_expected: bool,
}

fn ends_failed(stop: &UnitStop, teardown: &Teardown) -> bool {
    let is_forgiven =
        stop.kills_main_with.is_some_and(|signal| teardown.success_signals.contains(&signal));
    stop.times_out || stop.ends_failed && !is_forgiven
}

impl Propagation<'_, '_> {
    fn handlers(&self) -> Vec<Handler> {
        self.affected.stopping(self.scenario).flat_map(|one| self.handlers_of(one)).collect()
    }

    fn handlers_of(&self, one: &AffectedUnit) -> Vec<Handler> {
        let inquiry = self.inquiry;
        let edges = inquiry
            .dependencies(&one.unit)
            .into_iter()
            .flat_map(|found| found.any_of(&[Edge::OnFailure, Edge::OnSuccess]));
        let handler = |(edge, unit): (Edge, &UnitId)| {
            let stop = one.stop.as_ref().filter(|_| inquiry.is_running(&one.unit))?;
            let teardown = self.teardown(&one.unit);
            let (fails, is_for_failure) = (ends_failed(stop, &teardown), edge == Edge::OnFailure);
            let mode =
                if is_for_failure { teardown.on_failure_mode } else { teardown.on_success_mode };
            let is_passed_over = one.restarts_by_itself()
                && !one.ends_down()
                && (teardown.restarts_directly
                    || !inquiry.behaviour(unit.manager)?.runs_handlers_between_runs());
            let is_refused = is_passed_over
                || mode == JobMode::Isolate && !inquiry.teardown(unit)?.allow_isolate;
            // A program chooses its own exit status, and a start that fails counts too.
            let may_fail = stop.may_fail && !stop.ends_failed
                || one
                    .start
                    .as_ref()
                    .is_some_and(|start| start.is_down() && !start.is_turned_away());
            let is_expected = fails == is_for_failure;
            (!is_refused && (is_expected || is_for_failure && may_fail)).then(|| Handler {
                of: one.unit.clone(),
                edge,
                unit: unit.clone(),
                mode,
                is_expected,
            })
        };
        edges.filter_map(handler).collect()
    }

    pub(super) fn start_handlers(&mut self) -> bool {
        let mut has_changed = false;
        for handler in self.handlers() {
            if handler.mode == JobMode::Flush
                || handler.mode == JobMode::Isolate && !handler.is_expected
            {
                for one in
                    self.affected.units_mut().iter_mut().filter(|one| one.job == JobKind::Restart)
                {
                    has_changed |= !std::mem::replace(&mut one.may_lose_its_job, true);
                }
            }
            if handler.is_expected {
                let because = JobReason::Edge(handler.edge, handler.of);
                has_changed |=
                    self.follow_in(handler.mode, &handler.unit, JobKind::Start, &because);
            }
        }
        has_changed
    }

    /// What the handlers that may be set off would stop.
    pub(super) fn threats_of_handlers(&self) -> Vec<UnitAtRisk> {
        let mut threats = Vec::new();
        for handler in self.handlers().into_iter().filter(|handler| !handler.is_expected) {
            let jobs = match transaction::build(
                self.inquiry,
                &handler.unit,
                JobKind::Start,
                handler.mode,
                &|unit| self.has_stopped(unit),
            ) {
                Ok(jobs) => jobs,
                // The inquiry has the gap.
                Err(NoJobs::Unknown | NoJobs::Rejected(_)) => continue,
            };
            threats.extend(jobs.into_iter().filter(|job| job.kind.stops()).map(|job| UnitAtRisk {
                pids: self.inquiry.cgroup_members(&job.unit),
                unit: job.unit,
                because: JobReason::Handler(handler.of.clone(), handler.unit.clone()),
            }));
        }
        threats
    }
}
