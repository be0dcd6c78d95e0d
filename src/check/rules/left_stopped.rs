//! The `left-stopped` rule: an enabled unit is down, and nothing is going to start it.
//!
//! [`check_daemon`] covers a *daemon*, which is a service of any type but oneshot, whose run has
//! ended or never began. [`check_idle_unit`] covers the other units that are meant to stay active,
//! and any unit with a *dropped start*: a start job that systemd gave up before the unit ran. A
//! unit is *named* if the operator gave it on the command line.

use std::fmt;
use std::time::Duration;

use crate::check::checked_unit::CheckedUnit;
use crate::check::dropped_start::{self, DropCause, DroppedStart};
use crate::check::failures;
use crate::check::loaded_service::LoadedService;
use crate::host::{
    ActiveState, Edge, Restart, ServiceResult, Signal, UnitId, UnitKind, is_packaged_file,
};
use crate::impact::findings::start_fix::fix_by_starting;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{systemctl_for_unit, unitscope_for_unit};
use crate::query::Inquiry;
use crate::text::words;
use crate::why::wording::describe_ending;

pub const LEFT_STOPPED: Code = Code {
    rank: 350,
    name: "left-stopped",
    label: Some("stopped"),
    severity: Severity::Warning,
    documentation: "An enabled unit is down, and nothing will start it. Either a daemon was \
        stopped, was killed or exited with status 0; or a timer, socket, path or oneshot with \
        RemainAfterExit was stopped; or systemd gave up the start because a required unit failed \
        or an assert was false. Start the unit, or disable it. Two cases are reported only when \
        you name the unit, and then as info: a daemon that was never started, and a package's \
        daemon that exited with status 0 within a minute.",
};

/// A shell reports the death of its child by a signal as this number plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

/// A package's service that exits cleanly within this time was probably meant to.
const SHORT_RUN: Duration = Duration::from_secs(60);

/// The number of failed requirements whose own failure a finding describes.
const MAX_DESCRIBED_REQUIREMENTS: usize = 3;

const DISABLE_ADVICE: &str = "If it is meant to stay down, disable it.";

/// The ways in which a daemon's run can end without a crash of its own.
#[derive(Clone, Copy)]
enum DaemonEnd {
    StoppedOnRequest,
    KilledBy(Signal),
    /// The main process exited with the status that stands for this signal.
    ExitedOn(Signal),
    /// The service had no main process, and its cgroup became empty.
    LostLastProcess,
    ExitedCleanly,
    /// The main process exited with this status, which counts as success or whose failure was
    /// reset.
    ExitedWith(i32),
}

impl fmt::Display for DaemonEnd {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::StoppedOnRequest => write!(formatter, "was stopped"),
            Self::KilledBy(signal) => write!(formatter, "was killed by {signal}"),
            Self::ExitedOn(signal) => write!(formatter, "exited on {signal}"),
            Self::LostLastProcess => write!(formatter, "lost its last process"),
            Self::ExitedWith(status) => write!(formatter, "exited with status {status},"),
            Self::ExitedCleanly => write!(formatter, "exited by itself with status 0,"),
        }
    }
}

