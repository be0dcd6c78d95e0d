//! The `bad-unit-file` rule: systemd has rejected a unit as a whole, or a running unit has lost its
//! file.

use crate::check::checked_unit::CheckedUnit;
use crate::check::journal;
use crate::check::rejected_lines::RejectedLine;
use crate::host::{LoadState, UnitFiles, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{systemctl, systemd_analyze_verify};
use crate::query::Inquiry;
use crate::text::words;
use crate::why::manager_message::ManagerMessage;

pub const BAD_UNIT_FILE: Code = Code {
    rank: 190,
    name: "bad-unit-file",
    label: Some("bad file"),
    severity: Severity::Warning,
    documentation: "systemd cannot load a unit that is running, is enabled or was named on the \
        command line, or a running unit has lost its file. Such a unit cannot be started. Correct \
        or restore the file, and run `systemctl daemon-reload`.",
};

/// Returns a finding if a unit does not load, and is running, is enabled or was named on the
/// command line.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    if !checked.has_failed_to_load() {
        return None;
    }
    let CheckedUnit { inquiry, unit, is_named, .. } = *checked;
    let state = inquiry.state(unit)?;
    let is_running = !state.active.is_down();
    let reload = words::shell_line(&systemctl(inquiry.host, "daemon-reload", unit.manager));

    if state.load == LoadState::NotFound {
        // A missing file matters only for a running service, socket, timer or path. systemd also
        // lists units that are merely mentioned by others.
        if !is_running || !unit.kind().is_expected_to_run() {
            return None;
        }
        let message = format!(
            "{unit} is running, but its unit file is gone, so it cannot be restarted and will not \
             start at boot."
        );
        let advice = format!("Restore the file, or reinstall its package, then `{reload}`.");
        return Some(Finding::new(BAD_UNIT_FILE, unit, message).advice(advice));
    }
    if !(is_running || is_named || checked.is_enabled()) {
        return None;
    }

    // systemd cannot always read back the file that it wrote for a transient unit.
    let files = inquiry.files(unit).filter(|files| !files.is_transient())?;
    let load_error = logged_load_error(inquiry, unit);
    let rejected = RejectedLine::find_all(inquiry, unit, files);
    let mut place = likely_fault(files, &rejected);
    let mut cure = "Correct the file";
    // The usual cause is a drop-in that adds an ExecStart= where it meant to replace one.
    if load_error.as_ref().is_some_and(|reason| reason.contains("more than one ExecStart")) {
        place = last_exec_start(files).or(place);
        cure = "To replace a command in a drop-in, put an empty ExecStart= line before it";
    }

    let pointer = place.map(|place| format!(": see {place}")).unwrap_or_default();
    let consequence =
        if is_running { "It still runs, and cannot be restarted" } else { "It cannot be started" };
    let message = format!("{unit} does not load ({}){pointer}. {consequence}.", state.load);
    let complaints = rejected.iter().map(|line| format!("{}: {}", line.place(), line.complaint));
    let finding = Finding::new(BAD_UNIT_FILE, unit, message)
        .evidence(load_error.into_iter().chain(complaints))
        .fix_command(systemd_analyze_verify(inquiry, unit))
        .advice(format!("{cure}, then `{reload}`."));
    Some(finding)
}

/// Returns the reason that systemd last logged for refusing to load the unit.
fn logged_load_error(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let newest_first =
        journal::tail(inquiry, unit).iter().rev().filter(|entry| entry.is_about(unit));
    newest_first.filter_map(ManagerMessage::parse).find_map(|message| match message {
        ManagerMessage::LoadRefused(reason) => Some(reason.to_string()),
        _ => None,
    })
}

/// Returns the best guess at the place that keeps the unit from loading, as `PATH:LINE` or `PATH`.
fn likely_fault(files: &UnitFiles, rejected: &[RejectedLine]) -> Option<String> {
    // An ignored Exec line is fatal too, because it can leave the service without a command.
    let fatal = rejected.iter().find(|line| !line.is_ignored() || line.key.starts_with("Exec"));
    if let Some(line) = fatal.or(rejected.first()) {
        return Some(line.place());
    }
    // Without a complaint in the journal, guess: the first line that unitscope's own parser finds
    // fault with, then the last ExecStart=, and then the unit file as a whole.
    files
        .files
        .iter()
        .find_map(|file| Some(format!("{}:{}", file.path, file.ignored.first()?.line)))
        .or_else(|| last_exec_start(files))
        .or_else(|| Some(files.files.first()?.path.to_string()))
}

/// Returns the place of the last `ExecStart=` line, as `PATH:LINE`.
fn last_exec_start(files: &UnitFiles) -> Option<String> {
    files
        .files
        .iter()
        .rev()
        .find_map(|file| Some(format!("{}:{}", file.path, file.exec_start_line?)))
}
