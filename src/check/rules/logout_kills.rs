//! `logout-kills`: some later logout will end a session's orphans, or a unit of a user's manager.
//!
//! The terminal's hang-up is left to the forecast of a logout, since every shell has background
//! jobs now and then.

use crate::check::checked_unit::CheckedUnit;
use crate::host::known_programs::TMUX_PANE_SCOPES;
use crate::host::{LoginSession, Manager, UnitId};
use crate::impact::findings::logout_kills::{LogoutCause, finding};
use crate::impact::{long_lived, victims};
use crate::output::finding::Finding;
use crate::query::{Inquiry, logins};

/// Returns a finding if the unit is a login session or a user's unit, and a logout would end
/// lasting processes in it.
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

/// Returns a finding if an open session that is no desktop has orphans, and logind kills what is
/// left of that user's sessions.
fn check_session(inquiry: &Inquiry, scope: &UnitId) -> Option<Finding> {
    let roots = victims::worth_saving(inquiry, scope);
    if roots.is_empty() {
        return None;
    }
    let session = logins::session_of_scope(inquiry, scope)?;
    let is_open_login = session.leader.is_some() && session.is_login() && !session.is_desktop();
    if !is_open_login || !inquiry.logout_policy()?.kills_processes_of(&session.user) {
        return None;
    }
    Some(finding(inquiry, scope, &roots, LogoutCause::KillUserProcesses, "ends"))
}

/// Returns a finding if the unit was started to last, and only sessions that are no desktops keep
/// the user's manager running.
fn check_user_unit(inquiry: &Inquiry, unit: &UnitId, uid: u32) -> Option<Finding> {
    // tmux puts each window into such a scope, and the window's fate is that of the tmux server.
    if TMUX_PANE_SCOPES.contains(unit.name()) || !logins::is_user_daemon(inquiry, unit) {
        return None;
    }
    let mut sessions =
        inquiry.logins()?.sessions.iter().filter(|session| session.uid == uid).peekable();
    let manager_stops = sessions.peek().is_some()
        && !sessions.any(LoginSession::is_desktop)
        && !logins::is_lingering(inquiry, uid)
        && inquiry.logout_policy()?.user_stop_delay.is_some();
    let roots = long_lived::roots_in_unit(inquiry, unit);
    if !manager_stops || roots.is_empty() {
        return None;
    }
    Some(finding(inquiry, unit, &roots, LogoutCause::UserManagerStops(uid), "ends"))
}
