//! The `exit-kills-orphans` rule: a service is going to end by itself, and systemd will then kill a
//! child that the service started in the background.
//!
//! Such a child is usually an *orphan*: it no longer descends from the main process, but is still
//! in the service's cgroup. The fix is `unitscope move`, which puts it into a scope of its own.

use crate::check::checked_unit::CheckedUnit;
use crate::host::{ActiveState, KillMode, Pid, Signal};
use crate::impact::stale::serves_one_connection;
use crate::impact::victims;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::unitscope;
use crate::query::detachment::{self, Detachment};
use crate::query::roles::Role;
use crate::query::{Inquiry, units};

pub const EXIT_KILLS_ORPHANS: Code = Code {
    rank: 220,
    name: "exit-kills-orphans",
    label: Some("exit kills"),
    severity: Severity::Warning,
    documentation: "A oneshot service, or a service that handles one connection, has started a \
        child in the background. systemd will kill that child as soon as the service ends. Save \
        the child with `unitscope move`, and start it with `systemd-run` next time.",
};

/// Returns a finding if a running oneshot, or the service of one connection, has a child that was
/// meant to outlive it.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let state = inquiry.state(unit)?;
    // The service must still be running, with a process besides its main one, and with a KillMode
    // that ends them all.
    if state.has_stopped()
        || state.active == ActiveState::Deactivating
        || inquiry.host.members(unit).len() < 2
        || !units::loaded_kill_mode(inquiry, unit).is_some_and(KillMode::kills_whole_cgroup)
    {
        return None;
    }
    let settings = inquiry.stop_settings(unit)?;
    // With RemainAfterExit=yes or ExitType=cgroup, the main process's exit does not stop the
    // service.
    if settings.remain_after_exit || settings.exits_with_cgroup {
        return None;
    }
    let what_ends = if !settings.is_daemon() && state.active == ActiveState::Activating {
        "this run"
    } else if serves_one_connection(inquiry, unit) {
        "this connection"
    } else {
        return None;
    };

    let tree = inquiry.tree(unit);
    let mut children = victims::worth_saving(inquiry, unit);
    for member in &tree.members {
        if member.role == Role::Worker && is_background_nohup(inquiry, member.pid) {
            children.push(member.pid);
        }
    }
    if children.is_empty() {
        return None;
    }

    let message = format!(
        "The end of {what_ends} of {unit} will end {}, which it started in the background.",
        inquiry.labels(&children)
    );
    let finding = Finding::new(EXIT_KILLS_ORPHANS, unit, message)
        .details([
            "Nobody has to stop the unit: systemd empties its cgroup when its main process exits.",
        ])
        .fix_command(unitscope(inquiry.host, "move", &children))
        .pids(children)
        .advice("For good, start the child with `systemd-run --unit=NAME COMMAND`.");
    Some(finding)
}

/// Returns whether the process was started as `nohup COMMAND &`. For a child that still has its
/// parent, nothing else shows that it is meant to keep running.
///
/// The parent must not be under nohup too, or the process has merely inherited that. The `&` shows
/// in an ignored SIGINT, which a script's shell sets for its background commands.
fn is_background_nohup(inquiry: &Inquiry, pid: Pid) -> bool {
    is_under_nohup(inquiry, pid)
        && inquiry.host.stat(pid).is_some_and(|stat| {
            !is_under_nohup(inquiry, stat.ppid) && stat.masks.ignored.has(Signal::INT)
        })
}

fn is_under_nohup(inquiry: &Inquiry, pid: Pid) -> bool {
    let (detachment, _) = detachment::how_started(inquiry, pid);
    detachment == Detachment::Nohup
}
