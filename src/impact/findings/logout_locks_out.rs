//! The `logout-locks-out` finding: a login over SSH ends, and nothing accepts another one.

use crate::forecast::affected::AffectedUnits;
use crate::host::known_programs::SSH_SERVERS;
use crate::host::{Manager, Pid, State, UnitId, UnitKind};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::unitscope_for_unit;
use crate::query::roles::Role;
use crate::query::{Inquiry, logins};

/// The finding for the last way into a host.
pub const LOGOUT_LOCKS_OUT: Code = Code {
    rank: 235,
    name: "logout-locks-out",
    label: None,
    severity: Severity::Critical,
    documentation: "A login over SSH would end, and no SSH server or socket listens for another. \
        Stay logged in, repair the server, and try a second login first. Firewalls and keys are \
        not checked.",
};

/// Returns a finding if the session with this scope came over SSH, and no server would accept a
/// connection after its end.
pub fn check(inquiry: &Inquiry, affected: &AffectedUnits, scope: &UnitId) -> Option<Finding> {
    let host = inquiry.host;
    let leader = logins::session_of_scope(inquiry, scope)?.leader?;
    // The connection's parent is the server that accepted it, such as sshd or inetd, if that lives.
    if !logins::is_ssh_server(inquiry, leader) || host.stat(leader)?.ppid != 1 {
        return None;
    }
    let servers = host.pids_named(|name| SSH_SERVERS.contains(name.bytes()));
    if servers.iter().any(|pid| !affected.dead.contains(pid) && accepts_logins(inquiry, *pid))
        || has_ssh_socket(inquiry)
    {
        return None;
    }

    let message = "No SSH server is listening, so you could not log in again.".to_owned();
    let services = ["ssh.service", "sshd.service", "dropbear.service"].into_iter();
    let mut services = services.filter_map(|name| UnitId::new(Manager::System, name));
    let service = services
        .find(|unit| host.unit(unit).and_then(|it| it.state.get()).is_some_and(State::is_loaded));
    let finding = match service {
        Some(service) => Finding::new(LOGOUT_LOCKS_OUT, &service, message)
            .fix_command(unitscope_for_unit(host, "restart", &service)),
        None => Finding::new(LOGOUT_LOCKS_OUT, scope, message),
    };
    Some(finding.advice("Stay logged in until a second login has worked."))
}

/// Returns whether a process of an SSH server is the listening daemon. The processes of a
/// connection are left out, since they listen only on forwarded ports.
fn accepts_logins(inquiry: &Inquiry, pid: Pid) -> bool {
    let sessions = inquiry.logins().into_iter().flat_map(|logins| &logins.sessions);
    let parent = inquiry.host.stat(pid).map(|stat| stat.ppid);
    let serves_connection = sessions
        .filter_map(|session| session.leader)
        .any(|leader| leader == pid || Some(leader) == parent);
    if serves_connection || inquiry.host.container_of(pid).is_some() {
        return false;
    }
    // An ordinary user cannot read the server's descriptors.
    match inquiry.ignoring_permission_gaps(|| inquiry.descriptors(pid)) {
        Some(open) => open.listeners.iter().any(|listener| listener.port.is_some()),
        None => inquiry.role(pid) == Role::Main,
    }
}

/// Returns whether systemd listens on a port for an SSH server.
fn has_ssh_socket(inquiry: &Inquiry) -> bool {
    inquiry.active_units(Manager::System, UnitKind::Socket).into_iter().any(|unit| {
        logins::is_ssh_unit(unit)
            && inquiry.trigger(unit).is_some_and(|socket| !socket.ports.is_empty())
    })
}
