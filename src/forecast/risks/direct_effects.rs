//! The processes that an event itself may end or break.

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::forecast::direct_effects::DirectEffect;
use crate::host::Pid;

pub(super) struct DirectEffects;

impl RiskRule for DirectEffects {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        scene.affected.direct_effects.keys().copied().collect()
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        match scene.affected.direct_effects.get(&pid) {
            Some(DirectEffect::MayKill(jolt)) => vec![Risk::DirectEffect(jolt.clone())],
            Some(DirectEffect::Kills(_) | DirectEffect::Harmless(_)) | None => Vec::new(),
        }
    }
}
