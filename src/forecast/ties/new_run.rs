//! A restart of a stopped unit signals nobody, but the end of the new run does, and it may come at once.

use rustc_hash::FxHashSet;

use super::scene::{Rule, Scene};
use super::tie::{RunEnd, Tie};
use crate::forecast::affected::{Affected, AffectedUnit};
use crate::forecast::scenario::Scenario;
use crate::forecast::start::{Obstacle, Prognosis};
use crate::forecast::stop::ignores;
use crate::host::{KillMode, Pid, Signal, UnitKind};
use crate::query::Inquiry;

pub(super) struct NewRun;

impl Rule for NewRun {
    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let Scene { q, scenario, .. } = *scene;
        let is_left = !scenario.what_if.moved.contains(&pid);
        let homes = scene
            .units_of(pid)
            .iter()
            .filter(|one| is_left && q.host.members(&one.unit).binary_search(&pid).is_ok());
        homes
            .filter_map(|one| {
                end_of(q, scenario, one).or_else(|| refusal_that_signals(q, scenario, one, pid))
            })
            .map(|(end, mode)| Tie::NewRunEnds(end, mode))
            .collect()
    }
}

/// The leftovers that are signalled for certain.
pub(super) fn swept(q: &Inquiry, scenario: Scenario, affected: &Affected) -> FxHashSet<Pid> {
    let populated = affected.stopping(scenario).filter(|one| !q.host.members(&one.unit).is_empty());
    let ending = populated
        .filter(|one| end_of(q, scenario, one).is_some_and(|(end, _)| end != RunEnd::MayFail));
    let members = ending.flat_map(|one| q.host.members(&one.unit)).copied();
    members.filter(|pid| !scenario.what_if.moved.contains(pid)).collect()
}

fn end_of(q: &Inquiry, scenario: Scenario, one: &AffectedUnit) -> Option<(RunEnd, KillMode)> {
    let (unit, outlook) = (&one.unit, one.start.as_ref()?);
    if unit.kind() != UnitKind::Service || !q.state(unit)?.has_stopped() || outlook.is_turned_away()
    {
        return None;
    }
    let mode = scenario.what_if.kill_mode_of(q, unit).filter(|mode| mode.reaches_the_cgroup())?;
    let settings = q.stop_settings(unit)?;
    let end = match outlook.prognosis() {
        Prognosis::Fails(..) => RunEnd::Fails,
        _ if !settings.is_daemon() && !settings.remain_after_exit => RunEnd::Finishes,
        Prognosis::Open(_) => RunEnd::MayFail,
        Prognosis::Unread(gap) => {
            q.note(gap);
            return None;
        }
        Prognosis::Runs => return None,
    };
    Some((end, mode))
}

/// When leftovers block ExecStart, the failed start sends them the stop signal. A blocked ExecStartPre does not.
fn refusal_that_signals(
    q: &Inquiry,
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
        || !q.state(unit)?.has_stopped()
        || !q.start(unit)?.exec_start_pre.is_empty()
    {
        return None;
    }
    let (mode, settings) = (scenario.what_if.kill_mode_of(q, unit)?, q.stop_settings(unit)?);
    let is_immune = ignores(q, pid, settings.kill_signal)
        && (!settings.send_sighup || ignores(q, pid, Signal::HUP));
    (mode == KillMode::ControlGroup && !is_immune).then_some((RunEnd::Fails, mode))
}
