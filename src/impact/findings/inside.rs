//! A job that cuts off a package manager, or whoever asks for it.

use crate::forecast::effects::{Effects, NamedUnit, ProcessOutcomes};
use crate::forecast::fate::{Fate, ProcessOutcome};
use crate::forecast::risks::risk::Risk;
use crate::forecast::scenario::Action;
use crate::host::{CommandLine, Pid, UnitId};
use crate::impact::wording::fate::reason;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{as_root, unitscope, unitscope_on};
use crate::query::Inquiry;
use crate::query::programs;
use crate::text::Text;

pub fn package_managers(
    inquiry: &Inquiry,
    processes: &ProcessOutcomes,
    named: &NamedUnit,
    occasion: &str,
) -> Option<Finding> {
    let mut endangered: Vec<&ProcessOutcome> = processes.all().iter().collect();
    endangered.retain(|outcome| {
        matches!(outcome.fate, Fate::Dies(_) | Fate::AtRisk(..))
            && programs::is_package_manager(inquiry, outcome.pid)
    });
    let pids: Vec<Pid> = endangered.iter().map(|outcome| outcome.pid).collect();
    let finding = package_manager_inside(inquiry, &named.unit, &pids, &format!("A {occasion}"))?;
    Some(finding.evidence(endangered.into_iter().map(|outcome| evidence(inquiry, outcome))))
}

fn evidence(inquiry: &Inquiry, outcome: &ProcessOutcome) -> String {
    format!("{}: {}.", inquiry.label(outcome.pid), reason(inquiry.host, outcome))
}

pub fn package_manager_inside(
    inquiry: &Inquiry,
    unit: &UnitId,
    pids: &[Pid],
    cause: &str,
) -> Option<Finding> {
    let command: Vec<Text> = inquiry
        .command(*pids.first()?)
        .into_iter()
        .flat_map(CommandLine::args)
        .map(Text::from)
        .collect();
    let message = format!(
        "{cause} would cut off {} and could leave packages half-configured.",
        inquiry.labels(pids)
    );
    Some(
        Finding::new(Code::PackageManagerInside, unit, message)
            .pids(pids.iter().copied())
            .run([as_root(inquiry.host, "systemd-run --unit=package-upgrade --collect --", [""; 0]), command].concat())
            .advice("Let this run finish first, then use that line next time. With --scope it would still be the agent's child."),
    )
}

pub fn caller(
    inquiry: &Inquiry,
    effects: &Effects,
    named: &NamedUnit,
    occasion: &str,
) -> Option<Finding> {
    let (caller, processes) = (
        inquiry.host.machine.caller.filter(|_| named.action != Action::Crash)?,
        &effects.processes,
    );
    let session = inquiry.host.stat(caller)?.session;
    let shells = inquiry.host.ancestors(caller).take_while(|pid| {
        inquiry
            .host
            .stat(*pid)
            .is_some_and(|stat| stat.session == session && !inquiry.is_service_manager(*pid))
    });
    let mut line = std::iter::once(caller).chain(shells).filter_map(|pid| processes.get(pid));
    let hit = line.find(|outcome| {
        outcome.is_targeted
            || outcome.pid == caller && outcome.fate.ties().iter().any(cuts_off_output)
    })?;
    let message = format!(
        "You are inside what stops: a {occasion} takes down this command, its shell or its terminal."
    );
    let finding = Finding::new(Code::CallerInside, &named.unit, message)
        .pids([hit.pid])
        .evidence([evidence(inquiry, hit)]);
    Some(if effects.shuts_down() {
        finding.run(unitscope(inquiry.host, "impact", ["--reboot"]))
    } else {
        finding
            .run(unitscope_on(inquiry.host, named.action.into(), &named.unit))
            .advice("That steps out of the unit first, and records the result in the journal.")
    })
}

fn cuts_off_output(tie: &Risk) -> bool {
    matches!(tie, Risk::SessionLeader(_) | Risk::TerminalMaster { .. } | Risk::BrokenPipe { .. })
}
