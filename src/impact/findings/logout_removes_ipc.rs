//! The `logout-removes-ipc` finding: logind deletes a daemon's shared memory and semaphores when
//! the daemon's user logs out.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::forecast::affected::AffectedUnits;
use crate::host::{FIRST_REGULAR_UID, Manager, Pid, UnitId, UnitKind};
use crate::impact::logout;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::enable_linger;
use crate::query::{Inquiry, rescues};
use crate::text::words;

/// The finding for a daemon that loses its IPC objects at a logout.
pub const LOGOUT_REMOVES_IPC: Code = Code {
    rank: 250,
    name: "logout-removes-ipc",
    label: Some("logout kills"),
    severity: Severity::Warning,
    documentation: "A service runs as an ordinary user who owns shared memory or semaphores, and \
        who does not have lingering enabled. Because of RemoveIPC, logind deletes those objects \
        whenever that user's last session ends. Enable lingering, or give the service a system \
        user. `check` reports this too.",
};

/// The UIDs from systemd's dynamic users to `nobody`, with which no person logs in.
const RESERVED_UIDS: RangeInclusive<u32> = 61_184..=65_535;

/// Returns a finding for each daemon whose user loses their last session in a simulated logout.
pub fn check(inquiry: &Inquiry, affected: &AffectedUnits) -> Vec<Finding> {
    if affected.logged_out_users.is_empty() {
        return Vec::new();
    }
    inquiry
        .host
        .sorted_units()
        .into_iter()
        .filter_map(|unit| {
            check_unit(inquiry, &unit.id, |uid| affected.logged_out_users.contains(&uid))
        })
        .collect()
}

/// Returns a finding if the unit has processes of an ordinary user who owns IPC objects. The unit
/// must be a system service, or a scope into which unitscope has moved a daemon.
///
/// `is_cleaned_up` says whether logind would clean up after the user with a given UID.
pub fn check_unit(
    inquiry: &Inquiry,
    unit: &UnitId,
    is_cleaned_up: impl Fn(u32) -> bool,
) -> Option<Finding> {
    let host = inquiry.host;
    let is_daemon = unit.manager == Manager::System
        && unit.user_manager().is_none()
        && (unit.kind() == UnitKind::Service || rescues::is_rescue_scope(inquiry, unit));
    if !is_daemon {
        return None;
    }

    let members =
        host.members(unit).iter().copied().filter(|pid| Some(*pid) != host.machine.own_pid);
    let ordinary_uids: BTreeSet<u32> = members
        .clone()
        .filter_map(|pid| Some(host.stat(pid)?.uid))
        .filter(|uid| *uid >= FIRST_REGULAR_UID && !RESERVED_UIDS.contains(uid))
        .collect();
    let (uid, ipc_object) = ordinary_uids
        .into_iter()
        .filter_map(|uid| Some((uid, inquiry.ipc_owners()?.get(&uid)?)))
        .find(|(uid, _)| is_cleaned_up(*uid))?;

    // Where logind does not run, nobody logs in.
    if !logout::is_logind_running(inquiry) {
        return None;
    }
    let policy = inquiry.logout_policy()?;
    // With UserStopDelaySec=infinity the user's manager never stops, so logind never cleans up.
    if !policy.remove_ipc || policy.user_stop_delay.is_none() {
        return None;
    }

    let user = host.machine.user_name(uid);
    let pids: Vec<Pid> =
        members.filter(|pid| host.stat(*pid).is_some_and(|stat| stat.uid == uid)).collect();
    let message = format!(
        "{} of {unit} {} as {user}, whose shared memory and semaphores logind removes after each \
         last logout (RemoveIPC).",
        inquiry.labels(&pids),
        words::singular_or_plural(&pids, "runs", "run")
    );
    let finding = Finding::new(LOGOUT_REMOVES_IPC, unit, message)
        .pids(pids)
        .evidence([
            format!("{user} owns {ipc_object}."),
            "The end of a cron job or of `su -` counts as a logout too.".to_owned(),
        ])
        .fix_command(enable_linger(host, uid))
        .advice("Or set RemoveIPC=no in logind.conf, or give the service a system user.");
    Some(finding)
}
