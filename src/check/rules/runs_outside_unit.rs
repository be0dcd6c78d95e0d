//! The `runs-outside-unit` rule: a service's daemon runs, but in another unit, where systemd
//! neither supervises nor stops it.

use std::ops::RangeInclusive;

use crate::check::checked_unit::CheckedUnit;
use crate::check::evidence::held_ports;
use crate::host::known_programs::SWITCH_USER_PAM_SERVICES;
use crate::host::{ActiveState, LoginSession, Pid};
use crate::impact::findings::runs_outside_unit::{self, RUNS_OUTSIDE_UNIT};
use crate::output::finding::Finding;
use crate::query::Inquiry;

/// Returns a finding if the service is stopped, and its command runs in another unit.
pub(super) fn check_stopped_unit(checked: &CheckedUnit) -> Option<Finding> {
    let finding = runs_outside_unit::check(checked.inquiry, checked.unit)?;
    let ports = held_ports(checked.inquiry, &finding.pids);
    Some(finding.evidence(ports))
}

/// Returns a finding if a daemon's service is active and empty, and its start opened a login
/// session. su and runuser do that, and the session's scope takes their child out of the unit.
pub(super) fn check_active_unit(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if inquiry.state(unit)?.active != ActiveState::Active
        || !inquiry.host.members(unit).is_empty()
        || !inquiry.stop_settings(unit)?.is_daemon()
    {
        return None;
    }
    let starting = inquiry.run(unit)?.started_at..=inquiry.history(unit)?.became_active_at;
    let session = inquiry
        .logins()?
        .sessions
        .iter()
        .find(|session| is_daemons_session(inquiry, session, &starting))?;

    let tree = inquiry.tree(&session.scope);
    let roots: Vec<Pid> =
        tree.members.iter().filter(|member| member.depth == 0).map(|member| member.pid).collect();
    let message = format!(
        "{unit} is active and empty, and its daemon seems to be {} in {}.",
        inquiry.labels(&roots),
        session.scope
    );
    let opener = session.pam_service.as_ref()?;
    let finding = Finding::new(RUNS_OUTSIDE_UNIT, unit, message)
        .pids(roots)
        .evidence([
            format!("That is inferred: {opener} opened the session while the unit was starting."),
            "A stop does not signal it, so a restart may start a second one.".to_owned(),
        ])
        .advice(format!(
            "Set User={} in the unit instead of using su, or use setpriv. Then end that process, \
             and restart.",
            session.user
        ));
    Some(finding)
}

/// Returns whether su or the like opened the session during the `starting` period, and the session
/// has a process without a terminal.
fn is_daemons_session(
    inquiry: &Inquiry,
    session: &LoginSession,
    starting: &RangeInclusive<u64>,
) -> bool {
    let host = inquiry.host;
    session
        .pam_service
        .as_ref()
        .is_some_and(|service| SWITCH_USER_PAM_SERVICES.contains(service.bytes()))
        && inquiry.run(&session.scope).is_some_and(|run| starting.contains(&run.started_at))
        && host
            .members(&session.scope)
            .iter()
            .any(|pid| host.stat(*pid).is_some_and(|stat| stat.terminal == 0))
}
