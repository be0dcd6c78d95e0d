//! A start or stop that is under way or queued: where it stands, what holds it, and who waits for it.

use std::time::Duration;

use super::Inquiry;
use super::requests;
use super::requests::is_a_client;
use super::roles::Role;
use crate::host::{
    ActiveState, Edge, JobType, KillMode, Manager, Pid, QueuedJob, SubState, UnitId, UnitKind,
};

/// A job that takes longer than this is worth a word.
pub const LONG_WAIT: Duration = Duration::from_secs(5);

/// Which of systemd's stop states a unit is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopPhase {
    /// ExecStopPost has begun.
    pub is_final: bool,
    pub wait: Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    ForCommand,
    AfterStopSignal,
    AfterWatchdogSignal,
    AfterKill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeLeft {
    Until(Duration),
    Unlimited,
    /// The timeout has passed, so the service has asked for more.
    Extended,
}

/// A stop that has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopUnderWay {
    pub phase: StopPhase,
    pub left: TimeLeft,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobProgress {
    /// `None` when a unit stops by itself, as after a crash.
    pub job: Option<JobType>,
    /// The unit's SubState, or `None` while its job waits for others.
    pub phase: Option<SubState>,
    pub standing: Option<StopUnderWay>,
    /// systemd does not publish when a job was queued, so for one that waits this is how long the job ahead has taken.
    pub waited: Duration,
    pub held_by: Vec<Pid>,
    pub waits_for: Vec<UnitId>,
    /// Whether it is a stop, or the jobs that it waits for lead to one.
    pub is_held_by_a_stop: bool,
}

impl StopPhase {
    fn of(kind: UnitKind, sub: &SubState) -> Self {
        let name = sub.to_string();
        let wait = match name.rsplit('-').next() {
            Some("sigterm") => Wait::AfterStopSignal,
            Some("watchdog" | "sigabrt") => Wait::AfterWatchdogSignal,
            Some("sigkill") => Wait::AfterKill,
            _ => Wait::ForCommand,
        };
        let is_final = name == "stop-post" || name.starts_with("final-") || kind == UnitKind::Scope;
        Self { is_final, wait }
    }
}

/// Those with a job, sorted.
fn busy_units<'h>(inquiry: &Inquiry<'h>, manager: Manager) -> std::rc::Rc<Vec<&'h UnitId>> {
    inquiry.cached(&inquiry.busy, &manager, || {
        let units = inquiry.host.units.values();
        let mut busy: Vec<&UnitId> = units
            .filter(|unit| {
                unit.id.manager == manager && unit.state.get().is_some_and(|state| state.has_job)
            })
            .map(|unit| &unit.id)
            .collect();
        busy.sort_unstable();
        busy
    })
}

pub fn queued_job<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Option<&'h QueuedJob> {
    inquiry.state(unit).filter(|state| state.has_job)?;
    inquiry.job(unit)?.as_ref()
}

fn is_after(inquiry: &Inquiry, later: &UnitId, earlier: &UnitId) -> bool {
    inquiry.dependencies(later).is_some_and(|found| found.has(Edge::After, earlier))
}

/// The queued jobs that a stop or a start of this unit has to wait for. Mirrors `job_compare`.
pub fn jobs_ahead<'h>(inquiry: &Inquiry<'h>, unit: &UnitId, stops: bool) -> Vec<&'h UnitId> {
    let is_ahead = |other: &&UnitId| {
        *other != unit
            && queued_job(inquiry, other).is_some_and(|job| {
                job.kind.stops() && is_after(inquiry, other, unit)
                    || !stops && is_after(inquiry, unit, other)
            })
    };
    busy_units(inquiry, unit.manager).iter().copied().filter(is_ahead).collect()
}

fn waits_for<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    let waiting = queued_job(inquiry, unit).filter(|job| !job.is_running);
    waiting.map(|job| jobs_ahead(inquiry, unit, job.kind.stops())).unwrap_or_default()
}

/// All that `step` leads to from this unit, nearest first.
fn reachable<'h>(unit: &UnitId, step: impl Fn(&UnitId) -> Vec<&'h UnitId>) -> Vec<&'h UnitId> {
    let (mut found, mut next) = (step(unit), 0);
    while let Some(one) = found.get(next).copied() {
        let unseen: Vec<_> = step(one)
            .into_iter()
            .filter(|other| *other != unit && !found.contains(other))
            .collect();
        found.extend(unseen);
        next += 1;
    }
    found
}

/// The jobs that a start of this unit has to wait for, and those that they wait for in turn.
pub fn jobs_ahead_of_a_start<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    reachable(unit, |one| {
        if one == unit { jobs_ahead(inquiry, unit, false) } else { waits_for(inquiry, one) }
    })
}

/// The units whose jobs cannot run until this one's has ended.
pub fn jobs_behind<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    let busy = busy_units(inquiry, unit.manager);
    let waiting: Vec<(&UnitId, Vec<&UnitId>)> =
        busy.iter().map(|other| (*other, waits_for(inquiry, other))).collect();
    reachable(unit, |ahead| {
        let behind = waiting.iter().filter(|(_, awaited)| awaited.contains(&ahead));
        behind.map(|(other, _)| *other).collect()
    })
}

