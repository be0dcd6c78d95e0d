//! Simulates one unit's stop: which process gets which signal, and how long systemd waits.
//!
//! This file gathers the facts, as the types in `input`. `commands` interprets ExecStop, and
//! `signals` tells how a process reacts to a signal. `state_machine` goes through systemd's stop
//! states, and `exit_times` combines several such passes into the `UnitStop` of `unit_stop`.
//!
//! A unit's "members" are the processes in its cgroup. `Behaviour` holds what differs between
//! systemd versions.

mod commands;
mod exit_times;
mod input;
mod signals;
mod state_machine;
mod unit_stop;

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::scenario::WhatIf;
use crate::host::{ActiveState, Behaviour, Pid, Run, Signal, State, Unit, UnitId, UnitKind};
use crate::query::roles::Role;
use crate::query::{Inquiry, program_behaviour, progress};
use commands::ExecStop;
use input::{KillRole, StopInput, StopTarget};

pub(super) use commands::exec_effects;
pub(super) use signals::{Reaction, reaction};
pub use unit_stop::{EndedBy, Ending, ProcessStop, StopCommand, StopStep, UnitStop};

/// The circumstances of a stop.
pub struct StopContext<'c> {
    /// The stop is the first half of a restart job.
    pub is_restart: bool,
    /// The changes to assume: processes that have been moved out of the unit, or another KillMode.
    pub what_if: &'c WhatIf,
    /// Whether to read how each process waits, which costs more. Without it, a process in sigwait()
    /// seems to die of its signal.
    pub detects_sigwait: bool,
    /// The processes that have died before the stop begins.
    pub already_dead: Option<&'c FxHashSet<Pid>>,
    /// The main process has failed, so ExecStop does not run.
    pub has_failed: bool,
}

impl StopContext<'_> {
    fn is_alive(&self, pid: Pid) -> bool {
        self.already_dead.is_none_or(|dead| !dead.contains(&pid))
    }
}

/// Returns the course of the unit's stop, or `None` if a fact that decides it is missing.
pub fn simulate(inquiry: &Inquiry, unit: &UnitId, context: &StopContext) -> Option<UnitStop> {
    let state = inquiry.state(unit)?;
    let behaviour = inquiry.behaviour(unit.manager)?;
    let mut members = inquiry.cgroup_members(unit);
    members.retain(|pid| !context.what_if.moved.contains(pid) && context.is_alive(*pid));

    let mut stop = if state.has_stopped() || !unit.kind().has_kill_mode() {
        stop_without_signals(members)
    } else {
        stop_running_unit(inquiry, unit, state, behaviour, members, context)?
    };
    // Old versions empty the sub-cgroup `control` after each command and before a start, so a plain
    // stop without commands spares it.
    if behaviour.clears_control_subgroup()
        && unit.kind() == UnitKind::Service
        && (context.is_restart || stop.commands().next().is_some())
    {
        kill_control_subgroup(inquiry.host.unit(unit)?, &mut stop);
    }
    Some(stop)
}

/// Returns the stop of a unit that has stopped already, or whose kind has no KillMode.
fn stop_without_signals(members: Vec<Pid>) -> UnitStop {
    let spared = members.into_iter().map(|pid| ProcessStop {
        pid,
        signals: Vec::new(),
        ending: Ending::Spared,
        handled: None,
        ended_first_by: None,
    });
    UnitStop { processes: spared.collect(), at_most: Some(Duration::ZERO), ..UnitStop::default() }
}

