//! One pass through systemd's stop states. Mirrors `service_enter_signal`.
//!
//! A service runs ExecStop, goes through an escalation, runs ExecStopPost, and goes through a final
//! escalation. An escalation is up to three rounds of signals: the stop signal, the watchdog signal
//! and SIGKILL. Each round is followed by a wait, and the escalation ends when a wait succeeds.
//!
//! A "handler" is a process that catches its signal, and so exits when it chooses. A stop is "under
//! way" if systemd had begun it before the simulated request. `behaviour` holds what differs
//! between systemd versions.

use std::time::Duration;

use super::input::{KillRole, StopInput, StopTarget};
use super::signals::Reaction;
use super::unit_stop::{Ending, StopCommand, StopStep};
use crate::host::{KillMode, Pid, Signal, TimeoutMode, UnitKind};
use crate::query::progress::{TimeLeft, Wait};

/// When a process that handles its signal is assumed to exit.
#[derive(Clone, Copy, PartialEq)]
pub enum HandlerExitTime {
    AtOnce,
    /// The process exits just before the timeout.
    JustInTime,
    /// The process stays until it is killed. Only a wait without a limit sees it exit.
    Never,
}

/// A round of signals in an escalation.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    /// The stop signal: KillSignal= or RestartKillSignal=, usually SIGTERM.
    Terminate,
    /// WatchdogSignal=, which follows a timeout under TimeoutStopFailureMode=abort.
    Watchdog,
    /// FinalKillSignal=, usually SIGKILL.
    Kill,
}

/// What has happened to one process so far.
#[derive(Clone, Default)]
pub struct SignalHistory {
    /// The signals that the process has been sent.
    pub signals: Vec<Signal>,
    /// The first signal that the process has handled.
    pub handled: Option<Signal>,
    /// `None` while the process is alive.
    pub ending: Option<Ending>,
}

/// One simulation of a stop. Its methods refer to a process by its index in `targets`.
pub struct StopSimulation<'s> {
    input: &'s StopInput<'s>,
    targets: &'s [StopTarget],
    react: &'s dyn Fn(Pid, Signal) -> Reaction,
    /// When the handlers exit in this pass.
    exit_time: HandlerExitTime,
    /// For a stop that is under way, the round that systemd has sent already and what is left of
    /// its timer. The first round of the simulation takes this over.
    resumed_round: Option<(Round, TimeLeft)>,
    /// The history of each target, in the same order.
    pub histories: Vec<SignalHistory>,
    /// The simulated time since the request.
    pub now: Duration,
    /// Some wait has no known limit.
    pub is_unbounded: bool,
    /// Each step so far, with its time since the request.
    pub timeline: Vec<(Duration, StopStep)>,
    /// The processes that have handled a signal and that systemd has waited for.
    pub awaited: Vec<Pid>,
    /// The stop is under way, and waits for processes that should have died of its last signal.
    pub is_overdue: bool,
}

impl<'s> StopSimulation<'s> {
    /// Simulates the whole stop, and returns the final state.
    pub fn run(
        input: &'s StopInput<'s>,
        targets: &'s [StopTarget],
        react: &'s dyn Fn(Pid, Signal) -> Reaction,
        exit_time: HandlerExitTime,
    ) -> Self {
        let mut simulation = Self {
            input,
            targets,
            react,
            exit_time,
            resumed_round: resumed_round(input),
            histories: vec![SignalHistory::default(); targets.len()],
            now: Duration::ZERO,
            is_unbounded: false,
            timeline: Vec::new(),
            awaited: Vec::new(),
            is_overdue: false,
        };
        match input.kind {
            UnitKind::Mount => simulation.run_command(StopCommand::Umount),
            UnitKind::Swap => simulation.run_command(StopCommand::Swapoff),
            _ => simulation.run_stop_states(),
        }
        simulation
    }

