//! `start-limit-near`: the unit's start limit may refuse the start that follows its stop.

use crate::forecast::start::Doubt;
use crate::host::{Host, UnitId};
use crate::impact::wording::start;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::reset_start_counter;

/// The code for a unit whose start limit may be spent.
pub const START_LIMIT_NEAR: Code = Code {
    rank: 160,
    name: "start-limit-near",
    label: None,
    severity: Severity::Warning,
    documentation: "The unit has started so often that systemd may refuse another start. Reset \
        the counter, or restart through unitscope, which resets it for you.",
};

/// Returns the finding for a [`Doubt::StartLimitSpent`].
pub(super) fn finding(host: &Host, unit: &UnitId, doubt: &Doubt) -> Finding {
    let message = format!("{unit} may not start again: {}.", start::doubt(host, doubt));
    Finding::new(START_LIMIT_NEAR, unit, message)
        .run(reset_start_counter(host, unit))
        .advice("That clears the counter. A restart through unitscope clears it by itself.")
}
