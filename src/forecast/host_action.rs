//! Host actions: FailureAction= and similar settings, by which a job on one unit can reboot or
//! power off the host. This file finds those that the jobs of a simulation can trigger.

use std::time::Duration;

use strum::Display;

use super::affected::{AffectedUnit, AffectedUnits};
use super::scenario::{Event, Scenario};
use super::start::{StartChecks, StartDoubt};
use crate::host::UnitId;
use crate::query::Inquiry;
use crate::text::Text;

/// The unit setting that names a host action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum ActionKey {
    #[strum(to_string = "SuccessAction")]
    Success,
    #[strum(to_string = "FailureAction")]
    Failure,
    #[strum(to_string = "StartLimitAction")]
    StartLimit,
    #[strum(to_string = "JobTimeoutAction")]
    JobTimeout,
}

/// An action on the whole host that a unit's job can trigger.
#[derive(Clone, Debug, PartialEq)]
pub struct HostAction {
    pub unit: UnitId,
    pub key: ActionKey,
    /// The setting's value, such as `reboot`.
    pub action: Text,
}

/// Returns the host actions that the events can trigger, at most one for each unit that gets a job.
/// There are none for a shutdown, or for `Event::StopAlone`, which has no consequences.
pub(super) fn find(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
) -> Vec<HostAction> {
    if !scenario.events.iter().any(|event| matches!(event, Event::On(..))) {
        return Vec::new();
    }
    affected
        .units()
        .iter()
        .filter(|entry| scenario.trusts_manager_of(&entry.unit))
        .filter_map(|entry| first_triggered(inquiry, entry))
        .collect()
}

/// Returns the first of the unit's host actions that its job can trigger.
fn first_triggered(inquiry: &Inquiry, affected: &AffectedUnit) -> Option<HostAction> {
    let unit = &affected.unit;
    let dependencies = inquiry.dependencies(unit)?;
    let run_ends = affected.stops() && inquiry.is_running(unit);
    // A new run can end either way. A stop that could not be simulated is assumed to be able to
    // fail.
    let may_succeed = affected.is_started() || run_ends;
    let may_fail = affected.is_started()
        || (run_ends && affected.stop.as_ref().is_none_or(|stop| stop.may_fail));

    // The last two are `None` already unless the job can trigger them.
    let candidates = [
        (ActionKey::Success, may_succeed, dependencies.success_action.as_ref()),
        (ActionKey::Failure, may_fail, dependencies.failure_action.as_ref()),
        (ActionKey::StartLimit, true, start_limit_action(inquiry, affected)),
        (ActionKey::JobTimeout, true, job_timeout_action(inquiry, affected)),
    ];
    for (key, is_possible, action) in candidates {
        if is_possible && let Some(action) = action {
            return Some(HostAction { unit: unit.clone(), key, action: action.clone() });
        }
    }
    None
}

/// Returns the unit's StartLimitAction=, if the start may hit the limit.
fn start_limit_action<'h>(inquiry: &Inquiry<'h>, affected: &AffectedUnit) -> Option<&'h Text> {
    let mut doubts = affected.start.iter().flat_map(StartChecks::doubts);
    if !doubts.any(|doubt| {
        matches!(doubt, StartDoubt::StartLimitSpent(_) | StartDoubt::StartsUncounted(_))
    }) {
        return None;
    }
    inquiry.start_settings(&affected.unit)?.limit_action.as_ref()
}

/// Returns the unit's JobTimeoutAction=, if the stop may outlast JobTimeoutSec=.
fn job_timeout_action<'h>(inquiry: &Inquiry<'h>, affected: &AffectedUnit) -> Option<&'h Text> {
    // A stop that takes no time cannot time out, so the settings need not be read.
    let stop = affected.stop.as_ref().filter(|stop| stop.at_most != Some(Duration::ZERO))?;
    let setup = inquiry.setup(&affected.unit)?;
    if stop.may_last(setup.job_timeout?) { setup.job_timeout_action.as_ref() } else { None }
}