    /// Returns the number of waits that may last their whole timeout although all processes have
    /// gone. On cgroup v1 systemd can miss that the cgroup has emptied.
    pub fn missable_waits(&self) -> usize {
        let StopInput { behaviour, settings, under_way, .. } = self.input;
        if !behaviour.may_miss_empty_cgroup() || !behaviour.waits_for_members(settings.delegate) {
            return 0;
        }
        // In its last wait systemd already watches each member by its PID, and no change of state
        // is left in which it could lose track of them.
        if under_way.is_some_and(|stop| {
            stop.phase.has_reached_stop_post && stop.phase.wait != Wait::ForCommand
        }) {
            return 0;
        }
        // systemd cannot miss the exit of the main process, which is its own child.
        let main = self.targets.iter().find(|target| target.role == KillRole::Main);
        let main = main.map(|target| target.pid);
        let rounds_beyond_main = self.timeline.iter().filter(|(_, step)| match step {
            StopStep::Signal(_, pids) => pids.iter().any(|pid| Some(*pid) != main),
            _ => false,
        });
        rounds_beyond_main.count()
    }

    /// Goes through the commands and escalations, skipping those that a stop under way has passed.
    fn run_stop_states(&mut self) {
        let input = self.input;
        let settings = input.settings;
        let is_final = input.has_reached_stop_post();
        let is_in_command = input.under_way.is_some_and(|stop| stop.phase.wait == Wait::ForCommand);

        if !settings.exec_stop.is_empty() && (input.runs_exec_stop || (is_in_command && !is_final))
        {
            self.run_command(StopCommand::ExecStop(settings.exec_stop.clone()));
        }
        // Only a service has two escalations. A scope or a socket has just the last one.
        if input.kind == UnitKind::Service && !is_final {
            let restart_signal = if input.is_restart { settings.restart_kill_signal } else { None };
            self.escalate(restart_signal, &input.signals_from_exec_stop);
        }
        if !settings.exec_stop_post.is_empty() && (!is_final || is_in_command) {
            self.run_command(StopCommand::ExecStopPost(settings.exec_stop_post.clone()));
        }
        self.escalate(None, &[]);
    }

    fn run_command(&mut self, command: StopCommand) {
        self.timeline.push((self.now, StopStep::Command(command)));
    }

    /// Sends rounds of signals until systemd moves on to its next state.
    ///
    /// `restart_signal` is the RestartKillSignal=, where it applies. `sent_to_main` are the signals
    /// that ExecStop has just sent to the main process, whose result systemd has yet to see.
    fn escalate(&mut self, restart_signal: Option<Signal>, mut sent_to_main: &[Signal]) {
        let mut round = self.resumed_round.map_or(Round::Terminate, |(round, _)| round);
        loop {
            let watched = self.watched();
            let time_left = self.resumed_round.take().map(|(_, left)| left);
            let steps_before = self.timeline.len();
            for index in self.living_where(|target| target.role.is_main()) {
                self.deliver(index, sent_to_main);
            }
            sent_to_main = &[];

            // systemd asks a scope's controller to stop the scope, instead of sending a signal.
            let asks_controller = round == Round::Terminate && self.input.settings.has_controller;
            let is_waiting = asks_controller || self.send_round(round, restart_signal);
            if time_left.is_some() {
                // This round was sent before the request, so it is not part of the timeline.
                self.timeline.truncate(steps_before);
                self.is_overdue =
                    !watched.is_empty() && watched.iter().all(|index| !self.is_alive(*index));
            }
            self.is_unbounded |= time_left == Some(TimeLeft::Extended);

            if is_waiting && !self.wait_times_out(&watched, self.timeout(round, time_left)) {
                return;
            }
            let Some(next) = self.next_round(round, is_waiting) else {
                return;
            };
            round = next;
        }
    }

    /// Returns how long systemd waits after the round, or `None` for no limit. `time_left` is given
    /// for a round whose timer is running already.
    fn timeout(&self, round: Round, time_left: Option<TimeLeft>) -> Option<Duration> {
        let StopInput { settings, behaviour, .. } = self.input;
        match time_left {
            Some(TimeLeft::Remaining(left)) => Some(left),
            Some(TimeLeft::Unlimited) => None,
            // The service has asked for more time, which can end at any moment or never.
            Some(TimeLeft::Extended) => Some(Duration::ZERO),
            None if round == Round::Watchdog => {
                behaviour.timeout(settings.timeout_abort.unwrap_or(settings.timeout_stop))
            }
            None => behaviour.timeout(settings.timeout_stop),
        }
    }

