//! `ordering-cycle`: systemd dropped a unit's start to break a cycle of `After=` and `Before=`.

use crate::check::checked_unit::CheckedUnit;
use crate::check::dropped_start::{self, DropCause, DroppedStart};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::verify;
use crate::text::words;

/// The code for a start that systemd dropped to break a cycle.
pub const ORDERING_CYCLE: Code = Code {
    rank: 210,
    name: "ordering-cycle",
    label: Some("order cycle"),
    severity: Severity::Warning,
    documentation: "systemd dropped a start to break an ordering cycle, and the unit has not run \
        since. The next boot may drop another unit. Remove one After= or Before= of the cycle, \
        reload, and start the unit.",
};

/// Returns a finding if the unit is inactive, and its last start was dropped because of a cycle.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if !dropped_start::is_idle(inquiry, unit) {
        return None;
    }
    let dropped = DroppedStart::find_last(inquiry, unit)
        .filter(|dropped| dropped.cause == DropCause::OrderingCycle)?;
    let ago = dropped.age_if_current(inquiry, unit)?;

    let message = format!(
        "systemd dropped the start of {unit} {ago} ago, to break an ordering cycle, and nothing \
         will retry it."
    );
    let mut finding =
        Finding::new(ORDERING_CYCLE, unit, message).fix_command(verify(inquiry, unit)).advice(
            "Remove one After= or Before= of the cycle, reload, and start the unit. At the next \
             boot systemd may drop another.",
        );
    let cycle: Vec<String> = dropped.entry.subjects().map(|member| member.name().into()).collect();
    if cycle.len() > 1 {
        finding.evidence.push(format!("The cycle runs through {}.", words::full_list(&cycle)));
    }
    Some(finding)
}
