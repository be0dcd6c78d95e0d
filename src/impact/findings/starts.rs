//! A unit that would not start again.

use crate::forecast::comes_back::{ComesBack, Uncertainty, WhyItStaysDown};
use crate::forecast::foresee_restart;
use crate::forecast::start::{Doubt, Obstacle, StartChecks, StartProblem};
use crate::forecast::transaction::JobRejection;
use crate::host::{Pid, UnitId};
use crate::impact::wording::{job, start};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{argv, reset_start_counter, systemctl_on, unitscope_on};
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::text::Text;

pub fn of(inquiry: &Inquiry, unit: &UnitId, outlook: &StartChecks) -> Vec<Finding> {
    let hindrances = outlook.problems.iter();
    hindrances
        .filter_map(|hindrance| match hindrance {
            StartProblem::Obstacle(_, obstacle) => of_obstacle(inquiry, unit, obstacle),
            StartProblem::Doubt(doubt) => of_doubt(inquiry, unit, doubt),
        })
        .collect()
}

/// Gives the finding `command`, which starts or restarts the unit, unless that would fail.
pub fn fix_by_starting(
    inquiry: &Inquiry,
    finding: Finding,
    unit: &UnitId,
    command: Vec<Text>,
) -> Finding {
    let why = match inquiry.optional(|| foresee_restart(inquiry, unit)) {
        (Some(JobRejection::RefuseManualStop | JobRejection::Frozen), _)
            if !inquiry.is_running(unit) =>
        {
            return finding.run(command);
        }
        (Some(rejection), _) => job::rejection(&rejection),
        (None, ComesBack::No(WhyItStaysDown::Fails(obstacle))) => {
            start::obstacle(inquiry.host, &obstacle)
        }
        // systemd would refuse the command, while unitscope resets the counter first.
        (None, ComesBack::Unknown(Uncertainty::Open(Doubt::StartLimitSpent(_)))) => {
            return finding.run(unitscope_on(inquiry.host, "restart", unit));
        }
        (None, _) => return finding.run(command),
    };
    finding.advice(format!("It would not start as things are: {why}. Put that right first."))
}

fn of_obstacle(inquiry: &Inquiry, unit: &UnitId, obstacle: &Obstacle) -> Option<Finding> {
    let message =
        format!("{unit} would not start again: {}.", start::obstacle(inquiry.host, obstacle));
    Some(match obstacle {
        // The verdict and slow-stop say these, and a requirement that is restarted has a finding of its own.
        Obstacle::NothingToStart
        | Obstacle::StopNeverEnds
        | Obstacle::Requirement { is_restarted: true, .. } => return None,
        Obstacle::ConditionsFalse(_) => condition_false(
            unit,
            message,
            "The restart would report success, and nothing would retry.",
        ),
        Obstacle::AssertsFalse(_) => {
            condition_false(unit, message, "The restart would fail after the stop.")
        }
        Obstacle::NoAccount(_) | Obstacle::Path(_) | Obstacle::TriggeredUnitNotLoaded(_) => {
            Finding::new(Code::CannotStart, unit, message)
                .advice("Put it right, or correct the unit file and reload, before the restart.")
        }
        Obstacle::ServiceIsActive(service) => Finding::new(Code::CannotStart, unit, message)
            .advice(format!("Stop {} first, and start it again afterwards.", service.name())),
        Obstacle::MountedByHand => Finding::new(Code::CannotStart, unit, message)
            .advice("Add it to /etc/fstab and reload first."),
        Obstacle::JobTimesOut(_) => Finding::new(Code::CannotStart, unit, message)
            .advice("Stop it, and start it once the stop has ended."),
        Obstacle::SliceIsFull(_) => Finding::new(Code::CannotStart, unit, message)
            .advice("Stop another of its units, or raise the limit, first."),
        Obstacle::Leftovers(pids) => Finding::new(Code::CannotStart, unit, message)
            .pids(pids.iter().copied())
            .advice("Move or end them first."),
        Obstacle::Held { by, .. } => port_held(inquiry, unit, message, by),
        Obstacle::Requirement { unit: other, theirs, .. } => {
            let why = theirs.as_ref().map_or_else(
                || "it is not active".into(),
                |theirs| start::obstacle(inquiry.host, theirs),
            );
            let finding = Finding::new(Code::CannotStart, unit, message)
                .evidence([format!("{other}: {why}.")]);
            if theirs.is_some() {
                finding.advice(format!("Put {} right first.", other.name()))
            } else {
                finding.run(systemctl_on(inquiry.host, "start", other))
            }
        }
    })
}

fn condition_false(unit: &UnitId, message: String, aftermath: &str) -> Finding {
    Finding::new(Code::ConditionFalse, unit, message)
        .evidence([aftermath.to_owned()])
        .advice("Make it true, or remove the line and reload, before the restart.")
}

fn port_held(inquiry: &Inquiry, unit: &UnitId, message: String, holders: &[Pid]) -> Finding {
    let finding = Finding::new(Code::PortHeld, unit, message)
        .pids(holders.iter().copied())
        .evidence(["The new run cannot take it, unless it uses SO_REUSEPORT or asks for another."
            .to_owned()]);
    if holders
        .iter()
        .all(|pid| inquiry.role(*pid) == Role::Leftover && inquiry.host.members(unit).contains(pid))
    {
        finding.run([unitscope_on(inquiry.host, "reap", unit), argv("", holders)].concat())
    } else {
        finding
            .advice("End the holder too, or restart it so that it lets go. A move does not help.")
    }
}

/// A doubt makes `comes_back` unknown. It is an alarm only where there is something to do about it.
fn of_doubt(inquiry: &Inquiry, unit: &UnitId, doubt: &Doubt) -> Option<Finding> {
    match doubt {
        Doubt::StartLimitSpent(_) => {
            let message =
                format!("{unit} may not start again: {}.", start::doubt(inquiry.host, doubt));
            Some(
                Finding::new(Code::StartLimitNear, unit, message)
                    .run(reset_start_counter(inquiry.host, unit))
                    .advice(
                        "That clears the counter. A restart through unitscope clears it by itself.",
                    ),
            )
        }
        Doubt::MountIsBusy(users) => {
            let message = format!("{unit} may not restart: {}.", start::doubt(inquiry.host, doubt));
            Some(
                Finding::new(Code::CannotStart, unit, message)
                    .pids(users.iter().copied())
                    .advice("End them, or have them leave it, first."),
            )
        }
        Doubt::Unexamined
        | Doubt::Conditions(_)
        | Doubt::Account(_)
        | Doubt::ExecCondition(_)
        | Doubt::OwnRoot
        | Doubt::Path(..)
        | Doubt::Redirection(_)
        | Doubt::Label(_)
        | Doubt::JobMayTimeOut(_)
        | Doubt::JobMayBeFlushed
        | Doubt::BehindJob(_)
        | Doubt::SocketClosed(_)
        | Doubt::LeftoversMayExit(_)
        | Doubt::MayBeHeld { .. }
        | Doubt::StartsUncounted(_)
        | Doubt::LastRunFailed(_)
        | Doubt::RacesWithAStop
        | Doubt::Requirement { .. } => None,
    }
}