/// Returns the stop of a unit that has a run to end, or `None` if a fact is missing.
fn stop_running_unit(
    inquiry: &Inquiry,
    unit: &UnitId,
    state: &State,
    behaviour: Behaviour,
    members: Vec<Pid>,
    context: &StopContext,
) -> Option<UnitStop> {
    let (run, settings) = inquiry.run(unit).zip(inquiry.stop_settings(unit))?;
    let under_way = match state.active {
        ActiveState::Deactivating => Some(progress::stop_under_way(inquiry, unit)?),
        _ => None,
    };
    let runs_exec_stop = state.runs_exec_stop() && !context.has_failed;
    let exec_stop =
        if runs_exec_stop { ExecStop::read(inquiry, unit, settings) } else { ExecStop::default() };
    let input = StopInput {
        kind: unit.kind(),
        settings,
        kill_mode: context.what_if.kill_mode_of(inquiry, unit)?,
        behaviour,
        is_restart: context.is_restart,
        runs_exec_stop,
        signals_from_exec_stop: exec_stop.signals_to_main(),
        under_way,
    };
    let mut targets = targets(inquiry, unit, run, members, &exec_stop);
    targets.retain(|target| context.is_alive(target.pid));

    let react =
        if context.detects_sigwait { signals::reaction } else { signals::reaction_by_masks };
    let mut stop =
        exit_times::simulate_all(&input, &targets, &|pid, signal| react(inquiry, pid, signal));
    apply_known_behaviour(inquiry, &targets, &mut stop);
    stop.ends_failed |= context.has_failed;
    stop.may_fail |= context.has_failed;
    Some(stop)
}

/// Returns the processes that the stop can signal: the members of the unit's cgroup, and its main
/// and control processes wherever they live.
fn targets(
    inquiry: &Inquiry,
    unit: &UnitId,
    run: &Run,
    members: Vec<Pid>,
    exec_stop: &ExecStop,
) -> Vec<StopTarget> {
    let tree = inquiry.tree(unit);
    // The unit's own processes are those of its current run, and not the daemons that merely share
    // its cgroup. A stop command is meant only for the former.
    let is_own = |pid| tree.get(pid).is_some_and(|member| member.role.is_part_of_run());
    let mut targets: Vec<StopTarget> = members
        .into_iter()
        .map(|pid| StopTarget {
            pid,
            role: KillRole::Member,
            is_in_cgroup: true,
            is_worker: tree.get(pid).is_some_and(|member| member.role == Role::Worker),
            is_stopped_by_command: is_own(pid) && exec_stop.may_end(inquiry, pid),
        })
        .collect();

    for (pid, leader_role) in inquiry.live_main_and_control(unit, run) {
        let parent = inquiry.stat(pid).map(|stat| stat.ppid);
        let role = if leader_role == Role::Control {
            KillRole::Control
        } else if let Some(parent) = parent
            && !inquiry.is_service_manager(parent)
        {
            KillRole::AlienMain { parent }
        } else {
            KillRole::Main
        };
        match targets.iter_mut().find(|target| target.pid == pid) {
            Some(target) => target.role = role,
            None => targets.push(StopTarget {
                pid,
                role,
                is_in_cgroup: false,
                is_worker: false,
                is_stopped_by_command: is_own(pid) && exec_stop.may_end(inquiry, pid),
            }),
        }
    }
    targets
}

/// Adds what programs usually do as they shut down, which their signal masks do not show. Some are
/// known to exit on SIGTERM, and a main process that handles its signal normally ends its workers
/// (its descendants). `stop.processes` is in the order of `targets`.
fn apply_known_behaviour(inquiry: &Inquiry, targets: &[StopTarget], stop: &mut UnitStop) {
    let main_that_ends_workers = targets.iter().zip(&stop.processes).find(|(target, process)| {
        target.role.is_main()
            && process.handled.is_some()
            && !program_behaviour::spares_children(inquiry, target.pid)
    });
    let ended_by_main = main_that_ends_workers.map(|(main, _)| EndedBy::Main(main.pid));

    for (target, process) in targets.iter().zip(&mut stop.processes) {
        if process.ending == Ending::Handles(Signal::TERM)
            && program_behaviour::exits_on_sigterm(inquiry, target.pid)
        {
            process.ending = Ending::Exits(Signal::TERM);
        }
        if target.is_stopped_by_command {
            process.ended_first_by = Some(EndedBy::StopCommand);
        } else if target.is_worker {
            process.ended_first_by = ended_by_main;
        }
    }
}

/// Kills the processes in the sub-cgroup `control`, as old versions of systemd do in every
/// KillMode.
fn kill_control_subgroup(unit: &Unit, stop: &mut UnitStop) {
    for process in &mut stop.processes {
        let is_inside =
            unit.subgroup_of(process.pid).is_some_and(|path| path.as_str() == "control");
        if is_inside && !matches!(process.ending, Ending::Killed(_)) {
            process.signals.push(Signal::KILL);
            process.ending = Ending::Killed(Signal::KILL);
        }
    }
}
