//! What can end or break a process that systemd itself leaves alone.
//!
//! Each `Rule` names suspects across the host, and answers clear, found or unread for one process. `find` puts every
//! rule to every survivor that is near or suspect, and then follows pipes from those that are not clear.

mod ancestors;
mod commands;
pub mod context;
pub mod direct_effects;
mod directories;
mod fuse;
mod new_run;
mod pipes;
pub mod risk;
mod terminals;
pub mod units_at_risk;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashSet;

use super::affected::AffectedUnits;
use super::scenario::Scenario;
use crate::host::{Pid, PipeEnd, UnitId};
use crate::query::{Check, Inquiry};
use ancestors::Ancestors;
use commands::{Commands, UnknownOrigin};
use context::{RiskContext, RiskRule};
use direct_effects::DirectEffects;
use directories::{PrivateTmps, RuntimeDirectories};
use fuse::Fuse;
use new_run::NewRun;
use pipes::Pipes;
use terminals::{Hangups, Terminals};
use units_at_risk::UnitsAtRisk;

pub use commands::ExecLine;
pub use risk::{Risk, RunEnd};

#[derive(Default)]
pub struct Risks {
    /// What all the rules together answer.
    pub checks: BTreeMap<Pid, Check<Vec<Risk>>>,
    /// The survivors that belong to what stops, or descend from it.
    pub near: BTreeSet<Pid>,
    /// Leftovers that are signalled when the new run ends, which it does at once.
    pub swept: FxHashSet<Pid>,
    /// Survivors whose user's IPC objects go, with the unit that removes them.
    pub lose_ipc: Vec<(Pid, UnitId)>,
}

/// Examines at least every survivor among `listed`.
pub fn find(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
    listed: &[Pid],
) -> Risks {
    let swept = new_run::swept(inquiry, scenario, affected);
    let mut scene = RiskContext::new(inquiry, scenario, affected, &swept);
    let origin = UnknownOrigin::new(&mut scene);
    let pipes = Pipes::new(&scene);
    // The first tie that is found is the one that a process's reason names.
    let all: [&dyn RiskRule; 12] = [
        &DirectEffects,
        &Commands::new(&scene),
        &NewRun,
        &UnitsAtRisk::new(&scene),
        &origin,
        &RuntimeDirectories::new(&scene),
        &PrivateTmps::new(&scene),
        &Ancestors::new(&scene),
        &Terminals::new(&scene),
        &Hangups::new(&scene),
        &Fuse::new(&scene),
        &pipes,
    ];
    // Where nothing happens, there is nothing to be tied to.
    let rules = if scene.stopping.is_empty() && affected.direct_effects.is_empty() {
        &[]
    } else {
        &all[..]
    };
    let suspects = rules.iter().flat_map(|rule| rule.suspects(&scene));
    let mut checks = BTreeMap::new();
    for pid in listed
        .iter()
        .chain(&scene.near)
        .copied()
        .chain(suspects)
        .filter(|pid| !affected.dead.contains(pid))
    {
        checks.entry(pid).or_insert_with(|| {
            inquiry.check(|| rules.iter().flat_map(|rule| rule.ties(&scene, pid)).collect())
        });
    }
    follow_pipes(&scene, &pipes, &mut checks);
    let lose_ipc = lose_ipc(&scene);
    Risks { checks, near: scene.near.clone(), swept, lose_ipc }
}

/// A writer is no safer than the safest of its readers.
fn follow_pipes(scene: &RiskContext, pipes: &Pipes, checks: &mut BTreeMap<Pid, Check<Vec<Risk>>>) {
    let shaky =
        checks.iter().filter(|(pid, check)| **check != Check::Clear || scene.ending.contains(pid));
    let mut pending: VecDeque<Pid> = shaky.map(|(pid, _)| *pid).collect();
    while let Some(reader) = pending.pop_front() {
        for (writer, end, readers) in pipes.writers_to(scene, reader) {
            let inherited = inherited_from(scene, checks, end, readers);
            let is_news = matches!(
                (checks.get(&writer), &inherited),
                (None | Some(Check::Clear), Check::Unread(_) | Check::Found(_))
                    | (Some(Check::Unread(_)), Check::Found(_))
            );
            if is_news && !scene.ending.contains(&writer) {
                checks.insert(writer, inherited);
                pending.push_back(writer);
            }
        }
    }
}

fn inherited_from(
    scene: &RiskContext,
    checks: &BTreeMap<Pid, Check<Vec<Risk>>>,
    end: PipeEnd,
    readers: Vec<Pid>,
) -> Check<Vec<Risk>> {
    let mut unread = None;
    for reader in readers.iter().filter(|reader| !scene.ending.contains(reader)) {
        match checks.get(reader) {
            None | Some(Check::Clear) => return Check::Clear,
            Some(Check::Unread(gap)) => unread = Some(gap.clone()),
            Some(Check::Found(_)) => {}
        }
    }
    unread.map_or_else(|| Check::Found(vec![Risk::ReadersAtRisk { end, readers }]), Check::Unread)
}

/// RemoveIPC and DynamicUser take a survivor's shared memory, and not its life.
fn lose_ipc(scene: &RiskContext) -> Vec<(Pid, UnitId)> {
    let mut found = Vec::new();
    for (one, settings) in scene.running_services() {
        let Some(uid) = settings.removes_ipc_of else {
            continue;
        };
        let own = scene
            .near
            .iter()
            .filter(|pid| scene.units_of(**pid).iter().any(|home| home.unit == one.unit));
        let owners =
            own.filter(|pid| scene.inquiry.stat(**pid).is_some_and(|stat| stat.uid == uid));
        found.extend(owners.map(|pid| (*pid, one.unit.clone())));
    }
    found
}
