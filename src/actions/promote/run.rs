//! Carries out `unitscope promote`, which turns a daemon that runs inside some other unit into a
//! service of its own.
//!
//! The work is left to a detached helper process. The running unitscope only shows the helper's
//! progress, so Ctrl-C or a lost SSH connection cannot stop the work halfway.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::plan::Promotion;
use super::protocol::{HelperMessage, HelperRequest};
use crate::actions::common::actor::{Actor, POLL_INTERVAL};
use crate::actions::common::spawn::start_helper;
use crate::host::UnitId;
use crate::query::{ErrorCode, Refusal};
use crate::text::io_error_text;

/// Has a helper give the daemon its service, and waits for the result.
pub fn run(actor: &mut Actor, promotion: &Promotion) -> Result<(), Refusal> {
    let socket = start_with_request(actor, promotion)?;
    // systemd queues messages for a connection that nobody reads, and the wait can be long.
    actor.collector.disconnect();
    // The helper has the request, so the host changes even if its answer never arrives.
    actor.result.changed = true;
    follow_helper(actor, socket, &promotion.unit)
}

/// Starts the helper and sends it the request. Returns the socket on which the helper
/// reports.
fn start_with_request(actor: &Actor, promotion: &Promotion) -> Result<UnixStream, Refusal> {
    let socket = spawn_helper().map_err(|error| helper_failed(&error))?;
    // This is the last chance to give up. A helper that gets no request exits.
    actor.check_interrupt(|| "nothing was changed".into())?;
    let request = HelperRequest::new(promotion, &actor.operator);
    send_request(&socket, &request).map_err(|error| helper_failed(&error))?;
    Ok(socket)
}

fn spawn_helper() -> io::Result<UnixStream> {
    let (socket, helper_end) = UnixStream::pair()?;
    start_helper(&["promote".into()], OwnedFd::from(helper_end).into())?;
    Ok(socket)
}

fn send_request(mut socket: &UnixStream, request: &HelperRequest) -> io::Result<()> {
    let json = serde_json::to_string(request)?;
    // With a timeout, the wait for the helper's messages can be interrupted.
    socket.set_read_timeout(Some(POLL_INTERVAL))?;
    writeln!(socket, "{json}")
}

fn helper_failed(error: &io::Error) -> Refusal {
    Refusal::new(ErrorCode::Helper, format!("{}. Nothing was changed", io_error_text(error)))
}

/// Passes the helper's progress on to the operator, until the helper sends its result.
fn follow_helper(actor: &mut Actor, socket: UnixStream, unit: &UnitId) -> Result<(), Refusal> {
    let mut reader = BufReader::new(socket);
    // After a timeout, the part of a line that has arrived stays in this buffer.
    let mut line = Vec::new();
    loop {
        if let Err(error) = reader.read_until(b'\n', &mut line)
            && matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
        {
            actor.check_interrupt(|| {
                "the promotion goes on by itself; `journalctl -t unitscope` has its result".into()
            })?;
            continue;
        }
        match serde_json::from_slice(&std::mem::take(&mut line)) {
            Ok(HelperMessage::Progress(step)) => actor.progress(&step),
            Ok(HelperMessage::Finished(result)) => {
                actor.is_failure_recorded = true;
                return result.overwrite(&mut actor.result);
            }
            // The socket has closed or failed, which leaves `line` empty or cut short.
            Err(_) => {
                let message = format!(
                    "the helper ended in the middle of the promotion; see `systemctl status \
                     {unit}`, and start it if the daemon is down"
                );
                return Err(Refusal::new(ErrorCode::Helper, message));
            }
        }
    }
}
