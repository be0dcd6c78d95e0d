//! The `protection-broken` finding: the protection that `unitscope protect` installed for a service
//! does not work. This file also words the flaws that cause that.
//!
//! The protection is a *companion* unit, whose ExecStop runs unitscope as root before each stop of
//! the service. That *rescues* the service's *orphans*, the processes in its cgroup that no longer
//! descend from its main process, by moving them into scopes of their own.

use crate::host::{Edge, ServiceType, UnitFiles, UnitId, outlasts_reboot};
use crate::impact::victims;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{service_advice, unitscope, unitscope_for_unit};
use crate::query::protection::{self, Protection, ProtectionFlaw};
use crate::query::{Inquiry, orphans};
use crate::text::{Text, shell_word};

/// The finding for a protection that does not work, or is about to end.
pub const PROTECTION_BROKEN: Code = Code {
    rank: 110,
    name: "protection-broken",
    label: Some("unprotected"),
    severity: Severity::Warning,
    documentation: "`unitscope protect` was run for this service, so that its detached processes \
        are moved to safety. But the next stop would move nothing, or would be the last stop \
        that does, or the service that moves them before a crash is not running. Mend the flaw that the message names, usually by running \
        `unitscope protect` again. `check` reports this too.",
};

/// Returns a finding if the unit runs and has a companion that is flawed, or that nothing would
/// start again.
pub fn check(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let companion = protection::existing_companion(inquiry, unit)?;
    if !inquiry.is_running(unit) {
        return None;
    }
    // `protect --all` gives a companion to every service, and most have nothing to rescue.
    let is_for_all = protection::is_transient(inquiry, &companion);
    if is_for_all && victims::worth_saving(inquiry, unit).is_empty() {
        return None;
    }
    let message = match protection::protection(inquiry, unit) {
        Protection::Broken(flaw) => return Some(finding_for_flaw(inquiry, unit, &flaw)),
        Protection::Absent | Protection::Unknown => return None,
        Protection::Works
            if protection::relies_on_mover(inquiry, &companion)
                && !protection::is_mover_running(inquiry) =>
        {
            let mover = UnitId::mover();
            format!("The protection of {unit} does not cover a crash: {mover} is not running.")
        }
        Protection::Works
            if is_for_all || inquiry.dependencies(unit)?.has(Edge::Wants, &companion) =>
        {
            return None;
        }
        Protection::Works => format!(
            "The protection of {unit} ends with its next stop: nothing starts {companion} again."
        ),
    };
    Some(fix_by_protecting(inquiry, Finding::new(PROTECTION_BROKEN, unit, message), unit))
}

/// Returns the finding for a flaw in the unit's protection.
pub fn finding_for_flaw(inquiry: &Inquiry, unit: &UnitId, flaw: &ProtectionFlaw) -> Finding {
    let message =
        format!("{unit} is protected, but no orphan would be rescued: {}.", describe_flaw(flaw));
    let finding = Finding::new(PROTECTION_BROKEN, unit, message);
    match flaw {
        // Protecting the unit again would cure none of these three flaws.
        ProtectionFlaw::RunIsFull => finding.advice("Free some space in /run."),
        ProtectionFlaw::Filtered(_) => {
            let first_step = orphans::orphan_and_leftover_roots(inquiry, unit)
                .iter()
                .find_map(|root| Some((root.pid, service_advice(inquiry, root.pid, &[])?)))
                .map(|(pid, advice)| format!(" For {}, {advice}.", inquiry.label(pid)))
                .unwrap_or_default();
            finding.advice(format!("Each daemon needs a service of its own.{first_step}"))
        }
        ProtectionFlaw::Replaceable(path) => finding
            .advice(format!("Make root the owner of {path}, and let nobody else write to it.")),
        _ => fix_by_protecting(inquiry, finding, unit),
    }
}

/// Returns the flaw as a clause of a sentence about the protected service.
pub fn describe_flaw(flaw: &ProtectionFlaw) -> String {
    match flaw {
        ProtectionFlaw::NotActive => "its companion unit is not active".into(),
        ProtectionFlaw::Altered => "its companion unit is not as `protect` wrote it".into(),
        ProtectionFlaw::ProgramGone(path) => format!("{path} is gone or cannot be run"),
        ProtectionFlaw::Replaceable(path) => {
            format!("a user other than root could replace what is in {path}")
        }
        ProtectionFlaw::NoRescuer(path) => format!("{path} is not a unitscope that can rescue"),
        ProtectionFlaw::RunIsFull => {
            "/run is full, and systemd needs room there for a scope".into()
        }
        ProtectionFlaw::Filtered(holder) => {
            format!("a move would lift them out of the network and device filters of {holder}")
        }
    }
}

/// Returns why a companion could not run the unitscope binary at `path` as root at every stop, or
/// `None` if it could.
pub fn describe_program_flaw(inquiry: &Inquiry, path: &Text) -> Option<String> {
    if let Some(flaw) = protection::program_flaw(inquiry, path) {
        Some(describe_flaw(&flaw))
    } else if !outlasts_reboot(path) {
        Some("a reboot may remove it".into())
    } else if shell_word(path.bytes()) != path.as_str() {
        Some("its path has unusual characters".into())
    } else {
        None
    }
}

/// Returns the command that protects the unit, or `None` if `protect` would refuse.
pub(super) fn protect_command(inquiry: &Inquiry, unit: &UnitId) -> Option<Vec<Text>> {
    let can_have_companion = unit.companion().is_some();
    // The command is only a suggestion, so a fact that cannot be read does not make the answer
    // incomplete.
    if !can_have_companion || inquiry.ignoring_gaps(|| is_protection_refused(inquiry, unit)) {
        return None;
    }
    if inquiry.ignoring_gaps(|| protection::covers_all_services(inquiry))
        && unit.companion().is_some_and(|it| protection::is_transient(inquiry, &it))
    {
        return Some(unitscope(inquiry.host, "protect", ["--all"]));
    }
    Some(unitscope_for_unit(inquiry.host, "protect", unit))
}

/// Returns whether the service is a oneshot whose every run ends by itself. No stop comes then, and
/// the mover may be too late.
pub fn ends_without_stop(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.stop_settings(unit).is_some_and(|settings| {
        settings.service_type == Some(ServiceType::Oneshot) && !settings.remain_after_exit
    })
}

/// Returns whether the unit is transient or a oneshot, or a companion could not rely on the running
/// unitscope.
fn is_protection_refused(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let binary = inquiry.host.machine.own_pid.and_then(|pid| inquiry.executable(pid));
    inquiry.files(unit).is_some_and(UnitFiles::is_transient)
        || ends_without_stop(inquiry, unit)
        || binary.is_some_and(|binary| describe_program_flaw(inquiry, &binary.path).is_some())
}

fn fix_by_protecting(inquiry: &Inquiry, finding: Finding, unit: &UnitId) -> Finding {
    match protect_command(inquiry, unit) {
        Some(command) => finding.fix_command(command),
        None => finding.advice(
            "Install unitscope in a directory that is root's alone, and protect the unit again \
             with that copy.",
        ),
    }
}
