//! The risk from a direct effect: what a reload or a logout itself may do to a process, before any
//! unit stops. The effects have been worked out already.

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::forecast::direct_effects::DirectEffect;
use crate::host::Pid;

/// The rule that turns each possibly fatal direct effect into a risk.
pub(super) struct DirectEffects;

impl RiskRule for DirectEffects {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        context.affected.direct_effects.keys().copied().collect()
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        match context.affected.direct_effects.get(&pid) {
            Some(DirectEffect::MayKill(effect)) => vec![Risk::DirectEffect(effect.clone())],
            Some(DirectEffect::Kills(_) | DirectEffect::Harmless(_)) | None => Vec::new(),
        }
    }
}
