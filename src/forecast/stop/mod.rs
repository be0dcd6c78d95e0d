//! One unit's stop. This finds who takes part and what each does with a signal, and `paces` plays it.

mod commands;
pub mod exit_times;
mod resumed;
mod rules;
pub mod state_machine;
pub mod unit_stop;

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::scenario::WhatIf;
use crate::host::{ActiveState, Pid, Run, Signal, Unit, UnitId, UnitKind, Waiting};
use crate::query::Inquiry;
use crate::query::known_programs;
use crate::query::progress;
use crate::query::roles::Role;
use commands::ExecStop;
use rules::{KillRole, StopRules, StopTarget};

pub use commands::deeds_in;
pub use rules::Reaction;
pub use unit_stop::{EndedBy, Ending, ProcessStop, StopCommand, StopStep, UnitStop};

pub struct StopContext<'c> {
    pub is_restart: bool,
    pub what_if: &'c WhatIf,
    /// Whether to look at how each process waits. Without it a process in sigwait() seems to die of the signal.
    pub is_thorough: bool,
    /// Those that have died before the stop begins.
    pub gone: Option<&'c FxHashSet<Pid>>,
    /// The main process has failed, so ExecStop does not run.
    pub has_failed: bool,
}

/// `None` if a fact that decides it is missing.
pub fn play(inquiry: &Inquiry, unit: &UnitId, circumstances: &StopContext) -> Option<UnitStop> {
    let StopContext { is_restart, what_if, is_thorough, gone, has_failed } = *circumstances;
    let is_there = |pid: &Pid| gone.is_none_or(|gone| !gone.contains(pid));
    let (state, behaviour) = (inquiry.state(unit)?, inquiry.behaviour(unit.manager)?);
    let mut members = inquiry.cgroup_members(unit);
    members.retain(|pid| !what_if.moved.contains(pid) && is_there(pid));
    let mut stop = if state.has_stopped() || !unit.kind().has_kill_mode() {
        signal_nobody(members)
    } else {
        let (run, settings) = inquiry.run(unit).zip(inquiry.stop_settings(unit))?;
        let standing = match state.active {
            ActiveState::Deactivating => Some(progress::standing_of_stop(inquiry, unit)?),
            _ => None,
        };
        let runs_exec_stop = state.runs_exec_stop() && !has_failed;
        let exec_stop = ExecStop::of(inquiry, unit, settings, runs_exec_stop);
        let rules = StopRules {
            kind: unit.kind(),
            settings,
            kill_mode: what_if.kill_mode_of(inquiry, unit)?,
            behaviour,
            is_restart,
            runs_exec_stop,
            signals_from_exec_stop: exec_stop.signals_to_main(),
            standing,
        };
        let mut subjects = subjects(inquiry, unit, run, members, &exec_stop);
        subjects.retain(|subject| is_there(&subject.pid));
        let mut stop = exit_times::play(&rules, &subjects, &|pid, signal| {
            reaction(inquiry, pid, signal, is_thorough)
        });
        add_what_is_usual(inquiry, &subjects, &mut stop);
        stop.ends_failed |= has_failed;
        stop.may_fail |= has_failed;
        stop
    };
    if behaviour.clears_control_subgroup()
        && unit.kind() == UnitKind::Service
        && (is_restart || stop.commands().next().is_some())
    {
        kill_control_subgroup(inquiry.host.unit(unit)?, &mut stop);
    }
    Some(stop)
}

fn signal_nobody(members: Vec<Pid>) -> UnitStop {
    let spared = members.into_iter().map(|pid| ProcessStop {
        pid,
        signals: Vec::new(),
        ending: Ending::Spared,
        handled: None,
        ended_first_by: None,
    });
    UnitStop { processes: spared.collect(), at_most: Some(Duration::ZERO), ..UnitStop::default() }
}

/// The members, and the main and control processes wherever they live.
fn subjects(
    inquiry: &Inquiry,
    unit: &UnitId,
    run: &Run,
    members: Vec<Pid>,
    exec_stop: &ExecStop,
) -> Vec<StopTarget> {
    let tree = inquiry.tree(unit);
    let is_stopped_by_command = |pid| {
        tree.get(pid).is_some_and(|member| member.role.is_own()) && exec_stop.may_end(inquiry, pid)
    };
    let mut subjects: Vec<StopTarget> = (members.into_iter())
        .map(|pid| StopTarget {
            pid,
            part: KillRole::Member,
            is_in_cgroup: true,
            is_worker: tree.get(pid).is_some_and(|member| member.role == Role::Worker),
            is_stopped_by_command: is_stopped_by_command(pid),
        })
        .collect();
    for (pid, role) in inquiry.leaders_in(unit, run) {
        let part = match inquiry.stat(pid).map(|stat| stat.ppid) {
            _ if role == Role::Control => KillRole::Control,
            Some(parent) if !inquiry.is_service_manager(parent) => KillRole::AlienMain(parent),
            _ => KillRole::Main,
        };
        match subjects.iter_mut().find(|subject| subject.pid == pid) {
            Some(subject) => subject.part = part,
            None => subjects.push(StopTarget {
                pid,
                part,
                is_in_cgroup: false,
                is_worker: false,
                is_stopped_by_command: is_stopped_by_command(pid),
            }),
        }
    }
    subjects
}

/// What programs do on their way out, which signals and masks do not show.
fn add_what_is_usual(inquiry: &Inquiry, subjects: &[StopTarget], stop: &mut UnitStop) {
    let orderly_main = subjects.iter().zip(&stop.processes).find_map(|(subject, treatment)| {
        let is_main = matches!(subject.part, KillRole::Main | KillRole::AlienMain(_));
        (is_main
            && treatment.handled.is_some()
            && !known_programs::spares_its_children(inquiry, subject.pid))
        .then_some(subject.pid)
    });
    for (subject, treatment) in subjects.iter().zip(&mut stop.processes) {
        if treatment.ending == Ending::Handles(Signal::TERM)
            && known_programs::exits_on_sigterm(inquiry, subject.pid)
        {
            treatment.ending = Ending::Exits(Signal::TERM);
        }
        treatment.ended_first_by = if subject.is_stopped_by_command {
            Some(EndedBy::StopCommand)
        } else {
            orderly_main.filter(|_| subject.is_worker).map(EndedBy::Main)
        };
    }
}

fn kill_control_subgroup(unit: &Unit, stop: &mut UnitStop) {
    for treatment in &mut stop.processes {
        let is_inside =
            unit.subgroup_of(treatment.pid).is_some_and(|path| path.keyword() == "control");
        if is_inside && !matches!(treatment.ending, Ending::Killed(_)) {
            treatment.signals.push(Signal::KILL);
            treatment.ending = Ending::Killed(Signal::KILL);
        }
    }
}

pub fn ignores(inquiry: &Inquiry, pid: Pid, signal: Signal) -> bool {
    reaction(inquiry, pid, signal, true) == Reaction::Ignored
}

/// What cannot be read counts as handled, which leaves the fate open unless SIGKILL follows.
pub fn reaction(inquiry: &Inquiry, pid: Pid, signal: Signal, is_thorough: bool) -> Reaction {
    if signal == Signal::KILL {
        return Reaction::Fatal;
    }
    let context =
        if is_thorough || signal.is_real_time() { inquiry.signal_state(pid) } else { None };
    let overview = || inquiry.stat(pid).map(|stat| stat.masks).filter(|_| !signal.is_real_time());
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
