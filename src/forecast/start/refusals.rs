//! Starts that systemd turns down or cancels, although the unit's own files are in order.

use super::context::StartContext;
use super::problems::{Doubt, FailureMode, Obstacle, StartProblem};
use crate::host::{Behaviour, Edge, Pid, UnitId, UnitKind};
use crate::query::activity;
use crate::query::progress;
use crate::query::progress::{LONG_WAIT, StopUnderWay, TimeLeft};

/// Deeper than any real slice.
const DEPTH_LIMIT: usize = 64;

fn refusal(obstacle: Obstacle) -> StartProblem {
    StartProblem::Obstacle(FailureMode::JobFails, obstacle)
}

/// A stop with a timeout ends. Any other job that has taken long may not.
pub(super) fn jobs_ahead(exam: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *exam;
    let is_stuck = |other: &&UnitId| {
        progress::progress(inquiry, other).is_some_and(|progress| {
            let is_timed =
                matches!(progress.standing, Some(StopUnderWay { left: TimeLeft::Until(_), .. }));
            progress.phase.is_some() && progress.waited >= LONG_WAIT && !is_timed
        })
    };
    let mut ahead = progress::jobs_ahead_of_a_start(inquiry, unit)
        .into_iter()
        .filter(|other| !(after.stops)(other));
    Some(Doubt::BehindJob(ahead.find(is_stuck)?.clone()).into())
}

/// Mirrors `socket_start` and `unit_test_trigger_loaded`.
pub(super) fn triggered_unit(exam: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *exam;
    // With Accept=yes, the units that a socket starts are its connections.
    if !unit.kind().is_trigger() || unit.kind() == UnitKind::Socket && inquiry.setup(unit)?.accepts
    {
        return None;
    }
    let started = inquiry.trigger(unit)?.starts.first()?;
    if inquiry.is_absent(started) || !inquiry.state(started)?.is_loaded() {
        return Some(refusal(Obstacle::TriggeredUnitNotLoaded(started.clone())));
    }
    (unit.kind() == UnitKind::Socket && inquiry.is_running(started) && !(after.stops)(started))
        .then(|| refusal(Obstacle::ServiceIsActive(started.clone())))
}

pub(super) fn closed_socket(exam: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *exam;
    let mut triggers =
        inquiry.dependencies(unit).filter(|_| after.is_imminent)?.by(Edge::TriggeredBy);
    let is_closed = |socket: &&UnitId| {
        socket.kind() == UnitKind::Socket
            && !(after.stops)(socket)
            && activity::socket_closed_at(inquiry, socket).is_some()
    };
    Some(Doubt::SocketClosed(triggers.find(is_closed)?.clone()).into())
}

pub(super) fn mount(exam: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *exam;
    if unit.kind() != UnitKind::Mount || after.stop.is_none() {
        return None;
    }
    let uses_it = |pid: &Pid| {
        let mut mounts = inquiry.descriptors(*pid).into_iter().flat_map(|open| &open.mounts);
        mounts.any(|mount| {
            UnitId::from_argument(unit.manager, mount.path.keyword()).as_ref() == Some(unit)
        })
    };
    let mut users = inquiry.if_permitted(|| inquiry.holders()).mount_users.clone();
    users.retain(|pid| {
        !after.dead.contains(pid) && uses_it(pid) && Some(*pid) != inquiry.host.machine.caller
    });
    inquiry.prefetch_names(users.iter().copied());
    match inquiry.files(unit)?.files[..] {
        _ if !users.is_empty() => Some(Doubt::MountIsBusy(users).into()),
        [] => Some(refusal(Obstacle::MountedByHand)),
        _ => None,
    }
}

/// The stop goes on after its job has been cancelled, and nothing starts the unit.
pub(super) fn job_timeout(exam: &StartContext) -> Option<StartProblem> {
    let stop = exam.after.stop.filter(|_| exam.after.is_restart && exam.after.is_imminent)?;
    let limit = exam.setup().job_timeout?;
    if stop.at_least > limit {
        return Some(refusal(Obstacle::JobTimesOut(limit)));
    }
    stop.at_most.is_none_or(|most| most >= limit).then(|| Doubt::JobMayTimeOut(limit).into())
}

/// Mirrors `slice_concurrency_hard_max_reached`. Under the soft limit the job waits, for as long as the slice is full.
pub(super) fn slices(exam: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *exam;
    if !after.is_imminent
        || !inquiry.behaviour(unit.manager).is_some_and(Behaviour::limits_concurrency)
    {
        return None;
    }
    let setup = |slice: &UnitId| inquiry.setup(slice);
    let above =
        std::iter::successors(exam.setup().slice.as_ref(), |slice| setup(slice)?.slice.as_ref());
    let is_full = |slice: &&UnitId| {
        let limits = setup(slice).and_then(|found| found.concurrency.as_ref());
        let limit =
            limits.and_then(|limits| limits.hard_max.into_iter().chain(limits.soft_max).min());
        limit.is_some_and(|limit| active_in(exam, slice, 0) >= limit)
    };
    above.take(DEPTH_LIMIT).find(is_full).map(|slice| refusal(Obstacle::SliceIsFull(slice.clone())))
}

fn active_in(exam: &StartContext, slice: &UnitId, depth: usize) -> u32 {
    let inquiry = exam.inquiry;
    let limits = inquiry
        .setup(slice)
        .and_then(|found| found.concurrency.as_ref())
        .filter(|_| depth < DEPTH_LIMIT);
    let others =
        limits.into_iter().flat_map(|limits| &limits.members).filter(|member| *member != exam.unit);
    let count = |member: &UnitId| {
        let is_active = inquiry.state(member).is_some_and(|state| !state.active.is_down())
            && !(exam.after.stops)(member);
        u32::from(is_active)
            + if member.kind() == UnitKind::Slice { active_in(exam, member, depth + 1) } else { 0 }
    };
    others.map(count).sum()
}
