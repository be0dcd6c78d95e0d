//! Checks for starts that systemd refuses, cancels or never gets to, although the unit's own files
//! are in order.
//!
//! A problem is an "obstacle" if the start is certain to fail, and a "doubt" if it may.
//! `context.after` describes the host after the simulated stop that precedes the start.

use super::context::StartContext;
use super::problems::{StartDoubt, StartObstacle, StartProblem};
use crate::host::{Behaviour, Edge, Pid, UnitId, UnitKind};
use crate::query::progress::{self, LONG_WAIT, StopUnderWay, TimeLeft};
use crate::query::{Inquiry, job_queue, units};

/// A bound on the nesting of slices, deeper than any real tree.
const SLICE_DEPTH_LIMIT: usize = 64;

/// Returns an obstacle if the stop before the start never ends.
pub(super) fn hanging_stop(context: &StartContext) -> Option<StartProblem> {
    let stop = context.after.stop?;
    if stop.hangs { Some(StartProblem::job_fails(StartObstacle::StopNeverEnds)) } else { None }
}

/// Checks whether JobTimeoutSec= cancels the restart during its stop. The stop then goes on, and
/// nothing starts the unit.
pub(super) fn job_timeout(context: &StartContext) -> Option<StartProblem> {
    if !context.after.is_restart || !context.after.is_imminent {
        return None;
    }
    let stop = context.after.stop?;
    let timeout = context.setup().job_timeout?;
    if stop.at_least > timeout {
        Some(StartProblem::job_fails(StartObstacle::JobTimesOut(timeout)))
    } else if stop.may_last(timeout) {
        Some(StartDoubt::JobMayTimeOut(timeout).into())
    } else {
        None
    }
}

/// Returns a doubt if the start has to wait for another unit's job that seems to be stuck.
pub(super) fn stuck_job_ahead(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    let stuck = job_queue::all_jobs_ahead_of_start(inquiry, unit)
        .into_iter()
        .find(|ahead| !(after.stops)(ahead) && has_stuck_job(inquiry, ahead))?;
    Some(StartDoubt::BehindJob(stuck.clone()).into())
}

/// Returns whether the unit's job has been running for long and has no known end. A stop with a
/// timeout always ends.
fn has_stuck_job(inquiry: &Inquiry, unit: &UnitId) -> bool {
    progress::time_in_transition(inquiry, unit).is_some_and(|elapsed| elapsed >= LONG_WAIT)
        && !matches!(
            progress::stop_under_way(inquiry, unit),
            Some(StopUnderWay { time_left: TimeLeft::Remaining(_), .. })
        )
}

/// Checks the unit that a socket, timer or path unit starts. It must be loaded, and a socket's
/// service must not be active. Mirrors `unit_test_trigger_loaded` and `socket_start`.
pub(super) fn triggered_unit(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    let is_socket = unit.kind() == UnitKind::Socket;
    // With Accept=yes, the units that a socket starts are only its connections.
    if !unit.kind().is_trigger() || (is_socket && inquiry.setup(unit)?.accept) {
        return None;
    }
    let triggered = inquiry.trigger(unit)?.starts.first()?;
    if inquiry.is_absent(triggered) || !inquiry.state(triggered)?.is_loaded() {
        Some(StartProblem::job_fails(StartObstacle::TriggeredUnitNotLoaded(triggered.clone())))
    } else if is_socket && inquiry.is_running(triggered) && !(after.stops)(triggered) {
        Some(StartProblem::job_fails(StartObstacle::ServiceIsActive(triggered.clone())))
    } else {
        None
    }
}

/// Returns a doubt if a socket of the service has lost a descriptor in a daemon-reload, and is not
/// restarted along with the service.
pub(super) fn closed_socket(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    if !after.is_imminent {
        return None;
    }
    let socket = inquiry.dependencies(unit)?.units(Edge::TriggeredBy).find(|trigger| {
        trigger.kind() == UnitKind::Socket
            && !(after.stops)(trigger)
            && units::socket_closed_at(inquiry, trigger).is_some()
    })?;
    Some(StartDoubt::SocketClosed(socket.clone()).into())
}

/// Checks that a mount unit which is stopped first can be unmounted, and then mounted again.
pub(super) fn mount(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    if unit.kind() != UnitKind::Mount || after.stop.is_none() {
        return None;
    }
    // An ordinary user cannot read other users' processes, which should not make the answer
    // incomplete.
    let mut users = inquiry.ignoring_permission_gaps(|| inquiry.holders()).mount_users.clone();
    users.retain(|pid| {
        !after.dead.contains(pid)
            && uses_mount(inquiry, *pid, unit)
            && Some(*pid) != inquiry.host.machine.own_pid
    });
    // The report names these processes.
    inquiry.prefetch_names(users.iter().copied());

    let has_unit_file = !inquiry.files(unit)?.files.is_empty();
    if !users.is_empty() {
        Some(StartDoubt::MountIsBusy(users).into())
    } else if has_unit_file {
        None
    } else {
        Some(StartProblem::job_fails(StartObstacle::MountedByHand))
    }
}

/// Returns whether the process uses the file system of the mount unit.
fn uses_mount(inquiry: &Inquiry, pid: Pid, unit: &UnitId) -> bool {
    let mut mounts = inquiry.descriptors(pid).into_iter().flat_map(|open| &open.mounts);
    mounts.any(|mount| {
        UnitId::from_argument(unit.manager, mount.path.as_str()).as_ref() == Some(unit)
    })
}

/// Returns an obstacle if a slice above the unit is at its concurrency limit. At the hard limit the
/// job fails, and at the soft limit it waits for as long as the slice is full. Mirrors
/// `slice_concurrency_hard_max_reached`.
pub(super) fn full_slice(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, after, .. } = *context;
    if !after.is_imminent
        || !inquiry.behaviour(unit.manager).is_some_and(Behaviour::limits_concurrency)
    {
        return None;
    }
    let slices = std::iter::successors(context.setup().slice.as_ref(), |slice| {
        inquiry.setup(slice)?.slice.as_ref()
    });
    let full = slices.take(SLICE_DEPTH_LIMIT).find(|slice| {
        concurrency_limit(inquiry, slice)
            .is_some_and(|limit| count_active(context, slice, 0) >= limit)
    })?;
    Some(StartProblem::job_fails(StartObstacle::SliceIsFull(full.clone())))
}

/// Returns the lower of the slice's two concurrency limits, if it has any.
fn concurrency_limit(inquiry: &Inquiry, slice: &UnitId) -> Option<u32> {
    let limits = inquiry.setup(slice)?.concurrency.as_ref()?;
    limits.hard_max.into_iter().chain(limits.soft_max).min()
}

/// Counts the other units in the slice and its sub-slices that are still active after the stop.
fn count_active(context: &StartContext, slice: &UnitId, depth: usize) -> u32 {
    let StartContext { inquiry, unit, after, .. } = *context;
    let Some(concurrency) = inquiry.setup(slice).and_then(|setup| setup.concurrency.as_ref())
    else {
        return 0;
    };
    if depth >= SLICE_DEPTH_LIMIT {
        return 0;
    }
    let mut count = 0;
    for member in concurrency.members.iter().filter(|member| *member != unit) {
        if inquiry.state(member).is_some_and(|state| !state.active.is_down())
            && !(after.stops)(member)
        {
            count += 1;
        }
        if member.kind() == UnitKind::Slice {
            count += count_active(context, member, depth + 1);
        }
    }
    count
}
