//! Carries out `unitscope promote`, which turns a daemon that runs inside some other unit into a
//! service of its own.
//!
//! The handover, which is ending the daemon and starting the service, is left to a detached helper
//! process. The running unitscope only shows the helper's progress, so Ctrl-C or a lost SSH
//! connection cannot stop the work halfway. With `--at-boot` there is no handover and no helper.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::install::install_service;
use super::plan::Promotion;
use super::protocol::{HandoverMessage, HandoverRequest};
use crate::actions::common::actor::{Actor, POLL_INTERVAL};
use crate::actions::common::spawn::start_helper;
use crate::actions::rescue;
use crate::actions::rescue::move_plan::MovePlan;
use crate::actions::rescue::run::IfEnded;
use crate::host::{Rescue, UnitId};
use crate::query::rescues::undo_record_for_process;
use crate::query::{ErrorCode, Refusal};
use crate::store::rescues;
use crate::text::io_error_text;

/// Replaces the daemon with its service now, or with `--at-boot` from the next boot.
pub fn run(actor: &mut Actor, promotion: &Promotion) -> Result<(), Refusal> {
    if let Some(moves) = &promotion.move_until_boot {
        return promote_at_boot(actor, promotion, moves);
    }
    let socket = start_handover(actor, promotion)?;
    // systemd queues messages for a connection that nobody reads, and the wait can be long.
    actor.collector.disconnect();
    // The helper has the request, so the host changes even if its answer never arrives.
    actor.result.changed = true;
    follow_handover(actor, socket, &promotion.unit)
}

/// Installs the service without starting it, and moves the daemon into the scope in which it runs
/// until the next boot.
fn promote_at_boot(
    actor: &mut Actor,
    promotion: &Promotion,
    moves: &MovePlan,
) -> Result<(), Refusal> {
    let unit = &promotion.unit;
    let daemon = promotion.daemon();
    let label = actor.host().label(daemon.pid);
    // If unitscope has moved the daemon before, this is the undo record of that move.
    let earlier_rescue =
        actor.query_host(|inquiry| undo_record_for_process(inquiry, daemon.pid).cloned());

    install_service(actor, unit, &promotion.unit_file, daemon)?;
    actor.result.changed = true;
    let description = format!(
        "wrote and enabled {unit}, which starts {label} at the next boot; it has not been tried"
    );
    actor.record("promote", Some(unit), &[daemon.pid], &description);

    rescue::run::run(actor, moves, IfEnded::Fail)?;
    if let Some(earlier_rescue) = earlier_rescue {
        // The move has one target, and so one scope.
        inherit_origins(&moves.scopes[0].unit, earlier_rescue);
    }
    Ok(())
}

/// Copies the origins of the daemon's earlier move into the undo record of its new scope.
///
/// An undo record is the file that says from which unit, the origin, a moved process came. The new
/// record names the earlier scope, which is now gone, while it is still the first unit whose stop
/// can harm the daemon. The promotion has succeeded by now, so errors are ignored.
fn inherit_origins(scope: &UnitId, earlier_rescue: Rescue) {
    let Ok(records) = rescues::read_all() else { return };
    if let Some(record) = records.get(scope).and_then(|fact| fact.get()) {
        let _ = rescues::write(&Rescue { origins: earlier_rescue.origins, ..record.clone() });
    }
}

/// Starts the handover helper and sends it the request. Returns the socket on which the helper
/// reports.
fn start_handover(actor: &Actor, promotion: &Promotion) -> Result<UnixStream, Refusal> {
    let socket = spawn_handover_helper().map_err(|error| helper_failed(&error))?;
    // This is the last chance to give up. A helper that gets no request exits.
    actor.check_interrupt(|| "nothing was changed".into())?;
    let request = HandoverRequest::new(promotion, &actor.operator);
    send_request(&socket, &request).map_err(|error| helper_failed(&error))?;
    Ok(socket)
}

fn spawn_handover_helper() -> io::Result<UnixStream> {
    let (socket, helper_end) = UnixStream::pair()?;
    start_helper(&["hand-over".into()], OwnedFd::from(helper_end).into())?;
    Ok(socket)
}

fn send_request(mut socket: &UnixStream, request: &HandoverRequest) -> io::Result<()> {
    let json = serde_json::to_string(request)?;
    // With a timeout, the wait for the helper's messages can be interrupted.
    socket.set_read_timeout(Some(POLL_INTERVAL))?;
    writeln!(socket, "{json}")
}

fn helper_failed(error: &io::Error) -> Refusal {
    Refusal::new(ErrorCode::Helper, format!("{}. Nothing was changed", io_error_text(error)))
}

/// Passes the helper's progress on to the operator, until the helper sends its result.
fn follow_handover(actor: &mut Actor, socket: UnixStream, unit: &UnitId) -> Result<(), Refusal> {
    let mut reader = BufReader::new(socket);
    // After a timeout, the part of a line that has arrived stays in this buffer.
    let mut line = Vec::new();
    loop {
        if let Err(error) = reader.read_until(b'\n', &mut line)
            && matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
        {
            actor.check_interrupt(|| {
                "the handover goes on by itself; `journalctl -t unitscope` has its result".into()
            })?;
            continue;
        }
        match serde_json::from_slice(&std::mem::take(&mut line)) {
            Ok(HandoverMessage::Progress(step)) => actor.progress(&step),
            Ok(HandoverMessage::Finished(result)) => return result.overwrite(&mut actor.result),
            // The socket has closed or failed, which leaves `line` empty or cut short.
            Err(_) => {
                let message = format!(
                    "the helper ended in the middle of the handover; see `systemctl status \
                     {unit}`, and start it if the daemon is down"
                );
                return Err(Refusal::new(ErrorCode::Helper, message));
            }
        }
    }
}
