//! Plans `unitscope protect` and `unprotect`.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. To rescue it is to move it into a scope of its own. The mover is
//! the resident service that rescues older orphans, and a companion is a unit whose ExecStop=
//! rescues the rest before each stop of its service.
//!
//! Neither change ends a process and each is verified afterwards, so these plans do not warn of
//! facts that could not be read.

use std::collections::BTreeSet;

use super::coverage::{
    companion_file, plan_rescue_at_stop, running_services, transient_companions,
};
use super::unit_texts;
use crate::actions::common::pending_edits;
use crate::actions::common::plan::Planned;
use crate::actions::common::policy::blocker_unless_root;
use crate::actions::common::unit_changes::{self, Content, PACKAGED_PROGRAM, UnitChanges};
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::protection::{mover_script, program_and_script, rescue_script};
use crate::host::{Edge, Manager, Pid, UnitFiles, UnitId};
use crate::impact::findings::action_codes::LIMITS_DROPPED;
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::impact::findings::{hazards, protection_broken};
use crate::impact::protection::roots_to_rescue;
use crate::output::finding::Finding;
use crate::output::fixes;
use crate::query::protection::{self, Protection, ProtectionFlaw};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::service_file::paths::UNIT_DIRECTORY;
use crate::text::{Text, words};

/// The plan to protect one service or all of them, or to take that away.
#[derive(Clone, Debug, PartialEq)]
pub struct ProtectionChange {
    /// The service, or `None` for every service on the host.
    pub unit: Option<UnitId>,
    /// The copy of unitscope that the protection runs as root, or `None` if it is taken away.
    pub program: Option<Text>,
    /// What has to change. Nothing does if the host is as planned already.
    pub changes: UnitChanges,
    /// The orphans that a stop would end now without the protection.
    pub orphans: Vec<Pid>,
    /// The number of services that have a protection of their own, which `unprotect --all` leaves.
    pub kept_count: usize,
}

/// Plans `unitscope protect UNIT`.
pub fn protect(inquiry: &Inquiry, unit: &UnitId) -> Result<Planned<ProtectionChange>, Refusal> {
    let companion = companion_of(unit)?;
    if inquiry.state(unit).is_some_and(|state| !state.is_loaded())
        || inquiry.files(unit).is_some_and(UnitFiles::is_transient)
    {
        let message = format!("{unit} has no unit file of its own for a protection to go with");
        return Err(Refusal::new(ErrorCode::Refused, message));
    }
    if protection_broken::ends_without_stop(inquiry, unit) {
        let message = format!(
            "{unit} is a oneshot, whose run ends without a stop and can end before its daemon has \
             been moved. Have it start the daemon with `systemd-run --unit=NAME COMMAND`"
        );
        return Err(Refusal::new(ErrorCode::Refused, message));
    }

    let program = program_to_run(inquiry)?;
    let covers_all = protection::covers_all_services(inquiry);
    let mut changes = UnitChanges::default();
    if !has_current_companion(inquiry, unit, &companion, covers_all) {
        let (file, link) = companion_paths(unit, &companion);
        changes
            .files
            .push((file.clone(), Content::UnitFile(unit_texts::companion(&program, unit))));
        changes.files.push((link, Content::Link(file)));
        // A transient unit hides a file of the same name.
        changes
            .to_stop
            .extend(protection::is_transient(inquiry, &companion).then(|| companion.clone()));
        // Only a unit that is active runs its ExecStop=, and the service may be running already.
        changes.to_start.push(companion);
    }
    add_mover(inquiry, &mut changes, &program, covers_all);

    // A move would free the orphans from cgroup filters such as IPAddressDeny=. A protection
    // refuses to do that, so it would rescue nothing.
    let flaw = protection::filtering_unit(inquiry, unit).map(ProtectionFlaw::Filtered);
    let findings =
        match flaw.or(protection::is_run_full(inquiry).then_some(ProtectionFlaw::RunIsFull)) {
            Some(flaw) => vec![protection_broken::finding_for_flaw(inquiry, unit, &flaw)],
            None => [remaining_risks(inquiry, unit)?, dropped_limits(inquiry, unit)].concat(),
        };
    let orphans = orphans_of(inquiry, unit);
    Ok(planned(inquiry, Some(unit), Some(program), changes, orphans, findings))
}