    /// Returns the round that follows, if any. `has_timed_out` is false if there was nothing to
    /// wait for after this round.
    fn next_round(&self, round: Round, has_timed_out: bool) -> Option<Round> {
        let StopInput { kind, settings, behaviour, .. } = self.input;
        // For scopes and sockets, and for services in version 219, systemd consults SendSIGKILL=
        // only when a timeout expires.
        let ignores_send_sigkill = !has_timed_out
            && (*kind != UnitKind::Service || behaviour.kills_when_nothing_is_awaited());
        let aborts = has_timed_out && settings.timeout_mode == Some(TimeoutMode::Abort);
        match round {
            Round::Terminate if aborts => Some(Round::Watchdog),
            Round::Terminate | Round::Watchdog if settings.send_sigkill || ignores_send_sigkill => {
                Some(Round::Kill)
            }
            _ => None,
        }
    }

    fn is_alive(&self, index: usize) -> bool {
        self.histories[index].ending.is_none()
    }

    fn living(&self) -> impl Iterator<Item = usize> {
        (0..self.targets.len()).filter(|index| self.is_alive(*index))
    }

    /// Returns the living processes that `matches` accepts.
    fn living_where(&self, matches: impl Fn(&StopTarget) -> bool) -> Vec<usize> {
        self.living().filter(|index| matches(&self.targets[*index])).collect()
    }

    fn has_living(&self, role: KillRole) -> bool {
        self.living().any(|index| self.targets[index].role == role)
    }

    fn pids(&self, indices: &[usize]) -> Vec<Pid> {
        indices.iter().map(|index| self.targets[*index].pid).collect()
    }

    /// Returns the processes whose exit lets systemd move on: its own children if there are any,
    /// and otherwise (or with ExitType=cgroup) the whole cgroup.
    fn watched(&self) -> Vec<usize> {
        let waits_for_all = if self.has_living(KillRole::Main) {
            self.input.settings.exits_with_cgroup
        } else {
            !self.has_living(KillRole::Control)
        };
        self.living_where(|target| waits_for_all || target.role != KillRole::Member)
    }

    /// Sends a round of signals to the processes that the KillMode selects. Returns whether systemd
    /// now has something to wait for.
    fn send_round(&mut self, round: Round, restart_signal: Option<Signal>) -> bool {
        let &StopInput { settings, kill_mode, behaviour, .. } = self.input;
        let signal = match round {
            Round::Terminate => restart_signal.unwrap_or(settings.kill_signal),
            Round::Watchdog => settings.watchdog_signal.unwrap_or(Signal::ABRT),
            Round::Kill => settings.final_kill_signal.unwrap_or(Signal::KILL),
        };
        let mut signals = vec![signal];
        // The versions that have RestartKillSignal= leave SIGHUP out of a restart's first round.
        if round == Round::Terminate
            && settings.send_sighup
            && restart_signal.is_none()
            && signal != Signal::HUP
        {
            signals.push(Signal::HUP);
        }

        let reaches_cgroup = kill_mode == KillMode::ControlGroup
            || (kill_mode == KillMode::Mixed && round == Round::Kill);
        let recipients = self.living_where(|target| {
            kill_mode != KillMode::None
                && (target.role != KillRole::Member || (reaches_cgroup && target.is_in_cgroup))
        });
        for index in &recipients {
            self.deliver(*index, &signals);
        }
        if !recipients.is_empty() {
            self.timeline.push((self.now, StopStep::Signal(signals, self.pids(&recipients))));
        }

        recipients.iter().any(|index| match self.targets[*index].role {
            KillRole::Main | KillRole::Control => true,
            KillRole::Member => behaviour.waits_for_members(settings.delegate),
            KillRole::AlienMain { .. } => false,
        })
    }

    /// Delivers the signals to one process, until one of them kills it.
    fn deliver(&mut self, index: usize, signals: &[Signal]) {
        let history = &mut self.histories[index];
        for &signal in signals {
            history.signals.push(signal);
            match (self.react)(self.targets[index].pid, signal) {
                Reaction::Fatal => {
                    history.ending = Some(Ending::Killed(signal));
                    return;
                }
                Reaction::Handled => history.handled = history.handled.or(Some(signal)),
                Reaction::Ignored => {}
            }
        }
    }

