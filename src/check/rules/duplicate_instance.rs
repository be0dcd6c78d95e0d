//! The `duplicate-instance` rule: two copies of a service's daemon are running.
//!
//! A *leftover* is a process that remains in a service's cgroup from an earlier run, as can happen
//! with `KillMode=process`. It is a *duplicate instance* if it runs the same program as a process
//! of the current run. This has nothing to do with template instances such as `foo@bar`. The fix is
//! `unitscope reap`, which ends leftovers.

use crate::check::checked_unit::CheckedUnit;
use crate::check::evidence::held_ports;
use crate::check::leftover_trees::LeftoverTrees;
use crate::host::{Pid, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{as_root, unitscope_for_unit};
use crate::query::{Inquiry, duplicates, rescues};

pub const DUPLICATE_INSTANCE: Code = Code {
    rank: 300,
    name: "duplicate-instance",
    label: Some("duplicate"),
    severity: Severity::Warning,
    documentation: "A process from an earlier run of a service runs the same program as the \
        current run, so either copy may answer a request. Paths that differ only in a version \
        number count as the same program. End the old copy with `unitscope reap`. An old process \
        is not reported if it is still finishing a task, such as a package upgrade or an at job. \
        This is also reported if several runs of a service have each launched the same command, and \
        rescues have kept the older copies alive. Stop their scopes. \
        `unitscope promote` also reports this, if the unit that a daemon is leaving would launch \
        that daemon again.",
};

/// Returns a finding if a leftover in the service duplicates a process of the current run.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    check_leftovers(checked.inquiry, checked.unit, &|_| true)
}

/// Does the same as [`check`], but counts only the leftovers for which `remains` is true.
/// `unitscope reap` uses that to leave out the processes that it is about to end.
pub(in crate::check) fn check_leftovers(
    inquiry: &Inquiry,
    unit: &UnitId,
    remains: &dyn Fn(Pid) -> bool,
) -> Option<Finding> {
    // A leftover that is meant to outlive its run, such as an SSH connection, is never a duplicate.
    // If there are no other leftovers, no programs need to be read and compared.
    if LeftoverTrees::find(inquiry, unit, remains).unintended.is_empty() {
        return None;
    }
    let (old, current): (Vec<Pid>, Vec<Pid>) = duplicates::duplicate_leftovers(inquiry, unit)
        .into_iter()
        .filter(|(old, _)| remains(*old))
        .unzip();
    // Each duplicate is paired with its counterpart in the current run. The message names only the
    // first counterpart.
    let current = *current.first()?;

    let message = format!(
        "{} runs twice: {} is left from an earlier run, beside {}.",
        unit.short_name(),
        inquiry.labels(&old),
        inquiry.label(current)
    );
    let finding = Finding::new(DUPLICATE_INSTANCE, unit, message)
        .details(["Both may answer the same request."])
        .details(held_ports(inquiry, &[old.as_slice(), &[current]].concat()))
        .pids(old)
        .fix_command(unitscope_for_unit(inquiry.host, "reap", unit));
    Some(finding)
}

/// Returns a finding for each command that several runs of the service have launched, and whose
/// copies have piled up because each was rescued from its run's stop.
pub(super) fn check_rescued(checked: &CheckedUnit) -> Vec<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let mut findings = Vec::new();
    for copies in duplicates::rescued_copies(inquiry, unit) {
        // The copy that holds a port is the one that works. Without a port, the newest is kept.
        let has_port = |pid: &&Pid| !held_ports(inquiry, &[**pid]).is_empty();
        let kept = copies.iter().find(has_port).or(copies.last());
        let spare = copies.iter().filter(|pid| Some(*pid) != kept);
        let scopes: Vec<&str> = spare
            .filter_map(|pid| rescues::undo_record_for_process(inquiry, *pid))
            .map(|rescue| rescue.scope.name())
            .collect();

        let message = format!(
            "Each start of {unit} launches the same daemon, and the old copies were rescued: {} \
             are running.",
            inquiry.labels(&copies)
        );
        let mut finding = Finding::new(DUPLICATE_INSTANCE, unit, message)
            .evidence(held_ports(inquiry, &copies))
            .advice("Give the daemon a service of its own, and keep the unit from launching it.");
        if !scopes.is_empty() {
            finding = finding.fix_command(as_root(inquiry.host, "systemctl stop", scopes));
        }
        findings.push(finding.pids(copies));
    }
    findings
}
