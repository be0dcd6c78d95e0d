//! A process that handles its signal may take its descendants along.

use rustc_hash::FxHashMap;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{Pid, Signal};
use crate::query::known_programs;
use crate::query::logins;

/// Each descendant of a handler, with the nearest one and its signal.
pub(super) struct Ancestors(FxHashMap<Pid, (Pid, Signal)>);

impl Ancestors {
    pub fn new(scene: &RiskContext) -> Self {
        let inquiry = scene.inquiry;
        let treatments = scene.stopping.iter().flat_map(|one| one.treatments());
        let handlers: FxHashMap<Pid, Signal> = treatments
            .filter_map(|found| Some((found.pid, found.handled?)))
            .filter(|(pid, _)| {
                !inquiry.is_service_manager(*pid)
                    && !known_programs::spares_its_children(inquiry, *pid)
                    && !logins::is_part_of_a_login(inquiry, *pid)
            })
            .collect();
        let mut nearest = FxHashMap::default();
        for (handler, signal) in &handlers {
            let below = inquiry.subtree(*handler, |pid| {
                inquiry
                    .host
                    .stat(pid)
                    .is_some_and(|stat| stat.ppid == *handler || !handlers.contains_key(&stat.ppid))
            });
            nearest.extend(below.into_iter().skip(1).map(|pid| (pid, (*handler, *signal))));
        }
        Self(nearest)
    }
}

impl RiskRule for Ancestors {
    fn suspects(&self, _: &RiskContext) -> Vec<Pid> {
        self.0.keys().copied().collect()
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        if let Some((ancestor, signal)) = self.0.get(&pid) {
            return vec![Risk::Ancestor { pid: *ancestor, handles: *signal }];
        }
        // An unreadable process breaks the line, and a handler may be above it.
        if !scene.inquiry.host.unplaced().is_empty() {
            for link in scene.inquiry.host.ancestors(pid).chain([pid]) {
                scene.inquiry.stat(link);
            }
        }
        Vec::new()
    }
}
