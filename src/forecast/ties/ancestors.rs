//! A process that handles its signal may take its descendants along.

use rustc_hash::FxHashMap;

use super::scene::{Rule, Scene};
use super::tie::Tie;
use crate::host::{Pid, Signal};

/// Each descendant of a handler, with the nearest one and its signal.
pub(super) struct Ancestors(FxHashMap<Pid, (Pid, Signal)>);

impl Ancestors {
    pub fn new(scene: &Scene) -> Self {
        let q = scene.q;
        let treatments = scene.stopping.iter().flat_map(|one| one.treatments());
        let handlers: FxHashMap<Pid, Signal> = treatments
            .filter_map(|found| Some((found.pid, found.handled?)))
            .filter(|(pid, _)| {
                !q.is_service_manager(*pid)
                    && !q.spares_its_children(*pid)
                    && !q.is_part_of_a_login(*pid)
            })
            .collect();
        let mut nearest = FxHashMap::default();
        for (handler, signal) in &handlers {
            let below = q.subtree(*handler, |pid| {
                q.host
                    .stat(pid)
                    .is_some_and(|stat| stat.ppid == *handler || !handlers.contains_key(&stat.ppid))
            });
            nearest.extend(below.into_iter().skip(1).map(|pid| (pid, (*handler, *signal))));
        }
        Self(nearest)
    }
}

impl Rule for Ancestors {
    fn suspects(&self, _: &Scene) -> Vec<Pid> {
        self.0.keys().copied().collect()
    }

    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        if let Some((ancestor, signal)) = self.0.get(&pid) {
            return vec![Tie::Ancestor { pid: *ancestor, handles: *signal }];
        }
        // An unreadable process breaks the line, and a handler may be above it.
        if !scene.q.host.unplaced().is_empty() {
            for link in scene.q.host.ancestors(pid).chain([pid]) {
                scene.q.stat(link);
            }
        }
        Vec::new()
    }
}
