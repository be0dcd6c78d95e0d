//! `cannot-start`: a daemon would not start again after its next restart.
//!
//! The same simulated start gives the more exact codes `condition-false`, `port-held` and
//! `start-limit-near`.

use rustc_hash::FxHashSet;

use crate::check::checked_unit::CheckedUnit;
use crate::forecast::scenario::WhatIf;
use crate::forecast::start::{self, StateAfterStop};
use crate::host::{Pid, StopSettings};
use crate::impact::findings::cannot_start;
use crate::impact::findings::port_held::PORT_HELD;
use crate::output::finding::Finding;
use crate::query::rescues;

/// Returns a finding for each problem of the start that would follow the service's next stop.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    let CheckedUnit { inquiry, unit, is_named, .. } = *checked;
    let Some(stop) = checked.next_stop() else {
        return Vec::new();
    };
    // A condition that keeps a one-off job from running twice is no fault.
    if !inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon) {
        return Vec::new();
    }

    let dead: FxHashSet<Pid> =
        stop.processes.iter().filter(|process| process.dies()).map(|process| process.pid).collect();
    let after_stop = StateAfterStop {
        stop: Some(stop),
        dead: &dead,
        what_if: &WhatIf::default(),
        stops: &|_| false,
        is_restart: true,
        is_imminent: is_named,
    };
    let mut findings =
        cannot_start::check(inquiry, unit, &start::examine(inquiry, unit, &after_stop));

    // After `promote --at-boot`, the old process is meant to hold the port until the next boot.
    findings.retain(|finding| {
        finding.code != PORT_HELD
            || finding.pids.iter().any(|pid| !rescues::is_replaced_at_boot_by(inquiry, *pid, unit))
    });
    findings
}
