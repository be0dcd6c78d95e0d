//! The `lost-at-reboot` finding: a unit or a process tree runs now, and the next boot does not
//! bring it back.
//!
//! The fix for a process is `unitscope promote`, which writes a service that starts the
//! process from the next boot on.

use crate::forecast::boot::{BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::forecast::start::StartObstacle;
use crate::host::{Container, Edge, Host, Manager, Pid, UnitFiles, UnitId, UnitKind};
use crate::impact::wording::boot::describe_return_at_boot;
use crate::output::finding::{Cause, Code, Finding, Severity};
use crate::output::fixes::{
    argv, as_root, enable_linger, service_advice, systemctl, systemctl_for_unit,
};
use crate::query::{Inquiry, logins};
use crate::text::words;

/// The finding for something that runs now and not after a reboot.
pub const LOST_AT_REBOOT: Code = Code {
    rank: 260,
    name: "lost-at-reboot",
    label: None,
    severity: Severity::Warning,
    documentation: "A unit or a process runs now, but will not run after a reboot. Either nothing \
        starts it at boot, or its start needs a file that a reboot removes, such as one under \
        `/tmp`. Enable the unit, give the container a restart policy, or give the process a service \
        with `unitscope promote`. `check` \
        reports this only for processes that unitscope has moved to a scope, and only as info.",
};

/// Returns a finding if somebody would miss the unit, and it does not return or needs a file that a
/// reboot may remove. `members` are the unit's processes, except the running unitscope process, its
/// ancestors and its pipeline.
pub fn check_unit(
    inquiry: &Inquiry,
    unit: &UnitId,
    returns: &ReturnsAtBoot,
    members: &[Pid],
) -> Option<Finding> {
    let verb = match returns {
        ReturnsAtBoot::No(_) => "will",
        ReturnsAtBoot::Unknown(
            BootUncertainty::VolatilePath(_) | BootUncertainty::LateMount(_),
        ) => "may",
        _ => return None,
    };
    if !is_missed(inquiry, unit, returns, members) {
        return None;
    }

    let message = format!(
        "{unit} {verb} not return after a reboot: {}.",
        describe_return_at_boot(inquiry.host, returns)
    );
    let main = inquiry.run(unit).and_then(|run| run.main);
    let finding =
        with_fix(inquiry, unit, returns, Finding::new(LOST_AT_REBOOT, unit, message).pids(main));
    let (reason, operand_count) = match returns {
        ReturnsAtBoot::No(WhyLost::NotPulledIn) => ("they are not enabled", 1),
        ReturnsAtBoot::No(WhyLost::Masked) => ("they are masked", 1),
        ReturnsAtBoot::No(WhyLost::NotLingering) => ("their user does not linger", 0),
        ReturnsAtBoot::No(WhyLost::Transient) => ("they are transient units", 0),
        ReturnsAtBoot::No(WhyLost::NoFile) => ("their unit files are gone, or under /run", 0),
        _ => return Some(finding),
    };
    Some(finding.shared(format!("will not return after a reboot: {reason}"), operand_count))
}

/// Returns the finding for process trees in the unit that nothing starts at boot. `roots` must not
/// be empty.
pub fn finding_for_processes(
    inquiry: &Inquiry,
    unit: &UnitId,
    roots: &[Pid],
    returns: &ReturnsAtBoot,
) -> Finding {
    let reason = describe_return_at_boot(inquiry.host, returns);
    let predicate = format!("will not return after a reboot: {reason}");
    let message = format!("{} {predicate}.", inquiry.labels(roots));
    let labels = roots.iter().map(|root| inquiry.label(*root)).collect();
    let finding = Finding {
        cause: Cause::SharedByProcesses { labels, predicate },
        ..Finding::new(LOST_AT_REBOOT, unit, message).pids(roots.iter().copied())
    };
    match roots.iter().find_map(|root| service_advice(inquiry, *root, &[])) {
        Some(advice) => finding.advice(words::sentence(&advice)),
        None => finding.advice("Have the container's runtime start it at boot."),
    }
}

/// Returns the finding for a container that nothing starts at boot. `unit` holds its first process.
pub fn finding_for_container(
    host: &Host,
    unit: &UnitId,
    container: &Container,
    why: &WhyLost,
) -> Finding {
    let reason = describe_return_at_boot(host, &ReturnsAtBoot::No(why.clone()));
    let message =
        format!("{} will not return after a reboot: {reason}.", host.label(container.init));
    let finding = Finding::new(LOST_AT_REBOOT, unit, message).pids([container.init]);
    match why {
        WhyLost::NoRestartPolicy => finding.fix_command(as_root(
            host,
            "docker update --restart unless-stopped",
            [&container.name],
        )),
        WhyLost::Requires(starter) => {
            finding.fix_command(systemctl_for_unit(host, "enable", starter))
        }
        _ => finding
            .advice("Give the container a unit, as `podman generate systemd` or Quadlet does."),
    }
}

/// Returns whether somebody would miss the unit itself. Many units run only once on purpose, at
/// boot or as a one-off task.
fn is_missed(inquiry: &Inquiry, unit: &UnitId, returns: &ReturnsAtBoot, members: &[Pid]) -> bool {
    // Only a service, socket, timer or path counts. A companion, which `unitscope protect` installs
    // beside a service, merely follows that service.
    if !unit.kind().is_expected_to_run() || unit.is_companion() {
        return false;
    }
    let Some(files) = inquiry.files(unit) else {
        return false;
    };
    // Most user units from packages come with every login or desktop, and return with the next one.
    if unit.manager != Manager::System && files.is_packaged() {
        return logins::is_user_daemon(inquiry, unit);
    }

    let settings =
        if unit.kind() == UnitKind::Service { inquiry.stop_settings(unit) } else { None };
    // A unit with processes is missed, unless it is a oneshot that is about to finish anyway.
    if !members.is_empty() {
        return settings.is_none_or(|settings| settings.is_daemon() || settings.remain_after_exit);
    }
    let runs_only_unitscope = !inquiry.host.members(unit).is_empty();
    if runs_only_unitscope {
        return false;
    }
    // The unit is active without a process. It is missed only if somebody evidently set it up to
    // stay.
    match returns {
        ReturnsAtBoot::No(WhyLost::Transient) => unit.kind().is_trigger(),
        ReturnsAtBoot::No(WhyLost::NotPulledIn) => {
            files.is_installable() || unit.kind().is_trigger()
        }
        // A condition is the usual way to make a unit run only once.
        ReturnsAtBoot::No(WhyLost::Fails(StartObstacle::ConditionsFalse(_))) => false,
        _ => !files.is_packaged(),
    }
}

/// Adds the command or the advice that makes the unit start at boot.
fn with_fix(
    inquiry: &Inquiry,
    unit: &UnitId,
    returns: &ReturnsAtBoot,
    finding: Finding,
) -> Finding {
    let host = inquiry.host;
    let wanted_by = running_service_that_wants(inquiry, unit);
    let can_be_enabled =
        inquiry.files(unit).is_some_and(|files| files.is_installable() || is_init_script(files));

    match (returns, unit.manager.uid()) {
        (ReturnsAtBoot::No(WhyLost::NotPulledIn), _) => match wanted_by {
            Some(service) => {
                finding.advice(format!("Make {service} start at boot, which pulls this unit in."))
            }
            None if can_be_enabled => finding.fix_command(systemctl_for_unit(host, "enable", unit)),
            None => {
                let add_wants = systemctl(host, "add-wants", unit.manager);
                finding.fix_command([add_wants, argv("default.target", [unit.name()])].concat())
            }
        },
        (ReturnsAtBoot::No(WhyLost::Masked), _) => {
            finding.fix_command(systemctl_for_unit(host, "unmask", unit))
        }
        (ReturnsAtBoot::No(WhyLost::NotLingering), Some(uid)) => {
            finding.fix_command(enable_linger(host, uid))
        }
        (ReturnsAtBoot::No(WhyLost::Transient | WhyLost::NoFile), _) => {
            finding.advice("Write a unit file under /etc/systemd, and enable it.")
        }
        (ReturnsAtBoot::Unknown(BootUncertainty::LateMount(_)), _) => {
            finding.advice("Add the mount to /etc/fstab.")
        }
        _ => finding.advice("Fix that before the reboot."),
    }
}

fn running_service_that_wants<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Option<&'h UnitId> {
    inquiry
        .dependencies(unit)?
        .of_kinds(&[Edge::WantedBy, Edge::RequiredBy])
        .map(|(_, dependent)| dependent)
        .find(|dependent| dependent.kind() == UnitKind::Service && inquiry.is_running(dependent))
}

/// Returns whether the unit was generated from a SysV init script, which `systemctl enable` handles
/// although it has no `[Install]` section.
fn is_init_script(files: &UnitFiles) -> bool {
    files
        .files
        .first()
        .is_some_and(|file| file.path.path().starts_with("/run/systemd/generator.late"))
}
