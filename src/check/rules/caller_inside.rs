//! The `caller-inside` rule: a restart of a unit would end the running unitscope process (the
//! *caller*), or its shell or terminal. The findings come from simulating that restart.

use std::collections::BTreeSet;

use crate::check::checked_unit::CheckedUnit;
use crate::check::enclosing_daemons::enclosing_daemons;
use crate::forecast::scenario::Action;
use crate::impact::findings::caller_inside::CALLER_INSIDE;
use crate::impact::job::Forecast;
use crate::output::finding::Finding;
use crate::query::Inquiry;

/// Returns a finding if a restart of the unit that the operator named would reach the caller.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    checked.forecast_findings(CALLER_INSIDE)
}

/// Returns a finding for each service above the caller whose restart would reach the caller. These
/// are only info, because every check that Salt or cron runs is inside some unit.
pub(super) fn check_host(inquiry: &Inquiry) -> Vec<Finding> {
    // A host that was loaded from a snapshot file has no caller.
    let Some(caller) = inquiry.host.machine.own_pid else {
        return Vec::new();
    };
    // A fact that only these findings need does not make the check incomplete if it cannot be read.
    inquiry.ignoring_gaps(|| {
        BTreeSet::from_iter(enclosing_daemons(inquiry, caller))
            .into_iter()
            .map(|unit| Forecast::for_job(inquiry, unit, Action::Restart))
            .flat_map(|forecast| forecast.into_findings(&[CALLER_INSIDE]))
            .map(Finding::only_info)
            .collect()
    })
}
