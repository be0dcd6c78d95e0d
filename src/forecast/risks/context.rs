//! What every tie rule is given: who ends, and who is close to that.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::risk::Risk;
use crate::forecast::affected::{AffectedUnit, AffectedUnits};
use crate::forecast::scenario::Scenario;
use crate::host::{Descriptors, Pid, StopSettings, UnitKind};
use crate::query::Inquiry;
use crate::query::rescues;

pub struct RiskContext<'s, 'h> {
    pub inquiry: &'s Inquiry<'h>,
    pub scenario: Scenario<'s>,
    pub affected: &'s AffectedUnits,
    pub stopping: Vec<&'s AffectedUnit>,
    /// Those that die, and those that are told to and probably will.
    pub ending: FxHashSet<Pid>,
    /// The survivors that belong to each stopping unit, or did before they were moved.
    units_of: FxHashMap<Pid, Vec<&'s AffectedUnit>>,
    /// The survivors that are examined in any case. Others are only if something leads to them.
    pub near: BTreeSet<Pid>,
}

impl<'s, 'h> RiskContext<'s, 'h> {
    /// `swept` are those that the end of a new run takes along.
    pub fn new(
        inquiry: &'s Inquiry<'h>,
        scenario: Scenario<'s>,
        affected: &'s AffectedUnits,
        swept: &FxHashSet<Pid>,
    ) -> Self {
        let stopping: Vec<&AffectedUnit> = affected.stopping(scenario).collect();
        let mut ending: FxHashSet<Pid> = affected.dead.union(swept).copied().collect();
        let mut units_of: FxHashMap<Pid, Vec<&AffectedUnit>> = FxHashMap::default();
        for one in &stopping {
            ending.extend(
                one.treatments().iter().filter(|found| found.is_targeted()).map(|found| found.pid),
            );
            let mut own =
                [inquiry.cgroup_members(&one.unit), rescues::rescued_from(inquiry, &one.unit)]
                    .concat();
            own.extend(one.treatments().iter().map(|found| found.pid));
            own.sort_unstable();
            own.dedup();
            for pid in own.into_iter().filter(|pid| !affected.dead.contains(pid)) {
                units_of.entry(pid).or_default().push(one);
            }
        }
        let mut near: BTreeSet<Pid> = units_of.keys().copied().collect();
        if !ending.is_empty() {
            inquiry.require_every_stat();
        }
        for child in ending.iter().flat_map(|pid| inquiry.host.children(*pid)) {
            if !affected.dead.contains(child) && !near.contains(child) {
                near.extend(
                    inquiry
                        .subtree(*child, |_| true)
                        .into_iter()
                        .filter(|pid| !affected.dead.contains(pid)),
                );
            }
        }
        Self { inquiry, scenario, affected, stopping, ending, units_of, near }
    }

    pub fn units_of(&self, pid: Pid) -> &[&'s AffectedUnit] {
        self.units_of.get(&pid).map_or(&[], Vec::as_slice)
    }

    /// The stopping services that are running now, with their settings.
    pub fn running_services(&self) -> impl Iterator<Item = (&'s AffectedUnit, &'h StopSettings)> {
        let services = self.stopping.iter().filter(|one| {
            one.unit.kind() == UnitKind::Service && self.inquiry.is_running(&one.unit)
        });
        services.filter_map(|one| Some((*one, self.inquiry.stop_settings(&one.unit)?)))
    }

    /// The descriptors of all that end, in the order of their PIDs.
    pub fn ending_descriptors(&self) -> Vec<&'h Descriptors> {
        let mut pids: Vec<Pid> = self.ending.iter().copied().collect();
        pids.sort_unstable();
        pids.into_iter().filter_map(|pid| self.inquiry.descriptors(pid)).collect()
    }
}

/// One way of being tied to what ends.
pub trait RiskRule {
    /// Processes anywhere on the host that may have this tie.
    fn suspects(&self, _: &RiskContext) -> Vec<Pid> {
        Vec::new()
    }

    /// Runs under `Inquiry::check`, so a fact that it asks for in vain makes its answer "unread".
    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk>;
}
