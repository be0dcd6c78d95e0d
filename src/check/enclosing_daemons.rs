//! Finds the services whose restart may end a process. For example, a restart of salt-minion
//! reaches the package upgrade that salt-minion runs. A *daemon* here is a service of any type but
//! oneshot.

use std::iter;

use crate::host::{Pid, StopSettings, UnitId, UnitKind};
use crate::query::Inquiry;

/// Returns the daemons that hold the process `pid` or one of its ancestors, nearest first. A daemon
/// can appear more than once.
pub(super) fn enclosing_daemons<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Vec<&'h UnitId> {
    iter::once(pid)
        .chain(inquiry.host.ancestors(pid))
        // Every process descends from systemd itself, so that ancestor says nothing.
        .filter(|pid| !inquiry.is_service_manager(*pid))
        .filter_map(|pid| Some(&inquiry.host.process(pid)?.unit))
        .filter(|unit| {
            unit.kind() == UnitKind::Service
                && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon)
        })
        .collect()
}
