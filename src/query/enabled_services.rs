//! Finds the enabled service that runs the same program as a daemon which was started by hand.
//!
//! Such a service is usually the one that came with the daemon's package. A second service for the
//! daemon would compete with it for the ports and the data at every boot.

use super::inquiry::Inquiry;
use super::roles::Role;
use super::start_commands::{
    daemon_command, has_same_arguments, is_named_like, is_start_script_of, runs_program,
};
use super::{orphan_rules, programs};
use crate::host::known_programs::GENERAL_TOOLS;
use crate::host::{Edge, Manager, Pid, State, UnitId, UnitKind};
use crate::text::file_name;

/// Returns an enabled service that would start the process's daemon at boot.
pub fn find<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h UnitId> {
    find_among(inquiry, pid, &loaded_services(inquiry))
}

/// Works like [`find`], but looks only at the services that are named like the program. That is
/// cheap enough for the advice in a finding, which is no worse for a fact that cannot be read.
pub fn find_by_name<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h UnitId> {
    let program = inquiry.program(pid);
    let named_alike = inquiry.cached(&inquiry.caches.services_named_like, &program, || {
        let mut services = loaded_services(inquiry);
        services.retain(|unit| is_named_like(unit, program.as_str()));
        services
    });
    inquiry.ignoring_gaps(|| find_among(inquiry, pid, &named_alike))
}

/// Returns whether the process's present unit launched it as a part of its own start, as an init
/// script does, and so would launch it again.
pub fn is_launched_by_its_unit(inquiry: &Inquiry, pid: Pid) -> bool {
    let Some(unit) = inquiry.host.process(pid).map(|process| &process.unit) else {
        return false;
    };
    match inquiry.role(pid) {
        Role::Helper => true,
        // A `Member` is in a unit without a main process.
        Role::Member => {
            unit.kind() == UnitKind::Service && orphan_rules::began_with_start(inquiry, unit, pid)
        }
        _ => false,
    }
}

/// Returns the loaded system services. systemd keeps each enabled unit loaded, because a target
/// wants it.
fn loaded_services<'h>(inquiry: &Inquiry<'h>) -> Vec<&'h UnitId> {
    let services = inquiry.host.units.values().filter(|unit| {
        unit.id.manager == Manager::System
            && unit.id.kind() == UnitKind::Service
            && unit.state.get().is_some_and(State::is_loaded)
    });
    services.map(|unit| &unit.id).collect()
}

fn find_among<'h>(inquiry: &Inquiry<'h>, pid: Pid, services: &[&'h UnitId]) -> Option<&'h UnitId> {
    // Every service is asked about before one is chosen, so that one round of reading serves all.
    let mut matches = services.to_vec();
    matches.retain(|unit| runs_program_of(inquiry, unit, pid));
    matches.sort_unstable();
    matches.into_iter().find(|unit| {
        // A snapshot does not say whether a running service is enabled.
        inquiry.ignoring_gaps(|| inquiry.enabled(unit)) == Some(&true)
            && is_pulled_in(inquiry, unit)
            && inquiry.stop_settings(unit).is_some_and(|it| it.is_daemon() || it.remain_after_exit)
            && !runs_another_instance(inquiry, unit, pid)
    })
}

/// Returns whether another unit starts this one. An alias alone makes a unit count as enabled too.
fn is_pulled_in(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let edges = [Edge::WantedBy, Edge::RequiredBy, Edge::UpheldBy];
    inquiry.dependencies(unit).is_some_and(|it| it.of_kinds(&edges).next().is_some())
}

/// Returns whether the service's ExecStart= starts the program that the process runs.
fn runs_program_of(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let Some(exec) = &daemon_command(inquiry, unit) else {
        return false;
    };
    // Only the arguments tell apart the uses of a tool such as `ssh` or `socat`.
    if GENERAL_TOOLS.contains(file_name(exec.path.bytes())) {
        return programs::runs_command(inquiry, pid, exec)
            && has_same_arguments(inquiry, pid, exec);
    }
    runs_program(inquiry, pid, exec) || is_start_script_of(inquiry, unit, exec, pid)
}

/// Returns whether the service is running the program right now, beside the process and with other
/// arguments. The two are then separate instances, which have shown that they do not compete.
fn runs_another_instance(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let tree = inquiry.tree(unit);
    let identity = programs::identity(inquiry, pid);
    let mut members = tree.members.iter();
    members
        .find(|member| member.pid != pid && programs::identity(inquiry, member.pid) == identity)
        .is_some_and(|copy| {
            !inquiry.host.ancestors(copy.pid).any(|ancestor| ancestor == pid)
                && inquiry.command(copy.pid) != inquiry.command(pid)
        })
}
