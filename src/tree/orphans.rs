//! Gathers the orphans and leftovers, each with its fate: whether it would die in its unit's
//! restart.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, and
//! a leftover is a process that remains from an earlier run of its unit. A stray is either. Only
//! the root of each tree of strays is listed.

use crate::forecast::fate::FateKind;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::host::{Pid, UnitId};
use crate::impact::protection::simulate_with_protection;
use crate::impact::wording::role::explain_role;
use crate::query::detachment::{self, Detachment};
use crate::query::roles::{Member, Role};
use crate::query::{Inquiry, orphans, program_behaviour};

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
    /// What a restart of the unit would do to the process. A scope cannot be restarted, so for a
    /// scope this is the fate in a stop, and for a login session the fate in a logout.
    pub fate: FateKind,
    /// Whether the program is meant to outlive whatever started it, as a tmux server is.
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

/// Returns the orphans and leftovers of one unit.
///
/// Their fates take into account any protection: a unit installed by `unitscope protect`, which
/// moves the orphans to safety before each stop.
pub fn list_in_unit(inquiry: &Inquiry, unit: &UnitId) -> Vec<Orphan> {
    let roots = orphans::orphan_and_leftover_roots(inquiry, unit);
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

    let program_description = program_behaviour::survives_by_design(inquiry, root.pid);
    if let Some(kind) = program_description {
        evidence.push(format!("It has outlived what started it, as {kind} is meant to."));
    }
    let is_by_design = program_description.is_some();
    Orphan { pid: root.pid, role: root.role, detachment, evidence, fate, is_by_design }
}
