//! The risk to the processes of a unit that a simulated event may take down, but is not certain to.
//! `propagation` has found those units already.

use rustc_hash::FxHashMap;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::forecast::affected::UnitAtRisk;
use crate::host::Pid;

/// The rule that passes a unit's risk on to its processes, unless they are moved out of the unit
/// first.
pub(super) struct UnitsAtRisk<'s> {
    by_pid: FxHashMap<Pid, &'s UnitAtRisk>,
}

impl<'s> UnitsAtRisk<'s> {
    pub fn new(context: &RiskContext<'s, '_>) -> Self {
        let mut by_pid = FxHashMap::default();
        for at_risk in &context.affected.at_risk {
            by_pid.extend(at_risk.pids.iter().map(|pid| (*pid, at_risk)));
        }
        Self { by_pid }
    }
}

impl RiskRule for UnitsAtRisk<'_> {
    fn suspects(&self, _: &RiskContext) -> Vec<Pid> {
        self.by_pid.keys().copied().collect()
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        match self.by_pid.get(&pid) {
            Some(at_risk) if !context.scenario.what_if.moved.contains(&pid) => {
                vec![Risk::UnitMayStop(at_risk.unit.clone(), at_risk.reason.clone())]
            }
            _ => Vec::new(),
        }
    }
}
