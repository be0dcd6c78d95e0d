//! A restart of a stopped unit signals nobody, but the end of the new run does, and it may come at once.

use rustc_hash::FxHashSet;

use super::context::{RiskContext, RiskRule};
use super::risk::{Risk, RunEnd};
use crate::forecast::affected::{AffectedUnit, AffectedUnits};
use crate::forecast::scenario::Scenario;
use crate::forecast::start::{Obstacle, StartVerdict};
use crate::forecast::stop::ignores;
use crate::host::{KillMode, Pid, Signal, UnitKind};
use crate::query::Inquiry;

pub(super) struct NewRun;

impl RiskRule for NewRun {
    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let RiskContext { inquiry, scenario, .. } = *scene;
        let is_left = !scenario.what_if.moved.contains(&pid);
        let homes = scene
            .units_of(pid)
            .iter()
            .filter(|one| is_left && inquiry.host.members(&one.unit).binary_search(&pid).is_ok());
        homes
            .filter_map(|one| {
                end_of(inquiry, scenario, one)
                    .or_else(|| refusal_that_signals(inquiry, scenario, one, pid))
            })
            .map(|(end, mode)| Risk::NewRunEnds(end, mode))
            .collect()
    }
}

/// The leftovers that are signalled for certain.
pub(super) fn swept(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
) -> FxHashSet<Pid> {
    let populated =
        affected.stopping(scenario).filter(|one| !inquiry.host.members(&one.unit).is_empty());
    let ending = populated.filter(|one| {
        end_of(inquiry, scenario, one).is_some_and(|(end, _)| end != RunEnd::MayFail)
    });
    let members = ending.flat_map(|one| inquiry.host.members(&one.unit)).copied();
    members.filter(|pid| !scenario.what_if.moved.contains(pid)).collect()
}

fn end_of(inquiry: &Inquiry, scenario: Scenario, one: &AffectedUnit) -> Option<(RunEnd, KillMode)> {
    let (unit, outlook) = (&one.unit, one.start.as_ref()?);
    if unit.kind() != UnitKind::Service
        || !inquiry.state(unit)?.has_stopped()
        || outlook.is_turned_away()
    {
        return None;
    }
    let mode =
        scenario.what_if.kill_mode_of(inquiry, unit).filter(|mode| mode.reaches_the_cgroup())?;
    let settings = inquiry.stop_settings(unit)?;
    let end = match outlook.prognosis() {
        StartVerdict::Fails(..) => RunEnd::Fails,
        _ if !settings.is_daemon() && !settings.remain_after_exit => RunEnd::Finishes,
        StartVerdict::Open(_) => RunEnd::MayFail,
        StartVerdict::Unread(gap) => {
            inquiry.note(gap);
            return None;
        }
        StartVerdict::Runs => return None,
    };
    Some((end, mode))
}

/// When leftovers block ExecStart, the failed start sends them the stop signal. A blocked ExecStartPre does not.
fn refusal_that_signals(
    inquiry: &Inquiry,
    scenario: Scenario,
    one: &AffectedUnit,
    pid: Pid,
) -> Option<(RunEnd, KillMode)> {
    let (unit, outlook) = (&one.unit, one.start.as_ref()?);
    let is_blocked =
        outlook.obstacles().any(|(_, obstacle)| matches!(obstacle, Obstacle::Leftovers(_)));
    let is_tried = outlook.obstacles().all(|(_, obstacle)| {
        !matches!(obstacle, Obstacle::ConditionsFalse(_) | Obstacle::AssertsFalse(_))
    });
    if !is_blocked
        || !is_tried
        || !inquiry.state(unit)?.has_stopped()
        || !inquiry.start(unit)?.exec_start_pre.is_empty()
    {
        return None;
    }
    let (mode, settings) =
        (scenario.what_if.kill_mode_of(inquiry, unit)?, inquiry.stop_settings(unit)?);
    let is_immune = ignores(inquiry, pid, settings.kill_signal)
        && (!settings.send_sighup || ignores(inquiry, pid, Signal::HUP));
    (mode == KillMode::ControlGroup && !is_immune).then_some((RunEnd::Fails, mode))
}