/// Plans `unitscope protect --all`.
pub fn protect_all(inquiry: &Inquiry) -> Result<Planned<ProtectionChange>, Refusal> {
    let program = program_to_run(inquiry)?;
    let mut changes = UnitChanges::default();
    add_mover(inquiry, &mut changes, &program, true);
    if !changes.is_empty() {
        // The old companions may run another copy of unitscope, and the mover makes new ones.
        changes.to_stop.extend(transient_companions(inquiry));
    }

    let (mut orphans, mut findings) = (Vec::new(), Vec::new());
    for unit in running_services(inquiry) {
        let own_orphans = orphans_of(inquiry, unit);
        if own_orphans.is_empty() {
            findings.extend(dropped_limits(inquiry, unit).into_iter().map(Finding::only_info));
        } else if let Some(holder) = protection::filtering_unit(inquiry, unit) {
            let flaw = ProtectionFlaw::Filtered(holder);
            findings.push(protection_broken::finding_for_flaw(inquiry, unit, &flaw));
        } else {
            findings.extend(remaining_risks(inquiry, unit)?);
            findings.extend(dropped_limits(inquiry, unit));
            orphans.extend(own_orphans);
        }
    }
    Ok(planned(inquiry, None, Some(program), changes, orphans, findings))
}

/// Plans `unitscope unprotect UNIT`.
pub fn unprotect(inquiry: &Inquiry, unit: &UnitId) -> Result<Planned<ProtectionChange>, Refusal> {
    let companion = companion_of(unit)?;
    if protection::covers_all_services(inquiry) {
        let all = words::shell_line(&fixes::unitscope(inquiry.host, "unprotect", ["--all"]));
        let message = format!("every service is protected, and so is {unit}. Run `{all}` first");
        return Err(Refusal::new(ErrorCode::Refused, message));
    }
    let (file, link) = companion_paths(unit, &companion);
    let mut changes = UnitChanges::default();
    // `Some(None)` means that the file is known not to exist.
    if protection::protection(inquiry, unit) != Protection::Absent
        || !inquiry.file(&file).is_some_and(Option::is_none)
    {
        // The files go first. The companion then has no command left, so its stop moves no process.
        changes.files.extend([(link, Content::Nothing), (file, Content::Nothing)]);
        changes.to_stop.push(companion.clone());
    }
    if installed_companions(inquiry).iter().all(|other| **other == companion) {
        changes.remove_service(inquiry, &UnitId::mover());
    }

    let orphans = orphans_of(inquiry, unit);
    let findings = exposed_orphans(inquiry, unit, &orphans).filter(|_| !changes.is_empty());
    Ok(planned(inquiry, Some(unit), None, changes, orphans, Vec::from_iter(findings)))
}

/// Plans `unitscope unprotect --all`, which leaves the protections of single services.
pub fn unprotect_all(inquiry: &Inquiry) -> Planned<ProtectionChange> {
    let kept_count = installed_companions(inquiry).len();
    let mut changes = UnitChanges::default();
    match protection::installed_mover(inquiry) {
        Some((program, _)) if kept_count > 0 && protection::covers_all_services(inquiry) => {
            changes.install_service(&UnitId::mover(), unit_texts::mover(&program, false));
        }
        _ if kept_count > 0 => {}
        _ => changes.remove_service(inquiry, &UnitId::mover()),
    }
    changes.to_stop.extend(transient_companions(inquiry));
    let mut planned = planned(inquiry, None, None, changes, Vec::new(), Vec::new());
    planned.work.kept_count = kept_count;
    planned
}

fn planned(
    inquiry: &Inquiry,
    unit: Option<&UnitId>,
    program: Option<Text>,
    changes: UnitChanges,
    orphans: Vec<Pid>,
    mut findings: Vec<Finding>,
) -> Planned<ProtectionChange> {
    if !changes.files.is_empty() {
        findings.extend(pending_edits::findings(inquiry));
    }
    let change = ProtectionChange { unit: unit.cloned(), program, changes, orphans, kept_count: 0 };
    Planned::new(change, findings, blocker_unless_root(inquiry.host, "changing unit files"))
}

/// Returns the name of the service's companion. Refuses a unit that cannot have one.
fn companion_of(unit: &UnitId) -> Result<UnitId, Refusal> {
    unit.companion().ok_or_else(|| {
        let message = format!(
            "only a system service can be protected, and {unit} is not one, or is unitscope's own, \
             or its name is too long"
        );
        Refusal::new(ErrorCode::Refused, message)
    })
}

/// Returns the paths of the companion's unit file, and of the link that starts it with the service.
fn companion_paths(unit: &UnitId, companion: &UnitId) -> (Text, Text) {
    let link = format!("{UNIT_DIRECTORY}/{}.wants/{}", unit.name(), companion.name());
    (companion_file(companion), link.into())
}

/// Returns the companions that have a unit file, whether or not their services are loaded.
fn installed_companions<'h>(inquiry: &Inquiry<'h>) -> BTreeSet<&'h UnitId> {
    let names = inquiry.ignoring_gaps(|| inquiry.catalog(Manager::System)).into_iter().flatten();
    names
        .filter(|it| it.is_companion() && inquiry.is_present(&companion_file(it)) != Some(false))
        .collect()
}

