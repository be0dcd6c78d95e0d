//! The `unit-file-unread` rule: one of a unit's files could not be read, so its lines were not
//! checked.

use crate::check::checked_unit::CheckedUnit;
use crate::host::ReadError;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemd_analyze_verify;
use crate::query::{Gap, GapReason, GapSubject};

pub const UNIT_FILE_UNREAD: Code = Code {
    rank: 560,
    name: "unit-file-unread",
    label: None,
    severity: Severity::Info,
    documentation: "A unit file was not checked, because it is over 1 MiB, is not a regular file \
        or cannot be read. The answer is therefore incomplete. Check the unit with \
        `systemd-analyze verify`.",
};

/// Returns a finding for each unreadable file of the unit. Each file is also recorded as a gap,
/// which marks the answer as incomplete.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let Some(loaded) = inquiry.files(unit) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for file in &loaded.files {
        let Some(reason) = &file.unreadable else {
            continue;
        };
        inquiry.record_gap(&Gap {
            subject: GapSubject::FileContents(file.path.clone()),
            reason: GapReason::Failed(ReadError::Other(reason.clone())),
        });
        let message = format!("{} was not checked: {reason}.", file.path);
        let verify = systemd_analyze_verify(inquiry, unit);
        findings.push(Finding::new(UNIT_FILE_UNREAD, unit, message).fix_command(verify));
    }
    findings
}
