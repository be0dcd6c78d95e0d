//! The `condition-false` finding: a `Condition...=` or `Assert...=` line would keep the unit from
//! starting again. `cannot_start.rs` detects that, and words the message.

use crate::host::UnitId;
use crate::output::finding::{Code, Finding, Severity};

/// The finding for a start that a false condition or assert would prevent.
pub const CONDITION_FALSE: Code = Code {
    rank: 30,
    name: "condition-false",
    label: Some("won't restart"),
    severity: Severity::Critical,
    documentation: "A Condition or Assert line of the unit is false now, so a restart would leave \
        the unit stopped. Make the test true, or remove the line and run `systemctl \
        daemon-reload`.",
};

const ADVICE: &str = "Make it true, or remove the line and reload, before the restart.";

/// Returns the finding for false conditions, which make systemd skip the start silently.
pub(super) fn for_conditions(unit: &UnitId, message: String) -> Finding {
    Finding::new(CONDITION_FALSE, unit, message)
        .evidence(["The restart would report success, and nothing would retry.".to_owned()])
        .advice(ADVICE)
}

/// Returns the finding for false asserts, which make the start job fail.
pub(super) fn for_asserts(unit: &UnitId, message: String) -> Finding {
    Finding::new(CONDITION_FALSE, unit, message)
        .evidence(["The restart would fail after the stop.".to_owned()])
        .advice(ADVICE)
}
