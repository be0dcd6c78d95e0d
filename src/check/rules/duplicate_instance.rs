//! `duplicate-instance`: a leftover from an earlier run and the current run are the same program.

use crate::check::checked_unit::CheckedUnit;
use crate::check::evidence::held_ports;
use crate::check::leftover_trees::LeftoverTrees;
use crate::host::{Pid, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::unitscope_on;
use crate::query::{Inquiry, duplicates};

/// The code for two generations of one daemon.
pub const DUPLICATE_INSTANCE: Code = Code {
    rank: 300,
    name: "duplicate-instance",
    label: Some("duplicate"),
    severity: Severity::Warning,
    documentation: "A leftover runs the same program as the current run, ignoring version numbers \
        in the path, so both may answer a request. End the leftover with `reap`. A fork that \
        runs a job does not count, nor does a package manager. `promote` reports this if the old \
        unit would launch the daemon again.",
};

/// Returns a finding if a leftover in the service duplicates a process of the current run.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    check_remaining(checked.inquiry, checked.unit, &|_| true)
}

/// Does the work of [`check`], counting only the leftovers for which `remains` is true.
pub(in crate::check) fn check_remaining(
    inquiry: &Inquiry,
    unit: &UnitId,
    remains: &dyn Fn(Pid) -> bool,
) -> Option<Finding> {
    if LeftoverTrees::find(inquiry, unit, remains).unexpected.is_empty() {
        return None;
    }
    let (old, current): (Vec<Pid>, Vec<Pid>) = duplicates::duplicate_leftovers(inquiry, unit)
        .into_iter()
        .filter(|(old, _)| remains(*old))
        .unzip();
    let current = *current.first()?;

    let message = format!(
        "Two generations of {} are running: {} from an earlier run, beside {}.",
        unit.short_name(),
        inquiry.labels(&old),
        inquiry.label(current)
    );
    let finding = Finding::new(DUPLICATE_INSTANCE, unit, message)
        .evidence(["Both may answer the same request.".to_owned()])
        .evidence(held_ports(inquiry, &[old.as_slice(), &[current]].concat()))
        .pids(old)
        .fix_command(unitscope_on(inquiry.host, "reap", unit));
    Some(finding)
}
