//! The daemons whose restart may reach a process, as an agent's restart reaches the upgrade that
//! the agent runs.

use std::iter;

use crate::host::{Pid, StopSettings, UnitId, UnitKind};
use crate::query::Inquiry;

/// Returns the daemons' services that the process is in or descends from, nearest first. A service
/// can appear more than once.
pub(super) fn enclosing_daemons<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Vec<&'h UnitId> {
    iter::once(pid)
        .chain(inquiry.host.ancestors(pid))
        .filter(|pid| !inquiry.is_service_manager(*pid))
        .filter_map(|pid| Some(&inquiry.host.process(pid)?.unit))
        .filter(|unit| {
            unit.kind() == UnitKind::Service
                && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon)
        })
        .collect()
}
