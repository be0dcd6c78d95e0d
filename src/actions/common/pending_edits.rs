//! The warning that every action which installs a unit has to give. systemd can only reload all
//! unit files at once, so the action also puts into force any edit that somebody has left in
//! another file.

use crate::host::{Manager, State, UnitFiles, UnitKind};
use crate::impact::findings::needs_reload::NEEDS_RELOAD;
use crate::output::finding::{Finding, Severity};
use crate::query::Inquiry;

/// Returns a finding for each unit whose files differ from what systemd has loaded. The finding is
/// critical if the unit is running, since a reload can then close its socket or drop its limits.
pub fn findings(inquiry: &Inquiry) -> Vec<Finding> {
    let mut findings = Vec::new();
    for unit in inquiry.host.sorted_units() {
        let id = &unit.id;
        if id.manager != Manager::System
            || matches!(id.kind(), UnitKind::Device | UnitKind::Scope)
            || id.name().starts_with("unitscope-")
            || !unit.state.get().is_some_and(State::is_loaded)
        {
            continue;
        }
        let has_edit =
            |files: &UnitFiles| files.changed_since_load == Some(true) && !files.is_transient();
        if inquiry.ignoring_gaps(|| inquiry.files(id)).is_some_and(has_edit) {
            let message = format!(
                "The files of {id} have been edited, and this action's daemon-reload puts that \
                 edit into force."
            );
            let is_running = unit.state.get().is_some_and(|state| !state.has_stopped());
            let severity = if is_running { Severity::Critical } else { Severity::Info };
            let advice =
                format!("Read `systemctl cat {id}`, and finish that edit or take it back.");
            findings.push(
                Finding::new(NEEDS_RELOAD, id, message).advice(advice).with_severity(severity),
            );
        }
    }
    findings
}
