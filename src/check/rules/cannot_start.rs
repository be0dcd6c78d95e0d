//! The `cannot-start` rule: a daemon would not start again in its next restart, or an enabled unit
//! has failed for a cause that is still there. The rule simulates the stop, and then examines the
//! start on the host as that stop would leave it.
//!
//! Some problems of that start are reported under the more exact codes `condition-false`,
//! `port-held` and `start-limit-near`.

use rustc_hash::FxHashSet;

use super::duplicate_instance::DUPLICATE_INSTANCE;
use crate::check::checked_unit::CheckedUnit;
use crate::forecast::scenario::WhatIf;
use crate::forecast::start::{self, StateAfterStop};
use crate::host::{ActiveState, Pid, StopSettings, UnitKind};
use crate::impact::findings::cannot_start;
use crate::impact::findings::port_held::PORT_HELD;
use crate::output::finding::Finding;
use crate::query::rescues;

/// Returns a finding for each problem of the start that would follow the service's next stop.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    let CheckedUnit { inquiry, unit, is_named, .. } = *checked;
    let has_failed = || {
        inquiry
            .state(unit)
            .is_some_and(|state| state.active == ActiveState::Failed && state.is_loaded())
            && (is_named || checked.is_enabled())
    };
    let stop = match checked.kind {
        UnitKind::Service => checked.next_stop(),
        UnitKind::Socket => None,
        _ => return Vec::new(),
    };
    if stop.is_none() && !has_failed() {
        return Vec::new();
    }
    // A oneshot is skipped, because it often has a condition that keeps it from running twice.
    if checked.kind == UnitKind::Service
        && !inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon)
    {
        return Vec::new();
    }

    let processes = stop.iter().flat_map(|stop| &stop.processes);
    let dead: FxHashSet<Pid> =
        processes.filter(|process| process.dies()).map(|process| process.pid).collect();
    let after_stop = StateAfterStop {
        stop,
        dead: &dead,
        what_if: &WhatIf::default(),
        // No other unit stops, since only this unit's stop was simulated.
        stops: &|_| false,
        is_restart: true,
        // An operator who names the unit may be about to restart it. Only then do passing states
        // such as the start limit count.
        is_imminent: is_named,
    };
    let mut findings =
        cannot_start::check(inquiry, unit, &start::examine(inquiry, unit, &after_stop));

    // In unitscope 0.1, `promote --at-boot` wrote a service that replaces a running process at the
    // next boot. Until then that process is meant to hold the service's port.
    findings.retain(|finding| {
        finding.code != PORT_HELD
            || finding.pids.is_empty()
            || finding.pids.iter().any(|pid| !rescues::is_replaced_at_boot_by(inquiry, *pid, unit))
    });
    let with_cause = |finding: Finding| match finding.code {
        PORT_HELD => finding.follows_from(DUPLICATE_INSTANCE, unit),
        _ => finding,
    };
    findings.into_iter().map(with_cause).collect()
}
