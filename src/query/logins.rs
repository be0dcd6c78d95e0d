//! Recognises the parts of a login: its session, connection and shell, and its user's own units.

use super::inquiry::Inquiry;
use crate::host::known_programs::{
    DESKTOP_UNITS, LOGIN_WRAPPERS, Names, SHELLS, SHELLS_THAT_SPARE_JOBS, SSH_SERVERS,
};
use crate::host::{LoginSession, Manager, Pid, Signal, UnitId, UnitKind};

fn has_name_in(inquiry: &Inquiry, pid: Pid, names: Names) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| names.contains(stat.name.bytes()))
}

/// Returns whether the process is a shell with job control, which shows in its ignoring SIGTTOU.
// RENAME is_interactive_shell
pub fn is_an_interactive_shell(inquiry: &Inquiry, pid: Pid) -> bool {
    has_name_in(inquiry, pid, SHELLS)
        && inquiry.host.stat(pid).is_some_and(|stat| stat.masks.ignored.has(Signal::TTOU))
}

/// Returns whether the process is an interactive shell that passes a SIGHUP on to its jobs.
// RENAME forwards_sighup_to_jobs
pub fn hangs_up_its_jobs(inquiry: &Inquiry, pid: Pid) -> bool {
    is_an_interactive_shell(inquiry, pid) && !has_name_in(inquiry, pid, SHELLS_THAT_SPARE_JOBS)
}

/// Returns whether the process is a program such as `su` or `sudo`, which waits for one child and
/// then exits.
// RENAME is_login_wrapper
pub fn is_a_login_wrapper(inquiry: &Inquiry, pid: Pid) -> bool {
    has_name_in(inquiry, pid, LOGIN_WRAPPERS)
}

/// Returns whether the process belongs to an SSH server. Only the name is compared, so the
/// listening daemon counts as well as the process for a connection.
// RENAME is_ssh_server
pub fn is_a_connection(inquiry: &Inquiry, pid: Pid) -> bool {
    has_name_in(inquiry, pid, SSH_SERVERS)
}

/// Returns whether the process is in the scope of a logind session.
// RENAME is_in_login_session
pub fn is_in_a_login(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.process(pid).is_some_and(|process| process.unit.is_login_session())
}

/// Returns whether the process is a login's connection, wrapper or interactive shell. The worst
/// that such a process does to its descendants is to send them SIGHUP.
// RENAME is_login_infrastructure
pub fn is_part_of_a_login(inquiry: &Inquiry, pid: Pid) -> bool {
    is_in_a_login(inquiry, pid)
        && (is_a_connection(inquiry, pid)
            || is_a_login_wrapper(inquiry, pid)
            || is_an_interactive_shell(inquiry, pid))
}

/// Returns whether the user has lingering enabled, so that their manager runs without a login.
// RENAME is_lingering
pub fn lingers(inquiry: &Inquiry, uid: u32) -> bool {
    let Some(logins) = inquiry.logins() else {
        return false;
    };
    // Lingering is stored by name. For a user who is not in /etc/passwd, a session gives the name.
    logins.lingering.iter().any(|name| {
        inquiry.host.machine.uid_of(name.keyword()) == Some(uid)
            || logins.sessions.iter().any(|session| session.uid == uid && session.user == *name)
    })
}

/// Returns the logind session that has this scope.
// RENAME session_of_scope
pub fn session_of<'h>(inquiry: &Inquiry<'h>, scope: &UnitId) -> Option<&'h LoginSession> {
    inquiry.logins()?.sessions.iter().find(|session| session.scope == *scope)
}

/// Returns whether a user's unit has processes and was started to last, unlike the units that come
/// with every login or desktop.
// RENAME is_user_daemon
pub fn is_a_users_daemon(inquiry: &Inquiry, unit: &UnitId) -> bool {
    if unit.manager == Manager::System
        || inquiry.host.members(unit).is_empty()
        || DESKTOP_UNITS.contains(unit.name())
    {
        return false;
    }
    // A package's unit counts only if a user could have enabled it, and no socket or timer starts
    // it.
    unit.kind() == UnitKind::Scope
        || inquiry.files(unit).is_some_and(|files| {
            !files.is_packaged() || (files.is_installable() && inquiry.triggers_of(unit).is_empty())
        })
}
