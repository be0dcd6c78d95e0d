//! The `refused` finding: systemd would reject the job.

use crate::forecast::effects::NamedUnit;
use crate::host::Host;
use crate::impact::wording::job::refusal_sentence;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl_for_unit;

/// The finding for a job that systemd would reject.
pub const REFUSED: Code = Code {
    rank: 100,
    name: "refused",
    label: None,
    severity: Severity::Warning,
    documentation: "systemd would reject the job, so nothing would happen. The message gives the \
        reason, and `systemctl status` shows more.",
};

/// Returns a finding if systemd would reject the job for the named unit.
pub fn check(host: &Host, named: &NamedUnit) -> Option<Finding> {
    let unit = &named.unit;
    let message = refusal_sentence(named, unit)? + ".";
    Some(Finding::new(REFUSED, unit, message).fix_command(systemctl_for_unit(host, "status", unit)))
}
