//! Combines three simulations of a unit's stop into one result.
//!
//! Nothing shows how soon a "handler", a process that catches its signal, will exit. The stop is
//! therefore simulated with every handler exiting at once, at the last moment and never. The first
//! gives the timeline and the shortest time, and a process dies only if it does so in all three.

use std::time::Duration;

use super::input::{KillRole, StopInput, StopTarget};
use super::signals::Reaction;
use super::state_machine::{HandlerExitTime, SignalHistory, StopSimulation};
use super::unit_stop::{Ending, ProcessStop, StopStep, UnitStop};
use crate::host::{Pid, Signal, StopSettings};
use crate::query::progress::{StopUnderWay, TimeLeft, Wait};

/// The number of timeouts that one series of signals can wait out: one after the stop signal, and
/// one after SIGKILL.
const TIMEOUTS_PER_ESCALATION: usize = 2;

/// Returns what the stop does, however soon each handler exits. The result's `processes` are in the
/// order of `targets`.
pub fn simulate_all(
    input: &StopInput,
    targets: &[StopTarget],
    react: &dyn Fn(Pid, Signal) -> Reaction,
) -> UnitStop {
    let quick = StopSimulation::run(input, targets, react, HandlerExitTime::AtOnce);
    let late = StopSimulation::run(input, targets, react, HandlerExitTime::JustInTime);
    let never = StopSimulation::run(input, targets, react, HandlerExitTime::Never);
    let processes: Vec<ProcessStop> = targets
        .iter()
        .enumerate()
        .map(|(index, target)| {
            combine(target.pid, [&never, &late, &quick].map(|run| &run.histories[index]))
        })
        .collect();

    // Count the timeouts that the simulations leave out. Each command has a timeout of its own, and
    // a command that hangs can also wait out the signals that follow.
    let mut extra_timeouts = never.missable_waits();
    if input.commands_to_come() > 0 {
        extra_timeouts += input.commands_to_come() + TIMEOUTS_PER_ESCALATION;
    }
    // A stop that has begun already is stalled if it waits for a command, or for a process that
    // should have died of its last signal.
    let stalled = input
        .under_way
        .filter(|under_way| never.is_overdue || under_way.phase.wait == Wait::ForCommand);
    let at_most = if late.is_unbounded || never.is_unbounded {
        None
    } else {
        let simulated = late.now.max(never.now);
        extra_time(input, extra_timeouts, stalled).map(|extra| extra.saturating_add(simulated))
    };

    let main_killed_by =
        targets.iter().zip(&quick.histories).find_map(|(target, history)| match history.ending {
            Some(Ending::Killed(signal)) if target.role == KillRole::Main => Some(signal),
            _ => None,
        });
    let times_out = quick.timeline.iter().any(|(_, step)| matches!(step, StopStep::Timeout(_)));
    // Death by a signal such as SIGTERM counts as a clean exit, except for a oneshot.
    let ends_failed = times_out
        || main_killed_by
            .is_some_and(|signal| !signal.is_clean_exit() || !input.settings.is_daemon());
    let may_fail = ends_failed
        || extra_timeouts > 0
        || stalled.is_some()
        || processes.iter().any(|process| process.handled.is_some());

    UnitStop {
        kill_mode: Some(input.kill_mode),
        processes,
        at_least: quick.now,
        at_most,
        awaited: late.awaited,
        main_killed_by,
        times_out,
        ends_failed,
        may_fail,
        hangs: quick.timeline.iter().any(|(_, step)| matches!(step, StopStep::Hang(_))),
        timeline: quick.timeline,
    }
}

/// Returns what the three simulations agree on for one process. The first of `histories` is the one
/// in which no handler exits.
fn combine(pid: Pid, histories: [&SignalHistory; 3]) -> ProcessStop {
    let [slowest, ..] = histories;
    let always_ends = histories.iter().all(|history| history.ending.is_some());
    let handled = histories.iter().find_map(|history| history.handled);
    let killed = histories.into_iter().find_map(|history| match history.ending {
        Some(Ending::Killed(signal)) => Some((signal, history)),
        _ => None,
    });
    let (ending, history) = match (slowest.ending, handled, killed) {
        (Some(ending), ..) if always_ends => (ending, slowest),
        (_, Some(signal), _) => (Ending::Handles(signal), slowest),
        (_, _, Some((signal, history))) => (Ending::MayBeKilled(signal), history),
        _ => (Ending::Spared, slowest),
    };
    ProcessStop { pid, signals: history.signals.clone(), ending, handled, ended_first_by: None }
}

/// Returns how much longer the stop can take than its simulations show, or `None` without a limit.
/// `stalled` is a stop that is under way and is held up by a command or by an overdue process.
fn extra_time(
    input: &StopInput,
    extra_timeouts: usize,
    stalled: Option<StopUnderWay>,
) -> Option<Duration> {
    let timeout = input.behaviour.timeout(input.settings.timeout_stop);
    let mut extra = Duration::ZERO;
    if extra_timeouts > 0 {
        extra = timeout?.saturating_mul(u32::try_from(extra_timeouts).unwrap_or(u32::MAX));
    }
    if let Some(stalled) = stalled {
        extra = extra.saturating_add(stalled_time(stalled, input.settings, timeout?)?);
    }
    Some(extra)
}

/// Returns how long a stalled stop can go on waiting, or `None` if there is no known limit.
///
/// A second request joins a stop that has begun and sends nothing, so its timers run on. Whatever
/// still holds it up has shown that it does not react at once, and so can wait out the current
/// timer and each that follows.
fn stalled_time(
    stop: StopUnderWay,
    settings: &StopSettings,
    timeout: Duration,
) -> Option<Duration> {
    let TimeLeft::Remaining(left) = stop.time_left else {
        return None;
    };
    // These are the lines after the first of the running Exec setting, or the final escalation.
    let later_timers = match stop.phase.wait {
        Wait::ForCommand if stop.phase.has_reached_stop_post => {
            settings.exec_stop_post.len().saturating_sub(1)
        }
        Wait::ForCommand => settings.exec_stop.len().saturating_sub(1),
        Wait::AfterKill if !stop.phase.has_reached_stop_post => TIMEOUTS_PER_ESCALATION,
        Wait::AfterStopSignal | Wait::AfterWatchdogSignal | Wait::AfterKill => 0,
    };
    Some(left.saturating_add(timeout.saturating_mul(u32::try_from(later_timers).ok()?)))
}
