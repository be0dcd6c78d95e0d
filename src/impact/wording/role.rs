//! Words for the evidence that gives a process its *role* in its unit, such as main or orphan.
//!
//! A *member* is a process in a unit's cgroup, and a *run* is one start of the unit, until its
//! stop. An *orphan* no longer descends from the main process, and a *leftover* remains from an
//! earlier run.

use std::time::Duration;

use crate::host::{Pid, UnitId};
use crate::query::Inquiry;
use crate::query::roles::{Member, RoleEvidence};
use crate::text::words;

/// Returns the evidence for a member's role, in whole sentences that call the process "it".
///
/// There are no sentences if the process has ended.
pub fn explain_role(inquiry: &Inquiry, member: &Member) -> Vec<String> {
    let Some(process) = inquiry.host.process(member.pid) else {
        return Vec::new();
    };
    let unit = &process.unit;
    let run = inquiry.host.unit(unit).and_then(|unit| unit.run.get());
    let main_pid = run.and_then(|run| run.main);
    match member.evidence {
        RoleEvidence::NamedBySystemd => {
            // systemd can name a process that is in the cgroup of another unit.
            let naming_unit = inquiry
                .unit_with_main_or_control(member.pid)
                .map_or(unit, |(led_unit, _)| led_unit);
            vec![format!("systemd names it the {} process of {naming_unit}.", member.role)]
        }
        RoleEvidence::DescendsFrom(ancestor) => {
            vec![format!(
                "It descends from {}, whose role is {}.",
                inquiry.label(ancestor),
                inquiry.role(ancestor)
            )]
        }
        RoleEvidence::UnitHasStopped => {
            vec![format!("{unit} has stopped, and it is still in that cgroup.")]
        }
        RoleEvidence::OtherInvocation => {
            vec![format!("Its INVOCATION_ID is not that of the current run of {unit}.")]
        }
        RoleEvidence::SameInvocation => {
            vec![
                describe_not_descended(inquiry, unit, main_pid),
                "Its INVOCATION_ID is that of the current run.".into(),
            ]
        }
        RoleEvidence::StartedDuringRun => {
            vec![
                describe_not_descended(inquiry, unit, main_pid),
                "It started during the current run.".into(),
            ]
        }
        RoleEvidence::LaunchedByStart => {
            vec![format!("The start of {unit} launched it, before the unit became active.")]
        }
        RoleEvidence::ForkOfMain => {
            vec!["It is a fork of the main process, with the same arguments and session.".into()]
        }
        RoleEvidence::PromotedWithMain => {
            vec![format!(
                "`unitscope promote` moved it into {unit}, together with the main process."
            )]
        }
        RoleEvidence::StartedAfterStart => vec![format!(
            "It started after {unit} became active, and runs another program than the start launched."
        )],
        RoleEvidence::StartedBeforeRun => {
            let micros_earlier = run.zip(process.stat.get()).map_or(0, |(run, stat)| {
                run.started_at.saturating_sub(inquiry.host.started_at(stat))
            });
            vec![format!(
                "It started {} before the current run of {unit}.",
                words::duration(Duration::from_micros(micros_earlier))
            )]
        }
        RoleEvidence::SharesSessionWith(leftover) => {
            vec![format!(
                "It shares a session with {}, of an earlier run.",
                inquiry.label(leftover)
            )]
        }
        RoleEvidence::SharesJournalWith(leftover) => {
            vec![format!(
                "It writes to the same journal stream as {}, of an earlier run.",
                inquiry.label(leftover)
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

/// Says that a process of `unit` does not descend from the main process, named if it is known.
fn describe_not_descended(inquiry: &Inquiry, unit: &UnitId, main_pid: Option<Pid>) -> String {
    let main = main_pid.map(|pid| format!(" {}", inquiry.label(pid))).unwrap_or_default();
    format!("It is in the cgroup of {unit}, but does not descend from the main process{main}.")
}
