//! The `package-lock-held` rule: a package manager has lost whoever started it, and still holds its
//! lock. It is either in a login session that has closed, or a *leftover*: a process that remains
//! in a service's cgroup from an earlier run.

use crate::check::checked_unit::CheckedUnit;
use crate::host::known_programs::PACKAGE_LOCKS;
use crate::host::{Pid, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::query::roles::Role;
use crate::query::{Inquiry, program_behaviour};
use crate::text::{Text, words};

pub const PACKAGE_LOCK_HELD: Code = Code {
    rank: 270,
    name: "package-lock-held",
    label: Some("holds a lock"),
    severity: Severity::Warning,
    documentation: "A process holds a lock of dpkg, apt, rpm, dnf or zypper, but the login session \
        or the service's run that started it has ended. No package can be installed meanwhile. \
        Wait, or end the process and repeat the upgrade, but never remove the lock file. A process \
        under tmux or the like is not reported, since somebody can come back to it.",
};

/// Returns a finding if a leftover in the unit, or any process of a closed session, holds a package
/// lock.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let members = inquiry.host.members(unit);
    if members.is_empty() {
        return None;
    }
    let (candidates, why_abandoned) = if is_closed_session(inquiry, unit) {
        (members.to_vec(), "its session has ended")
    } else {
        let tree = inquiry.tree(unit);
        let leftovers = tree.members.iter().filter(|member| member.role == Role::Leftover);
        (leftovers.map(|member| member.pid).collect(), "the run that started it has ended")
    };
    let (holders, locks): (Vec<Pid>, Vec<&Text>) = candidates
        .into_iter()
        .filter_map(|pid| Some((pid, unattended_lock(inquiry, pid)?)))
        .unzip();
    let lock = locks.first()?;

    let message = format!(
        "{} in {unit} {} {lock}, and {why_abandoned}. No package can be installed meanwhile.",
        inquiry.labels(&holders),
        words::singular_or_plural(&holders, "holds", "hold")
    );
    let finding = Finding::new(PACKAGE_LOCK_HELD, unit, message).pids(holders).advice(
        "If it is still working, wait. If it waits for an answer that nobody can give, end it and \
         run `dpkg --configure -a`, or the upgrade again. Never remove the lock file.",
    );
    Some(finding)
}

/// Returns whether the unit is the scope of a login session whose leader has ended.
fn is_closed_session(inquiry: &Inquiry, unit: &UnitId) -> bool {
    unit.is_login_session()
        && inquiry.logins().is_some_and(|logins| {
            logins.sessions.iter().any(|session| session.scope == *unit && session.leader.is_none())
        })
}

/// Returns the path of a package lock that the process holds, unless somebody may be attending to
/// the process.
fn unattended_lock<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h Text> {
    // An ordinary user may not read other users' descriptors. That alone does not make the check
    // incomplete.
    let locks = inquiry.ignoring_permission_gaps(|| inquiry.locks_on(pid, |_| true));
    let (_, path) = locks.into_iter().find(|(_, path)| PACKAGE_LOCKS.contains(path.bytes()))?;
    // Somebody can come back to an upgrade in tmux, and an SSH connection outlives sshd.
    let is_attended = inquiry
        .host
        .ancestors(pid)
        .any(|ancestor| program_behaviour::survives_by_design(inquiry, ancestor).is_some());
    if is_attended { None } else { Some(path) }
}
