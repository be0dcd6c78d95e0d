//! Plans `unitscope protect` and `unprotect`, which install and remove a service's companion: a
//! second unit whose ExecStop= rescues the service's orphans before each stop.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. To rescue it is to move it into a scope of its own.
//!
//! Neither change ends a process and each is verified afterwards, so these plans do not warn of
//! facts that could not be read.

use crate::actions::common::plan::{Planned, UNIT_DIRECTORY};
use crate::actions::common::policy::blocker_unless_root;
use crate::actions::common::quoting::quote_argument;
use crate::actions::rescue::move_plan::MovePlan;
use crate::actions::rescue::{self, drain};
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::protection::{companion_program, rescue_script};
use crate::host::{Edge, Pid, ProcessId, UnitFiles, UnitId};
use crate::impact;
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::impact::findings::{hazards, protection_broken};
use crate::output::finding::Finding;
use crate::output::fixes;
use crate::query::protection::{self, Protection, ProtectionFlaw};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::Text;

/// Where the packages install unitscope. A plan for a snapshot has no other path to go by.
const PACKAGED_PROGRAM: &str = "/usr/bin/unitscope";

/// The plan to install or to remove a service's companion unit.
#[derive(Clone, Debug, PartialEq)]
pub struct ProtectionChange {
    /// The service that is protected.
    pub unit: UnitId,
    pub companion: UnitId,
    /// The path of the companion's unit file.
    pub file: Text,
    /// The path of the link that starts the companion with the service.
    pub link: Text,
    /// What is installed, or `None` if the protection is removed.
    pub install: Option<CompanionFile>,
    /// Whether the host is as planned already, so that there is nothing to do.
    pub is_already_done: bool,
    /// The orphans that a stop would end now without the protection.
    pub orphans: Vec<Pid>,
}

/// The unit file of a companion.
#[derive(Clone, Debug, PartialEq)]
pub struct CompanionFile {
    /// The copy of unitscope that the companion runs as root.
    pub program: Text,
    pub text: String,
}

/// The part of a `ProtectionChange` that the operator agrees to.
#[derive(Clone, Debug, PartialEq)]
pub struct ProtectionEssence {
    install: Option<CompanionFile>,
    is_already_done: bool,
}

impl ProtectionChange {
    /// Returns the part of the change that the operator agrees to.
    pub fn essence(&self) -> ProtectionEssence {
        ProtectionEssence { install: self.install.clone(), is_already_done: self.is_already_done }
    }

    /// Returns a change with the companion's name and paths, and with nothing to install. Refuses a
    /// unit that cannot have a companion.
    fn new(inquiry: &Inquiry, unit: &UnitId) -> Result<Self, Refusal> {
        let Some(companion) = unit.companion() else {
            let message = format!(
                "only a system service can be protected, and {unit} is not one, or its name is \
                 too long"
            );
            return Err(Refusal::new(ErrorCode::Refused, message));
        };
        let orphans = impact::protection::roots_to_rescue(inquiry, unit, &WhatIf::default());
        inquiry.prefetch_names(orphans.iter().copied());
        Ok(Self {
            unit: unit.clone(),
            file: format!("{UNIT_DIRECTORY}/{}", companion.name()).into(),
            link: format!("{UNIT_DIRECTORY}/{}.wants/{}", unit.name(), companion.name()).into(),
            companion,
            install: None,
            is_already_done: false,
            orphans,
        })
    }
}

/// Plans `unitscope protect`.
pub fn protect(inquiry: &Inquiry, unit: &UnitId) -> Result<Planned<ProtectionChange>, Refusal> {
    let mut change = ProtectionChange::new(inquiry, unit)?;
    if inquiry.state(unit).is_some_and(|state| !state.is_loaded())
        || inquiry.files(unit).is_some_and(UnitFiles::is_transient)
    {
        let message = format!("{unit} has no unit file of its own for a protection to go with");
        return Err(Refusal::new(ErrorCode::Refused, message));
    }
    let program = program_to_run(inquiry)?;
    change.is_already_done = is_installed(inquiry, &change);
    change.install = Some(CompanionFile { text: companion_text(&program, unit), program });

    // A move would free the orphans from cgroup filters such as IPAddressDeny=. The companion
    // refuses to do that, so it would rescue nothing.
    let findings = match protection::filtering_unit(inquiry, unit) {
        Some(holder) => {
            vec![protection_broken::finding_for_flaw(
                inquiry,
                unit,
                &ProtectionFlaw::Filtered(holder),
            )]
        }
        None => remaining_risks(inquiry, unit)?,
    };
    Ok(Planned::new(change, findings, blocker_unless_root(inquiry.host, "changing unit files")))
}

