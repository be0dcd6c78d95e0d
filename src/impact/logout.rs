//! Works out which login sessions `unitscope impact --logout` means. It also has the questions
//! about logins that the simulations of a logout and a reboot share, such as which processes are
//! background shell jobs.

use rustc_hash::FxHashSet;

use crate::host::{LoginSession, Logins, Manager, Pid, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal, detachment, logins};
use crate::text::{escape_unprintable, words};

/// Returns whether `systemd-logind.service` is running.
pub fn is_logind_running(inquiry: &Inquiry) -> bool {
    let logind = UnitId::new(Manager::System, "systemd-logind.service");
    logind.is_some_and(|logind| inquiry.host.unit(&logind).is_some() && inquiry.is_running(&logind))
}

/// Returns whether the process `pid` leads a shell job that an interactive shell runs in the
/// background.
///
/// No descendant may be in the foreground either. A `su` that waits for another shell is out of the
/// foreground itself, but is no background job.
pub fn is_background_job(inquiry: &Inquiry, pid: Pid) -> bool {
    let Some(stat) = inquiry.host.stat(pid) else {
        return false;
    };
    stat.process_group == pid
        && logins::is_interactive_shell(inquiry, stat.ppid)
        && !inquiry.subtree(pid, |_| true).into_iter().any(|pid| is_in_foreground(inquiry, pid))
}

fn is_in_foreground(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry
        .host
        .stat(pid)
        .is_some_and(|stat| stat.terminal != 0 && stat.process_group == stat.foreground_group)
}

/// Returns the running unitscope process, its ancestors below the service manager, and the rest of
/// its pipeline. The set is empty for a host that was loaded from a snapshot file.
pub fn own_command_pids(inquiry: &Inquiry) -> FxHashSet<Pid> {
    let Some(own_pid) = inquiry.host.machine.own_pid else {
        return FxHashSet::default();
    };
    let ancestors =
        inquiry.host.ancestors(own_pid).take_while(|pid| !inquiry.is_service_manager(*pid));
    ancestors
        .chain([own_pid])
        .flat_map(|root| inquiry.subtree(root, |pid| is_in_pipeline_with(inquiry, pid, own_pid)))
        .collect()
}

/// Returns whether the process `pid` is in the process group of `own_pid`, and was not started with
/// nohup. A shell without job control leaves its nohup commands in that group too.
fn is_in_pipeline_with(inquiry: &Inquiry, pid: Pid, own_pid: Pid) -> bool {
    let group = |pid| inquiry.host.stat(pid).map(|stat| stat.process_group);
    group(pid) == group(own_pid) && !detachment::was_started_by_nohup(inquiry, pid)
}

/// Returns the scopes of the sessions that `--logout` means, or the error to show if there are
/// none. `typed` names one session, or a user for all of that user's logins. `None` means the login
/// from which unitscope was started.
pub fn resolve_sessions(inquiry: &Inquiry, typed: Option<&str>) -> Result<Vec<UnitId>, Refusal> {
    let Some(logins) = inquiry.logins() else {
        return Err(Refusal::new(
            ErrorCode::Unreadable,
            "logind's sessions could not be read, or were not recorded",
        ));
    };
    let scopes = match typed {
        Some(typed) => scopes_named(logins, typed),
        None => own_scopes(inquiry, logins),
    };
    if scopes.is_empty() { Err(unknown_session(logins, typed)) } else { Ok(scopes) }
}

/// Returns the sessions in which a person is still logged in.
fn open_logins(logins: &Logins) -> impl Iterator<Item = &LoginSession> {
    logins.sessions.iter().filter(|session| session.leader.is_some() && session.is_login())
}

fn scopes_of_user(logins: &Logins, uid: u32) -> Vec<UnitId> {
    let sessions = open_logins(logins).filter(|session| session.uid == uid);
    sessions.map(|session| session.scope.clone()).collect()
}

/// Tries `typed` as a session's ID or scope, then as a user's name, and then as a UID.
fn scopes_named(logins: &Logins, typed: &str) -> Vec<UnitId> {
    let id = typed.trim_start_matches("session-").trim_end_matches(".scope");
    let mut scopes = logins.sessions.iter().map(|session| &session.scope);
    if let Some(scope) = scopes.find(|scope| scope.stem().strip_prefix("session-") == Some(id)) {
        return vec![scope.clone()];
    }
    let session = open_logins(logins).find(|session| session.user.as_str() == typed);
    let uid = session.map(|session| session.uid).or_else(|| typed.parse().ok());
    uid.map(|uid| scopes_of_user(logins, uid)).unwrap_or_default()
}

/// Returns the session that unitscope, or its nearest ancestor, runs in. A process under a user's
/// manager belongs to no single session, and so stands for all of that user's logins.
fn own_scopes(inquiry: &Inquiry, logins: &Logins) -> Vec<UnitId> {
    let Some(own_pid) = inquiry.host.machine.own_pid.or_else(|| snapshot_taker(inquiry)) else {
        return Vec::new();
    };
    let lineage = std::iter::once(own_pid).chain(inquiry.host.ancestors(own_pid));
    for process in lineage.filter_map(|pid| inquiry.host.process(pid)) {
        if let Some(uid) = process.unit.manager.uid() {
            return scopes_of_user(logins, uid);
        }
        if let Some(session) = logins::session_of_scope(inquiry, &process.unit) {
            return vec![session.scope.clone()];
        }
    }
    Vec::new()
}

/// Returns the `unitscope snapshot` that has recorded a saved host. Its login stands in for the
/// operator's own.
fn snapshot_taker(inquiry: &Inquiry) -> Option<Pid> {
    let mut pids = inquiry.host.pids_named(|name| name.bytes() == b"unitscope").into_iter();
    pids.rfind(|pid| {
        inquiry.command(*pid).is_some_and(|command| command.args().any(|word| word == b"snapshot"))
    })
}

/// Builds the error for a name that matches no session, with a list of who is logged in.
fn unknown_session(logins: &Logins, typed: Option<&str>) -> Refusal {
    let problem = match typed {
        Some(typed) => format!(
            "'{}' is neither a session nor a user who is logged in",
            escape_unprintable(typed.as_bytes())
        ),
        None => "this command runs in no login session; name a user or a session".to_owned(),
    };
    let logged_in: Vec<String> = open_logins(logins)
        .map(|session| format!("{} ({})", session.user, session.scope.stem()))
        .collect();
    let hint = if logged_in.is_empty() {
        "Nobody is logged in".into()
    } else {
        format!("Logged in: {}", words::list(&logged_in))
    };
    Refusal::new(ErrorCode::UnknownSession, format!("{problem}. {hint}"))
}
