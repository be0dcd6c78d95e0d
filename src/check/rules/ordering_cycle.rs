//! The `ordering-cycle` rule: systemd dropped a unit's start to break a cycle of `After=` and
//! `Before=`.

use crate::check::checked_unit::CheckedUnit;
use crate::check::dropped_start::{self, DropCause};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemd_analyze_verify;
use crate::text::words;

pub const ORDERING_CYCLE: Code = Code {
    rank: 210,
    name: "ordering-cycle",
    label: Some("order cycle"),
    severity: Severity::Warning,
    documentation: "systemd gave up a unit's start to break a cycle of After= and Before= \
        dependencies, and the unit has not run since. At the next boot it may give up another unit \
        of the cycle. Remove one After= or Before= of the cycle, run `systemctl daemon-reload`, \
        and start the unit.",
};

/// Returns a finding if the unit is inactive, and its last start was dropped because of a cycle.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if !dropped_start::is_idle(inquiry, unit) {
        return None;
    }
    let dropped =
        checked.last_dropped_start().filter(|dropped| dropped.cause == DropCause::OrderingCycle)?;
    let ago = dropped.age_if_current(inquiry, unit)?;

    let message = format!(
        "systemd dropped the start of {unit} {ago} ago, to break an ordering cycle, and nothing \
         will retry it."
    );
    let mut finding = Finding::new(ORDERING_CYCLE, unit, message)
        .fix_command(systemd_analyze_verify(inquiry, unit))
        .advice(
            "Remove one After= or Before= of the cycle, reload, and start the unit. At the next \
             boot systemd may drop another.",
        );
    // The journal entry may name every unit of the cycle, or only this one, which says nothing new.
    let cycle: Vec<String> = dropped.entry.subjects().map(|member| member.name().into()).collect();
    if cycle.len() > 1 {
        finding.evidence.push(format!("The cycle runs through {}.", words::full_list(&cycle)));
    }
    Some(finding)
}