/// Returns a finding if an enabled daemon is down, and no job, timer, socket, path or D-Bus
/// activation will start it.
pub(super) fn check_daemon(checked: &CheckedUnit) -> Option<Finding> {
    let service = LoadedService::read_daemon(checked, |state| state.active != ActiveState::Active)?;
    let LoadedService { inquiry, unit, settings, history, .. } = service;
    if history.skipped_by_condition
        || !(service.stays_down() || is_waiting_for_empty_cgroup(&service))
    {
        return None;
    }

    let has_succeeded = has_succeeded(&service)?;
    let has_been_active =
        history.became_active_at != 0 && history.became_active_at >= inquiry.run(unit)?.started_at;
    let ended_at = history.became_inactive_at.max(history.left_active_at);
    // systemd gives 0 for the time of something that has not happened.
    if ended_at == 0 {
        return check_never_started(checked, &service);
    }
    // The last start failed, which `left-failed` reports.
    if !has_been_active && !has_succeeded {
        return None;
    }

    let end = classify_end(&service, has_succeeded)?;
    // A clean end may be what the unit's author intended, unless Restart= says otherwise.
    let is_expected = matches!(end, DaemonEnd::LostLastProcess | DaemonEnd::ExitedCleanly)
        && matches!(settings.restart, Restart::No | Restart::OnFailure)
        && was_meant_to_exit(&service);
    if is_expected && !checked.is_named {
        return None;
    }
    let is_started_on_demand = inquiry.start_settings(unit)?.bus_activated
        || inquiry.dependencies(unit)?.stop_when_unneeded;
    if is_started_on_demand || !*inquiry.enabled(unit)? {
        return None;
    }

    let ago = inquiry.host.clock.ago(ended_at);
    let message = format!("{unit} is enabled, but {end} {ago} ago, and nothing will start it.");
    let finding = with_evidence_and_fix(&service, Finding::new(LEFT_STOPPED, unit, message));
    Some(if is_expected { finding.only_info() } else { finding })
}

/// Returns a finding if an inactive unit's start was dropped, or the unit is no daemon and was
/// stopped although it is meant to stay active.
pub(super) fn check_idle_unit(checked: &CheckedUnit) -> Option<Finding> {
    if !dropped_start::is_idle(checked.inquiry, checked.unit) {
        return None;
    }
    let dropped = match checked.last_dropped_start() {
        Some(dropped) => check_logged_drop(checked, dropped),
        None => check_unlogged_drop(checked),
    };
    dropped.or_else(|| check_switched_off(checked))
}

/// Returns a finding of severity info if the operator has named an enabled daemon that has never
/// been started.
fn check_never_started(checked: &CheckedUnit, service: &LoadedService) -> Option<Finding> {
    if !checked.is_named || !checked.is_enabled() {
        return None;
    }
    let message = format!("{} is enabled, but has not been started.", service.unit);
    let finding = Finding::new(LEFT_STOPPED, service.unit, message).only_info();
    Some(service.suggest_systemctl("start", finding))
}

/// Returns whether the daemon is gone for good, and its unit only waits for a stop timeout. On
/// cgroup v1 systemd can miss that the last process has ended.
fn is_waiting_for_empty_cgroup(service: &LoadedService) -> bool {
    let LoadedService { inquiry, unit, state, .. } = *service;
    state.active == ActiveState::Deactivating
        && !state.has_job
        && !service.has_restart_policy()
        && inquiry.tree(unit).members.is_empty()
        && inquiry.triggers_of(unit).is_empty()
}

/// Returns whether the daemon itself ended well, or `None` if that is not known. A timeout after a
/// clean exit counts as success: processes that the daemon left behind held up the stop, and that
/// is another finding.
fn has_succeeded(service: &LoadedService) -> Option<bool> {
    let LoadedService { inquiry, unit, history, .. } = *service;
    Some(match history.result {
        Some(ServiceResult::Success) => true,
        Some(ServiceResult::Timeout) if !history.main_killed && history.main_status == 0 => {
            let last_run = inquiry.run(unit)?.started_at..=history.left_active_at;
            last_run.contains(&history.main_exited_at)
        }
        _ => false,
    })
}

