//! Starts a transient scope around one process, and copes with an answer from systemd that is late
//! or lost. This is how unitscope takes a process, or itself, out of a unit that is about to stop.

use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::actor::{Actor, MANAGER_TIMEOUT};
use super::cgroup_procs::move_to_cgroups;
use super::pidfd::CheckedProcess;
use super::spawn::start_helper;
use crate::collect::cgroups::read_memberships;
use crate::collect::liveness::is_alive;
use crate::host::{Host, Manager, Pid, ProcessId, UnitId};
use crate::query::targets::ended_since_plan;
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobResult, JobState, RequestedJob, ScopeRequest, ShutdownOrder};
use crate::text::io_error_text;

const JOB_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long a placeholder process may take to exit once it has been released.
const PLACEHOLDER_EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const PLACEHOLDER_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The name and the properties of a scope that is to be started.
pub struct ScopeSettings<'s> {
    pub scope: &'s UnitId,
    pub description: &'s str,
    /// The scope's Delegate=, which systemd demands before it attaches further processes.
    pub delegate: bool,
    /// The scope's ordering dependencies and stop timeout.
    pub shutdown_order: &'s ShutdownOrder,
}

/// Why a process is not in the scope that was asked for.
pub enum ScopeError {
    ProcessEnded,
    /// A unit with the scope's name exists already.
    NameTaken,
    /// The scope did not start, for the given reason.
    Failed(String),
    /// systemd may have the request, but has not answered or has not run the job yet.
    MayStillHappen(String),
}

impl ScopeError {
    /// Returns the error in words, for a failure to move `pid` into `scope`.
    pub fn into_refusal(self, scope: &UnitId, pid: Pid) -> Refusal {
        match self {
            Self::ProcessEnded => ended_since_plan(pid),
            Self::NameTaken => name_taken(scope),
            Self::Failed(why) => Refusal::new(
                ErrorCode::MoveFailed,
                format!("systemd did not move PID {pid} into {scope}: {why}"),
            ),
            Self::MayStillHappen(why) => Refusal::new(
                ErrorCode::MoveFailed,
                format!(
                    "systemd may still move PID {pid} into {scope}, without its descendants: {why}"
                ),
            ),
        }
    }
}

impl From<io::Error> for ScopeError {
    fn from(error: io::Error) -> Self {
        Self::Failed(io_error_text(&error))
    }
}

/// Returns the error for a scope name that was free when the plan was made, and no longer is.
pub fn name_taken(scope: &UnitId) -> Refusal {
    let message = format!("{scope} has been taken since the plan; choose another name");
    Refusal::new(ErrorCode::NameTaken, message)
}

/// Returns the unit that /proc shows a process in right now, or `None` if /proc does not say.
pub fn current_unit(actor: &Actor, pid: Pid) -> Option<UnitId> {
    actor.collector.hierarchy.locate_process(pid).ok().map(|place| place.unit)
}

/// Returns the unit that stands for `unit` in the system manager's ordering. For a user's unit that
/// is the service of the user's manager.
pub fn system_unit_for(unit: &UnitId) -> UnitId {
    unit.manager.service().unwrap_or_else(|| unit.clone())
}

/// Reads the ordering and the stop timeout that a scope takes over from the unit that its processes
/// leave. A user can edit a user's unit, and a system scope must not adopt such settings, so
/// `user@UID.service` stands in for it.
pub fn read_shutdown_order(actor: &mut Actor, unit: &UnitId) -> Result<ShutdownOrder, BusError> {
    let unit = system_unit_for(unit);
    actor.call_with_retries(Manager::System, |systemd| systemd.shutdown_order(&unit))
}

/// Returns a fresh name for a scope that holds unitscope itself.
pub fn name_own_scope(host: &Host, manager: Manager) -> Option<UnitId> {
    let name = format!("unitscope-{}-{}.scope", std::process::id(), host.clock.monotonic / 1000);
    UnitId::new(manager, &name)
}

/// Moves unitscope itself, whose identity is `own_id`, into a new scope.
pub fn enter_own_scope(
    actor: &mut Actor,
    scope: &UnitId,
    description: &str,
    own_id: ProcessId,
) -> Result<(), Refusal> {
    let settings = ScopeSettings {
        scope,
        description,
        delegate: false,
        shutdown_order: &ShutdownOrder::default(),
    };
    start_scope(actor, &settings, own_id).map_err(|error| error.into_refusal(scope, own_id.pid))
}

