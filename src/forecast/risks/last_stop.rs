//! The risk that experience shows: the program ended with the unit's last stop, although no rule
//! explains that. The unit may kill it from a signal handler, say, which nothing on the host shows.

use rustc_hash::FxHashMap;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::forecast::scenario::Event;
use crate::host::{Loss, Pid};
use crate::query::{CachedAnswer, losses};

/// The rule that puts the successor of each such program at risk.
pub(super) struct LastStop(CachedAnswer<FxHashMap<Pid, Risk>>);

impl LastStop {
    pub fn new(context: &RiskContext) -> Self {
        Self(context.inquiry.compute_cached(|| {
            let mut risks = FxHashMap::default();
            // Such a simulation only chooses the processes to rescue, and a move is no help here.
            if matches!(context.scenario.events, [Event::StopAlone(_)]) {
                return risks;
            }
            for loss in context.inquiry.losses().iter().filter(|loss| loss.is_unexplained) {
                let risk = Risk::EndedWithLastStop { unit: loss.unit.clone(), at: loss.at };
                risks.extend(endangered(context, loss).into_iter().map(|pid| (pid, risk.clone())));
            }
            risks
        }))
    }
}

/// Returns the processes that may share the lost daemon's fate in this simulation.
fn endangered(context: &RiskContext, loss: &Loss) -> Vec<Pid> {
    let inquiry = context.inquiry;
    // A crash gives the unit no chance to do what its stop did.
    if !context.stopping.iter().any(|entry| entry.unit == loss.unit && !entry.has_failed) {
        return Vec::new();
    }
    let history = inquiry.ignoring_gaps(|| inquiry.history(&loss.unit));
    // After an automatic restart, the unit's last end was no stop.
    let history = history.filter(|history| history.restarts.unwrap_or(0) == 0);
    let last_stop_at = history.map_or(0, |history| history.left_active_at);
    let mut pids = losses::successors(inquiry, loss);
    pids.retain(|pid| {
        // A process that has lived through a later stop has shown that it can.
        let began_at = inquiry.host.stat(*pid).map_or(0, |stat| inquiry.host.started_at(stat));
        // A unit that ended a process of its own has not shown that it reaches strangers.
        began_at + inquiry.host.micros_per_tick() >= last_stop_at
            && (loss.home != loss.unit || context.related.contains(pid))
    });
    pids
}

impl RiskRule for LastStop {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        context.inquiry.use_cached(&self.0).keys().copied().collect()
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        Vec::from_iter(context.inquiry.use_cached(&self.0).get(&pid).cloned())
    }
}
