//! Simulates a shutdown: the start of shutdown.target stops every unit that conflicts with it.
//!
//! The processes that outlive these stops are killed in the last step of the shutdown. The `fate`
//! module accounts for that.

use super::jobs::Propagation;
use crate::forecast::affected::{JobReason, Reach};
use crate::forecast::edges;
use crate::host::{Edge, Manager, UnitKind};

impl Propagation<'_, '_> {
    /// Adds and simulates the stops of a shutdown.
    pub(super) fn shut_down(&mut self) {
        let inquiry = self.inquiry;
        // If PID 1 does not answer, nothing is known about the jobs.
        if inquiry.manager(Manager::System).is_none() {
            self.affected.reach = Reach::Unknown;
            return;
        }
        for unit in inquiry.host.sorted_units() {
            // A target holds no process, but the order of the stops runs through it.
            let is_relevant = !unit.members.is_empty()
                || matches!(unit.id.kind(), UnitKind::Service | UnitKind::Target);
            if unit.id.manager == Manager::System
                && is_relevant
                && inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down())
                && edges::targets(inquiry, &unit.id, Edge::Conflicts)
                    .any(|conflicting| conflicting.name() == "shutdown.target")
            {
                self.add_requested_stop(&unit.id, JobReason::Shutdown);
            }
        }
        self.stop_user_units();
        self.simulate_stops();
    }
}