/// Starts a scope around a process. Succeeds if /proc shows the process inside afterwards, whatever
/// systemd has answered.
pub fn start_scope(
    actor: &mut Actor,
    settings: &ScopeSettings,
    process: ProcessId,
) -> Result<(), ScopeError> {
    let ScopeSettings { scope, description, delegate, shutdown_order } = *settings;
    let checked = CheckedProcess::new(process).ok_or(ScopeError::ProcessEnded)?;
    let request = ScopeRequest {
        scope,
        description,
        pid: process.pid,
        pidfd: checked.pidfd(),
        delegate,
        placement: shutdown_order,
    };
    let job_result =
        request_scope(actor, &request).and_then(|job| await_job(actor, scope.manager, &job));

    if !is_alive(process) {
        return Err(ScopeError::ProcessEnded);
    }
    if current_unit(actor, process.pid).as_ref() == Some(scope) {
        return Ok(());
    }
    Err(ScopeError::Failed(match job_result? {
        Some(result) => format!("its job ended as '{result}'"),
        None => "its job has ended".into(),
    }))
}

/// Asks systemd for a scope, and returns the scope's start job.
fn request_scope(actor: &mut Actor, request: &ScopeRequest) -> Result<RequestedJob, ScopeError> {
    let mut attempts = 0;
    let answer = actor.call_with_retries(request.scope.manager, |systemd| {
        attempts += 1;
        match systemd.start_scope(request) {
            // An earlier attempt, whose answer was lost, has created the scope. Its job is
            // followed.
            Err(error) if attempts > 1 && error.has_name_suffix(".UnitExists") => {
                systemd.current_job(request.scope)
            }
            outcome => outcome.map(Some),
        }
    });
    match answer {
        Ok(Some(job)) => Ok(job),
        // A unit of that name exists, and has no job that shows it to be ours.
        Ok(None) => Err(ScopeError::NameTaken),
        Err(error) if error.has_name_suffix(".UnitExists") => Err(ScopeError::NameTaken),
        Err(error) if error.is_definitive() || attempts == 0 => {
            Err(ScopeError::Failed(describe_with_likely_cause(&error)))
        }
        Err(error) => Err(ScopeError::MayStillHappen(error.to_string())),
    }
}

/// Waits for the end of a scope's start job. Returns the job's result, or `None` if the result was
/// lost.
fn await_job(
    actor: &mut Actor,
    manager: Manager,
    job: &RequestedJob,
) -> Result<Option<JobResult>, ScopeError> {
    let deadline = Instant::now() + MANAGER_TIMEOUT;
    while Instant::now() < deadline {
        match actor.call_with_retries(manager, |systemd| systemd.job_state(job, JOB_POLL_INTERVAL))
        {
            Ok(JobState::Ended(result)) => return Ok(result),
            Ok(JobState::Pending) => {}
            Err(error) => return Err(ScopeError::MayStillHappen(error.to_string())),
        }
    }
    Err(ScopeError::MayStillHappen("its job has not run yet".into()))
}

/// Starts a scope around a placeholder process, and then moves `process` into the scope through
/// cgroup.procs.
///
/// This is for a process with a line break in its name, whose stat file some versions of systemd
/// cannot parse.
pub fn start_scope_with_placeholder(
    actor: &mut Actor,
    settings: &ScopeSettings,
    process: ProcessId,
) -> Result<(), ScopeError> {
    let placeholder = start_helper(&["hold".into()], Stdio::piped())?;
    start_scope(actor, settings, placeholder.id)?;
    if is_alive(process) {
        let cgroups = read_memberships(placeholder.id.pid)?;
        move_to_cgroups(&actor.collector.hierarchy, process.pid, &cgroups)?;
    }

    // The placeholder exits when its standard input closes.
    drop(placeholder.stdin);
    let deadline = Instant::now() + PLACEHOLDER_EXIT_TIMEOUT;
    while is_alive(placeholder.id) && Instant::now() < deadline {
        std::thread::sleep(PLACEHOLDER_POLL_INTERVAL);
    }
    Ok(())
}

/// Returns systemd's error, with a hint if /run is full. systemd keeps a transient unit in a file
/// there, and says only "not found" if it cannot write the file.
fn describe_with_likely_cause(error: &BusError) -> String {
    let is_full = rustix::fs::statvfs("/run")
        .is_ok_and(|run| run.f_bfree == 0 || (run.f_files > 0 && run.f_ffree == 0));
    let hint = if is_full { "; /run is full, and systemd needs room there" } else { "" };
    format!("{}{hint}", error.to_string().trim_end_matches('.'))
}
