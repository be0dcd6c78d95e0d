//! Why a process has its role.

use crate::query::Inquiry;
use crate::query::roles::{Member, RoleEvidence};
use crate::text::words;

/// The evidence for a member's role, in sentences.
pub fn explain_role(inquiry: &Inquiry, member: &Member) -> Vec<String> {
    let Some(process) = inquiry.host.process(member.pid) else {
        return Vec::new();
    };
    let unit = &process.unit;
    let run = inquiry.host.unit(unit).and_then(|unit| unit.run.get());
    let unrelated = || {
        let main = run
            .and_then(|run| run.main)
            .map(|main| format!(" {}", inquiry.label(main)))
            .unwrap_or_default();
        format!("It is in the cgroup of {unit}, but does not descend from the main process{main}.")
    };
    match member.evidence {
        RoleEvidence::NamedBySystemd => {
            let led = inquiry.led_by(member.pid).map_or(unit, |(led, _)| led);
            vec![format!("systemd names it the {} process of {led}.", member.role)]
        }
        RoleEvidence::DescendsFrom(head) => {
            vec![format!(
                "It descends from {}, whose role is {}.",
                inquiry.label(head),
                inquiry.role(head)
            )]
        }
        RoleEvidence::UnitHasStopped => {
            vec![format!("{unit} has stopped, and it is still in that cgroup.")]
        }
        RoleEvidence::OtherInvocation => {
            vec![format!("Its INVOCATION_ID is not that of the current run of {unit}.")]
        }
        RoleEvidence::SameInvocation => {
            vec![unrelated(), "Its INVOCATION_ID is that of the current run.".into()]
        }
        RoleEvidence::StartedDuringRun => {
            vec![unrelated(), "It started during the current run.".into()]
        }
        RoleEvidence::LaunchedByStart => {
            vec![format!("The start of {unit} launched it, before the unit became active.")]
        }
        RoleEvidence::StartedAfterStart => vec![format!(
            "It started after {unit} became active, and runs another program than the start launched."
        )],
        RoleEvidence::StartedBeforeRun => {
            let lead = run.zip(process.stat.get()).map_or(0, |(run, stat)| {
                run.started_at.saturating_sub(inquiry.host.started_at(stat))
            });
            vec![format!(
                "It started {} before the current run of {unit}.",
                words::span(std::time::Duration::from_micros(lead))
            )]
        }
        RoleEvidence::SharesSessionWith(old) => {
            vec![format!("It shares a session with {}, of an earlier run.", inquiry.label(old))]
        }
        RoleEvidence::SharesJournalWith(old) => {
            vec![format!(
                "It writes to the same journal stream as {}, of an earlier run.",
                inquiry.label(old)
            )]
        }
        RoleEvidence::Reparented => {
            vec![format!("Its parent has gone, and it is still in the login session {unit}.")]
        }
        RoleEvidence::StartedByNohup => vec![format!(
            "It is meant to outlive its shell, and is still in the login session {unit}."
        )],
        RoleEvidence::DetachedFromParent => vec![format!(
            "Its parent is still in {unit}, but it runs another program, in a session of its own."
        )],
        RoleEvidence::NoMainProcess => {
            vec![format!("{unit} has no main process to compare it with.")]
        }
        RoleEvidence::LikeExitedMain(main) => vec![format!(
            "{unit} is stopping, and it shares the session or the program of the main process {main}, which has exited."
        )],
        RoleEvidence::ManagerSilent => {
            vec![format!("It or the state of {unit} could not be read.")]
        }
    }
}
