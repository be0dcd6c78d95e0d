//! Why a process has its role.

use crate::query::Inquiry;
use crate::query::roles::{Basis, Member};
use crate::text::words;

/// The evidence for a member's role, in sentences.
pub fn explain_role(q: &Inquiry, member: &Member) -> Vec<String> {
    let Some(process) = q.host.process(member.pid) else {
        return Vec::new();
    };
    let unit = &process.unit;
    let run = q.host.unit(unit).and_then(|unit| unit.run.get());
    let unrelated = || {
        let main = run
            .and_then(|run| run.main)
            .map(|main| format!(" {}", q.label(main)))
            .unwrap_or_default();
        format!("It is in the cgroup of {unit}, but does not descend from the main process{main}.")
    };
    match member.basis {
        Basis::NamedBySystemd => {
            let led = q.led_by(member.pid).map_or(unit, |(led, _)| led);
            vec![format!("systemd names it the {} process of {led}.", member.role)]
        }
        Basis::DescendsFrom(head) => {
            vec![format!("It descends from {}, whose role is {}.", q.label(head), q.role(head))]
        }
        Basis::UnitHasStopped => {
            vec![format!("{unit} has stopped, and it is still in that cgroup.")]
        }
        Basis::OtherInvocation => {
            vec![format!("Its INVOCATION_ID is not that of the current run of {unit}.")]
        }
        Basis::SameInvocation => {
            vec![unrelated(), "Its INVOCATION_ID is that of the current run.".into()]
        }
        Basis::StartedDuringRun => {
            vec![unrelated(), "It started during the current run.".into()]
        }
        Basis::LaunchedByStart => {
            vec![format!("The start of {unit} launched it, before the unit became active.")]
        }
        Basis::StartedAfterStart => vec![format!(
            "It started after {unit} became active, and runs another program than the start launched."
        )],
        Basis::StartedBeforeRun => {
            let lead = run
                .zip(process.stat.get())
                .map_or(0, |(run, stat)| run.started_at.saturating_sub(q.host.started_at(stat)));
            vec![format!(
                "It started {} before the current run of {unit}.",
                words::span(std::time::Duration::from_micros(lead))
            )]
        }
        Basis::SharesSessionWith(old) => {
            vec![format!("It shares a session with {}, of an earlier run.", q.label(old))]
        }
        Basis::SharesJournalWith(old) => {
            vec![format!(
                "It writes to the same journal stream as {}, of an earlier run.",
                q.label(old)
            )]
        }
        Basis::Reparented => {
            vec![format!("Its parent has gone, and it is still in the login session {unit}.")]
        }
        Basis::StartedByNohup => vec![format!(
            "It is meant to outlive its shell, and is still in the login session {unit}."
        )],
        Basis::DetachedFromParent => vec![format!(
            "Its parent is still in {unit}, but it runs another program, in a session of its own."
        )],
        Basis::NoMainProcess => vec![format!("{unit} has no main process to compare it with.")],
        Basis::LikeExitedMain(main) => vec![format!(
            "{unit} is stopping, and it shares the session or the program of the main process {main}, which has exited."
        )],
        Basis::ManagerSilent => vec![format!("It or the state of {unit} could not be read.")],
    }
}
