//! Simulates one action on several units, as in `unitscope impact a b` or `unitscope restart
//! --stale`.
//!
//! A *forecast* is the result of a simulation, with its *findings*, which are its warnings. A batch
//! has a forecast for each unit alone, the order of the jobs, and a *joint* forecast of all jobs
//! together.

use super::findings::other_units_affected::OTHER_UNITS_AFFECTED;
use super::job::Forecast;
use super::selection::{self, SelectedUnits};
use crate::forecast::order::{self, OrderedJob};
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::host::UnitId;
use crate::output::finding::{self, Finding};
use crate::query::Inquiry;

/// What the same action on several units would do.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchForecast {
    pub action: Action,
    /// Each unit's job with its forecast, in the order in which the jobs are done.
    pub jobs: Vec<(OrderedJob, Forecast)>,
    /// The forecast of all jobs together, or `None` if the batch has no unit.
    pub joint: Option<Forecast>,
    /// The units that `--stale` found to run old code, but that are not to be restarted.
    pub skipped: Vec<selection::SkippedUnit>,
    /// The findings of all the forecasts and of the selection, sorted and without repeats.
    pub findings: Vec<Finding>,
}

impl BatchForecast {
    /// Forecasts the action on the selected units, on the host as it is.
    pub fn foresee(
        inquiry: &Inquiry,
        selection: &selection::UnitSelection,
        action: Action,
    ) -> Self {
        let mut selected = selection.resolve(inquiry);
        let mut forecasts: Vec<Forecast> =
            selected.units.iter().map(|unit| Forecast::for_job(inquiry, unit, action)).collect();
        forecasts.retain(|forecast| selected.keep_or_skip(inquiry, forecast));
        Self::combine(inquiry, action, forecasts, selected, &WhatIf::default())
    }

    /// Puts the forecasts of single units in order, and adds their joint forecast. `what_if` has
    /// the changes that the joint forecast assumes, such as processes that will have been moved by
    /// then.
    pub fn combine(
        inquiry: &Inquiry,
        action: Action,
        forecasts: Vec<Forecast>,
        selected: SelectedUnits,
        what_if: &WhatIf,
    ) -> Self {
        let mut ordered = in_job_order(inquiry, action, forecasts);

        let events: Vec<Event> =
            ordered.iter().map(|(job, _)| Event::On(job.unit.clone(), action)).collect();
        let joint = if events.is_empty() {
            None
        } else {
            Some(Forecast::for_events(inquiry, &events, what_if))
        };

        let mut findings = distinct_findings(&ordered);
        if let Some(joint) = &joint {
            adopt_joint_verdicts(&mut ordered, joint, action);
            for finding in &joint.findings {
                if !is_covered_by(finding, &findings) {
                    findings.push(finding.clone());
                }
            }
        }
        findings.extend(selected.findings);
        finding::sort(&mut findings);

        Self { action, jobs: ordered, joint, skipped: selected.skipped, findings }
    }

    /// Returns the units in the order in which their jobs are done.
    pub fn units(&self) -> impl Iterator<Item = &UnitId> {
        self.jobs.iter().map(|(job, _)| &job.unit)
    }
}

/// Orders the jobs, and pairs each job with the forecast for its unit.
fn in_job_order(
    inquiry: &Inquiry,
    action: Action,
    mut forecasts: Vec<Forecast>,
) -> Vec<(OrderedJob, Forecast)> {
    let reach: Vec<_> = forecasts
        .iter()
        .map(|forecast| (&forecast.named.unit, &forecast.effects.affected))
        .collect();
    let jobs = order::sort_jobs(inquiry, action, &reach);
    let units: Vec<UnitId> = jobs.iter().map(|job| job.unit.clone()).collect();

    let mut ordered = Vec::new();
    for job in jobs {
        if let Some(index) = forecasts.iter().position(|forecast| forecast.named.unit == job.unit) {
            ordered.push((job, forecasts.swap_remove(index).in_batch(inquiry, &units)));
        }
    }
    ordered
}

/// Corrects each unit's verdict, which says whether the unit runs afterwards, from the joint
/// forecast, because a later job can undo an earlier one. Except in a stop, the joint verdict
/// counts only where it is worse, which means a higher rank.
fn adopt_joint_verdicts(ordered: &mut [(OrderedJob, Forecast)], joint: &Forecast, action: Action) {
    // The joint forecast has one entry for each job, in the same order.
    for ((_, alone), together) in ordered.iter_mut().zip(&joint.effects.named) {
        if action == Action::Stop || together.comes_back.rank() > alone.named.comes_back.rank() {
            alone.named.comes_back = together.comes_back.clone();
        }
    }
}

/// Returns the findings of the single forecasts, with one finding for each code, unit and set of
/// processes.
fn distinct_findings(ordered: &[(OrderedJob, Forecast)]) -> Vec<Finding> {
    // A unit's own forecast words a finding best, so it wins over the forecast of a job that only
    // reaches the unit.
    let (direct, indirect): (Vec<_>, Vec<_>) = ordered
        .iter()
        .flat_map(|(job, forecast)| forecast.findings.iter().map(move |finding| (job, finding)))
        .partition(|(job, finding)| finding.unit.as_ref() == Some(&job.unit));

    let mut distinct: Vec<Finding> = Vec::new();
    for (_, finding) in direct.into_iter().chain(indirect) {
        let is_repeat = distinct.iter().any(|known| {
            known.code == finding.code && known.unit == finding.unit && known.pids == finding.pids
        });
        if !is_repeat {
            distinct.push(finding.clone());
        }
    }
    distinct
}

/// Returns whether the `known` findings already say what a finding of the joint forecast says.
/// Otherwise it is about something that only the jobs together do.
fn is_covered_by(joint_finding: &Finding, known: &[Finding]) -> bool {
    let same_code: Vec<&Finding> =
        known.iter().filter(|finding| finding.code == joint_finding.code).collect();
    let names_every_process = joint_finding
        .pids
        .iter()
        .all(|pid| same_code.iter().any(|finding| finding.pids.contains(pid)));
    // `other-units-affected` is about units and not processes, so any earlier one covers it.
    !same_code.is_empty() && (joint_finding.code == OTHER_UNITS_AFFECTED || names_every_process)
}
