//! The `runs-outside-unit` finding: a service's daemon runs, but in another unit, where systemd
//! neither supervises nor stops it.

use crate::host::UnitId;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl_for_unit;
use crate::query::instances::{has_service_of_its_own, running_elsewhere};
use crate::query::{Inquiry, rescues};
use crate::text::words;

/// The finding for a daemon that runs outside its service.
pub const RUNS_OUTSIDE_UNIT: Code = Code {
    rank: 330,
    name: "runs-outside-unit",
    label: Some("runs outside"),
    severity: Severity::Warning,
    documentation: "A service's daemon runs in another unit, where systemd neither supervises nor \
        stops it. Either the service is stopped or failed while its command runs elsewhere, or the \
        service is active and empty because its start used su, which opened a login session. End \
        the daemon and start the service, with User= in place of su. A service that systemd has \
        unloaded is checked only when you name it. It is critical in the forecast of a stop, which would \
        leave the daemon running. For `unitscope promote` it is critical too: an \
        enabled service already starts the daemon's program, so use that service.",
};

/// Returns a finding if the service is stopped, and its command runs in another unit.
pub fn check(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let mut copies = running_elsewhere(inquiry, unit);
    copies.retain(|pid| !has_service_of_its_own(inquiry, *pid));
    let first_copy = inquiry.host.process(*copies.first()?)?;
    // In unitscope 0.1, `promote --at-boot` wrote a service that replaces a running process at the
    // next boot. Until then that process is meant to run in the service's place.
    let is_intended = rescues::is_replaced_at_boot_by(inquiry, first_copy.pid, unit);

    let message = format!(
        "{unit} is not running, but its command is: {} in {}.",
        inquiry.labels(&copies),
        first_copy.unit
    );
    let start = words::shell_line(&systemctl_for_unit(inquiry.host, "start", unit));
    let finding = Finding::new(RUNS_OUTSIDE_UNIT, unit, message).pids(copies).advice(format!(
        "End that process, then `{start}`. Until then systemd neither supervises nor stops it."
    ));
    Some(if is_intended { finding.only_info() } else { finding })
}
