//! The `needs-reload` finding: a unit's files have changed since systemd loaded them. A *note* is a
//! finding of severity info.

use crate::host::UnitId;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl;
use crate::query::Inquiry;

/// The finding for an edit that systemd has not loaded.
pub const NEEDS_RELOAD: Code = Code {
    rank: 400,
    name: "needs-reload",
    label: Some("file changed"),
    severity: Severity::Warning,
    documentation: "A unit's files on disk differ from what systemd has loaded, so a restart would \
        use the old settings. This includes new drop-ins and overrides that systemd itself does \
        not notice. Run `systemctl daemon-reload`. This is only info if the files are unchanged, \
        and systemd merely flags every unit, as it does after any enable or disable. \
        `promote`, `protect`, `unprotect` and `watch --enable` or `--disable` make systemd reload \
        every unit, so in their plans the edit of a running unit is critical.",
};

/// Returns a warning if the unit's files differ from what is loaded, or a note if systemd asks for
/// a reload although they are unchanged.
pub fn check(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let files = inquiry.files(unit).filter(|files| files.needs_reload)?;
    // systemd loads no drop-ins for a masked unit, so they would always look new. For a unit that
    // does not load, systemd asks for a reload however often it gets one.
    if !inquiry.state(unit)?.is_loaded() {
        return None;
    }

    let is_unchanged = files.changed_since_load == Some(false);
    let message = if is_unchanged {
        format!("systemd asks for a reload, but the files of {unit} are unchanged.")
    } else {
        format!(
            "The files of {unit} differ from what systemd has loaded, and a restart would use \
             what is loaded."
        )
    };
    let finding = Finding::new(NEEDS_RELOAD, unit, message)
        .evidence(files.unloaded.iter().map(|path| format!("{path} is new.")))
        .fix_command(systemctl(inquiry.host, "daemon-reload", unit.manager));
    Some(if is_unchanged { finding.only_info() } else { finding })
}
