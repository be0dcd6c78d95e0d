//! The `start-limit-near` finding: the unit's start limit may refuse the start that follows its
//! stop.

use crate::forecast::start::StartDoubt;
use crate::host::{Host, UnitId};
use crate::impact::wording::start;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::reset_start_counter;

/// The finding for a unit whose start limit may be spent.
pub const START_LIMIT_NEAR: Code = Code {
    rank: 160,
    name: "start-limit-near",
    label: None,
    severity: Severity::Warning,
    documentation: "The unit has started so often that its start limit may refuse another start. \
        Reset the counter with `systemctl reset-failed`, or restart the unit through unitscope, \
        which resets the counter for you.",
};

/// Returns the finding for a [`StartDoubt::StartLimitSpent`].
pub(super) fn finding(host: &Host, unit: &UnitId, doubt: &StartDoubt) -> Finding {
    let message = format!("{unit} may not start again: {}.", start::describe_doubt(host, doubt));
    Finding::new(START_LIMIT_NEAR, unit, message)
        .fix_command(reset_start_counter(host, unit))
        .advice("`unitscope restart` also clears the start counter.")
}
