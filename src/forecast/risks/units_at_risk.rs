//! The processes of the units that may go down.

use rustc_hash::FxHashMap;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::forecast::affected::UnitAtRisk;
use crate::host::Pid;

pub(super) struct UnitsAtRisk<'s>(FxHashMap<Pid, &'s UnitAtRisk>);

impl<'s> UnitsAtRisk<'s> {
    pub fn new(scene: &RiskContext<'s, '_>) -> Self {
        let threats = scene.affected.threats.iter();
        Self(threats.flat_map(|threat| threat.pids.iter().map(move |pid| (*pid, threat))).collect())
    }
}

impl RiskRule for UnitsAtRisk<'_> {
    fn suspects(&self, _: &RiskContext) -> Vec<Pid> {
        self.0.keys().copied().collect()
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let threat = self.0.get(&pid).filter(|_| !scene.scenario.what_if.moved.contains(&pid));
        Vec::from_iter(
            threat.map(|threat| Risk::Threat(threat.unit.clone(), threat.because.clone())),
        )
    }
}
