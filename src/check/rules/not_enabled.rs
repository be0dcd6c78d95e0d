//! The `not-enabled` rule: a daemon was started by hand, and nothing starts it at boot.

use crate::check::checked_unit::CheckedUnit;
use crate::host::{Edge, StopSettings};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl_for_unit;

pub const NOT_ENABLED: Code = Code {
    rank: 580,
    name: "not-enabled",
    label: None,
    severity: Severity::Info,
    documentation: "A running daemon is not enabled, although it could be, and nothing else starts \
        it at boot. Enable it, unless you start it by hand on purpose.",
};

/// The dependencies by which another unit starts this one.
const PULLED_IN_BY: [Edge; 5] =
    [Edge::WantedBy, Edge::RequiredBy, Edge::BoundBy, Edge::UpheldBy, Edge::TriggeredBy];

/// Returns a finding if a running daemon has an `[Install]` section, is not enabled, and is not
/// started by another unit or by D-Bus activation. A getty is left out, because logind starts
/// gettys on demand.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let is_started_by_hand = !inquiry.host.members(unit).is_empty()
        && inquiry.is_running(unit)
        && inquiry.files(unit)?.is_installable()
        && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon)
        && inquiry.dependencies(unit)?.of_kinds(&PULLED_IN_BY).next().is_none()
        && !inquiry.start_settings(unit)?.bus_activated
        && !unit.name().starts_with("getty@");
    // An enabled unit can look as if it was started by hand, because it has no WantedBy= dependency
    // while the target that wants it is not loaded.
    if !is_started_by_hand || *inquiry.enabled(unit)? {
        return None;
    }
    let message = format!("{unit} runs, but is not enabled, so it will not start at boot.");
    Some(
        Finding::new(NOT_ENABLED, unit, message)
            .shared("run, but are not enabled", 1)
            .fix_command(systemctl_for_unit(inquiry.host, "enable", unit)),
    )
}
