//! The `socket-not-listening` rule: a socket unit is active, but a daemon-reload has closed its
//! sockets.

use crate::check::checked_unit::CheckedUnit;
use crate::host::{ActiveState, UnitKind};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl_for_unit;
use crate::query::units;
use crate::text::words;

pub const SOCKET_NOT_LISTENING: Code = Code {
    rank: 290,
    name: "socket-not-listening",
    label: Some("no socket"),
    severity: Severity::Warning,
    documentation: "A socket unit is active, but does not listen on its addresses. They changed in \
        a `systemctl daemon-reload`, which does not open new sockets. Stop the socket's service, \
        and restart the socket unit.",
};

/// Returns a finding if the unit is an active socket whose addresses changed in a reload.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit: socket, kind, .. } = *checked;
    if kind != UnitKind::Socket {
        return None;
    }
    let state = inquiry.state(socket)?;
    if !state.is_loaded() || state.has_job || state.active != ActiveState::Active {
        return None;
    }

    let ago = inquiry.host.clock.ago(units::socket_closed_at(inquiry, socket)?);
    let message = format!(
        "{socket} is active, but does not listen where its file says: its addresses changed in a \
         reload {ago} ago."
    );
    let finding = Finding::new(SOCKET_NOT_LISTENING, socket, message).evidence([
        "A reload opens no socket, so a service that starts now gets no descriptor for the new \
         address."
            .to_owned(),
    ]);

    // systemd refuses to start a socket while its service is running. The instances that serve one
    // connection each do not count.
    let running_service = inquiry
        .trigger(socket)
        .into_iter()
        .flat_map(|trigger| &trigger.starts)
        .find(|service| !service.is_instance() && inquiry.is_running(service));
    let restart = systemctl_for_unit(inquiry.host, "restart", socket);
    Some(match running_service {
        Some(service) => {
            let restart = words::shell_line(&restart);
            finding.advice(format!("Stop {}, then `{restart}`.", service.name()))
        }
        None => finding.fix_command(restart),
    })
}
