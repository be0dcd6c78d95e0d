//! Compares the rights of a running process with those of a new unit that would run its command.
//!
//! Starting a program again must not give it more rights than it has. Some restrictions can be
//! written into the new unit, and the rest are reported as lost. An [`ExecContext`] holds the IDs
//! and restrictions that `/proc` shows for the process.
//!
//! A *rescued* process is one that unitscope has moved into a new scope, out of its *origin* unit.

use rustix::thread::CapabilitySet;

use super::inquiry::Inquiry;
use super::{logins, protection, rescues};
use crate::host::{ExecContext, Pid, UnitId, UnitKind};
use crate::text::Text;

/// The sandbox settings of the old unit that [`restrictions_to_keep`] writes into the new unit.
const REPEATED_SETTINGS: [&str; 2] = ["NoNewPrivileges=", "PrivateTmp="];

/// Returns whether the process has a `/tmp` of its own, and otherwise the host's mounts.
pub fn has_private_tmp(exec_context: &ExecContext) -> bool {
    exec_context
        .confinement
        .iter()
        .any(|restriction| restriction.as_str() == ExecContext::PRIVATE_TMP)
}

/// Returns the `Key=value` lines that give a new unit, run as `uid`, the restrictions and
/// capabilities that the process has.
pub fn restrictions_to_keep(exec_context: &ExecContext, uid: u32) -> Vec<String> {
    let mut settings = Vec::new();
    // The capabilities are repeated only for the same user. A daemon that gave them up along with
    // root may need them for a start as root.
    if uid == exec_context.uid {
        if let Some(bounding_set) = exec_context.bounding_set {
            settings.push(format!("CapabilityBoundingSet={}", capability_names(bounding_set)));
        }
        if exec_context.ambient_set != 0 {
            settings.push(format!(
                "AmbientCapabilities={}",
                capability_names(exec_context.ambient_set)
            ));
        }
    }
    if exec_context.no_new_privileges {
        settings.push("NoNewPrivileges=yes".into());
    }
    if has_private_tmp(exec_context) {
        settings.push("PrivateTmp=yes".into());
    }
    settings
}

/// Formats a capability set in the syntax of a unit file, such as `CAP_CHOWN CAP_KILL`.
fn capability_names(bits: u64) -> String {
    let names = CapabilitySet::from_bits_retain(bits).iter_names();
    names.map(|(name, _)| format!("CAP_{name}")).collect::<Vec<_>>().join(" ")
}

/// Returns the units that the process may have been started in: the origins of its scope if
/// unitscope has rescued it, and otherwise the unit that it is in.
pub fn original_units<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Vec<&'h UnitId> {
    match rescues::undo_record_for_process(inquiry, pid) {
        Some(rescue) => rescue.origins.iter().map(|origin| &origin.unit).collect(),
        None => inquiry.host.process(pid).map(|process| &process.unit).into_iter().collect(),
    }
}

/// Returns whether the unit's commands run as root, or for a login session, whether the session is
/// root's. Any other system unit that is not a service counts as root's. `None` means that the
/// answer could not be read.
pub fn runs_as_root(inquiry: &Inquiry, unit: &UnitId) -> Option<bool> {
    if let Some(uid) = unit.manager.uid() {
        return Some(uid == 0);
    }
    if unit.is_login_session() {
        return Some(logins::session_of_scope(inquiry, unit)?.uid == 0);
    }
    if unit.kind() != UnitKind::Service {
        return Some(true);
    }
    let accounts = &inquiry.start_settings(unit)?.accounts;
    // A service without User= runs as root, and `all` is then true.
    let mut users = accounts.iter().filter(|account| account.key.as_str() == "User");
    Some(users.all(|user| matches!(user.name.as_str(), "root" | "0")))
}

/// Returns the restrictions on the process that a new unit, run as `uid`, would not have. Each is a
/// `Key=value` line of an old unit, or a description in words.
pub fn lost_restrictions(
    inquiry: &Inquiry,
    pid: Pid,
    exec_context: &ExecContext,
    uid: u32,
) -> Vec<String> {
    // These are the process's unit, and the slices and user's manager around that unit.
    let enclosing_units = match inquiry.host.process(pid) {
        Some(process) => protection::enclosing_units(inquiry, &process.unit),
        None => Vec::new(),
    };
    let rescue = rescues::undo_record_for_process(inquiry, pid);

    let mut lost: Vec<&Text> = Vec::new();
    for limits in enclosing_units.iter().filter_map(|unit| inquiry.limits(unit)) {
        lost.extend(limits.sandbox.iter().chain(&limits.filters));
    }
    // A rescue has already taken the origin's cgroup filters away, but its sandbox stays with the
    // process. An origin that can no longer be read is skipped.
    for origin in rescue.into_iter().flat_map(|rescue| &rescue.origins) {
        if let Some(limits) = inquiry.ignoring_gaps(|| inquiry.limits(&origin.unit)) {
            lost.extend(&limits.sandbox);
        }
    }
    lost.retain(|line| !REPEATED_SETTINGS.iter().any(|key| line.as_str().starts_with(key)));

    let confinement = exec_context.confinement.iter();
    lost.extend(confinement.filter(|restriction| !is_kept(restriction, exec_context, uid)));
    lost.into_iter().map(Text::to_string).collect()
}

/// Returns whether an entry of the process's `confinement` is no loss, because the new unit repeats
/// it. Ambient capabilities are never a loss, since they restrict nothing.
fn is_kept(restriction: &Text, exec_context: &ExecContext, uid: u32) -> bool {
    match restriction.as_str() {
        ExecContext::NO_NEW_PRIVILEGES => exec_context.no_new_privileges,
        ExecContext::REDUCED_CAPABILITIES => {
            exec_context.bounding_set.is_some() && uid == exec_context.uid
        }
        ExecContext::AMBIENT_CAPABILITIES | ExecContext::PRIVATE_TMP => true,
        _ => false,
    }
}
