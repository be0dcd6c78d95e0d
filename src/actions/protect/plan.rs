//! Giving a service a companion unit that rescues its orphans before each stop, and taking that away.

use crate::actions::common::quoting::quote;
use crate::actions::plan::UNIT_DIRECTORY;
use crate::actions::rescue::plan::MovePlan;
use crate::actions::rescue::{self, drain};
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::protection::{program_in, rescue_script};
use crate::host::{Edge, Pid, ProcessId, UnitId};
use crate::impact::findings::{hazards, protection};
use crate::output::finding::{Code, Finding};
use crate::output::fixes;
use crate::query::protection::{Protection, ProtectionFlaw};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::Text;

/// Where the packages put it. A plan for a snapshot has no other to go by.
const PACKAGED: &str = "/usr/bin/unitscope";

#[derive(Clone, Debug, PartialEq)]
pub struct ProtectionChange {
    pub unit: UnitId,
    pub companion: UnitId,
    /// The companion's unit file, and the link that starts it with the unit.
    pub file: Text,
    pub link: Text,
    /// The program that it runs, and its unit file. `None` takes the protection away.
    pub contents: Option<(Text, String)>,
    pub is_so_already: bool,
    /// The orphans that a stop would end now without it.
    pub orphans: Vec<Pid>,
}

fn guard(inquiry: &Inquiry, unit: &UnitId) -> Result<ProtectionChange, Refusal> {
    let companion = unit.companion().ok_or_else(|| Refusal::new(ErrorCode::Refused, format!("only a system service can be protected, and {unit} is not one, or its name is too long")))?;
    let orphans = protection::roots(inquiry, unit, &WhatIf::default());
    inquiry.prefetch_names(orphans.iter().copied());
    Ok(ProtectionChange {
        unit: unit.clone(),
        file: format!("{UNIT_DIRECTORY}/{}", companion.name()).into(),
        link: format!("{UNIT_DIRECTORY}/{}.wants/{}", unit.name(), companion.name()).into(),
        companion,
        contents: None,
        is_so_already: false,
        orphans,
    })
}

fn own_program(inquiry: &Inquiry) -> Result<Text, Refusal> {
    let Some(own) = inquiry.host.machine.caller.and_then(|pid| inquiry.executable(pid)) else {
        return Ok(PACKAGED.into());
    };
    let path = &own.path;
    let Some(problem) = protection::flaw_of_own_program(inquiry, path) else {
        return Ok(path.clone());
    };
    Err(Refusal::new(
        ErrorCode::UnsafeProgram,
        format!(
            "every stop would run {path} as root, and {problem}. Install unitscope in a directory that is root's alone, such as /usr/bin, and run that copy"
        ),
    ))
}

fn unit_file(program: &Text, unit: &UnitId) -> String {
    let (name, script) = (unit.name(), quote(rescue_script(program, unit).as_bytes(), true));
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

pub fn protect(
    inquiry: &Inquiry,
    unit: &UnitId,
) -> Result<(ProtectionChange, Vec<Finding>), Refusal> {
    let mut guard = guard(inquiry, unit)?;
    if inquiry.state(unit).is_some_and(|state| !state.is_loaded())
        || inquiry.files(unit).is_some_and(crate::host::UnitFiles::is_transient)
    {
        return Err(Refusal::new(
            ErrorCode::Refused,
            format!("{unit} has no unit file of its own for a protection to go with"),
        ));
    }
    let program = own_program(inquiry)?;
    let is_in_force = match crate::query::protection::protection(inquiry, unit) {
        Protection::Works | Protection::Broken(ProtectionFlaw::Filtered(_)) => true,
        Protection::Absent | Protection::Broken(_) | Protection::Unknown => false,
    };
    let is_of_this_version = || {
        let stop =
            inquiry.stop_settings(&guard.companion).map_or(&[][..], |settings| &settings.exec_stop);
        program_in(stop)
            .is_some_and(|installed| stop[0].args[2].keyword() == rescue_script(&installed, unit))
    };
    guard.is_so_already = is_in_force
        && is_of_this_version()
        && [&guard.file, &guard.link]
            .iter()
            .all(|path| inquiry.file(path).is_some_and(Option::is_some))
        && inquiry.dependencies(unit).is_some_and(|found| found.has(Edge::Wants, &guard.companion));
    guard.contents = Some((program.clone(), unit_file(&program, unit)));
    let findings = match crate::query::protection::filtering_unit(inquiry, unit) {
        Some(holder) => vec![protection::of_flaw(inquiry, unit, &ProtectionFlaw::Filtered(holder))],
        None => remaining_ties(inquiry, unit)?,
    };
    Ok((guard, findings))
}

/// What would still reach today's orphans.
fn remaining_ties(inquiry: &Inquiry, unit: &UnitId) -> Result<Vec<Finding>, Refusal> {
    let what_if = rescue_before_a_stop(inquiry, unit)?.afterwards();
    let effects = simulate(inquiry, &[Event::StopAlone(unit.clone())], &what_if);
    let moved =
        effects.processes.all().iter().filter(|outcome| what_if.moved.contains(&outcome.pid));
    Ok(hazards::of_ties(inquiry, moved, &what_if.moved, unit))
}

pub fn unprotect(
    inquiry: &Inquiry,
    unit: &UnitId,
) -> Result<(ProtectionChange, Vec<Finding>), Refusal> {
    let mut guard = guard(inquiry, unit)?;
    guard.is_so_already = crate::query::protection::protection(inquiry, unit) == Protection::Absent
        && inquiry.file(&guard.file).is_some_and(Option::is_none);
    let note = (!guard.orphans.is_empty() && !guard.is_so_already).then(|| {
        let message =
            format!("The next stop or restart of {unit} ends {}.", inquiry.labels(&guard.orphans));
        Finding::new(Code::RestartKillsOrphans, unit, message)
            .pids(guard.orphans.iter().copied())
            .advice(format!(
                "Give it a service first: `{}`.",
                fixes::promote(inquiry, guard.orphans[0])
            ))
            .only_info()
    });
    Ok((guard, Vec::from_iter(note)))
}

/// What the companion's helper does before the unit's stop.
pub fn rescue_before_a_stop(inquiry: &Inquiry, unit: &UnitId) -> Result<MovePlan, Refusal> {
    let roots = protection::roots(inquiry, unit, &WhatIf::default());
    let roots: Vec<ProcessId> =
        roots.iter().filter_map(|pid| inquiry.host.process(*pid)?.id()).collect();
    let mut relocation = rescue::plan::of_trees(inquiry, &roots)?;
    drain::plan::for_a_job(inquiry, &Event::StopAlone(unit.clone()), &mut relocation);
    Ok(relocation)
}
