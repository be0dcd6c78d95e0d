//! Finds the running package managers. Ending one in mid-upgrade can leave packages half installed.

use super::inquiry::Inquiry;
use crate::host::Pid;
use crate::host::known_programs::{PACKAGE_MANAGERS, UNATTENDED_UPGRADE};
use crate::host::program::is_interpreter_binary;
use crate::text::contains;

/// Returns every process on the host that is a package manager, sorted.
pub fn running_package_managers(inquiry: &Inquiry) -> Vec<Pid> {
    // A process whose stat could not be read might have any name. That makes the answer incomplete,
    // unless the user merely lacks the right to read the process.
    inquiry.ignoring_permission_gaps(|| inquiry.require_every_stat());
    let mut pids = inquiry.host.pids_named(|name| {
        PACKAGE_MANAGERS.contains(name.bytes()) || is_interpreter_binary(name.bytes())
    });
    pids.retain(|pid| is_package_manager(inquiry, *pid));
    pids
}

/// Returns whether the process is a package manager, under its own name or as an interpreter's
/// script.
pub fn is_package_manager(inquiry: &Inquiry, pid: Pid) -> bool {
    let Some(stat) = inquiry.stat(pid) else {
        return false;
    };
    if is_package_manager_name(inquiry, pid, stat.name.as_str()) {
        return true;
    }
    // Once the command line has been read, `program` names the script and not its interpreter.
    is_interpreter_binary(stat.name.bytes())
        && inquiry.ignoring_permission_gaps(|| inquiry.command(pid)).is_some()
        && is_package_manager_name(inquiry, pid, inquiry.host.program(pid).as_str())
}

fn is_package_manager_name(inquiry: &Inquiry, pid: Pid, name: &str) -> bool {
    if name == UNATTENDED_UPGRADE {
        // unattended-upgrade-shutdown has the same `comm`, but only waits while the host is up.
        inquiry.command(pid).is_some_and(|command| !contains(command.raw.bytes(), b"-shutdown"))
    } else {
        PACKAGE_MANAGERS.contains(name)
    }
}
