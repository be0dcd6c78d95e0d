//! How soon a signal's handler exits cannot be seen. This plays the stop at each pace, and keeps what holds for all.

use std::time::Duration;

use super::resumed;
use super::rules::{KillRole, Reaction, StopRules, StopTarget};
use super::state_machine::{HandlerExitTime, SignalHistory, StopSimulation};
use super::unit_stop::{Ending, ProcessStop, StopStep, UnitStop};
use crate::host::{Pid, Signal};
use crate::query::progress::Wait;

pub fn play(
    rules: &StopRules,
    subjects: &[StopTarget],
    react: &dyn Fn(Pid, Signal) -> Reaction,
) -> UnitStop {
    let [quick, late, never] =
        [HandlerExitTime::AtOnce, HandlerExitTime::JustInTime, HandlerExitTime::Never]
            .map(|pace| StopSimulation::through(rules, subjects, react, pace));
    let treatments: Vec<ProcessStop> = (subjects.iter().enumerate())
        .map(|(index, subject)| {
            treatment(subject.pid, [&never, &late, &quick].map(|play| &play.progress[index]))
        })
        .collect();
    let settings = rules.settings;
    let timeout = rules.behaviour.timeout(settings.timeout_stop);
    let commands = rules.commands_to_come();
    // Each command has a timeout of its own, and one that hangs can sit out another in the signalling that follows.
    let extra_timeouts =
        if commands == 0 { 0 } else { commands + 2 } + never.waits_that_may_be_missed();
    let extra_time = if extra_timeouts == 0 {
        Some(Duration::ZERO)
    } else {
        timeout.map(|time| time.saturating_mul(u32::try_from(extra_timeouts).unwrap_or(u32::MAX)))
    };
    let held_up = rules
        .standing
        .filter(|standing| never.is_overdue || standing.phase.wait == Wait::ForCommand);
    let extra_time = held_up.map_or(extra_time, |standing| {
        Some(extra_time?.saturating_add(resumed::longest(standing, settings, timeout)?))
    });
    let is_bounded = !(late.is_unbounded || never.is_unbounded);
    let kills_main_with =
        subjects.iter().zip(&quick.progress).find_map(|(subject, own)| match own.ending {
            Some(Ending::Killed(signal)) if subject.part == KillRole::Main => Some(signal),
            _ => None,
        });
    let times_out = quick.timeline.iter().any(|(_, step)| matches!(step, StopStep::Timeout(_)));
    let ends_failed = times_out
        || kills_main_with.is_some_and(|signal| !signal.is_clean_exit() || !settings.is_daemon());
    UnitStop {
        kills_main_with,
        times_out,
        kill_mode: Some(rules.kill_mode),
        at_least: quick.now,
        at_most: extra_time
            .filter(|_| is_bounded)
            .map(|time| time.saturating_add(late.now.max(never.now))),
        may_fail: ends_failed
            || extra_timeouts > 0
            || held_up.is_some()
            || treatments.iter().any(|treatment| treatment.handled.is_some()),
        hangs: quick.timeline.iter().any(|(_, step)| matches!(step, StopStep::Hang(_))),
        ends_failed,
        processes: treatments,
        awaited: late.awaited,
        timeline: quick.timeline,
    }
}

/// What the three plays agree on. The first is the one in which no handler exits.
fn treatment(pid: Pid, plays: [&SignalHistory; 3]) -> ProcessStop {
    let handled = plays.iter().find_map(|own| own.handled);
    let killed = plays.iter().find_map(|own| match own.ending {
        Some(Ending::Killed(signal)) => Some((signal, own)),
        _ => None,
    });
    let (ending, signalled) = match (plays[0].ending, handled, killed) {
        (Some(ending), ..) if plays.iter().all(|own| own.ending.is_some()) => (ending, plays[0]),
        (_, Some(signal), _) => (Ending::Handles(signal), plays[0]),
        (_, _, Some((signal, own))) => (Ending::Perhaps(signal), *own),
        _ => (Ending::Spared, plays[0]),
    };
    ProcessStop { pid, signals: signalled.signals.clone(), ending, handled, ended_first_by: None }
}
