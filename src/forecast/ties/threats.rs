//! The processes of the units that may go down.

use rustc_hash::FxHashMap;

use super::scene::{Rule, Scene};
use super::tie::Tie;
use crate::forecast::affected::Threat;
use crate::host::Pid;

pub(super) struct Threats<'s>(FxHashMap<Pid, &'s Threat>);

impl<'s> Threats<'s> {
    pub fn new(scene: &Scene<'s, '_>) -> Self {
        let threats = scene.affected.threats.iter();
        Self(threats.flat_map(|threat| threat.pids.iter().map(move |pid| (*pid, threat))).collect())
    }
}

impl Rule for Threats<'_> {
    fn suspects(&self, _: &Scene) -> Vec<Pid> {
        self.0.keys().copied().collect()
    }

    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let threat = self.0.get(&pid).filter(|_| !scene.scenario.what_if.moved.contains(&pid));
        Vec::from_iter(
            threat.map(|threat| Tie::Threat(threat.unit.clone(), threat.because.clone())),
        )
    }
}
