//! The `caller-inside` finding: a simulated job would end the running unitscope process (the
//! *caller*), or the caller's shell or terminal.

use std::iter;

use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::risks::risk::Risk;
use crate::forecast::scenario::Action;
use crate::impact::wording::fate::describe_fate;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{unitscope, unitscope_for_unit};
use crate::query::Inquiry;

/// The finding for a job that takes down whoever asks for it.
pub const CALLER_INSIDE: Code = Code {
    rank: 150,
    name: "caller-inside",
    label: None,
    severity: Severity::Warning,
    documentation: "You are working inside what the job stops, so the job would end unitscope, \
        your shell or your terminal. Run the job through unitscope, which steps out of the unit \
        first. In a `check` of the whole host this is only info, since a check that Salt or cron \
        runs is always inside their service.",
};

/// Returns a finding if the event ends the caller or an ancestor in the caller's session, or cuts
/// off the caller's output. `occasion` names the event, as in "restart of a.service".
pub fn check(
    inquiry: &Inquiry,
    effects: &Effects,
    named: &NamedUnit,
    occasion: &str,
) -> Option<Finding> {
    // A crash is not a job that the operator could run in a safer way.
    if named.action == Action::Crash {
        return None;
    }
    let host = inquiry.host;
    let caller = host.machine.own_pid?;
    let session = host.stat(caller)?.session;
    let shells = host.ancestors(caller).take_while(|pid| {
        host.stat(*pid).is_some_and(|stat| stat.session == session)
            && !inquiry.is_service_manager(*pid)
    });
    // A process is targeted if it dies, or if systemd tells it to.
    let victim = iter::once(caller)
        .chain(shells)
        .filter_map(|pid| effects.processes.get(pid))
        .find(|outcome| {
            outcome.is_targeted
                || (outcome.pid == caller && outcome.fate.risks().iter().any(cuts_off_output))
        })?;

    let message = format!("A {occasion} also kills this command, its shell or its terminal.");
    let finding = Finding::new(CALLER_INSIDE, &named.unit, message)
        .pids([victim.pid])
        .details([format!("{}: {}.", inquiry.label(victim.pid), describe_fate(host, victim))]);
    // Stepping out of the unit does not help if the job takes the whole host down.
    Some(if effects.shuts_down() {
        finding.fix_command(unitscope(host, "impact", ["--reboot"]))
    } else {
        finding
            .fix_command(unitscope_for_unit(host, named.action.into(), &named.unit))
            .advice("unitscope steps out of the unit first, and records the result in the journal.")
    })
}

fn cuts_off_output(risk: &Risk) -> bool {
    matches!(risk, Risk::SessionLeader(_) | Risk::TerminalMaster { .. } | Risk::BrokenPipe { .. })
}
