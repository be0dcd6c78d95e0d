//! The `crash-loop` rule: `Restart=` keeps restarting a service that keeps ending, so the service
//! never shows as failed.

use std::time::Duration;

use crate::check::checked_unit::CheckedUnit;
use crate::check::failures;
use crate::check::loaded_service::{LoadedService, describe_start_limit, has_start_limit};
use crate::forecast::scenario::Action;
use crate::host::{ServiceResult, ServiceType, Start, UnitId};
use crate::impact::job::Forecast;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::journalctl;
use crate::query::{Inquiry, orphans};
use crate::text::words;
use crate::why::manager_message::Timeout;

pub const CRASH_LOOP: Code = Code {
    rank: 420,
    name: "crash-loop",
    label: Some("crash loop"),
    severity: Severity::Warning,
    documentation: "systemd has restarted the service automatically three times or more, most \
        recently within the last five minutes, so the service never shows as failed. Read its log, \
        and lengthen StartLimitIntervalSec so that the loop ends in a visible failure. This \
        finding needs systemd 235 or later.",
};

/// The number of automatic restarts that make a loop.
const MIN_RESTARTS: u32 = 3;

/// A run that has lasted longer than this has left the loop.
const STABLE_AFTER: Duration = Duration::from_secs(300);

/// Returns a finding if the service has been restarted automatically several times, and is still
/// waiting to restart or has only just done so.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let service = LoadedService::read(checked, |state| {
        !state.active.is_down()
            && restart_count(checked.inquiry, checked.unit) >= Some(MIN_RESTARTS)
    })?;
    let LoadedService { inquiry, unit, state, settings, history } = service;
    let restarts = history.restarts?;
    // Asking for a fact has it read before the next pass, so both are asked for at once.
    let (Some(start), Some(run)) = (inquiry.start_settings(unit), inquiry.run(unit)) else {
        return None;
    };

    // A getty, which has Type=idle, is restarted after each clean exit by design.
    let is_by_design = settings.service_type == Some(ServiceType::Idle)
        && history.result == Some(ServiceResult::Success);
    let is_stable =
        !state.awaits_auto_restart() && inquiry.host.clock.since(run.started_at) > STABLE_AFTER;
    if is_by_design || is_stable {
        return None;
    }

    let message = format!(
        "{unit} is in a crash loop: {restarts} automatic restarts, and it never shows as failed."
    );
    let interval = suggested_interval(start).as_secs();
    let finding = Finding::new(CRASH_LOOP, unit, message)
        .evidence(failures::describe_last_run(inquiry, unit))
        .evidence(describe_missing_readiness(&service))
        .evidence(describe_side_effects(inquiry, unit))
        .details([explain_unreached_limit(start)])
        .fix_command(journalctl(inquiry.host, unit))
        .advice(format!(
            "To make the loop end in a failure, set StartLimitIntervalSec={interval} under [Unit]."
        ));
    Some(finding)
}

/// Returns NRestarts. A snapshot has it only as a part of the unit's history.
fn restart_count(inquiry: &Inquiry, unit: &UnitId) -> Option<u32> {
    if inquiry.host.unit(unit)?.history.is_read() {
        inquiry.history(unit)?.restarts
    } else {
        inquiry.restart_count(unit)?.0
    }
}

/// Returns a hint if a `Type=notify` service's last start timed out.
fn describe_missing_readiness(service: &LoadedService) -> Option<String> {
    if service.settings.service_type != Some(ServiceType::Notify)
        || failures::last_ending(service.inquiry, service.unit)?.timeout != Some(Timeout::Start)
    {
        return None;
    }
    Some("With Type=notify, a start ends only when the daemon sends READY=1.".to_owned())
}

/// Returns a sentence that names what each automatic restart takes along: the running units that
/// depend on the service, and the processes that have detached from it but are still in its cgroup.
///
/// This is only a detail, so a fact that cannot be read does not make the check incomplete.
fn describe_side_effects(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let mut names: Vec<String> = inquiry
        .ignoring_gaps(|| inquiry.dependencies(unit))?
        .of_kinds(&failures::DEPENDENTS)
        .filter(|(_, dependent)| inquiry.ignoring_gaps(|| inquiry.is_running(dependent)))
        .map(|(_, dependent)| dependent.name().into())
        .collect();
    names.sort_unstable();
    names.dedup();

    // Simulating the restart is costly, so it is done only if there are such processes.
    if !orphans::orphan_and_leftover_roots(inquiry, unit).is_empty() {
        let victims =
            inquiry.ignoring_gaps(|| Forecast::for_job(inquiry, unit, Action::Restart)).victims;
        names.extend(victims.into_iter().map(|pid| inquiry.label(pid)));
    }
    if names.is_empty() {
        return None;
    }
    Some(format!("Each crash takes along {}.", words::list(&names)))
}

/// Returns a sentence on why the start limit has not ended the loop.
fn explain_unreached_limit(start: &Start) -> String {
    if !has_start_limit(start) {
        return "Its start limit is turned off.".to_owned();
    }
    let burst_time = burst_time(start);
    let sum = format!(
        "{} x RestartSec={} = {}",
        start.limit_burst,
        words::duration(start.restart_delay),
        words::duration(burst_time)
    );
    let outcome = if burst_time >= start.limit_interval {
        "so it is never reached"
    } else {
        "plus the time that each run lasts, so slow runs never reach it"
    };
    format!(
        "The limit is {}, but that many restarts take {sum}, {outcome}.",
        describe_start_limit(start)
    )
}

/// Returns a `StartLimitIntervalSec` that the loop would reach, with room for the runs themselves.
fn suggested_interval(start: &Start) -> Duration {
    const HEADROOM_FACTOR: u32 = 4;
    const MIN_INTERVAL: Duration = Duration::from_secs(60);
    burst_time(start).saturating_mul(HEADROOM_FACTOR).max(MIN_INTERVAL)
}

/// Returns the time that `StartLimitBurst` restarts spend waiting for `RestartSec`.
fn burst_time(start: &Start) -> Duration {
    start.restart_delay.saturating_mul(start.limit_burst)
}
