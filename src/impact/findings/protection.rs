//! What a companion unit saves. Its helper and every forecast take that from here, so that they cannot disagree.

use super::{pipes, victims};
use crate::forecast::affected::{AffectedUnit, JobReason};
use crate::forecast::effects::Effects;
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{Edge, Pid, UnitFiles, UnitId, outlasts_a_reboot};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{promote, unitscope_on};
use crate::query::Inquiry;
use crate::query::protection;
use crate::query::protection::{Protection, ProtectionFlaw};
use crate::query::strays;
use crate::text::{Text, shell_word};

/// The helper has a few seconds, and each tree takes a scope.
const TREE_LIMIT: usize = 300;

/// The roots of the trees that the helper moves before this unit's stop.
pub fn roots(inquiry: &Inquiry, unit: &UnitId, what_if: &WhatIf) -> Vec<Pid> {
    if strays::stray_roots(inquiry, unit).is_empty() {
        return Vec::new();
    }
    let effects = simulate(inquiry, &[Event::StopAlone(unit.clone())], what_if);
    let mut roots = victims::within(inquiry, unit, |pid| effects.processes.is_targeted(pid));
    roots.truncate(TREE_LIMIT);
    roots
}

/// The events, after the companions of the units that they stop have done their work.
pub struct ProtectedEffects {
    pub effects: Effects,
    pub what_if: WhatIf,
    pub roots: Vec<Pid>,
}

/// A companion is stopped first only by a job. A unit whose main process ends has none.
fn gets_a_job(one: &AffectedUnit) -> bool {
    use JobReason::{BoundToDown, Edge, Requested, Unneeded};
    one.stops()
        && !one.has_failed
        && matches!(one.because, Requested | Edge(..) | BoundToDown(..) | Unneeded)
}

pub fn simulate_covered(inquiry: &Inquiry, events: &[Event], what_if: &WhatIf) -> ProtectedEffects {
    let bare = simulate(inquiry, events, what_if);
    let (mut covered, mut saved) = (what_if.clone(), Vec::new());
    let stopping = bare.affected.units().iter().filter(|one| gets_a_job(one));
    for unit in stopping.map(|one| &one.unit) {
        if protection::protection(inquiry, unit) != Protection::Works || bare.shuts_down() {
            continue;
        }
        let can_follow =
            |pid: Pid| inquiry.tree(unit).get(pid).is_some() && inquiry.led_by(pid).is_none();
        let found = roots(inquiry, unit, &covered);
        covered.moved.extend(found.iter().flat_map(|root| inquiry.subtree(*root, can_follow)));
        saved.extend(found);
        let drained = pipes::to_drain(inquiry, &Event::StopAlone(unit.clone()), &covered);
        covered.drained.extend(drained.iter().map(|pipe| pipe.end.key));
    }
    ProtectedEffects {
        effects: if covered == *what_if { bare } else { simulate(inquiry, events, &covered) },
        what_if: covered,
        roots: saved,
    }
}

pub fn explain(flaw: &ProtectionFlaw) -> String {
    match flaw {
        ProtectionFlaw::NotActive => "its companion unit is not active".into(),
        ProtectionFlaw::Altered => "its companion unit is not as `protect` wrote it".into(),
        ProtectionFlaw::ProgramGone(path) => format!("{path} is gone or cannot be run"),
        ProtectionFlaw::Replaceable(path) => {
            format!("a user other than root could replace what is in {path}")
        }
        ProtectionFlaw::NoRescuer(path) => format!("{path} is not a unitscope that can rescue"),
        ProtectionFlaw::Filtered(holder) => {
            format!("a move would lift them out of the network and device filters of {holder}")
        }
    }
}

/// Why a companion could not run this very unitscope as root at every stop.
pub fn flaw_of_own_program(inquiry: &Inquiry, path: &Text) -> Option<String> {
    match protection::flaw_of_program(inquiry, path) {
        Some(flaw) => Some(explain(&flaw)),
        None if !outlasts_a_reboot(path) => Some("a reboot may remove it".into()),
        None if shell_word(path.bytes()) != path.keyword() => {
            Some("its path has unusual characters".into())
        }
        None => None,
    }
}

/// The command that protects the unit, unless `protect` would refuse.
pub fn command_for(inquiry: &Inquiry, unit: &UnitId) -> Option<Vec<Text>> {
    unit.companion()?;
    let is_refused = inquiry.optional(|| {
        let own = inquiry.host.machine.caller.and_then(|pid| inquiry.executable(pid));
        inquiry.files(unit).is_some_and(UnitFiles::is_transient)
            || own.is_some_and(|own| flaw_of_own_program(inquiry, &own.path).is_some())
    });
    (!is_refused).then(|| unitscope_on(inquiry.host, "protect", unit))
}

fn fix_by_protecting(inquiry: &Inquiry, finding: Finding, unit: &UnitId) -> Finding {
    match command_for(inquiry, unit) {
        Some(command) => finding.run(command),
        None => finding.advice("Install unitscope in a directory that is root's alone, and protect the unit again with that copy."),
    }
}

pub fn of_flaw(inquiry: &Inquiry, unit: &UnitId, flaw: &ProtectionFlaw) -> Finding {
    let finding = Finding::new(
        Code::ProtectionBroken,
        unit,
        format!("{unit} is protected, but no orphan would be rescued: {}.", explain(flaw)),
    );
    match flaw {
        ProtectionFlaw::Filtered(_) => {
            let first = strays::stray_roots(inquiry, unit)
                .first()
                .map(|root| format!(", starting with `{}`", promote(inquiry, root.pid)));
            finding.advice(format!(
                "Give each daemon a service of its own{}.",
                first.unwrap_or_default()
            ))
        }
        ProtectionFlaw::Replaceable(path) => finding
            .advice(format!("Make root the owner of {path}, and let nobody else write to it.")),
        _ => fix_by_protecting(inquiry, finding, unit),
    }
}

pub fn broken(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let companion = protection::companion_of(inquiry, unit).filter(|_| inquiry.is_running(unit))?;
    match protection::protection(inquiry, unit) {
        Protection::Broken(flaw) => Some(of_flaw(inquiry, unit, &flaw)),
        Protection::Works if !inquiry.dependencies(unit)?.has(Edge::Wants, &companion) => {
            let message = format!(
                "The protection of {unit} ends with its next stop: nothing starts {companion} again."
            );
            Some(fix_by_protecting(
                inquiry,
                Finding::new(Code::ProtectionBroken, unit, message),
                unit,
            ))
        }
        Protection::Works | Protection::Absent | Protection::Unknown => None,
    }
}
