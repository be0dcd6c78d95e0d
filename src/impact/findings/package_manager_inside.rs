//! The `package-manager-inside` finding: an event would cut off a running package manager.

use crate::forecast::effects::ProcessOutcomes;
use crate::forecast::fate::{Fate, ProcessOutcome};
use crate::host::{CommandLine, Pid, UnitId};
use crate::impact::wording::fate::describe_fate;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{NO_ARGUMENTS, as_root};
use crate::query::{Inquiry, package_managers};
use crate::text::Text;

/// The finding for an event that interrupts an installation or an upgrade.
pub const PACKAGE_MANAGER_INSIDE: Code = Code {
    rank: 20,
    name: "package-manager-inside",
    label: Some("upgrading"),
    severity: Severity::Critical,
    documentation: "A running package manager (dpkg, apt, rpm, yum, dnf, zypper or pacman) would \
        or may die, which can leave packages half-configured. A package manager that merely \
        descends from sshd does not count. Let the upgrade finish, and start the next one with \
        `systemd-run`.",
};

/// Returns a finding if a package manager dies or is at risk in a simulated event on the unit.
/// `occasion` names the event, as in "restart of a.service".
pub fn check(
    inquiry: &Inquiry,
    outcomes: &ProcessOutcomes,
    unit: &UnitId,
    occasion: &str,
) -> Option<Finding> {
    let endangered: Vec<&ProcessOutcome> = outcomes
        .all()
        .iter()
        .filter(|outcome| matches!(outcome.fate, Fate::Dies(_) | Fate::AtRisk(..)))
        .filter(|outcome| package_managers::is_package_manager(inquiry, outcome.pid))
        .collect();
    let pids: Vec<Pid> = endangered.iter().map(|outcome| outcome.pid).collect();

    let finding = finding_for_package_managers(inquiry, unit, &pids, &format!("A {occasion}"))?;
    let fates = endangered.iter().map(|outcome| {
        format!("{}: {}.", inquiry.label(outcome.pid), describe_fate(inquiry.host, outcome))
    });
    Some(finding.details(fates))
}

/// Returns the finding for the package managers in `pids`, or `None` if there are none. `cause` is
/// the subject of the message, as in "A reboot".
pub fn finding_for_package_managers(
    inquiry: &Inquiry,
    unit: &UnitId,
    pids: &[Pid],
    cause: &str,
) -> Option<Finding> {
    // The fix repeats the first package manager's command line in a transient service of its own.
    let upgrade = inquiry.command(*pids.first()?);
    let mut fix =
        as_root(inquiry.host, "systemd-run --unit=package-upgrade --collect --", NO_ARGUMENTS);
    fix.extend(upgrade.into_iter().flat_map(CommandLine::args).map(Text::from));

    let message = format!(
        "{cause} would cut off {} and could leave packages half-configured.",
        inquiry.labels(pids)
    );
    let finding = Finding::new(PACKAGE_MANAGER_INSIDE, unit, message)
        .pids(pids.iter().copied())
        .fix_command(fix)
        .advice("That line is for next time. First let this run finish.");
    Some(finding)
}
