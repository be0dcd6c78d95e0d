//! The detached helper process of `unitscope promote`, which gives a daemon its service. "The
//! client" is the `unitscope promote` process that started this helper.

use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::protocol::{HelperMessage, HelperRequest, HelperResult};
use super::restart::handover;
use super::{adoption, refusals};
use crate::actions::common::actor::Actor;
use crate::actions::common::scopes;
use crate::collect::Collector;
use crate::collect::liveness::is_alive;
use crate::host::{Manager, Process, ProcessId, UnitId};
use crate::query::targets::{ended_since_plan, left_since_plan};
use crate::query::{ErrorCode, Refusal};
use crate::store::promotion_lock::PromotionLock;
use crate::text::io_error_text;

/// How long a message to the client may block. A client that is suspended reads nothing.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// Runs the helper. Standard input is a socket: the request comes in on it, and the messages go out
/// on it, whether or not the client still listens.
pub fn run() -> io::Result<()> {
    let line = io::stdin().lock().lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let request: HelperRequest = serde_json::from_str(&line)?;
    let unit = UnitId::from_qualified(&request.unit).ok_or(io::ErrorKind::InvalidInput)?;
    let from = UnitId::from_qualified(&request.from).ok_or(io::ErrorKind::InvalidInput)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_write_timeout(Some(WRITE_TIMEOUT))?;

    let mut collector = Collector::default();
    let progress = |step: &str| send(&socket, &HelperMessage::Progress(step.into()));
    let mut actor = Actor::for_helper(&mut collector, request.operator.clone(), &progress);
    let error = promote(&mut actor, &request, &unit, &from).err();
    if let Some(error) = &error {
        let description = format!("did not promote PID {}: {error}", request.daemon().pid);
        actor.record("failure", Some(&unit), &[], &description);
        // The client shows the error itself.
        actor.result.record.pop();
    }
    send(&socket, &HelperMessage::Finished(Box::new(HelperResult::new(actor.result, error))));
    Ok(())
}

/// Sends the client a message. The promotion goes on if that fails.
fn send(mut socket: &UnixStream, message: &HelperMessage) {
    if let Ok(json) = serde_json::to_string(message) {
        let _ = writeln!(socket, "{json}");
    }
}

/// Gives the daemon, which runs in `from`, the service `unit`.
fn promote(
    actor: &mut Actor,
    request: &HelperRequest,
    unit: &UnitId,
    from: &UnitId,
) -> Result<(), Refusal> {
    let daemon = request.daemon();
    let lock = take_lock(daemon)?;
    // Another promotion may have finished between the plan and the lock.
    actor.collector.refresh();
    actor.query_host(|inquiry| refusals::check_not_supervised(inquiry, daemon.pid))?;
    if !is_alive(daemon) {
        return Err(ended_since_plan(daemon.pid));
    }
    if scopes::current_unit(actor, daemon.pid).as_ref() != Some(from) {
        return Err(left_since_plan(daemon.pid, from));
    }

    leave_clients_unit(actor)?;
    match &request.restart {
        Some(restart) => handover::run(actor, request, restart, unit, from),
        None => adoption::run(actor, request, unit, from, &lock.path),
    }
}

fn take_lock(daemon: ProcessId) -> Result<PromotionLock, Refusal> {
    match PromotionLock::take(daemon.pid) {
        Ok(Some(lock)) => Ok(lock),
        Ok(None) => {
            let message = format!("another unitscope is promoting PID {} right now", daemon.pid);
            Err(Refusal::new(ErrorCode::AlreadyPromoted, message))
        }
        Err(error) => {
            let why = io_error_text(&error);
            let message = format!("/run/unitscope is not writable: {why}. Nothing was changed");
            Err(Refusal::new(ErrorCode::InstallFailed, message))
        }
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
