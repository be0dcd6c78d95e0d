//! The `run-in-progress` finding: the job cuts off a oneshot service in the middle of its run.

use crate::forecast::affected::AffectedUnit;
use crate::host::{ActiveState, UnitKind};
use crate::output::finding::{Code, Finding, Severity};
use crate::query::Inquiry;

/// The finding for a job that interrupts a oneshot.
pub const RUN_IN_PROGRESS: Code = Code {
    rank: 140,
    name: "run-in-progress",
    label: None,
    severity: Severity::Warning,
    documentation: "The job would stop a oneshot service in the middle of its run. The remaining \
        steps are left undone, and a restart begins again at the first step. Wait until the run \
        has finished.",
};

/// Returns a finding if the simulated event stops a oneshot that is still running its commands.
/// `occasion` names the event, as in "restart of a.service".
pub fn check(inquiry: &Inquiry, affected: &AffectedUnit, occasion: &str) -> Option<Finding> {
    let unit = &affected.unit;
    let state = inquiry.state(unit)?;
    if !affected.stops()
        || unit.kind() != UnitKind::Service
        || state.active != ActiveState::Activating
        || state.awaits_auto_restart()
        || inquiry.stop_settings(unit)?.is_daemon()
    {
        return None;
    }

    let run = inquiry.run(unit)?;
    let message = format!(
        "A {occasion} cuts off the run of {unit}, which began {} ago. Its remaining steps are \
         left undone.",
        inquiry.host.clock.ago(run.started_at)
    );
    Some(
        Finding::new(RUN_IN_PROGRESS, unit, message)
            .pids(run.main)
            .advice("Wait until it has finished."),
    )
}
