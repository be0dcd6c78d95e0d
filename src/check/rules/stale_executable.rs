//! The `stale-executable` rule: a service's processes, or those that unitscope has moved to a
//! scope, still run code that has been replaced on disk. A *note* is a finding of severity info.

use super::duplicate_instance::DUPLICATE_INSTANCE;
use crate::check::checked_unit::CheckedUnit;
use crate::host::UnitKind;
use crate::impact::findings::stale_executable::{
    LibraryScan, StaleProcess, find_processes, finding, with_fix,
};
use crate::output::finding::Finding;
use crate::query::rescues;

/// Returns up to three findings: a warning for old programs, a note for processes that are meant to
/// outlive a restart, and a note for old libraries.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let is_rescue_scope =
        || !inquiry.host.members(unit).is_empty() && rescues::is_rescue_scope(inquiry, unit);
    if checked.kind != UnitKind::Service && !is_rescue_scope() {
        return Vec::new();
    }
    // Libraries are costly to read, so a check reads only those of each tree's topmost process.
    let stale = find_processes(inquiry, unit, LibraryScan::TreeRoots);
    let (with_old_libraries, with_old_programs): (Vec<_>, Vec<_>) =
        stale.replaceable.into_iter().partition(StaleProcess::has_only_old_libraries);

    let mut findings = Vec::new();
    if let Some(surviving) = finding(inquiry, unit, &stale.surviving) {
        let advice = "Nothing to do: it outlives a restart, and is meant to.";
        findings.push(surviving.only_info().advice(advice));
    }
    for processes in [with_old_programs, with_old_libraries] {
        if let Some(replaceable) = finding(inquiry, unit, &processes) {
            findings
                .push(with_fix(inquiry, unit, replaceable).follows_from(DUPLICATE_INSTANCE, unit));
        }
    }
    findings
}
