//! How a daemon's service would differ from the process, and what may get in the way of the handover.

use super::plan::DEAF_TIMEOUT;
use super::rights;
use super::service_file::ServiceDraft;
use crate::host::{Pid, Signal, outlasts_a_reboot};
use crate::impact::findings::inside::package_manager_inside;
use crate::output::finding::{Code, Finding};
use crate::query::Inquiry;
use crate::query::logins;
use crate::query::ports::Ports;
use crate::query::programs;
use crate::query::protection;
use crate::query::rights::has_a_private_tmp;
use crate::query::roles::Role;
use crate::text::{Text, words};

pub fn signs_of_dropped_root(draft: &ServiceDraft, ports: &Ports) -> Vec<String> {
    let launch = draft.launch;
    let low = ports.fixed.iter().find(|port| **port < launch.lowest_port);
    let signs = [
        low.map(|port| format!("it holds port {port}")),
        (launch.is_undumpable || launch.is_setid)
            .then(|| "it has changed its user since its program started".into()),
        launch.root_directory.as_ref().map(|root| format!("it has changed its root to {root}")),
    ];
    signs.into_iter().flatten().filter(|_| launch.uid != 0).collect()
}

pub fn of(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    family: &[Pid],
    ports: &Ports,
    has_dropped_root: bool,
    is_at_boot: bool,
) -> Vec<Finding> {
    let mut findings = sandbox(inquiry, draft);
    findings.extend(rights::gained(inquiry, draft, has_dropped_root));
    findings.extend(low_port(inquiry, draft, ports));
    findings.extend(volatile_path(inquiry, draft));
    findings.extend(started_again(inquiry, draft, is_at_boot));
    if !is_at_boot {
        findings.extend(shared_port(inquiry, draft, family, ports));
        let upgrades: Vec<Pid> = family
            .iter()
            .copied()
            .filter(|pid| programs::is_package_manager(inquiry, *pid))
            .collect();
        findings.extend(package_manager_inside(inquiry, draft.unit, &upgrades, "The handover"));
        findings.extend(draft.stat.masks.ignored.has(Signal::TERM).then(|| {
            let message = format!(
                "{} ignores SIGTERM, so it gets SIGKILL after {}.",
                inquiry.label(draft.pid),
                words::span(DEAF_TIMEOUT)
            );
            about(draft, Code::SlowStop, message)
                .advice("If it has data to save, use --at-boot and end it in its own way.")
        }));
    }
    findings
}

fn about(draft: &ServiceDraft, code: Code, message: String) -> Finding {
    Finding::new(code, draft.unit, message).pids([draft.pid])
}

fn sandbox(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<Finding> {
    let holders = protection::cgroups_around(inquiry, draft.unit);
    let limits: Vec<_> = holders.iter().filter_map(|holder| inquiry.limits(holder)).collect();
    let label = inquiry.label(draft.pid);
    let lost = crate::query::rights::lost_restrictions(inquiry, draft.pid, draft.launch, draft.uid);
    let mut findings = Vec::new();
    if has_a_private_tmp(draft.launch) {
        let message = format!(
            "{label} has a /tmp of its own (PrivateTmp). Its service gets a new one, without those files."
        );
        findings.push(
            about(draft, Code::PrivateTmp, message).advice("Copy what it needs from there first."),
        );
    }
    if !lost.is_empty() {
        let message = format!(
            "The service lifts {label} out of a sandbox: it does not have {}.",
            words::every(&lost)
        );
        findings.push(about(draft, Code::FiltersDropped, message).advice("Go ahead only if you trust it without them, or add them to the file from `unitscope unit-file` and install that."));
    }
    let resources: Vec<&Text> = limits.iter().flat_map(|limits| &limits.resources).collect();
    if !resources.is_empty() {
        let message = format!("The service of {label} does not have {}.", words::list(&resources));
        findings.push(
            about(draft, Code::LimitsDropped, message)
                .advice("Afterwards, give it limits of its own with `systemctl set-property`."),
        );
    }
    findings
}

fn low_port(inquiry: &Inquiry, draft: &ServiceDraft, ports: &Ports) -> Option<Finding> {
    let port =
        ports.fixed.iter().find(|port| draft.uid != 0 && **port < draft.launch.lowest_port)?;
    let message = format!(
        "A service of {} cannot bind port {port}.",
        inquiry.host.machine.user_name(draft.uid)
    );
    Some(
        about(draft, Code::CannotStart, message)
            .advice("If it gives up root by itself, use --as root."),
    )
}

fn volatile_path(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let script = draft.executable.script.as_ref().map(|script| &script.path);
    let mut needed = [&draft.command.program, &draft.command.directory].into_iter().chain(script);
    let path = needed
        .find(|path| !outlasts_a_reboot(path) && !["/tmp", "/run"].contains(&path.keyword()))?;
    let message = format!(
        "The service of {} needs {path}, which a reboot may remove.",
        inquiry.label(draft.pid)
    );
    Some(
        about(draft, Code::LostAtReboot, message)
            .advice("Put that in a lasting place, and correct the unit file."),
    )
}

/// Whoever started it may do so again, beside the service.
fn started_again(inquiry: &Inquiry, draft: &ServiceDraft, is_at_boot: bool) -> Option<Finding> {
    let (parent, label) = (draft.stat.ppid, inquiry.label(draft.pid));
    if inquiry.role(draft.pid) == Role::Helper {
        let message = format!(
            "{} launches {label} at each start, and would then run a second copy.",
            draft.unit
        );
        return Some(
            about(draft, Code::DuplicateInstance, message)
                .advice("Take it out of that unit's start."),
        );
    }
    let is_watching = !is_at_boot
        && inquiry.host.stat(parent).is_some()
        && !inquiry.is_service_manager(parent)
        && !logins::is_part_of_a_login(inquiry, parent)
        && !logins::is_an_interactive_shell(inquiry, parent);
    is_watching.then(|| {
        let message = format!("The parent of {label}, {}, stays, and may start it again beside the service.", inquiry.label(parent));
        about(draft, Code::ParentInUnit, message).advice("If that is a loop or a supervisor, promote it instead, or take the daemon off its list first.")
    })
}

fn shared_port(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    family: &[Pid],
    ports: &Ports,
) -> Option<Finding> {
    let listeners =
        family.iter().filter_map(|pid| inquiry.descriptors(*pid)).flat_map(|open| &open.listeners);
    let (port, other) = listeners
        .filter(|listener| listener.port.is_some_and(|port| ports.fixed.contains(&port)))
        .find_map(|listener| {
            let holders = inquiry.if_permitted(|| inquiry.holders());
            Some((
                listener.port?,
                *holders.of_listener(listener.inode).iter().find(|pid| !family.contains(pid))?,
            ))
        })?;
    let message = format!(
        "{} holds port {port} too and would not be ended, so nothing could bind it again.",
        inquiry.label(other)
    );
    Some(
        Finding::new(Code::PortHeld, draft.unit, message)
            .pids([other])
            .advice("End that process first, or use --at-boot."),
    )
}