/// Returns how the daemon's last run ended, or `None` for a failure of its own, which `left-failed`
/// reports.
fn classify_end(service: &LoadedService, has_succeeded: bool) -> Option<DaemonEnd> {
    let history = service.history;
    let status = history.main_status;
    if was_stopped_on_request(service) {
        Some(DaemonEnd::StoppedOnRequest)
    } else if history.main_killed
        && (has_succeeded || history.result == Some(ServiceResult::Signal))
    {
        Some(DaemonEnd::KilledBy(Signal(status)))
    } else if status > SIGNAL_STATUS_BASE && Signal(status - SIGNAL_STATUS_BASE).is_clean_exit() {
        Some(DaemonEnd::ExitedOn(Signal(status - SIGNAL_STATUS_BASE)))
    } else if !has_succeeded {
        None
    } else if history.main_exited_at == 0 {
        Some(DaemonEnd::LostLastProcess)
    } else if status != 0 {
        Some(DaemonEnd::ExitedWith(status))
    } else {
        Some(DaemonEnd::ExitedCleanly)
    }
}

/// Returns whether a job stopped the daemon. In the unit's properties, RuntimeMaxSec and a daemon
/// that announces its own end look like a request too, so for a failed unit the journal decides.
fn was_stopped_on_request(service: &LoadedService) -> bool {
    service.was_told_to_stop()
        && (service.state.active != ActiveState::Failed
            || failures::last_ending(service.inquiry, service.unit)
                .is_none_or(|ending| ending.job.is_some()))
}

/// Returns whether a unit from a package or from `/run` ran only briefly. Packages ship one-off
/// tasks as `Type=simple`, and daemons that exit at once where they have nothing to do.
fn was_meant_to_exit(service: &LoadedService) -> bool {
    let LoadedService { inquiry, unit, history, .. } = *service;
    let lasted =
        Duration::from_micros(history.left_active_at.saturating_sub(history.became_active_at));
    lasted < SHORT_RUN
        && inquiry.files(unit).and_then(|loaded| loaded.files.first()).is_some_and(|file| {
            is_packaged_file(&file.path) || file.path.bytes().starts_with(b"/run/")
        })
}

/// Adds to a stopped daemon's finding why it stays down, what went down with it, and what to do.
fn with_evidence_and_fix(service: &LoadedService, mut finding: Finding) -> Finding {
    let LoadedService { inquiry, unit, state, settings, history } = *service;
    let has_failed = state.active == ActiveState::Failed;
    let was_told_to_stop = service.was_told_to_stop();
    let last_run = if has_failed {
        failures::describe_last_run(inquiry, unit)
    } else if was_told_to_stop {
        Vec::new()
    } else {
        failures::last_log_lines(inquiry, unit)
    };
    if service.has_restart_policy() {
        finding.evidence.push(format!("Restart={} does not apply here.", settings.restart));
    }
    let finding =
        finding.evidence(failures::describe_down_dependents(inquiry, unit)).evidence(last_run);

    let finding = service.suggest_systemctl("start", finding).advice(DISABLE_ADVICE);
    // The advice on Type= is only for a daemon that exited cleanly by itself.
    if has_failed || history.main_killed || was_told_to_stop {
        return finding;
    }
    finding.advice(
        "A daemon that puts itself in the background needs Type=forking and PIDFile=. A one-off \
         job needs Type=oneshot.",
    )
}

/// Returns a finding if the journal says that a false assert or a failed requirement dropped the
/// last start of an enabled or named unit.
fn check_logged_drop(checked: &CheckedUnit, dropped: &DroppedStart) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, is_named, .. } = *checked;
    let ago = dropped.age_if_current(inquiry, unit)?;
    // A cycle has a rule of its own, `ordering-cycle`.
    if dropped.cause == DropCause::OrderingCycle || !(is_named || checked.is_enabled()) {
        return None;
    }
    if dropped.cause == DropCause::FailedRequirement {
        return Some(finding_for_requirements(inquiry, unit, &format!("was dropped {ago} ago")));
    }
    let message = format!("The start of {unit} failed {ago} ago, because an assert was false.");
    Some(Finding::new(LEFT_STOPPED, unit, message).fix_command(systemctl_for_unit(
        inquiry.host,
        "status",
        unit,
    )))
}

