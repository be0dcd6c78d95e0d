//! The findings (warnings) of `unitscope promote`, which turns a daemon that runs inside some other
//! unit into a service of its own. They say how the service would differ from the process, and what
//! may get in the way of the handover, which is ending the daemon and starting the service.
//!
//! A `ServiceDraft` holds what is known of the process, and the command and user that its service
//! would have.

use std::time::Duration;

use super::rights;
use super::service_file::draft::ServiceDraft;
use crate::actions::common::ports::Ports;
use crate::check::rules::duplicate_instance::DUPLICATE_INSTANCE;
use crate::host::{Pid, Signal, outlasts_reboot};
use crate::impact::findings::action_codes::{FILTERS_DROPPED, LIMITS_DROPPED};
use crate::impact::findings::cannot_start::CANNOT_START;
use crate::impact::findings::hazards::{PARENT_IN_UNIT, PRIVATE_TMP};
use crate::impact::findings::lost_at_reboot::LOST_AT_REBOOT;
use crate::impact::findings::package_manager_inside::finding_for_package_managers;
use crate::impact::findings::port_held::PORT_HELD;
use crate::impact::findings::slow_stop::SLOW_STOP;
use crate::output::finding::Finding;
use crate::query::rights::{has_private_tmp, lost_restrictions};
use crate::query::roles::Role;
use crate::query::{Inquiry, logins, package_managers, protection};
use crate::text::{Text, words};

/// The time between SIGTERM and SIGKILL for a daemon that ignores SIGTERM, and so is not busy with
/// a shutdown.
pub const IGNORED_SIGTERM_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns findings for the ways in which the service would differ from the process.
/// `has_dropped_root` says that the process shows signs of a start as root.
pub fn service_differences(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    ports: &Ports,
    has_dropped_root: bool,
) -> Vec<Finding> {
    let mut findings = lost_sandbox(inquiry, draft);
    findings.extend(rights::gained_rights(inquiry, draft, has_dropped_root));
    findings.extend(privileged_port(inquiry, draft, ports));
    findings.extend(volatile_path(inquiry, draft));
    findings
}

/// Returns findings for what may go wrong when the daemon is ended and its service is started.
/// `pids` holds the daemon and its descendants.
pub fn handover_hazards(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    pids: &[Pid],
    ports: &Ports,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    // Both findings warn of a second copy of the daemon, so one is enough.
    findings
        .extend(launched_by_unit(inquiry, draft).or_else(|| parent_may_restart(inquiry, draft)));
    findings.extend(shared_port(inquiry, draft, pids, ports));
    let package_managers: Vec<Pid> = pids
        .iter()
        .copied()
        .filter(|pid| package_managers::is_package_manager(inquiry, *pid))
        .collect();
    findings.extend(finding_for_package_managers(
        inquiry,
        draft.unit,
        &package_managers,
        "The handover",
    ));
    findings.extend(ignores_sigterm(inquiry, draft));
    findings
}

/// Returns a finding if the daemon's present unit launches the daemon at each start, and so would
/// run it beside the service.
pub fn launched_by_unit(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let label = inquiry.label(draft.pid);
    // `Role::Helper` is a process that the unit's own start launched, beside the main process.
    if inquiry.role(draft.pid) != Role::Helper {
        return None;
    }
    let message =
        format!("{} launches {label} at each start, and would then run a second copy.", draft.unit);
    Some(draft.finding(DUPLICATE_INSTANCE, message, "Take it out of that unit's start."))
}

