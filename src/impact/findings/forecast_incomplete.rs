//! The `forecast-incomplete` finding: an action was planned with a *gap*, which is a fact about the
//! host that could not be read. The missing fact might have been a reason not to go ahead.

use crate::host::UnitId;
use crate::output::finding::{Code, Finding, Severity};
use crate::query::Gap;

/// The finding for a plan that lacks a deciding fact.
pub const FORECAST_INCOMPLETE: Code = Code {
    rank: 90,
    name: "forecast-incomplete",
    label: None,
    severity: Severity::Critical,
    documentation: "unitscope could not read something that decides which processes the action \
        would end, or which IP or device filters a moved process would lose. Run unitscope as \
        root, or try again.",
};

/// Returns the finding for a fact that could not be read. `unit` is the unit that the action names,
/// if there is one.
pub fn finding_for_gap(unit: Option<&UnitId>, gap: &Gap) -> Finding {
    let message = format!(
        "What this would end or break is not fully known, as this could not be read: {}: {}.",
        gap.describe_subject(),
        gap.reason
    );
    let advice = if gap.is_permission_gap() {
        "Run unitscope with sudo."
    } else {
        "Try again. If it stays unread, check by hand what would be lost."
    };
    Finding {
        unit: unit.cloned(),
        ..Finding::about_host(FORECAST_INCOMPLETE, message).advice(advice)
    }
}
