//! The handover: the detached helper process that replaces a running daemon with a new service, for
//! `unitscope promote`. It installs the service, ends the daemon and starts the service. If the
//! service does not come up, it removes the service and has a second helper, `Rollback`, start the
//! daemon again in a new scope.
//!
//! That scope gets an undo record, the file that names the daemon's origin: the unit that it first
//! came from. "The client" is the `unitscope promote` process that started this helper.

use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use super::install::{install_service, remove_service_files};
use super::protocol::{HandoverMessage, HandoverRequest, HandoverResult};
use super::rollback::Rollback;
use super::service_file::environment::{Variable, hide_values};
use super::service_file::paths::ServicePaths;
use super::startup::{ReadyUnit, StartFailure, await_up};
use crate::actions::common::actor::Actor;
use crate::actions::common::cgroup_procs::read_cgroup_file;
use crate::actions::common::install::{self, IfPresent, UNIT_FILE_MODE};
use crate::actions::common::result::with_note;
use crate::actions::common::scopes::{self, ScopeSettings};
use crate::actions::common::targets::ended_since_plan;
use crate::actions::reap;
use crate::actions::reap::plan::Reap;
use crate::collect::liveness::is_alive;
use crate::collect::{Collector, read_clock};
use crate::host::{Manager, Process, ProcessId, Rescue, RescueOrigin, UnitId};
use crate::query::rescues::undo_record_for_process;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::store::rescues;
use crate::text::{Text, escape_unprintable, io_error_text};
use crate::why::log;

/// How long to wait for the stop of the service. This is longer than the service's own stop can
/// take.
const SERVICE_STOP_TIMEOUT: Duration = Duration::from_secs(200);
/// How long a message to the client may block. A client that is suspended reads nothing.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
/// How many bytes from the end of a log file are read.
const LOG_TAIL_BYTES: u64 = 4096;
/// How many of the lines that were read are shown.
const LOG_TAIL_LINES: usize = 15;

/// Runs the helper. Standard input is a socket: the request comes in on it, and the messages go out
/// on it, whether or not the client still listens.
pub fn run() -> io::Result<()> {
    let line = io::stdin().lock().lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let request: HandoverRequest = serde_json::from_str(&line)?;
    let unit = UnitId::from_qualified(&request.unit).ok_or(io::ErrorKind::InvalidInput)?;
    let from = UnitId::from_qualified(&request.from).ok_or(io::ErrorKind::InvalidInput)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_write_timeout(Some(WRITE_TIMEOUT))?;

    let mut collector = Collector::default();
    let progress = |step: &str| send(&socket, &HandoverMessage::Progress(step.into()));
    let mut actor = Actor::for_helper(&mut collector, request.operator.clone(), &progress);
    let error = hand_over(&mut actor, &request, &unit, &from).err();
    if let Some(error) = &error {
        let description = format!("did not promote PID {}: {error}", request.daemon().pid);
        actor.record("failure", Some(&unit), &[], &description);
    }
    send(&socket, &HandoverMessage::Finished(HandoverResult::new(actor.result, error)));
    Ok(())
}

/// Sends the client a message. The handover goes on if that fails.
fn send(mut socket: &UnixStream, message: &HandoverMessage) {
    if let Ok(json) = serde_json::to_string(message) {
        let _ = writeln!(socket, "{json}");
    }
}

/// What a rollback needs to know of the daemon, noted while the daemon still runs.
struct DaemonNotes {
    /// The daemon as a message names it.
    label: String,
    /// Where the daemon first came from, for the undo record of `scope`.
    origin: RescueOrigin,
    /// The scope in which the daemon would be started again.
    scope: UnitId,
    /// The files that the daemon's output goes to, each with its size before the handover.
    log_files: Vec<(Text, u64)>,
}

/// A handover that has come as far as the end of the daemon.
struct Handover<'h> {
    request: &'h HandoverRequest,
    /// The new service.
    unit: &'h UnitId,
    daemon: DaemonNotes,
    /// The daemon's environment, whose values are kept out of the log lines that are shown.
    variables: Vec<Variable>,
    /// When the downtime began.
    began: Instant,
    /// The same moment on the wall clock, like the time of a journal entry.
    began_realtime: u64,
}

