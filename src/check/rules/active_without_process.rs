//! The `active-without-process` rule: a service that is no oneshot counts as active, although its
//! daemon is gone and its cgroup is empty.

use std::time::Duration;

use crate::check::checked_unit::CheckedUnit;
use crate::check::loaded_service::LoadedService;
use crate::host::{ActiveState, ServiceType, SubState};
use crate::output::finding::{Code, Finding, Severity};

pub const ACTIVE_WITHOUT_PROCESS: Code = Code {
    rank: 360,
    name: "active-without-process",
    label: Some("no daemon"),
    severity: Severity::Warning,
    documentation: "A service counts as active although its daemon is gone, so `systemctl start` \
        does nothing. Restart the service, and consider removing RemainAfterExit.",
};

/// The time that a unit which has just become `running` is given to show its first process.
const STARTUP_GRACE: Duration = Duration::from_millis(200);

/// A main process that exits with 0 within this time is taken for a setup command, not a daemon.
const SETUP_RUN_MICROS: u64 = 60_000_000;

/// Returns a finding if the daemon's unit is active and empty, and once had a daemon.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let service = LoadedService::read_daemon(checked, |state| {
        state.active == ActiveState::Active
            && !state.has_job
            && inquiry.tree(unit).members.is_empty()
    })?;
    let state = service.state;
    if !has_had_daemon(&service) {
        return None;
    }

    let message = format!("{unit} is active, but its daemon is gone.");
    let finding = Finding::new(ACTIVE_WITHOUT_PROCESS, unit, message)
        .details([format!("Its cgroup is empty, and its state is {}.", state.sub)]);
    let finding = service.suggest_systemctl("restart", finding);
    Some(finding.advice("For good, remove RemainAfterExit, so that systemd notices."))
}

/// Returns whether the service ever had a lasting process. An init script that only sets something
/// up is `exited` from the start, and never had one.
fn has_had_daemon(service: &LoadedService) -> bool {
    let LoadedService { inquiry, unit, state, settings, history } = *service;
    if state.sub == SubState::Running {
        return inquiry.host.clock.since(history.changed_at) > STARTUP_GRACE;
    }
    match settings.service_type {
        // These types become active only once a daemon has announced itself.
        Some(ServiceType::Notify | ServiceType::NotifyReload | ServiceType::Dbus) => true,
        // There was a daemon if the state changed again after the start, if a main process has
        // exited, or if PIDFile= promises one.
        Some(ServiceType::Forking) => {
            history.changed_at > history.became_active_at
                || history.main_exited_at != 0
                || inquiry.start_settings(unit).is_some_and(|start| start.pid_file.is_some())
        }
        // A setup command exits soon, and with status 0.
        _ => {
            history.main_killed
                || history.main_status != 0
                || history.main_exited_at.saturating_sub(history.became_active_at)
                    > SETUP_RUN_MICROS
        }
    }
}
