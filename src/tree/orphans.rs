//! Each orphan and leftover tree, with its fate.

use crate::forecast::fate::FateKind;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::host::{Pid, UnitId};
use crate::impact::findings::protection::simulate_covered;
use crate::impact::wording::role::explain_role;
use crate::query::Inquiry;
use crate::query::known_programs;
use crate::query::roles::{Member, Role};
use crate::query::strays;
use crate::query::strays::Detachment;

#[derive(Clone, Debug, PartialEq)]
pub struct Orphan {
    pub pid: Pid,
    pub role: Role,
    pub how: Detachment,
    pub evidence: Vec<String>,
    pub fate: FateKind,
    /// It is meant to outlive whatever started it.
    pub is_by_design: bool,
}

/// A scope cannot be restarted, so its orphans' fate is that of a stop or, in a login session, of a logout.
pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Vec<Orphan> {
    let roots = strays::stray_roots(inquiry, unit);
    if roots.is_empty() {
        return Vec::new();
    }
    let effects = simulate_covered(
        inquiry,
        &[Event::On(unit.clone(), Action::usual_for(unit))],
        &WhatIf::default(),
    )
    .effects;
    roots.iter().map(|root| describe(inquiry, root, effects.processes.fate_of(root.pid))).collect()
}

fn describe(inquiry: &Inquiry, root: &Member, fate: FateKind) -> Orphan {
    let (how, signs) = strays::how_started(inquiry, root.pid);
    let mut evidence = explain_role(inquiry, root);
    evidence.extend(signs.into_iter().map(String::from));
    let design = known_programs::survives_by_design(inquiry, root.pid);
    evidence.extend(
        design.map(|what| format!("It has outlived what started it, as {what} is meant to.")),
    );
    Orphan { pid: root.pid, role: root.role, how, evidence, fate, is_by_design: design.is_some() }
}

/// Those that die first, and last those that are where they should be.
pub fn all(inquiry: &Inquiry) -> Vec<Orphan> {
    let mut orphans: Vec<Orphan> =
        inquiry.listed_units().into_iter().flat_map(|unit| of(inquiry, unit)).collect();
    orphans.sort_by_key(|orphan| (orphan.is_by_design, orphan.fate));
    orphans
}