fn orphans_of(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let orphans = roots_to_rescue(inquiry, unit, &WhatIf::default());
    inquiry.prefetch_names(orphans.iter().copied());
    orphans
}

/// Returns the path of the running unitscope, for the protection to run. Refuses a path that is not
/// safe for root to run at every stop.
fn program_to_run(inquiry: &Inquiry) -> Result<Text, Refusal> {
    let Some(path) = unit_changes::own_program(inquiry) else {
        return Ok(PACKAGED_PROGRAM.into());
    };
    let Some(problem) = protection_broken::describe_program_flaw(inquiry, path) else {
        return Ok(path.clone());
    };
    let message = format!(
        "every stop would run {path} as root, and {problem}. Install unitscope in a directory \
         that is root's alone, such as /usr/bin, and run that copy"
    );
    Err(Refusal::new(ErrorCode::UnsafeProgram, message))
}

/// Adds the installation of the mover, unless it runs already as this unitscope would install it.
fn add_mover(inquiry: &Inquiry, changes: &mut UnitChanges, program: &Text, covers_all: bool) {
    let mover = UnitId::mover();
    let is_current = protection::installed_mover(inquiry).is_some_and(|(installed, script)| {
        script == mover_script(&installed, covers_all)
            && protection::program_flaw(inquiry, &installed).is_none()
            && unit_changes::runs_program(inquiry, &mover, &installed)
    });
    if !is_current {
        changes.install_service(&mover, unit_texts::mover(program, covers_all));
    }
}

/// Returns whether the service has a working companion already, as this version of unitscope would
/// make it.
fn has_current_companion(
    inquiry: &Inquiry,
    unit: &UnitId,
    companion: &UnitId,
    covers_all: bool,
) -> bool {
    let is_in_force = match protection::protection(inquiry, unit) {
        // These two flaws keep the companion from rescuing, but installing it again would not help.
        Protection::Broken(ProtectionFlaw::Filtered(_) | ProtectionFlaw::RunIsFull) => true,
        verdict => verdict == Protection::Works,
    };
    let has_current_script = || {
        let command =
            inquiry.stop_settings(companion).and_then(|it| program_and_script(&it.exec_stop));
        command.is_some_and(|(program, script)| script == rescue_script(&program, unit))
    };
    let is_lasting = || {
        let (file, link) = companion_paths(unit, companion);
        [file, link].iter().all(|path| inquiry.file(path).is_some_and(Option::is_some))
            && inquiry.dependencies(unit).is_some_and(|edges| edges.has(Edge::Wants, companion))
    };
    is_in_force
        && has_current_script()
        && ((covers_all && protection::is_transient(inquiry, companion)) || is_lasting())
}

/// Returns findings for what would still reach today's orphans after they have been rescued.
fn remaining_risks(inquiry: &Inquiry, unit: &UnitId) -> Result<Vec<Finding>, Refusal> {
    let what_if = plan_rescue_at_stop(inquiry, unit)?.what_if();
    let effects = simulate(inquiry, &[Event::StopAlone(unit.clone())], &what_if);
    let moved =
        effects.processes.all().iter().filter(|outcome| what_if.moved.contains(&outcome.pid));
    Ok(hazards::findings_for_risks(inquiry, moved, &what_if.moved, unit))
}

/// Returns a finding for each cgroup whose resource limits a rescued orphan of the service leaves.
fn dropped_limits(inquiry: &Inquiry, unit: &UnitId) -> Vec<Finding> {
    let mut findings = Vec::new();
    for holder in protection::enclosing_units(inquiry, unit) {
        if let Some(limits) = inquiry.limits(&holder).filter(|it| !it.resources.is_empty()) {
            let limits = words::list(&limits.resources);
            let message =
                format!("Each orphan that is rescued leaves {limits} of {holder} behind.");
            let advice =
                "Give a daemon that needs limits a service of its own, with `unitscope promote`.";
            findings.push(Finding::new(LIMITS_DROPPED, unit, message).advice(advice));
        }
    }
    findings
}

/// Returns the note that the service's next stop ends these orphans, if there are any.
fn exposed_orphans(inquiry: &Inquiry, unit: &UnitId, orphans: &[Pid]) -> Option<Finding> {
    let advice = fixes::service_advice(inquiry, *orphans.first()?, &[])
        .unwrap_or_else(|| "move it out with `unitscope move`".into());
    let message = format!("The next stop or restart of {unit} ends {}.", inquiry.labels(orphans));
    let finding = Finding::new(RESTART_KILLS_ORPHANS, unit, message).pids(orphans.iter().copied());
    Some(finding.advice(format!("First {advice}.")).only_info())
}
