//! The risk to leftovers: processes that remain in the cgroup of a service that has stopped
//! already.
//!
//! A restart of such a service signals no process. But the end of the new run signals everything in
//! the cgroup, and that end can come at once: when the start fails, or a oneshot finishes.

use rustc_hash::FxHashSet;

use super::context::{RiskContext, RiskRule};
use super::risk::{Risk, RunEnd};
use crate::forecast::affected::{AffectedUnit, AffectedUnits};
use crate::forecast::scenario::Scenario;
use crate::forecast::start::{StartObstacle, StartVerdict};
use crate::forecast::stop::{Reaction, reaction};
use crate::host::{KillMode, Pid, Signal, UnitKind};
use crate::query::Inquiry;

/// The rule for leftovers that the end of a new run takes along.
pub(super) struct NewRun;

impl RiskRule for NewRun {
    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let RiskContext { inquiry, scenario, .. } = *context;
        if scenario.what_if.moved.contains(&pid) {
            return Vec::new();
        }
        let mut risks = Vec::new();
        for home in context.units_of(pid) {
            // A process that has left the cgroup is out of reach. `members` is sorted.
            if inquiry.host.members(&home.unit).binary_search(&pid).is_err() {
                continue;
            }
            if let Some((end, kill_mode)) = early_end(inquiry, scenario, home) {
                risks.push(Risk::NewRunEnds(end, kill_mode));
            } else if is_signalled_by_refused_start(inquiry, scenario, home, pid) == Some(true) {
                risks.push(Risk::NewRunEnds(RunEnd::Fails, KillMode::ControlGroup));
            }
        }
        risks
    }
}

/// Returns the leftovers that are certain to be signalled by the end of a new run.
pub(super) fn signalled_leftovers(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
) -> FxHashSet<Pid> {
    let mut signalled = FxHashSet::default();
    for entry in affected.stopping(scenario) {
        let members = inquiry.host.members(&entry.unit);
        if !members.is_empty()
            && early_end(inquiry, scenario, entry).is_some_and(|(end, _)| end != RunEnd::MayFail)
        {
            signalled.extend(members.iter().filter(|pid| !scenario.what_if.moved.contains(pid)));
        }
    }
    signalled
}

/// Returns how the new run of a stopped service ends at once, and the KillMode under which that
/// reaches the whole cgroup. `None` if the run lasts, or its end spares the leftovers.
fn early_end(
    inquiry: &Inquiry,
    scenario: Scenario,
    service: &AffectedUnit,
) -> Option<(RunEnd, KillMode)> {
    let unit = &service.unit;
    let checks = service.start.as_ref()?;
    if unit.kind() != UnitKind::Service
        || !inquiry.state(unit)?.has_stopped()
        || checks.is_refused()
    {
        return None;
    }
    let kill_mode =
        scenario.what_if.kill_mode_of(inquiry, unit).filter(|mode| mode.kills_whole_cgroup())?;
    let settings = inquiry.stop_settings(unit)?;
    let end = match checks.verdict() {
        StartVerdict::Fails(..) => RunEnd::Fails,
        // A oneshot's run ends whether or not its start succeeds.
        _ if !settings.is_daemon() && !settings.remain_after_exit => RunEnd::Finishes,
        StartVerdict::MayFail(_) => RunEnd::MayFail,
        StartVerdict::Unread(gap) => {
            // The start could not be checked, so the leftovers must not be said to survive.
            inquiry.record_gap(gap);
            return None;
        }
        StartVerdict::Runs => return None,
    };
    Some((end, kill_mode))
}

/// Returns whether a start that leftovers block (under SendSIGKILL=no) sends the leftover `pid` a
/// stop signal that it does not ignore. `None` if the unit is not started, or a fact is missing.
///
/// systemd sends the signal when ExecStart is blocked, but not when an ExecStartPre is.
fn is_signalled_by_refused_start(
    inquiry: &Inquiry,
    scenario: Scenario,
    service: &AffectedUnit,
    pid: Pid,
) -> Option<bool> {
    let unit = &service.unit;
    let checks = service.start.as_ref()?;
    let is_blocked_by_leftovers =
        checks.obstacles().any(|(_, obstacle)| matches!(obstacle, StartObstacle::Leftovers(_)));
    let is_never_tried = checks.obstacles().any(|(_, obstacle)| {
        matches!(obstacle, StartObstacle::ConditionsFalse(_) | StartObstacle::AssertsFalse(_))
    });
    if !is_blocked_by_leftovers
        || is_never_tried
        || !inquiry.state(unit)?.has_stopped()
        || !inquiry.start_settings(unit)?.exec_start_pre.is_empty()
    {
        return Some(false);
    }

    let kill_mode = scenario.what_if.kill_mode_of(inquiry, unit)?;
    let settings = inquiry.stop_settings(unit)?;
    let ignores_signals = reaction(inquiry, pid, settings.kill_signal) == Reaction::Ignored
        && (!settings.send_sighup || reaction(inquiry, pid, Signal::HUP) == Reaction::Ignored);
    Some(kill_mode == KillMode::ControlGroup && !ignores_signals)
}