/// The commands that wait for this unit's job, or for one behind it.
pub fn waiters(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let mut clients = inquiry.host.named(|name| is_a_client(name.bytes()));
    clients.retain(|pid| Some(*pid) != inquiry.host.machine.caller);
    if clients.is_empty() || queued_job(inquiry, unit).is_none() {
        return Vec::new();
    }
    let behind = jobs_behind(inquiry, unit);
    clients.retain(|pid| {
        let request = inquiry
            .optional(|| requests::request_by(inquiry, *pid))
            .filter(|request| request.blocks);
        request.is_some_and(|request| {
            request.names(inquiry, unit) || behind.iter().any(|other| request.names(inquiry, other))
        })
    });
    clients
}

pub fn standing_of_stop(inquiry: &Inquiry, unit: &UnitId) -> Option<StopUnderWay> {
    /// systemd's timers are that coarse, and a busy one is later still.
    const SLACK: Duration = Duration::from_secs(3);
    let state = inquiry
        .state(unit)
        .filter(|state| state.active == ActiveState::Deactivating && unit.kind().has_kill_mode())?;
    let phase = StopPhase::of(unit.kind(), &state.sub);
    let (history, run, settings) =
        (inquiry.history(unit), inquiry.run(unit), inquiry.stop_settings(unit));
    let (history, run, settings) = (history?, run?, settings?);
    let mut spent = inquiry.host.clock.since(history.changed_at.max(history.left_active_at));
    if phase.wait == Wait::ForCommand {
        // Each command has a timer of its own.
        let command = run.control.and_then(|pid| inquiry.host.stat(pid));
        spent = command.map_or(spent, |stat| spent.min(inquiry.host.age(stat)));
    }
    let limit = settings.timeout_abort.filter(|_| phase.wait == Wait::AfterWatchdogSignal);
    let left =
        match inquiry.behaviour(unit.manager)?.timeout(limit.unwrap_or(settings.timeout_stop)) {
            None => TimeLeft::Unlimited,
            Some(limit) if spent > limit.saturating_add(SLACK) => TimeLeft::Extended,
            Some(limit) => TimeLeft::Until(limit.saturating_sub(spent)),
        };
    Some(StopUnderWay { phase, left })
}

/// How long it has been starting or stopping, if it is.
fn time_under_way(inquiry: &Inquiry, unit: &UnitId) -> Option<Duration> {
    // A device is "activating" for as long as it is only tentative.
    let state = inquiry.state(unit).filter(|_| unit.kind().has_kill_mode())?;
    let began_at = match state.active {
        ActiveState::Activating if !state.awaits_auto_restart() => inquiry.run(unit)?.started_at,
        ActiveState::Deactivating => {
            let (history, run) = inquiry.history(unit).zip(inquiry.run(unit))?;
            // A start that is cut off has never been active.
            if history.left_active_at >= run.started_at {
                history.left_active_at
            } else {
                history.changed_at
            }
        }
        ActiveState::Reloading => inquiry.history(unit)?.changed_at,
        _ => return None,
    };
    Some(inquiry.host.clock.since(began_at))
}

fn holders_of_job(inquiry: &Inquiry, unit: &UnitId, standing: Option<StopUnderWay>) -> Vec<Pid> {
    let Some(run) = inquiry.run(unit) else {
        return Vec::new();
    };
    let leaders: Vec<(Pid, Role)> = inquiry.leaders_in(unit, run).collect();
    let wait = standing.map_or(Wait::ForCommand, |standing| standing.phase.wait);
    let reaches_members = run.kill_mode == Some(KillMode::ControlGroup)
        || run.kill_mode == Some(KillMode::Mixed) && wait == Wait::AfterKill;
    match (wait, leaders.iter().find(|(_, role)| *role == Role::Control)) {
        (Wait::ForCommand, Some((control, _))) => vec![*control],
        _ if leaders.is_empty() && wait != Wait::ForCommand && reaches_members => {
            inquiry.cgroup_members(unit)
        }
        _ => leaders.into_iter().map(|(pid, _)| pid).collect(),
    }
}

pub fn progress(inquiry: &Inquiry, unit: &UnitId) -> Option<JobProgress> {
    let (state, job) = (inquiry.state(unit)?, queued_job(inquiry, unit));
    let (own, blockers) = (time_under_way(inquiry, unit), waits_for(inquiry, unit));
    if job.is_none() && own.is_none() {
        return None;
    }
    let ahead = reachable(unit, |one| waits_for(inquiry, one));
    let is_stopping = |one: &UnitId| {
        inquiry.state(one).is_some_and(|state| state.active == ActiveState::Deactivating)
    };
    let standing = standing_of_stop(inquiry, unit);
    let held_by = own.map(|_| holders_of_job(inquiry, unit, standing)).unwrap_or_default();
    Some(JobProgress {
        job: job.map(|job| job.kind.clone()),
        phase: (own.is_some() || job.is_some_and(|job| job.is_running)).then(|| state.sub.clone()),
        standing,
        waited: own
            .or_else(|| ahead.iter().filter_map(|one| time_under_way(inquiry, one)).max())
            .unwrap_or_default(),
        held_by,
        is_held_by_a_stop: is_stopping(unit) || ahead.into_iter().any(is_stopping),
        waits_for: blockers.into_iter().cloned().collect(),
    })
}
