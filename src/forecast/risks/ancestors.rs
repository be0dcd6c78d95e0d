//! The risk to a process that a unit's stop spares, but whose ancestor handles (catches) its stop
//! signal. Such a "handler" may kill its descendants as it shuts down.

use rustc_hash::FxHashMap;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{Pid, Signal};
use crate::query::{logins, program_behaviour};

/// The rule for descendants of a process that handles its stop signal.
pub(super) struct Ancestors {
    /// For each such descendant, the nearest of those ancestors and the signal that it handles.
    nearest_handler: FxHashMap<Pid, (Pid, Signal)>,
}

impl Ancestors {
    pub fn new(context: &RiskContext) -> Self {
        let inquiry = context.inquiry;
        let handlers: FxHashMap<Pid, Signal> = context
            .stop_signal_handlers()
            // These are known not to kill their descendants when they are told to stop.
            .filter(|(pid, _)| {
                !inquiry.is_service_manager(*pid)
                    && !program_behaviour::spares_children(inquiry, *pid)
                    && !logins::is_login_infrastructure(inquiry, *pid)
            })
            .collect();

        let mut nearest_handler = FxHashMap::default();
        for (&handler, &signal) in &handlers {
            // The walk stops at the children of another handler, which is nearer to them.
            let subtree = inquiry.subtree(handler, |pid| {
                let parent = inquiry.host.stat(pid).map(|stat| stat.ppid);
                parent.is_some_and(|parent| parent == handler || !handlers.contains_key(&parent))
            });
            // The first process of the subtree is the handler itself.
            nearest_handler.extend(subtree.into_iter().skip(1).map(|pid| (pid, (handler, signal))));
        }
        Self { nearest_handler }
    }
}

impl RiskRule for Ancestors {
    fn suspects(&self, _: &RiskContext) -> Vec<Pid> {
        self.nearest_handler.keys().copied().collect()
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        if let Some(&(ancestor, signal)) = self.nearest_handler.get(&pid) {
            return vec![Risk::Ancestor { pid: ancestor, handles: signal }];
        }
        // An unreadable process breaks the chain of parents, and a handler may be above it. Asking
        // for each link records any that cannot be read, so that the process is not said to
        // survive.
        let inquiry = context.inquiry;
        if !inquiry.host.pids_without_stat().is_empty() {
            for link in inquiry.host.ancestors(pid).chain([pid]) {
                inquiry.stat(link);
            }
        }
        Vec::new()
    }
}