/// Plans `unitscope unprotect`.
pub fn unprotect(inquiry: &Inquiry, unit: &UnitId) -> Result<Planned<ProtectionChange>, Refusal> {
    let mut change = ProtectionChange::new(inquiry, unit)?;
    change.is_already_done = protection::protection(inquiry, unit) == Protection::Absent
        // `Some(None)` means that the file is known not to exist.
        && inquiry.file(&change.file).is_some_and(Option::is_none);

    let mut findings = Vec::new();
    if let Some(first) = change.orphans.first()
        && !change.is_already_done
    {
        let orphans = inquiry.labels(&change.orphans);
        let message = format!("The next stop or restart of {unit} ends {orphans}.");
        let advice = fixes::service_advice(inquiry, *first, &[])
            .unwrap_or_else(|| "move it out with `unitscope move`".into());
        let advice = format!("First {advice}.");
        let finding = Finding::new(RESTART_KILLS_ORPHANS, unit, message);
        findings.push(finding.pids(change.orphans.iter().copied()).advice(advice).only_info());
    }
    Ok(Planned::new(change, findings, blocker_unless_root(inquiry.host, "changing unit files")))
}

/// Plans the rescue that the companion makes before the service's stop.
pub fn plan_rescue(inquiry: &Inquiry, unit: &UnitId) -> Result<MovePlan, Refusal> {
    let roots = impact::protection::roots_to_rescue(inquiry, unit, &WhatIf::default());
    let roots: Vec<ProcessId> =
        roots.iter().filter_map(|pid| inquiry.host.process(*pid)?.id()).collect();
    let mut moves = rescue::plan::plan_scope_per_tree(inquiry, &roots)?;
    drain::plan::add_for_job(inquiry, &Event::StopAlone(unit.clone()), &mut moves);
    Ok(moves)
}

/// Returns the path of the running unitscope, for the companion to run. Refuses a path that is not
/// safe for root to run at every stop.
fn program_to_run(inquiry: &Inquiry) -> Result<Text, Refusal> {
    let Some(executable) = inquiry.host.machine.own_pid.and_then(|pid| inquiry.executable(pid))
    else {
        return Ok(PACKAGED_PROGRAM.into());
    };
    let path = &executable.path;
    let Some(problem) = protection_broken::describe_program_flaw(inquiry, path) else {
        return Ok(path.clone());
    };
    let message = format!(
        "every stop would run {path} as root, and {problem}. Install unitscope in a directory \
         that is root's alone, such as /usr/bin, and run that copy"
    );
    Err(Refusal::new(ErrorCode::UnsafeProgram, message))
}

/// Returns whether the service has a working companion already, as this version of unitscope would
/// install it.
fn is_installed(inquiry: &Inquiry, change: &ProtectionChange) -> bool {
    let ProtectionChange { unit, companion, file, link, .. } = change;
    let is_in_force = match protection::protection(inquiry, unit) {
        // Cgroup filters keep the companion from rescuing, but installing it again would not help.
        Protection::Works | Protection::Broken(ProtectionFlaw::Filtered(_)) => true,
        Protection::Absent | Protection::Broken(_) | Protection::Unknown => false,
    };
    is_in_force
        && has_current_script(inquiry, unit, companion)
        && [file, link].iter().all(|path| inquiry.file(path).is_some_and(Option::is_some))
        && inquiry.dependencies(unit).is_some_and(|edges| edges.has(Edge::Wants, companion))
}

/// Returns whether the companion's ExecStop is the script that this version of unitscope writes.
fn has_current_script(inquiry: &Inquiry, unit: &UnitId, companion: &UnitId) -> bool {
    let Some(settings) = inquiry.stop_settings(companion) else {
        return false;
    };
    // `companion_program` succeeds only for `/bin/sh -c SCRIPT`, so the indexing cannot panic.
    companion_program(&settings.exec_stop).is_some_and(|program| {
        settings.exec_stop[0].args[2].as_str() == rescue_script(&program, unit)
    })
}

/// Returns findings for what would still reach today's orphans after the companion has rescued
/// them.
fn remaining_risks(inquiry: &Inquiry, unit: &UnitId) -> Result<Vec<Finding>, Refusal> {
    let what_if = plan_rescue(inquiry, unit)?.what_if();
    let effects = simulate(inquiry, &[Event::StopAlone(unit.clone())], &what_if);
    let moved =
        effects.processes.all().iter().filter(|outcome| what_if.moved.contains(&outcome.pid));
    Ok(hazards::findings_for_risks(inquiry, moved, &what_if.moved, unit))
}

/// Returns the companion's unit file. PartOf= passes each stop and restart of the service on to the
/// companion, and After= makes the companion stop first.
fn companion_text(program: &Text, unit: &UnitId) -> String {
    let name = unit.name();
    let script = quote_argument(rescue_script(program, unit).as_bytes());
    format!(
        "# Written by `unitscope protect`. `unitscope unprotect` removes it.
[Unit]
Description=Rescue of the orphans of {name} before its stop
DefaultDependencies=no
PartOf={name}
After={name}

[Service]
Type=oneshot
RemainAfterExit=yes
StartLimitInterval=0
SyslogIdentifier=unitscope
# A rescue that fails or hangs does not keep the stop from going on.
ExecStop=-/bin/sh -c {script}
TimeoutStopSec=10
KillSignal=SIGKILL
"
    )
}
