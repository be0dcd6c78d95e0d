//! Finds the risks of a simulated event: whatever can end or break a "survivor", a process that is
//! not certain to die of systemd's signals.
//!
//! `risk` lists the kinds of risk, and `context` holds what every rule is given. Each other file
//! has the `RiskRule`s for one kind of cause. `find` applies every rule to each survivor that is
//! related to a stopping unit, or that some rule suspects. It then passes the risks on through
//! pipes, from readers to their writers.

mod ancestors;
mod commands;
mod context;
mod direct_effects;
mod directories;
mod fuse;
mod last_stop;
mod new_run;
mod pipes;
mod process_groups;
pub mod risk;
mod terminals;
mod units_at_risk;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::affected::AffectedUnits;
use super::scenario::Scenario;
use crate::host::{Pid, UnitId};
use crate::query::{Inquiry, RuleResult};
use ancestors::Ancestors;
use commands::{Commands, UnknownOrigin};
use context::{RiskContext, RiskRule};
use direct_effects::DirectEffects;
use directories::{PrivateTmps, RuntimeDirectories};
use fuse::Fuse;
use last_stop::LastStop;
use new_run::NewRun;
use pipes::Pipes;
use process_groups::ProcessGroups;
use risk::Risk;
use terminals::{Terminals, TtyVhangups};
use units_at_risk::UnitsAtRisk;

pub use commands::ExecLine;

/// The risks of all surviving processes that were examined.
#[derive(Default)]
pub(super) struct Risks {
    /// For each process, the answer of all the rules together: its risks, that it has none, or that
    /// a fact could not be read.
    pub checks: BTreeMap<Pid, RuleResult<Vec<Risk>>>,
    /// The survivors that belong or belonged to a stopping unit, or descend from a process that
    /// ends.
    pub related: BTreeSet<Pid>,
    /// The processes that remain in a stopped unit, and are signalled because the unit's new run
    /// ends at once.
    pub signalled_by_new_run: FxHashSet<Pid>,
    /// Each survivor whose user's IPC objects are removed, with the unit that removes them.
    pub ipc_losses: Vec<(Pid, UnitId)>,
}

/// Returns the risks of every survivor among `listed`, and of each other process that may have one.
pub(super) fn find(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
    listed: &[Pid],
) -> Risks {
    let signalled_by_new_run = new_run::signalled_leftovers(inquiry, scenario, affected);
    let mut context = RiskContext::new(inquiry, scenario, affected, &signalled_by_new_run);
    let unknown_origin = UnknownOrigin::new(&mut context);
    let pipes = Pipes::new(&context);
    // The order matters: the reason that is given for a process names its first risk.
    let mut rules: &[&dyn RiskRule] = &[
        &DirectEffects,
        &Commands::new(&context),
        &NewRun,
        &UnitsAtRisk::new(&context),
        &unknown_origin,
        &RuntimeDirectories::new(&context),
        &PrivateTmps::new(&context),
        &Ancestors::new(&context),
        &Terminals::new(&context),
        &TtyVhangups::new(&context),
        &Fuse::new(&context),
        &pipes,
        &ProcessGroups::new(&context),
        &LastStop::new(&context),
    ];
    if context.stopping.is_empty() && affected.direct_effects.is_empty() {
        // Nothing happens, so every process is clear without any reading.
        rules = &[];
    }

    let suspects = rules.iter().flat_map(|rule| rule.suspects(&context));
    let mut checks = BTreeMap::new();
    for pid in listed.iter().chain(&context.related).copied().chain(suspects) {
        if !affected.dead.contains(&pid) {
            checks.entry(pid).or_insert_with(|| {
                inquiry
                    .run_rule(|| rules.iter().flat_map(|rule| rule.risks(&context, pid)).collect())
            });
        }
    }
    pipes.spread_to_writers(&context, &mut checks);

    let ipc_losses = ipc_losses(&context);
    Risks { checks, related: context.related.clone(), signalled_by_new_run, ipc_losses }
}

/// Returns each survivor whose IPC objects RemoveIPC= or DynamicUser= removes, with the unit that
/// has the setting. This costs the process its shared memory but not its life, so it is not a
/// `Risk`.
fn ipc_losses(context: &RiskContext) -> Vec<(Pid, UnitId)> {
    let mut losses = Vec::new();
    for (service, settings) in context.running_services() {
        let Some(uid) = settings.removes_ipc_of else {
            continue;
        };
        for &pid in &context.related {
            if context.units_of(pid).iter().any(|home| home.unit == service.unit)
                && context.inquiry.stat(pid).is_some_and(|stat| stat.uid == uid)
            {
                losses.push((pid, service.unit.clone()));
            }
        }
    }
    losses
}
