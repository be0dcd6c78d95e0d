//! One unit's stop. This finds who takes part and what each does with a signal, and `machine` plays it.

mod machine;
mod played;

use std::time::Duration;

use super::scenario::WhatIf;
use crate::host::{ActiveState, Pid, Run, Signal, Unit, UnitId, UnitKind, Waiting};
use crate::query::Inquiry;
use crate::query::roles::Role;
use machine::{Part, Reaction, Rules, Subject};

pub use played::{Ending, Step, Stop, StopCommand, Treatment};

pub struct Circumstances<'c> {
    pub is_restart: bool,
    pub what_if: &'c WhatIf,
    /// Whether to look at how each process waits. Without it a process in sigwait() seems to die of the signal.
    pub is_thorough: bool,
}

/// `None` if a fact that decides it is missing.
pub fn play(q: &Inquiry, unit: &UnitId, circumstances: &Circumstances) -> Option<Stop> {
    let Circumstances {
        is_restart,
        what_if,
        is_thorough,
    } = *circumstances;
    let (state, behaviour) = (q.state(unit)?, q.behaviour(unit.manager)?);
    let mut members = q.cgroup_members(unit);
    members.retain(|pid| !what_if.moved.contains(pid));
    let mut stop = if state.has_stopped() || !unit.kind().has_kill_mode() {
        signal_nobody(members)
    } else {
        let (run, settings) = q.run(unit).zip(q.stop_settings(unit))?;
        let rules = Rules {
            kind: unit.kind(),
            settings,
            kill_mode: what_if.kill_mode_of(q, unit)?,
            behaviour,
            is_restart,
            runs_exec_stop: state.runs_exec_stop(),
        };
        machine::play(&rules, &subjects(q, unit, run, members), &|pid, signal| {
            reaction(q, pid, signal, is_thorough)
        })
    };
    if state.active == ActiveState::Deactivating {
        // The stop is already under way, and its timers have been running.
        stop.at_least = Duration::ZERO;
    }
    if behaviour.clears_control_subgroup()
        && unit.kind() == UnitKind::Service
        && (is_restart || stop.commands().next().is_some())
    {
        kill_control_subgroup(q.host.unit(unit)?, &mut stop);
    }
    Some(stop)
}

fn signal_nobody(members: Vec<Pid>) -> Stop {
    let spared = members.into_iter().map(|pid| Treatment {
        pid,
        signals: Vec::new(),
        ending: Ending::Spared,
        handled: None,
    });
    Stop {
        treatments: spared.collect(),
        at_most: Some(Duration::ZERO),
        ..Stop::default()
    }
}

/// The members, and the main and control processes wherever they live.
fn subjects(q: &Inquiry, unit: &UnitId, run: &Run, members: Vec<Pid>) -> Vec<Subject> {
    let tree = q.tree(unit);
    let mut subjects: Vec<Subject> = (members.into_iter())
        .map(|pid| Subject {
            pid,
            part: Part::Member,
            is_in_cgroup: true,
            is_worker: tree
                .get(pid)
                .is_some_and(|member| member.role == Role::Worker),
        })
        .collect();
    for (pid, role) in q.leaders_in(unit, run) {
        let part = match q.stat(pid).map(|stat| stat.ppid) {
            _ if role == Role::Control => Part::Control,
            Some(parent) if !q.is_service_manager(parent) => Part::AlienMain(parent),
            _ => Part::Main,
        };
        match subjects.iter_mut().find(|subject| subject.pid == pid) {
            Some(subject) => subject.part = part,
            None => subjects.push(Subject {
                pid,
                part,
                is_in_cgroup: false,
                is_worker: false,
            }),
        }
    }
    subjects
}

fn kill_control_subgroup(unit: &Unit, stop: &mut Stop) {
    for treatment in &mut stop.treatments {
        let is_inside = unit
            .subgroup_of(treatment.pid)
            .is_some_and(|path| path.keyword() == "control");
        if is_inside && !matches!(treatment.ending, Ending::Killed(_)) {
            treatment.signals.push(Signal::KILL);
            treatment.ending = Ending::Killed(Signal::KILL);
        }
    }
}

/// What cannot be read counts as handled, which leaves the fate open unless SIGKILL follows.
fn reaction(q: &Inquiry, pid: Pid, signal: Signal, is_thorough: bool) -> Reaction {
    if signal == Signal::KILL {
        return Reaction::Fatal;
    }
    let context = if is_thorough || signal.is_real_time() {
        q.signal_state(pid)
    } else {
        None
    };
    let overview = || {
        q.stat(pid)
            .map(|stat| stat.masks)
            .filter(|_| !signal.is_real_time())
    };
    let Some(masks) = context.map(|context| context.masks).or_else(overview) else {
        return Reaction::Handled;
    };
    let awaits_signals = context.is_some_and(|context| context.waiting == Waiting::ForSignal);
    // A blocked signal is queued even if it is ignored, and signalfd reads it from there.
    if signal != Signal::STOP
        && (masks.blocked.has(signal)
            || masks.caught.has(signal)
            || awaits_signals && !masks.ignored.has(signal))
    {
        return Reaction::Handled;
    }
    // The kernel gives a PID namespace's init no signal that it has no handler for.
    let is_shielded = context.is_some_and(|context| context.is_namespace_init);
    if masks.ignored.has(signal) || is_shielded || !signal.is_fatal_by_default() {
        Reaction::Ignored
    } else {
        Reaction::Fatal
    }
}
