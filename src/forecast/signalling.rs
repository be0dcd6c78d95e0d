//! Who takes part in a unit's stop, and what each does with a signal.

use rustc_hash::FxHashSet;

use super::stop::{self, Ending, Part, Reaction, Rules, Stop, Subject, Treatment};
use crate::host::{ActiveState, Behaviour, KillMode, Pid, Signal, UnitId, UnitKind, Waiting};
use crate::query::Inquiry;
use crate::query::roles::Role;

pub struct Conditions<'c> {
    pub is_restart: bool,
    pub kill_mode: Option<KillMode>,
    pub moved: &'c FxHashSet<Pid>,
    /// Whether to look at how each process waits. Without it a process in sigwait() seems to die of the signal.
    pub is_thorough: bool,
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

/// The processes in the unit's cgroup subtree, which for a user's manager includes all of that user's units.
pub fn cgroup_members(q: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let mut pids = q.host.members(unit).to_vec();
    if let Some(manager) = unit.runs_manager() {
        pids.extend(
            q.host
                .units
                .values()
                .filter(|inner| inner.id.manager == manager)
                .flat_map(|inner| &inner.members),
        );
        pids.sort_unstable();
    }
    pids
}

pub fn runs_exec_stop(q: &Inquiry, unit: &UnitId) -> bool {
    q.state(unit)
        .is_some_and(|state| state.active == ActiveState::Active)
}

/// `None` if a fact that decides it is missing.
pub fn stop_of(q: &Inquiry, unit: &UnitId, conditions: &Conditions) -> Option<Stop> {
    let state = q.state(unit)?;
    let behaviour = Behaviour::of(&q.host.machine, q.manager(unit.manager)?);
    let members = cgroup_members(q, unit)
        .into_iter()
        .filter(|pid| !conditions.moved.contains(pid));
    let mut stop = if state.has_stopped() || !unit.kind().has_kill_mode() {
        let spare = |pid| Treatment {
            pid,
            signals: Vec::new(),
            ending: Ending::Spared,
            handled: None,
        };
        Stop {
            treatments: members.map(spare).collect(),
            at_most: Some(std::time::Duration::ZERO),
            ..Stop::default()
        }
    } else {
        let (run, settings) = (q.run(unit), q.stop_settings(unit));
        let (run, settings) = (run?, settings?);
        let tree = q.tree(unit);
        let is_worker = |pid| {
            tree.get(pid)
                .is_some_and(|member| member.role == Role::Worker)
        };
        let mut subjects: Vec<Subject> = members
            .map(|pid| Subject {
                pid,
                part: Part::Member,
                is_in_cgroup: true,
                is_worker: is_worker(pid),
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
        let rules = Rules {
            kind: unit.kind(),
            settings,
            kill_mode: conditions.kill_mode.or(run.kill_mode)?,
            behaviour,
            is_restart: conditions.is_restart,
            runs_exec_stop: runs_exec_stop(q, unit),
        };
        stop::play(&rules, &subjects, &|pid, signal| {
            reaction(q, pid, signal, conditions.is_thorough)
        })
    };
    if state.active == ActiveState::Deactivating {
        // The stop is already under way, and its timers have been running.
        stop.at_least = std::time::Duration::ZERO;
    }
    let runs_a_command = stop
        .timeline
        .iter()
        .any(|(_, event)| matches!(event, stop::Event::Command(_)));
    if behaviour.clears_control_subgroup()
        && unit.kind() == UnitKind::Service
        && (conditions.is_restart || runs_a_command)
    {
        let is_control = |pid| {
            q.host
                .unit(unit)
                .and_then(|unit| unit.subgroup_of(pid))
                .is_some_and(|path| path.keyword() == "control")
        };
        for treatment in stop
            .treatments
            .iter_mut()
            .filter(|found| is_control(found.pid) && !matches!(found.ending, Ending::Killed(_)))
        {
            treatment.signals.push(Signal::KILL);
            treatment.ending = Ending::Killed(Signal::KILL);
        }
    }
    Some(stop)
}

impl Treatment {
    pub fn dies(&self) -> bool {
        matches!(self.ending, Ending::Killed(_) | Ending::Awaited(_))
    }

    /// It dies, or is told to and probably will.
    pub fn is_targeted(&self) -> bool {
        !matches!(self.ending, Ending::Spared | Ending::HangsTheStop)
    }
}