    /// Waits for the watched processes, and returns whether the wait times out.
    fn wait_times_out(&mut self, watched: &[usize], timeout: Option<Duration>) -> bool {
        if self.exit_time == HandlerExitTime::AtOnce {
            self.exit_at_once(watched);
            if !self.input.settings.exits_with_cgroup
                && watched.iter().any(|index| self.is_adopted_main(*index))
            {
                return false;
            }
        }

        let remaining: Vec<usize> =
            watched.iter().copied().filter(|index| self.is_alive(*index)).collect();
        // A socket unit is never told that its cgroup has emptied.
        let never_notices = self.input.kind == UnitKind::Socket;
        if remaining.is_empty() && !never_notices {
            return false;
        }
        // The wait can succeed only if every remaining process is a handler.
        let mut can_succeed = !never_notices;
        for &index in &remaining {
            if self.histories[index].handled.is_some() {
                self.awaited.push(self.targets[index].pid);
            } else {
                can_succeed = false;
            }
        }

        let Some(timeout) = timeout else {
            self.is_unbounded = true;
            self.exit_handlers(remaining.iter().copied());
            if !can_succeed {
                self.timeline.push((self.now, StopStep::Hang(self.pids(&remaining))));
            }
            // Somebody will have to end the rest by hand, and the stop then goes on.
            for index in remaining {
                self.histories[index].ending.get_or_insert(Ending::HangsTheStop);
            }
            return false;
        };
        self.now = self.now.saturating_add(timeout);
        if self.exit_time == HandlerExitTime::JustInTime && can_succeed {
            self.exit_handlers(remaining.into_iter());
            return false;
        }
        self.timeline.push((self.now, StopStep::Timeout(self.pids(&remaining))));
        true
    }

    /// Ends every process that goes promptly in the best case. These are all handlers, and each
    /// watched process that the main process or a stop command ends.
    fn exit_at_once(&mut self, watched: &[usize]) {
        self.exit_handlers(0..self.targets.len());
        // A main process that handles its signal can end its own workers. PostgreSQL's
        // checkpointer, for example, ignores SIGTERM and yet holds nothing up.
        let main_exit = self.targets.iter().zip(&self.histories).find_map(|(target, history)| {
            history
                .ending
                .filter(|ending| target.role.is_main() && matches!(ending, Ending::Awaited(_)))
        });
        for &index in watched {
            let ending = &mut self.histories[index].ending;
            if self.targets[index].is_worker {
                *ending = ending.or(main_exit);
            }
            if self.targets[index].is_stopped_by_command {
                ending.get_or_insert(Ending::Awaited(self.input.settings.kill_signal));
            }
        }
    }

    /// Ends those of the given processes that have handled a signal.
    fn exit_handlers(&mut self, indices: impl Iterator<Item = usize>) {
        for index in indices {
            let history = &mut self.histories[index];
            history.ending = history.ending.or(history.handled.map(Ending::Awaited));
        }
    }

    /// Returns whether the process is a main process whose parent is not systemd, and both have
    /// ended. systemd may then adopt the process, and see it exit after all.
    fn is_adopted_main(&self, index: usize) -> bool {
        let KillRole::AlienMain { parent } = self.targets[index].role else {
            return false;
        };
        let parent = self.targets.iter().position(|target| target.pid == parent);
        !self.is_alive(index) && parent.is_some_and(|parent| !self.is_alive(parent))
    }
}

/// Returns the round that a stop under way has sent last, with what is left of its timer.
fn resumed_round(input: &StopInput) -> Option<(Round, TimeLeft)> {
    let under_way = input.under_way?;
    let round = match under_way.phase.wait {
        Wait::AfterStopSignal => Round::Terminate,
        Wait::AfterWatchdogSignal => Round::Watchdog,
        Wait::AfterKill => Round::Kill,
        Wait::ForCommand => return None,
    };
    Some((round, under_way.time_left))
}
