//! The start of shutdown.target stops every unit that conflicts with it. What is left is for the final sweep.

use super::queue::Propagation;
use crate::forecast::affected::{JobReason, Reach};
use crate::forecast::transaction::JobKind;
use crate::host::{Edge, Manager, UnitKind};

impl Propagation<'_, '_> {
    pub(super) fn shut_down(&mut self) {
        let inquiry = self.inquiry;
        if inquiry.manager(Manager::System).is_none() {
            self.affected.reach = Reach::Unknown;
            return;
        }
        for unit in inquiry.host.sorted_units() {
            // Targets hold no process, but the order of the stops runs through them.
            let matters = !unit.members.is_empty()
                || matches!(unit.id.kind(), UnitKind::Service | UnitKind::Target);
            let is_stopped = || {
                let mut conflicts = inquiry
                    .dependencies(&unit.id)
                    .into_iter()
                    .flat_map(|found| found.by(Edge::Conflicts));
                conflicts.any(|other| other.name() == "shutdown.target")
            };
            if unit.id.manager == Manager::System
                && matters
                && inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down())
                && is_stopped()
            {
                self.affected.add(inquiry, &unit.id, JobKind::Stop, JobReason::Shutdown, true);
            }
        }
        self.stop_user_units();
        self.play_stops();
    }
}
