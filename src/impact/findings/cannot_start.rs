//! The `cannot-start` finding: a unit would not start again after its stop.
//!
//! This file turns the problems of a simulated start into findings. An *obstacle* is certain to
//! fail the start, and a *doubt* only may. The *verdict* is the report's answer to whether the unit
//! comes back. Three kinds of problem have a code and a file of their own: `condition-false`,
//! `port-held` and `start-limit-near`.

use super::{condition_false, port_held, start_limit_near};
use crate::forecast::start::{StartChecks, StartDoubt, StartObstacle, StartProblem};
use crate::host::UnitId;
use crate::impact::wording::start;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{systemctl, systemctl_for_unit};
use crate::query::Inquiry;

/// The finding for a start that would fail, where no more exact finding applies.
pub const CANNOT_START: Code = Code {
    rank: 40,
    name: "cannot-start",
    label: Some("won't restart"),
    severity: Severity::Critical,
    documentation: "The unit would not start again after a stop, for example because its program, \
        a library, its user or a required unit is missing, or because a mount is in use. `unitscope promote` \
        reports this if the new service's user could not bind the daemon's port, and as a warning if an \
        argument names a path that has gone. Remove the cause first.",
};

/// Returns a finding for each problem of the unit's start that the operator can do something about.
pub fn check(inquiry: &Inquiry, unit: &UnitId, checks: &StartChecks) -> Vec<Finding> {
    checks
        .problems
        .iter()
        .filter_map(|problem| match problem {
            StartProblem::Obstacle(_, obstacle) => finding_for_obstacle(inquiry, unit, obstacle),
            StartProblem::Doubt(doubt) => finding_for_doubt(inquiry, unit, doubt),
        })
        .collect()
}

/// Returns the finding for an obstacle, or `None` if the report shows the obstacle elsewhere.
fn finding_for_obstacle(
    inquiry: &Inquiry,
    unit: &UnitId,
    obstacle: &StartObstacle,
) -> Option<Finding> {
    let host = inquiry.host;
    let message =
        format!("{unit} would not start again: {}.", start::describe_obstacle(host, obstacle));
    let finding = Finding::new(CANNOT_START, unit, message);
    Some(match obstacle {
        // The verdict shows that there is nothing to start, and `slow-stop` reports a stop that
        // never ends. A required unit that is restarted too gets a finding of its own.
        StartObstacle::NothingToStart
        | StartObstacle::StopNeverEnds
        | StartObstacle::Requirement { is_restarted: true, .. } => return None,
        StartObstacle::ConditionsFalse(_) => condition_false::for_conditions(unit, finding.message),
        StartObstacle::AssertsFalse(_) => condition_false::for_asserts(unit, finding.message),
        StartObstacle::ResourceHeld { by, .. } => {
            port_held::finding(inquiry, unit, finding.message, by)
        }
        StartObstacle::PortOfSocket(_, socket) => {
            Finding::new(port_held::PORT_HELD, unit, finding.message)
                .advice(format!("Stop and disable {socket}, or give one of the two another port."))
        }
        StartObstacle::ExecutorLacks(_) => {
            finding.fix_command(systemctl(host, "daemon-reexec", unit.manager))
        }
        StartObstacle::NoAccount(_)
        | StartObstacle::Path(_)
        | StartObstacle::TriggeredUnitNotLoaded(_) => {
            finding.advice("Fix that before the restart. After a change to the unit file, run `systemctl daemon-reload`.")
        }
        StartObstacle::ServiceIsActive(service) => {
            finding.advice(format!("Stop {} first, and start it again afterwards.", service.name()))
        }
        StartObstacle::MountedByHand => finding.advice("Add it to /etc/fstab and reload first."),
        StartObstacle::JobTimesOut(_) => {
            finding.advice("Stop it, and start it once the stop has ended.")
        }
        StartObstacle::SliceIsFull(_) => {
            finding.advice("Stop another of its units, or raise the limit, first.")
        }
        StartObstacle::Leftovers(pids) => {
            finding.pids(pids.iter().copied()).advice("Move or end them first.")
        }
        StartObstacle::Requirement { unit: required, cause: Some(cause), .. } => finding
            .evidence([format!("{required}: {}.", start::describe_obstacle(host, cause))])
            .advice(format!("Fix {} first.", required.name())),
        StartObstacle::Requirement { unit: required, cause: None, .. } => finding
            .evidence([format!("{required}: it is not active.")])
            .fix_command(systemctl_for_unit(host, "start", required)),
    })
}

/// Returns the finding for a doubt. Every doubt makes the verdict "unknown", but a doubt is worth a
/// finding only where there is something to do about it.
fn finding_for_doubt(inquiry: &Inquiry, unit: &UnitId, doubt: &StartDoubt) -> Option<Finding> {
    match doubt {
        StartDoubt::StartLimitSpent(_) => {
            Some(start_limit_near::finding(inquiry.host, unit, doubt))
        }
        StartDoubt::MountIsBusy(users) => {
            let message =
                format!("{unit} may not restart: {}.", start::describe_doubt(inquiry.host, doubt));
            let finding = Finding::new(CANNOT_START, unit, message)
                .pids(users.iter().copied())
                .advice("End them, or have them leave it, first.");
            Some(finding)
        }
        StartDoubt::SettingsUnread
        | StartDoubt::Conditions(_)
        | StartDoubt::Account(_)
        | StartDoubt::ExecCondition(_)
        | StartDoubt::OwnRoot
        | StartDoubt::Path(..)
        | StartDoubt::Redirection(_)
        | StartDoubt::SecurityLabel(_)
        | StartDoubt::JobMayTimeOut(_)
        | StartDoubt::JobMayBeCancelled
        | StartDoubt::BehindJob(_)
        | StartDoubt::SocketClosed(_)
        | StartDoubt::LeftoversMayExit(_)
        | StartDoubt::ResourceMayBeHeld { .. }
        | StartDoubt::CopyOutside(_)
        | StartDoubt::ConfigurationChanged(_)
        | StartDoubt::StartsUncounted(_)
        | StartDoubt::LastRunFailed(_)
        | StartDoubt::CommandUntried
        | StartDoubt::RacesWithStop
        | StartDoubt::Requirement { .. } => None,
    }
}