/// Replaces the daemon, which runs in `from`, by the service `unit`.
fn hand_over(
    actor: &mut Actor,
    request: &HandoverRequest,
    unit: &UnitId,
    from: &UnitId,
) -> Result<(), Refusal> {
    actor.collector.refresh();
    leave_clients_unit(actor)?;
    let daemon = take_notes(actor, request.daemon(), unit, from)?;
    let rollback = Rollback::start(request.daemon()).map_err(|error| {
        let message =
            format!("there would be no way back: {}. Nothing was changed", io_error_text(&error));
        Refusal::new(ErrorCode::Helper, message)
    })?;
    let variables = install_service(actor, unit, &request.unit_file, request.daemon())?;
    actor.result.changed = true;

    let handover = Handover {
        request,
        unit,
        daemon,
        variables,
        began: Instant::now(),
        began_realtime: read_clock().real,
    };
    end_daemon(actor, request, unit, from)?;
    let started = start_service(actor, request, unit);
    actor.result.is_up = Some(started.is_ok());
    match started {
        Ok(ready) => {
            let description = format!(
                "promoted {} from {from} to {unit}, which is enabled and {}",
                handover.daemon.label,
                ready.describe(handover.began)
            );
            actor.record("promote", Some(unit), &ready.pids, &description);
            Ok(())
        }
        Err(failure) => roll_back(actor, &handover, rollback, &failure),
    }
}

/// Moves this helper into a scope of its own, because the unit or login that the client runs in may
/// end at any time.
fn leave_clients_unit(actor: &mut Actor) -> Result<(), Refusal> {
    let scope = scopes::name_own_scope(actor.host(), Manager::System);
    let own_id = actor.host().process(std::process::id()).and_then(Process::id);
    let (Some(scope), Some(own_id)) = (scope, own_id) else {
        return Err(Refusal::new(ErrorCode::Helper, "the helper cannot see itself in /proc"));
    };
    scopes::enter_own_scope(actor, &scope, "unitscope, seeing a promotion through", own_id)
}

/// Notes what a rollback would need to know. Refuses if the daemon has ended.
fn take_notes(
    actor: &mut Actor,
    daemon: ProcessId,
    unit: &UnitId,
    from: &UnitId,
) -> Result<DaemonNotes, Refusal> {
    let scope_name = format!("rescued-{}-{}.scope", unit.stem(), std::process::id());
    let (Some(cgroup_file), Some(scope)) =
        (read_cgroup_file(daemon), UnitId::new(Manager::System, &scope_name))
    else {
        return Err(ended_since_plan(daemon.pid));
    };
    let (origin, log_paths, label) = actor.query_host(|inquiry| {
        let origin = first_origin(inquiry, daemon, from, &cgroup_file);
        (origin, output_paths(inquiry, daemon), inquiry.label(daemon.pid))
    });
    let mut log_files = Vec::new();
    for path in log_paths {
        if let Ok(metadata) = std::fs::metadata(path.path()) {
            log_files.push((path, metadata.len()));
        }
    }
    Ok(DaemonNotes { label, origin, scope, log_files })
}

/// Returns where the daemon first came from: the origin in its undo record if unitscope has moved
/// it before, or else its present place in `from`.
fn first_origin(
    inquiry: &Inquiry,
    daemon: ProcessId,
    from: &UnitId,
    cgroup_file: &[u8],
) -> RescueOrigin {
    let present = RescueOrigin {
        root: daemon,
        unit: from.clone(),
        unit_started_at: inquiry.run(from).map_or(0, |run| run.started_at),
        cgroups: cgroup_file.into(),
    };
    undo_record_for_process(inquiry, daemon.pid)
        .and_then(|rescue| rescue.origins.first().cloned())
        .unwrap_or(present)
}

/// Returns the files that the daemon's standard output and standard error go to.
fn output_paths(inquiry: &Inquiry, daemon: ProcessId) -> Vec<Text> {
    let outputs =
        inquiry.exec_context(daemon.pid).into_iter().flat_map(|exec_context| &exec_context.outputs);
    let mut paths: Vec<Text> = outputs.map(|output| output.path.clone()).collect();
    paths.dedup();
    paths
}

/// Ends the daemon and its descendants. If the daemon itself stays alive, the service is removed
/// again.
fn end_daemon(
    actor: &mut Actor,
    request: &HandoverRequest,
    unit: &UnitId,
    from: &UnitId,
) -> Result<(), Refusal> {
    let plan = Reap {
        unit: from.clone(),
        roots: vec![request.daemon()],
        to_end: request.processes.clone(),
        spared: Vec::new(),
        timeout: request.stop_timeout,
    };
    if let Err(error) = reap::run::end_daemon(actor, &plan)
        && is_alive(request.daemon())
    {
        remove_service_files(actor)?;
        let note =
            format!("{unit} was not started, and is removed; promote it again once that has ended");
        return Err(with_note(error, &note));
    }
    Ok(())
}

/// Starts the service and waits for it. If a command that the operator gave exits with success, the
/// service is tried a second time with Type=forking.
fn start_service(
    actor: &mut Actor,
    request: &HandoverRequest,
    unit: &UnitId,
) -> Result<ReadyUnit, StartFailure> {
    let first_attempt = start_and_await(actor, request, unit);
    let (Err(StartFailure::CleanExit), Some(text)) = (&first_attempt, &request.forking_unit_file)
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
    start_and_await(actor, request, unit)
}

