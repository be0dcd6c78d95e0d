//! What a companion unit saves. Its helper and every forecast take that from here, so that they cannot disagree.

use super::{pipes, victims};
use crate::forecast::affected::{AffectedUnit, Because};
use crate::forecast::effects::Effects;
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{Edge, Pid, UnitFiles, UnitId, outlasts_a_reboot};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{promote, unitscope_on};
use crate::query::Inquiry;
use crate::query::protection::{Flaw, Protection};
use crate::text::{Text, shell_word};

/// The helper has a few seconds, and each tree takes a scope.
const TREE_LIMIT: usize = 300;

/// The roots of the trees that the helper moves before this unit's stop.
pub fn roots(q: &Inquiry, unit: &UnitId, what_if: &WhatIf) -> Vec<Pid> {
    if q.stray_roots(unit).is_empty() {
        return Vec::new();
    }
    let effects = simulate(q, &[Event::StopAlone(unit.clone())], what_if);
    let mut roots = victims::within(q, unit, |pid| effects.processes.is_targeted(pid));
    roots.truncate(TREE_LIMIT);
    roots
}

/// The events, after the companions of the units that they stop have done their work.
pub struct Covered {
    pub effects: Effects,
    pub what_if: WhatIf,
    pub roots: Vec<Pid>,
}

/// A companion is stopped first only by a job. A unit whose main process ends has none.
fn gets_a_job(one: &AffectedUnit) -> bool {
    use Because::{BoundToDown, Edge, Requested, Unneeded};
    one.stops()
        && !one.has_failed
        && matches!(one.because, Requested | Edge(..) | BoundToDown(..) | Unneeded)
}

pub fn simulate_covered(q: &Inquiry, events: &[Event], what_if: &WhatIf) -> Covered {
    let bare = simulate(q, events, what_if);
    let (mut covered, mut saved) = (what_if.clone(), Vec::new());
    let stopping = bare.affected.units().iter().filter(|one| gets_a_job(one));
    for unit in stopping.map(|one| &one.unit) {
        if q.protection(unit) != Protection::Works || bare.shuts_down() {
            continue;
        }
        let can_follow = |pid: Pid| q.tree(unit).get(pid).is_some() && q.led_by(pid).is_none();
        let found = roots(q, unit, &covered);
        covered.moved.extend(found.iter().flat_map(|root| q.subtree(*root, can_follow)));
        saved.extend(found);
        let drained = pipes::to_drain(q, &Event::StopAlone(unit.clone()), &covered);
        covered.drained.extend(drained.iter().map(|pipe| pipe.end.key));
    }
    Covered {
        effects: if covered == *what_if { bare } else { simulate(q, events, &covered) },
        what_if: covered,
        roots: saved,
    }
}

pub fn explain(flaw: &Flaw) -> String {
    match flaw {
        Flaw::NotActive => "its companion unit is not active".into(),
        Flaw::Altered => "its companion unit is not as `protect` wrote it".into(),
        Flaw::ProgramGone(path) => format!("{path} is gone or cannot be run"),
        Flaw::Replaceable(path) => {
            format!("a user other than root could replace what is in {path}")
        }
        Flaw::NoRescuer(path) => format!("{path} is not a unitscope that can rescue"),
        Flaw::Filtered(holder) => {
            format!("a move would lift them out of the network and device filters of {holder}")
        }
    }
}

/// Why a companion could not run this very unitscope as root at every stop.
pub fn flaw_of_own_program(q: &Inquiry, path: &Text) -> Option<String> {
    match q.flaw_of_program(path) {
        Some(flaw) => Some(explain(&flaw)),
        None if !outlasts_a_reboot(path) => Some("a reboot may remove it".into()),
        None if shell_word(path.bytes()) != path.keyword() => {
            Some("its path has unusual characters".into())
        }
        None => None,
    }
}

/// The command that protects the unit, unless `protect` would refuse.
pub fn command_for(q: &Inquiry, unit: &UnitId) -> Option<Vec<Text>> {
    unit.companion()?;
    let is_refused = q.optional(|| {
        let own = q.host.machine.caller.and_then(|pid| q.executable(pid));
        q.files(unit).is_some_and(UnitFiles::is_transient)
            || own.is_some_and(|own| flaw_of_own_program(q, &own.path).is_some())
    });
    (!is_refused).then(|| unitscope_on(q.host, "protect", unit))
}

fn fix_by_protecting(q: &Inquiry, finding: Finding, unit: &UnitId) -> Finding {
    match command_for(q, unit) {
        Some(command) => finding.run(command),
        None => finding.advice("Install unitscope in a directory that is root's alone, and protect the unit again with that copy."),
    }
}

pub fn of_flaw(q: &Inquiry, unit: &UnitId, flaw: &Flaw) -> Finding {
    let finding = Finding::new(
        Code::ProtectionBroken,
        unit,
        format!("{unit} is protected, but no orphan would be rescued: {}.", explain(flaw)),
    );
    match flaw {
        Flaw::Filtered(_) => {
            let first = q
                .stray_roots(unit)
                .first()
                .map(|root| format!(", starting with `{}`", promote(q, root.pid)));
            finding.advice(format!(
                "Give each daemon a service of its own{}.",
                first.unwrap_or_default()
            ))
        }
        Flaw::Replaceable(path) => finding
            .advice(format!("Make root the owner of {path}, and let nobody else write to it.")),
        _ => fix_by_protecting(q, finding, unit),
    }
}

pub fn broken(q: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let companion = q.companion_of(unit).filter(|_| q.is_running(unit))?;
    match q.protection(unit) {
        Protection::Broken(flaw) => Some(of_flaw(q, unit, &flaw)),
        Protection::Works if !q.dependencies(unit)?.has(Edge::Wants, &companion) => {
            let message = format!(
                "The protection of {unit} ends with its next stop: nothing starts {companion} again."
            );
            Some(fix_by_protecting(q, Finding::new(Code::ProtectionBroken, unit, message), unit))
        }
        Protection::Works | Protection::Absent | Protection::Unknown => None,
    }
}
