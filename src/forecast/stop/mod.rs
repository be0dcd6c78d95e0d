//! One unit's stop. This finds who takes part and what each does with a signal, and `paces` plays it.

mod commands;
mod machine;
mod paces;
mod played;
mod resumed;
mod rules;

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::scenario::WhatIf;
use crate::host::{ActiveState, Pid, Run, Signal, Unit, UnitId, UnitKind, Waiting};
use crate::query::Inquiry;
use crate::query::roles::Role;
use commands::ExecStop;
use rules::{Part, Rules, Subject};

pub use commands::deeds_in;
pub use played::{Ender, Ending, Step, Stop, StopCommand, Treatment};
pub use rules::Reaction;

pub struct Circumstances<'c> {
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
pub fn play(q: &Inquiry, unit: &UnitId, circumstances: &Circumstances) -> Option<Stop> {
    let Circumstances { is_restart, what_if, is_thorough, gone, has_failed } = *circumstances;
    let is_there = |pid: &Pid| gone.is_none_or(|gone| !gone.contains(pid));
    let (state, behaviour) = (q.state(unit)?, q.behaviour(unit.manager)?);
    let mut members = q.cgroup_members(unit);
    members.retain(|pid| !what_if.moved.contains(pid) && is_there(pid));
    let mut stop = if state.has_stopped() || !unit.kind().has_kill_mode() {
        signal_nobody(members)
    } else {
        let (run, settings) = q.run(unit).zip(q.stop_settings(unit))?;
        let standing = match state.active {
            ActiveState::Deactivating => Some(q.standing_of_stop(unit)?),
            _ => None,
        };
        let runs_exec_stop = state.runs_exec_stop() && !has_failed;
        let exec_stop = ExecStop::of(q, unit, settings, runs_exec_stop);
        let rules = Rules {
            kind: unit.kind(),
            settings,
            kill_mode: what_if.kill_mode_of(q, unit)?,
            behaviour,
            is_restart,
            runs_exec_stop,
            signals_from_exec_stop: exec_stop.signals_to_main(),
            standing,
        };
        let mut subjects = subjects(q, unit, run, members, &exec_stop);
        subjects.retain(|subject| is_there(&subject.pid));
        let mut stop =
            paces::play(&rules, &subjects, &|pid, signal| reaction(q, pid, signal, is_thorough));
        add_what_is_usual(q, &subjects, &mut stop);
        stop.ends_failed |= has_failed;
        stop.may_fail |= has_failed;
        stop
    };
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
        ended_first_by: None,
    });
    Stop { treatments: spared.collect(), at_most: Some(Duration::ZERO), ..Stop::default() }
}

/// The members, and the main and control processes wherever they live.
fn subjects(
    q: &Inquiry,
    unit: &UnitId,
    run: &Run,
    members: Vec<Pid>,
    exec_stop: &ExecStop,
) -> Vec<Subject> {
    let tree = q.tree(unit);
    let is_stopped_by_command =
        |pid| tree.get(pid).is_some_and(|member| member.role.is_own()) && exec_stop.may_end(q, pid);
    let mut subjects: Vec<Subject> = (members.into_iter())
        .map(|pid| Subject {
            pid,
            part: Part::Member,
            is_in_cgroup: true,
            is_worker: tree.get(pid).is_some_and(|member| member.role == Role::Worker),
            is_stopped_by_command: is_stopped_by_command(pid),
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
                is_stopped_by_command: is_stopped_by_command(pid),
            }),
        }
    }
    subjects
}

/// What programs do on their way out, which signals and masks do not show.
fn add_what_is_usual(q: &Inquiry, subjects: &[Subject], stop: &mut Stop) {
    let orderly_main = subjects.iter().zip(&stop.treatments).find_map(|(subject, treatment)| {
        let is_main = matches!(subject.part, Part::Main | Part::AlienMain(_));
        (is_main && treatment.handled.is_some() && !q.spares_its_children(subject.pid))
            .then_some(subject.pid)
    });
    for (subject, treatment) in subjects.iter().zip(&mut stop.treatments) {
        if treatment.ending == Ending::Handles(Signal::TERM) && q.exits_on_sigterm(subject.pid) {
            treatment.ending = Ending::Exits(Signal::TERM);
        }
        treatment.ended_first_by = if subject.is_stopped_by_command {
            Some(Ender::StopCommand)
        } else {
            orderly_main.filter(|_| subject.is_worker).map(Ender::Main)
        };
    }
}

fn kill_control_subgroup(unit: &Unit, stop: &mut Stop) {
    for treatment in &mut stop.treatments {
        let is_inside =
            unit.subgroup_of(treatment.pid).is_some_and(|path| path.keyword() == "control");
        if is_inside && !matches!(treatment.ending, Ending::Killed(_)) {
            treatment.signals.push(Signal::KILL);
            treatment.ending = Ending::Killed(Signal::KILL);
        }
    }
}

pub fn ignores(q: &Inquiry, pid: Pid, signal: Signal) -> bool {
    reaction(q, pid, signal, true) == Reaction::Ignored
}

/// What cannot be read counts as handled, which leaves the fate open unless SIGKILL follows.
pub fn reaction(q: &Inquiry, pid: Pid, signal: Signal, is_thorough: bool) -> Reaction {
    if signal == Signal::KILL {
        return Reaction::Fatal;
    }
    let context = if is_thorough || signal.is_real_time() { q.signal_state(pid) } else { None };
    let overview = || q.stat(pid).map(|stat| stat.masks).filter(|_| !signal.is_real_time());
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
