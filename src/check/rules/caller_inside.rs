//! `caller-inside`: a restart would take down the unitscope process that runs this check (the
//! caller), or its shell or terminal.

use std::collections::BTreeSet;

use crate::check::checked_unit::CheckedUnit;
use crate::check::enclosing_daemons::enclosing_daemons;
use crate::forecast::scenario::Action;
use crate::impact::findings::caller_inside::CALLER_INSIDE;
use crate::impact::job::Forecast;
use crate::output::finding::Finding;
use crate::query::Inquiry;

/// Returns a finding if a restart of the named unit would reach the caller.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    checked.forecast_findings(CALLER_INSIDE)
}

/// Returns a note for each daemon whose restart would reach the caller. These are not warnings,
/// because every check that Salt or cron runs is inside some unit.
pub(super) fn check_host(inquiry: &Inquiry) -> Vec<Finding> {
    let Some(caller) = inquiry.host.machine.own_pid else {
        return Vec::new();
    };
    inquiry.ignoring_gaps(|| {
        BTreeSet::from_iter(enclosing_daemons(inquiry, caller))
            .into_iter()
            .map(|unit| Forecast::for_job(inquiry, unit, Action::Restart))
            .flat_map(|forecast| forecast.into_findings(&[CALLER_INSIDE]))
            .map(Finding::only_info)
            .collect()
    })
}