/// Returns findings for the private /tmp, the restrictions and the resource limits that the daemon
/// has now and its service would not have.
fn lost_sandbox(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<Finding> {
    // The daemon leaves the limits of its slices behind, as well as those of its unit.
    let holders = protection::enclosing_units(inquiry, draft.unit);
    let limits = holders.iter().filter_map(|holder| inquiry.limits(holder));
    let resources: Vec<&Text> = limits.flat_map(|limits| &limits.resources).collect();
    let label = inquiry.label(draft.pid);
    let restrictions = lost_restrictions(inquiry, draft.pid, draft.exec_context, draft.uid);

    let mut findings = Vec::new();
    if has_private_tmp(draft.exec_context) {
        let message = format!(
            "{label} has a /tmp of its own (PrivateTmp). Its service gets a new one, without \
             those files."
        );
        let advice = "Copy what it needs from there first.";
        findings.push(draft.finding(PRIVATE_TMP, message, advice));
    }
    if !restrictions.is_empty() {
        let message = format!(
            "The service lifts {label} out of a sandbox: it does not have {}.",
            words::full_list(&restrictions)
        );
        let advice = "Go ahead only if you trust it without them, or add them to the file from \
                      `unitscope unit-file` and install that.";
        findings.push(draft.finding(FILTERS_DROPPED, message, advice));
    }
    if !resources.is_empty() {
        let message = format!("The service of {label} does not have {}.", words::list(&resources));
        let advice = "Afterwards, give it limits of its own with `systemctl set-property`.";
        findings.push(draft.finding(LIMITS_DROPPED, message, advice));
    }
    findings
}

/// Returns a finding if the daemon holds a port that the service's user may not bind.
fn privileged_port(inquiry: &Inquiry, draft: &ServiceDraft, ports: &Ports) -> Option<Finding> {
    if draft.uid == 0 {
        return None;
    }
    let port = ports.fixed.iter().find(|port| **port < draft.exec_context.lowest_bindable_port)?;
    let user = inquiry.host.machine.user_name(draft.uid);
    let message = format!("A service of {user} cannot bind port {port}.");
    let advice = "If it gives up root by itself, use --as root.";
    Some(draft.finding(CANNOT_START, message, advice))
}

/// Returns a finding if the program, its script or its directory is in a place that a reboot
/// empties. The directories /tmp and /run themselves are there after every boot.
fn volatile_path(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let script = draft.executable.script.as_ref().map(|script| &script.path);
    let path = [&draft.command.program, &draft.command.directory]
        .into_iter()
        .chain(script)
        .find(|path| !outlasts_reboot(path) && !["/tmp", "/run"].contains(&path.as_str()))?;
    let message = format!(
        "The service of {} needs {path}, which a reboot may remove.",
        inquiry.label(draft.pid)
    );
    let advice = "Put that in a lasting place, and correct the unit file.";
    Some(draft.finding(LOST_AT_REBOOT, message, advice))
}

/// Returns a finding if the daemon's parent could be a loop or a supervisor, which would start the
/// daemon again beside the service.
fn parent_may_restart(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let parent = draft.stat.ppid;
    if inquiry.host.stat(parent).is_none()
        || inquiry.is_service_manager(parent)
        || logins::is_login_infrastructure(inquiry, parent)
        || logins::is_interactive_shell(inquiry, parent)
    {
        return None;
    }
    let label = inquiry.label(draft.pid);
    let message = format!(
        "The parent of {label}, {}, stays, and may start it again beside the service.",
        inquiry.label(parent)
    );
    let advice = "If that is a loop or a supervisor, promote it instead, or take the daemon off \
                  its list first.";
    Some(draft.finding(PARENT_IN_UNIT, message, advice))
}

/// Returns a finding if a process outside `pids` holds one of the daemon's listening sockets too,
/// and so would keep the port bound.
fn shared_port(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    pids: &[Pid],
    ports: &Ports,
) -> Option<Finding> {
    let descriptors = pids.iter().filter_map(|pid| inquiry.descriptors(*pid));
    let (port, holder) = descriptors.flat_map(|open| &open.listeners).find_map(|listener| {
        let port = listener.port.filter(|port| ports.fixed.contains(port))?;
        // Without root, another user's descriptors cannot be read, and the plan does without them.
        let holders = inquiry.ignoring_permission_gaps(|| inquiry.holders());
        let outsider =
            holders.sharing_listener(listener.inode).iter().find(|pid| !pids.contains(pid))?;
        Some((port, *outsider))
    })?;
    let message = format!(
        "{} holds port {port} too and would not be ended, so nothing could bind it again.",
        inquiry.label(holder)
    );
    let finding = Finding::new(PORT_HELD, draft.unit, message).pids([holder]);
    Some(finding.advice("End that process first, or use --at-boot."))
}

fn ignores_sigterm(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    if !draft.stat.masks.ignored.has(Signal::TERM) {
        return None;
    }
    let message = format!(
        "{} ignores SIGTERM, so it gets SIGKILL after {}.",
        inquiry.label(draft.pid),
        words::duration(IGNORED_SIGTERM_TIMEOUT)
    );
    let advice = "If it has data to save, use --at-boot and end it in its own way.";
    Some(draft.finding(SLOW_STOP, message, advice))
}
