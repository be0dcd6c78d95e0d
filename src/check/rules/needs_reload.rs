//! The `needs-reload` rule: a unit's files have changed since systemd loaded them. A *note* is a
//! finding of severity info.

use crate::check::checked_unit::CheckedUnit;
use crate::host::Host;
use crate::impact::findings::needs_reload::{self, NEEDS_RELOAD};
use crate::output::finding::Finding;
use crate::output::fixes::as_root;

/// Returns the unit's warning or note, if it has one.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    needs_reload::check(checked.inquiry, checked.unit)
}

/// Returns the one note that stands for the notes of all units, since systemd flags every unit at
/// once.
pub(super) fn summary(host: &Host) -> Finding {
    let message = "systemd says that every unit needs a reload, as it does after any enable or \
        disable.";
    Finding::about_host(NEEDS_RELOAD, message.to_owned())
        .fix_command(as_root(host, "systemctl", ["daemon-reload"]))
        .only_info()
}
