//! The handover of `unitscope promote --restart`: it installs the service, ends the daemon and
//! starts the service. `recovery.rs` takes over if the service does not come up.

use std::time::{Duration, Instant};

use super::plan::RestartPlan;
use super::recovery::{Recovery, SERVICE_STOP_TIMEOUT};
use crate::actions::common::actor::Actor;
use crate::actions::common::install::{self, IfPresent, UNIT_FILE_MODE};
use crate::actions::common::result::with_note;
use crate::actions::promote::install::{install_service, remove_service_files};
use crate::actions::promote::protocol::HelperRequest;
use crate::actions::promote::startup::{ReadyUnit, StartFailure, await_up};
use crate::actions::reap;
use crate::actions::reap::plan::Reap;
use crate::collect::liveness::is_alive;
use crate::host::UnitId;
use crate::query::{ErrorCode, Refusal};
use crate::service_file::paths::ServicePaths;

/// Replaces the daemon, which runs in `from`, by the service `unit`.
pub fn run(
    actor: &mut Actor,
    request: &HelperRequest,
    restart: &RestartPlan,
    unit: &UnitId,
    from: &UnitId,
) -> Result<(), Refusal> {
    let (recovery, rollback) = Recovery::prepare(actor, request, restart, unit, from)?;
    let variables = install_service(actor, unit, request)?;

    let stopped_at = Instant::now();
    end_daemon(actor, request, restart, unit, from)?;
    let started = start_service(actor, request, restart, unit);
    actor.result.is_up = Some(started.is_ok());
    match started {
        Ok(ready) => {
            let description = format!(
                "promoted {} from {from} to {unit}, which is enabled and {}",
                recovery.label,
                ready.describe(stopped_at)
            );
            actor.record_outcome("promote", Some(unit), &ready.pids, &description);
            Ok(())
        }
        Err(failure) => recovery.roll_back(actor, rollback, &failure, variables, stopped_at),
    }
}

/// Ends the daemon and its descendants. If the daemon itself stays alive, the service is removed
/// again.
fn end_daemon(
    actor: &mut Actor,
    request: &HelperRequest,
    restart: &RestartPlan,
    unit: &UnitId,
    from: &UnitId,
) -> Result<(), Refusal> {
    let plan = Reap {
        unit: from.clone(),
        roots: vec![request.daemon()],
        to_end: request.processes.clone(),
        spared: Vec::new(),
        timeout: restart.stop_timeout,
    };
    let Err(error) = reap::run::end_daemon(actor, &plan) else { return Ok(()) };
    if is_alive(request.daemon()) {
        remove_service_files(actor)?;
        let note = format!(
            "{unit} was not started, and is removed. The daemon may yet exit, so look at its log. \
             Without --restart, promote stops nothing"
        );
        return Err(with_note(error, &note));
    }
    if error.code == ErrorCode::StillRunning {
        // The service holds the only copy of the environment by now.
        let note = format!(
            "The daemon's first process has ended. {unit} is enabled, and was not started beside the \
             rest. Once that has ended, run `systemctl start {unit}`"
        );
        return Err(with_note(error, &note));
    }
    // A worker that is stuck in the kernel does no more work, and need not keep the daemon down.
    Ok(())
}

/// Starts the service and waits for it. If a command that the operator gave exits with success, the
/// service is tried a second time with Type=forking.
fn start_service(
    actor: &mut Actor,
    request: &HelperRequest,
    restart: &RestartPlan,
    unit: &UnitId,
) -> Result<ReadyUnit, StartFailure> {
    let first_attempt = start_and_await(actor, request, restart, unit);
    let (Err(StartFailure::CleanExit), Some(text)) = (&first_attempt, &restart.forking_unit_file)
    else {
        return first_attempt;
    };
    actor
        .progress("The command puts itself in the background, so the service becomes Type=forking");
    actor.result.unit_file = Some(text.clone());
    install::stop_and_reset(actor, unit, SERVICE_STOP_TIMEOUT)?;
    let path = ServicePaths::new(unit).unit_file;
    install::write_file(&path, text, UNIT_FILE_MODE, IfPresent::Replace)?;
    install::daemon_reload(actor)?;
    start_and_await(actor, request, restart, unit)
}

fn start_and_await(
    actor: &mut Actor,
    request: &HelperRequest,
    restart: &RestartPlan,
    unit: &UnitId,
) -> Result<ReadyUnit, StartFailure> {
    actor.progress(&format!("Starting {unit}"));
    // `await_up` does the waiting, so the job is only enqueued.
    install::run_job(actor, Duration::ZERO, |systemd| systemd.start_ignoring_dependencies(unit))?;
    await_up(actor, unit, &request.ports, restart.start_timeout)
}
