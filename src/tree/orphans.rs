//! Gathers the orphan and leftover trees, each with what its unit's restart would do to it.

use crate::forecast::fate::FateKind;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::host::{Pid, UnitId};
use crate::impact::protection::simulate_with_protection;
use crate::impact::wording::role::explain_role;
use crate::query::detachment::{self, Detachment};
use crate::query::roles::{Member, Role};
use crate::query::{Inquiry, program_behaviour, strays};

/// The root process of a tree of orphans or leftovers.
#[derive(Clone, Debug, PartialEq)]
pub struct Orphan {
    pub pid: Pid,
    /// Whether the process is an orphan or a leftover.
    pub role: Role,
    /// How the process seems to have been detached from whatever started it.
    pub detachment: Detachment,
    /// The sentences that justify `role`, `detachment` and `is_by_design`.
    pub evidence: Vec<String>,
    /// What a restart of the unit does to the process. A scope cannot be restarted, so there this
    /// is the fate in a stop or, for a login session, in a logout.
    pub fate: FateKind,
    /// Whether the program is meant to outlive whatever started it.
    pub is_by_design: bool,
}

/// Returns the orphans and leftovers of the whole host.
///
/// The worst fate comes first, and programs that are detached by design come last.
pub fn list_on_host(inquiry: &Inquiry) -> Vec<Orphan> {
    let mut orphans: Vec<Orphan> =
        inquiry.listed_units().into_iter().flat_map(|unit| list_in_unit(inquiry, unit)).collect();
    orphans.sort_by_key(|orphan| (orphan.is_by_design, orphan.fate));
    orphans
}

/// Returns the orphans and leftovers of one unit. Their fates allow for the unit's protection.
pub fn list_in_unit(inquiry: &Inquiry, unit: &UnitId) -> Vec<Orphan> {
    let roots = strays::stray_roots(inquiry, unit);
    if roots.is_empty() {
        return Vec::new();
    }
    let event = Event::On(unit.clone(), Action::usual_for(unit));
    let effects = simulate_with_protection(inquiry, &[event], &WhatIf::default()).effects;
    roots.iter().map(|root| describe(inquiry, root, effects.processes.fate_of(root.pid))).collect()
}

fn describe(inquiry: &Inquiry, root: &Member, fate: FateKind) -> Orphan {
    let (detachment, signs) = detachment::how_started(inquiry, root.pid);
    let mut evidence = explain_role(inquiry, root);
    evidence.extend(signs.into_iter().map(String::from));

    let lasting_kind = program_behaviour::survives_by_design(inquiry, root.pid);
    if let Some(kind) = lasting_kind {
        evidence.push(format!("It has outlived what started it, as {kind} is meant to."));
    }
    let is_by_design = lasting_kind.is_some();
    Orphan { pid: root.pid, role: root.role, detachment, evidence, fate, is_by_design }
}
