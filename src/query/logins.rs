//! Recognises the parts of a login: its session, connection and shell. It also tells the daemons
//! that a user runs under `systemd --user` from the units that every login brings.

use super::inquiry::Inquiry;
use crate::host::known_programs::{
    DESKTOP_UNITS, LOGIN_WRAPPERS, Names, SHELLS, SHELLS_THAT_SPARE_JOBS, SSH_SERVERS,
};
use crate::host::{LoginSession, Manager, Pid, Signal, UnitId, UnitKind};

fn has_name_in(inquiry: &Inquiry, pid: Pid, names: Names) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| names.contains(stat.name.bytes()))
}

/// Returns whether the process is a shell with job control, which shows in its ignoring SIGTTOU.
pub fn is_interactive_shell(inquiry: &Inquiry, pid: Pid) -> bool {
    has_name_in(inquiry, pid, SHELLS)
        && inquiry.host.stat(pid).is_some_and(|stat| stat.masks.ignored.has(Signal::TTOU))
}

/// Returns whether the process is an interactive shell that passes a SIGHUP on to its shell jobs.
pub fn forwards_sighup_to_jobs(inquiry: &Inquiry, pid: Pid) -> bool {
    is_interactive_shell(inquiry, pid) && !has_name_in(inquiry, pid, SHELLS_THAT_SPARE_JOBS)
}

/// Returns whether the process is a program such as `su` or `sudo`, which waits for one child and
/// then exits.
pub fn is_login_wrapper(inquiry: &Inquiry, pid: Pid) -> bool {
    has_name_in(inquiry, pid, LOGIN_WRAPPERS)
}

/// Returns whether the process belongs to an SSH server. Only the name is compared, so the
/// listening daemon counts as well as the process for a connection.
pub fn is_ssh_server(inquiry: &Inquiry, pid: Pid) -> bool {
    has_name_in(inquiry, pid, SSH_SERVERS)
}

/// Returns whether the process is in the scope of a logind session.
pub fn is_in_login_session(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.process(pid).is_some_and(|process| process.unit.is_login_session())
}

/// Returns whether the process is a login's connection, wrapper or interactive shell. The worst
/// that such a process does to its descendants is to send them SIGHUP.
pub fn is_login_infrastructure(inquiry: &Inquiry, pid: Pid) -> bool {
    is_in_login_session(inquiry, pid)
        && (is_ssh_server(inquiry, pid)
            || is_login_wrapper(inquiry, pid)
            || is_interactive_shell(inquiry, pid))
}

/// Returns whether the user has lingering enabled, so that their manager runs without a login.
pub fn is_lingering(inquiry: &Inquiry, uid: u32) -> bool {
    let Some(logins) = inquiry.logins() else {
        return false;
    };
    // Lingering is stored by name. If no name service answers, a session gives the name.
    logins.lingering.iter().any(|name| {
        inquiry.host.machine.uid_of(name.as_str()) == Some(uid)
            || logins.sessions.iter().any(|session| session.uid == uid && session.user == *name)
    })
}

/// Returns the logind session that has this scope.
pub fn session_of_scope<'h>(inquiry: &Inquiry<'h>, scope: &UnitId) -> Option<&'h LoginSession> {
    inquiry.logins()?.sessions.iter().find(|session| session.scope == *scope)
}

/// Returns whether a unit of a user's manager has processes and is meant to keep running, unlike
/// the units that come with every login or desktop.
pub fn is_user_daemon(inquiry: &Inquiry, unit: &UnitId) -> bool {
    if unit.manager == Manager::System
        || inquiry.host.members(unit).is_empty()
        || DESKTOP_UNITS.contains(unit.name())
    {
        return false;
    }
    // A scope counts, and so does a unit whose file is not from a package. A package's unit counts
    // only if a user could have enabled it, and no socket, timer or path unit starts it.
    unit.kind() == UnitKind::Scope
        || inquiry.files(unit).is_some_and(|files| {
            !files.is_packaged() || (files.is_installable() && inquiry.triggers_of(unit).is_empty())
        })
}

/// Returns whether the unit is the service or the socket of an SSH server, going by its name.
pub fn is_ssh_unit(unit: &UnitId) -> bool {
    // A service such as ssh-tunnel is a client.
    let prefix = if unit.kind() == UnitKind::Socket { "ssh" } else { "sshd" };
    unit.stem() == "ssh" || unit.name().starts_with(prefix) || unit.name().starts_with("dropbear")
}
