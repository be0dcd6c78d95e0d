//! The `logout-kills` rule: some later logout will end a daemon that was started in a login
//! session, or a unit of a user's manager.
//!
//! A session's *orphans* are the processes that have detached from its shell, as with nohup. Death
//! by the terminal's hang-up is left to `unitscope impact --logout`, since every shell has
//! background jobs now and then.

use crate::check::checked_unit::CheckedUnit;
use crate::host::known_programs::TMUX_PANE_SCOPES;
use crate::host::{LoginSession, Manager, UnitId};
use crate::impact::findings::logout_kills::{LogoutCause, finding};
use crate::impact::{long_lived, victims};
use crate::output::finding::Finding;
use crate::query::{Inquiry, logins};

/// Returns a finding if the unit is a login session or a user's unit, and a logout would end
/// processes in it that are meant to keep running.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if inquiry.host.members(unit).is_empty() {
        return None;
    }
    match unit.manager {
        Manager::System if unit.is_login_session() => check_session(inquiry, unit),
        Manager::System => None,
        Manager::User(uid) => check_user_unit(inquiry, unit, uid),
    }
}

/// Returns a finding if an open session that is no desktop has orphans, and KillUserProcesses=
/// or StopIdleSessionSec= applies to it.
fn check_session(inquiry: &Inquiry, scope: &UnitId) -> Option<Finding> {
    let roots = victims::worth_saving(inquiry, scope);
    if roots.is_empty() {
        return None;
    }
    let session = logins::session_of_scope(inquiry, scope)?;
    // A session loses its leader when it closes. A desktop's programs are meant to end with it.
    let is_open_login = session.leader.is_some() && session.is_login() && !session.is_desktop();
    if !is_open_login {
        return None;
    }
    let policy = inquiry.logout_policy()?;
    let cause = if policy.kills_processes_of(&session.user) {
        LogoutCause::KillUserProcesses
    } else {
        LogoutCause::IdleTimeout(policy.idle_timeout?)
    };
    Some(finding(inquiry, scope, &roots, cause, /* is_certain */ true))
}

/// Returns a finding if the user's unit is meant to keep running, unlike those that come with every
/// login, and the user's manager will stop after the last logout. Desktop users are left out.
fn check_user_unit(inquiry: &Inquiry, unit: &UnitId, uid: u32) -> Option<Finding> {
    // tmux puts each pane into a scope of its own, but the pane lives and dies with the tmux
    // server.
    if TMUX_PANE_SCOPES.contains(unit.name()) || !logins::is_user_daemon(inquiry, unit) {
        return None;
    }
    let mut sessions =
        inquiry.logins()?.sessions.iter().filter(|session| session.uid == uid).peekable();
    // `user_stop_delay` is `None` for UserStopDelaySec=infinity, which keeps the manager running.
    let manager_stops = sessions.peek().is_some()
        && !sessions.any(LoginSession::is_desktop)
        && !logins::is_lingering(inquiry, uid)
        && inquiry.logout_policy()?.user_stop_delay.is_some();
    let roots = long_lived::roots_in_unit(inquiry, unit);
    if !manager_stops || roots.is_empty() {
        return None;
    }
    Some(finding(
        inquiry,
        unit,
        &roots,
        LogoutCause::UserManagerStops(uid),
        /* is_certain */ true,
    ))
}