fn start_and_await(
    actor: &mut Actor,
    request: &HandoverRequest,
    unit: &UnitId,
) -> Result<ReadyUnit, StartFailure> {
    actor.progress(&format!("Starting {unit}"));
    // `await_up` does the waiting, so the job is only enqueued.
    install::run_job(actor, Duration::ZERO, |systemd| systemd.start_ignoring_dependencies(unit))?;
    await_up(actor, unit, &request.ports, request.start_timeout)
}

/// Stops and removes a service that did not come up, and starts the daemon again. Every step is
/// tried, whatever became of the steps before it.
fn roll_back(
    actor: &mut Actor,
    handover: &Handover,
    rollback: Rollback,
    failure: &StartFailure,
) -> Result<(), Refusal> {
    let Handover { request, unit, daemon, variables, .. } = handover;
    let DaemonNotes { label, scope, .. } = daemon;
    actor.progress(&format!("{unit} {failure}. Putting {label} back"));
    let stopped = install::stop_and_reset(actor, unit, SERVICE_STOP_TIMEOUT);
    // The log files are read before the daemon runs again and adds to them.
    let file_lines: Vec<String> =
        daemon.log_files.iter().flat_map(|(path, size)| appended_lines(path, *size)).collect();
    let relaunched = relaunch(actor, rollback, request, daemon);

    // The cached journal is from before the service's start.
    actor.collector.forget_journal();
    let journal_lines =
        actor.query_host(|inquiry| log::lines_since(inquiry, unit, handover.began_realtime));
    actor.result.log =
        journal_lines.iter().chain(&file_lines).map(|line| hide_values(line, variables)).collect();
    let removed = remove_service_files(actor);

    let ready = relaunched.map_err(|why| {
        let message = format!(
            "{label} is DOWN: {unit} {failure}, and started again as it was, it {why}. \
             `unitscope why {}` has its command",
            request.daemon().pid
        );
        Refusal::new(ErrorCode::LeftDown, message)
    })?;
    actor.result.is_rolled_back = true;
    let description = format!(
        "removed {unit}, which {failure}, and started {label} again in {scope}, where it {}",
        ready.describe(handover.began)
    );
    actor.record("roll-back", Some(unit), &ready.pids, &description);
    stopped.and(removed)
}

/// Has the rollback helper start the daemon again in a new scope, waits for the daemon, and gives
/// the scope an undo record.
fn relaunch(
    actor: &mut Actor,
    rollback: Rollback,
    request: &HandoverRequest,
    daemon: &DaemonNotes,
) -> Result<ReadyUnit, StartFailure> {
    let settings = ScopeSettings {
        scope: &daemon.scope,
        description: "Started again by unitscope after a promotion failed",
        delegate: false,
        shutdown_order: &scopes::read_shutdown_order(actor, &daemon.origin.unit)
            .unwrap_or_default(),
    };
    // Without a scope of its own the daemon stays in the scope of this helper, which is just as far
    // from the daemon's old unit.
    let _ = scopes::start_scope(actor, &settings, rollback.id);
    let scope =
        scopes::current_unit(actor, rollback.id.pid).unwrap_or_else(|| daemon.scope.clone());
    rollback.start_daemon(&request.relaunch).map_err(|error| {
        StartFailure::Other(format!("could not be run: {}", io_error_text(&error)))
    })?;
    let ready = await_up(actor, &scope, &request.ports, request.start_timeout)?;

    let undo_record = actor.query_host(|inquiry| {
        let root = inquiry.host.process(*ready.pids.first()?)?.id()?;
        Some(Rescue {
            scope: daemon.scope.clone(),
            scope_started_at: Some(inquiry.run(&daemon.scope)?.started_at),
            origins: vec![RescueOrigin { root, ..daemon.origin.clone() }],
        })
    });
    if let Some(undo_record) = undo_record {
        // The daemon is up, so a record that cannot be written is no failure of the rollback.
        let _ = rescues::write(&undo_record);
    }
    Ok(ready)
}

/// Returns the last lines that a log file has gained since it was `old_size` bytes long, each after
/// the file's path.
fn appended_lines(path: &Text, old_size: u64) -> Vec<String> {
    let bytes = read_tail(path, old_size).unwrap_or_default();
    let lines: Vec<&[u8]> =
        bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).collect();
    let last_lines = &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..];
    last_lines.iter().map(|line| format!("{path}: {}", escape_unprintable(line))).collect()
}

fn read_tail(path: &Text, old_size: u64) -> io::Result<Vec<u8>> {
    // The file's owner may have put a link or a FIFO in its place.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file = std::fs::OpenOptions::new().read(true).custom_flags(flags).open(path.path())?;
    let size = file.metadata()?.len();
    file.seek(SeekFrom::Start(old_size.max(size.saturating_sub(LOG_TAIL_BYTES))))?;
    let mut bytes = Vec::new();
    file.take(LOG_TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