/// Infers a dropped start without the journal: the service is enabled and has never run, and a unit
/// that it requires has failed.
fn check_unlogged_drop(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if unit.kind() != UnitKind::Service || !inquiry.has_failed_units(unit.manager) {
        return None;
    }
    let history = inquiry.history(unit)?;
    if history.became_inactive_at != 0
        || history.skipped_by_condition
        || failed_requirements(inquiry, unit).is_empty()
        || !checked.is_enabled()
    {
        return None;
    }
    Some(finding_for_requirements(inquiry, unit, "has not happened"))
}

/// Returns the finding for a start that a failed requirement prevented. `outcome` completes "The
/// start of UNIT".
fn finding_for_requirements(inquiry: &Inquiry, unit: &UnitId, outcome: &str) -> Finding {
    let failed = failed_requirements(inquiry, unit);
    let culprit = if failed.is_empty() {
        "a unit that it requires".into()
    } else {
        format!("{}, which it requires,", words::list(&failed))
    };
    let message =
        format!("The start of {unit} {outcome}, because {culprit} failed. Nothing will retry it.");
    let causes = failed.iter().take(MAX_DESCRIBED_REQUIREMENTS).filter_map(|required| {
        Some(format!(
            "{required}: {}.",
            describe_ending(&failures::last_ending(inquiry, required)?)
        ))
    });

    let finding = Finding::new(LEFT_STOPPED, unit, message).evidence(causes);
    let start = systemctl_for_unit(inquiry.host, "start", unit);
    match failed.first() {
        Some(required) => finding
            .fix_command(unitscope_for_unit(inquiry.host, "why", required))
            .advice(format!("Once that is fixed: `{}`.", words::shell_line(&start))),
        None => finding.fix_command(start),
    }
}

/// Returns the units that this unit needs in order to start, and that are failed now.
fn failed_requirements<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    let Some(dependencies) = inquiry.dependencies(unit) else {
        return Vec::new();
    };
    dependencies
        .of_kinds(&Edge::NEEDED_TO_START)
        .map(|(_, required)| required)
        .filter(|required| {
            let state = inquiry.host.unit(required).and_then(|listed| listed.state.get());
            state.is_some_and(|state| state.active == ActiveState::Failed)
        })
        .collect()
}

/// Returns a finding if an enabled timer, socket, path or oneshot with RemainAfterExit, such as a
/// firewall, was stopped, and no conflicting unit has taken its place.
fn check_switched_off(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let should_stay_active = match unit.kind() {
        UnitKind::Service => inquiry
            .stop_settings(unit)
            .is_some_and(|settings| !settings.is_daemon() && settings.remain_after_exit),
        // With RemainAfterElapse=no, a timer that fires once stops by itself.
        UnitKind::Timer => inquiry.trigger(unit).is_some_and(|timer| timer.period.is_some()),
        kind => kind.is_trigger(),
    };
    if !should_stay_active {
        return None;
    }
    let history = inquiry.history(unit)?;
    if history.left_active_at == 0 || history.skipped_by_condition {
        return None;
    }
    let dependencies = inquiry.dependencies(unit)?;
    // A unit that is started on demand is meant to be down in between.
    if dependencies.stop_when_unneeded || dependencies.units(Edge::TriggeredBy).next().is_some() {
        return None;
    }
    let is_displaced = dependencies
        .of_kinds(&[Edge::Conflicts, Edge::ConflictedBy])
        .any(|(_, rival)| inquiry.is_running(rival));
    if is_displaced || !checked.is_enabled() {
        return None;
    }

    let ago = inquiry.host.clock.ago(history.left_active_at);
    let message =
        format!("{unit} is enabled, but was stopped {ago} ago, and nothing will start it.");
    let finding = Finding::new(LEFT_STOPPED, unit, message);
    let start = systemctl_for_unit(inquiry.host, "start", unit);
    Some(fix_by_starting(inquiry, finding, unit, start).advice(DISABLE_ADVICE))
}
