//! FailureAction and its kin, by which one unit's end can be the host's.

use std::time::Duration;

use strum::Display;

use super::affected::AffectedUnit;
use super::start::{Doubt, StartChecks};
use crate::host::UnitId;
use crate::query::Inquiry;
use crate::text::Text;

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

#[derive(Clone, Debug, PartialEq)]
pub struct HostAction {
    pub unit: UnitId,
    pub key: ActionKey,
    pub action: Text,
}

/// The first of the unit's actions that its job can set off.
pub fn of(inquiry: &Inquiry, one: &AffectedUnit) -> Option<HostAction> {
    let (unit, dependencies) = (&one.unit, inquiry.dependencies(&one.unit)?);
    let was_running = one.stops() && inquiry.is_running(unit);
    let may_fail =
        one.is_started() || was_running && one.stop.as_ref().is_none_or(|stop| stop.may_fail);
    let mut doubts = one.start.iter().flat_map(StartChecks::doubts);
    let is_near_limit =
        doubts.any(|doubt| matches!(doubt, Doubt::StartLimitSpent(_) | Doubt::StartsUncounted(_)));
    let armed = [
        (
            ActionKey::Success,
            dependencies.success_action.as_ref().filter(|_| was_running || one.is_started()),
        ),
        (ActionKey::Failure, dependencies.failure_action.as_ref().filter(|_| may_fail)),
        (
            ActionKey::StartLimit,
            is_near_limit.then(|| inquiry.start(unit)?.limit_action.as_ref()).flatten(),
        ),
        (ActionKey::JobTimeout, timeout_action(inquiry, one)),
    ];
    armed.into_iter().find_map(|(key, action)| {
        Some(HostAction { unit: unit.clone(), key, action: action?.clone() })
    })
}

fn timeout_action<'h>(inquiry: &Inquiry<'h>, one: &AffectedUnit) -> Option<&'h Text> {
    let stop = one.stop.as_ref().filter(|stop| stop.at_most != Some(Duration::ZERO))?;
    let setup = inquiry.setup(&one.unit)?;
    let limit = setup.job_timeout?;
    setup.job_timeout_action.as_ref().filter(|_| stop.at_most.is_none_or(|most| most >= limit))
}
