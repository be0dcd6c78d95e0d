//! systemd's stop states, played against what each process does with each signal. Mirrors `service_enter_signal`.

use std::time::Duration;

use super::rules::{KillRole, Reaction, StopRules, StopTarget};
use super::unit_stop::{Ending, StopCommand, StopStep};
use crate::host::{KillMode, Pid, Signal, TimeoutMode, UnitKind};
use crate::query::progress::{TimeLeft, Wait};

/// When a process that handles its signal exits.
#[derive(Clone, Copy, PartialEq)]
pub enum HandlerExitTime {
    AtOnce,
    JustInTime,
    Never,
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    Polite,
    Watchdog,
    Hard,
}

#[derive(Clone, Default)]
pub struct SignalHistory {
    pub signals: Vec<Signal>,
    pub handled: Option<Signal>,
    pub ending: Option<Ending>,
}

pub struct StopSimulation<'p> {
    rules: &'p StopRules<'p>,
    subjects: &'p [StopTarget],
    react: &'p dyn Fn(Pid, Signal) -> Reaction,
    pace: HandlerExitTime,
    pub progress: Vec<SignalHistory>,
    pub now: Duration,
    pub is_unbounded: bool,
    pub timeline: Vec<(Duration, StopStep)>,
    pub awaited: Vec<Pid>,
    /// The next round of signals has been sent already, and this much of its timer is left.
    resumes: Option<(Round, TimeLeft)>,
    /// Somebody is still there who should have died of that round.
    pub is_overdue: bool,
}

impl<'p> StopSimulation<'p> {
    /// The whole stop, at one pace.
    pub fn through(
        rules: &'p StopRules<'p>,
        subjects: &'p [StopTarget],
        react: &'p dyn Fn(Pid, Signal) -> Reaction,
        pace: HandlerExitTime,
    ) -> Self {
        let mut play = Self {
            rules,
            subjects,
            react,
            pace,
            progress: vec![SignalHistory::default(); subjects.len()],
            now: Duration::ZERO,
            is_unbounded: false,
            timeline: Vec::new(),
            awaited: Vec::new(),
            resumes: None,
            is_overdue: false,
        };
        play.run();
        play
    }

    fn run(&mut self) {
        let (rules, settings) = (self.rules, self.rules.settings);
        match rules.kind {
            UnitKind::Mount => return self.run_command(StopCommand::Umount),
            UnitKind::Swap => return self.run_command(StopCommand::Swapoff),
            _ => {}
        }
        let (is_final, wait) =
            (rules.has_reached_stop_post(), rules.standing.map(|standing| standing.phase.wait));
        let round = match wait {
            Some(Wait::AfterStopSignal) => Some(Round::Polite),
            Some(Wait::AfterWatchdogSignal) => Some(Round::Watchdog),
            Some(Wait::AfterKill) => Some(Round::Hard),
            Some(Wait::ForCommand) | None => None,
        };
        self.resumes = round.zip(rules.standing.map(|standing| standing.left));
        let is_in_a_command = wait == Some(Wait::ForCommand);
        if (rules.runs_exec_stop || is_in_a_command && !is_final) && !settings.exec_stop.is_empty()
        {
            self.run_command(StopCommand::ExecStop(settings.exec_stop.clone()));
        }
        if rules.kind == UnitKind::Service && !is_final {
            let from_exec_stop = &rules.signals_from_exec_stop;
            self.escalate(rules.is_restart, from_exec_stop);
        }
        if !settings.exec_stop_post.is_empty() && (!is_final || is_in_a_command) {
            self.run_command(StopCommand::ExecStopPost(settings.exec_stop_post.clone()));
        }
        self.escalate(false, &[]);
    }

    fn run_command(&mut self, command: StopCommand) {
        self.timeline.push((self.now, StopStep::Command(command)));
    }

    /// The polite round, and whatever follows it until systemd moves on. The main process has just been sent `to_main`,
    /// and systemd has yet to see what comes of that.
    fn escalate(&mut self, is_restart: bool, mut to_main: &[Signal]) {
        let (rules, settings) = (self.rules, self.rules.settings);
        let mut round = self.resumes.map_or(Round::Polite, |(round, _)| round);
        loop {
            let (watched, resumes, steps) =
                (self.watched(), self.resumes.take(), self.timeline.len());
            let mains = self.living().filter(|(_, subject)| {
                matches!(subject.part, KillRole::Main | KillRole::AlienMain(_))
            });
            for index in mains.map(|(index, _)| index).collect::<Vec<_>>() {
                self.deliver(index, to_main);
            }
            to_main = &[];
            // A scope's controller is asked to stop it, instead of a signal.
            let is_waiting = (round == Round::Polite && settings.has_controller)
                || self.signal(round, is_restart);
            let limit = if round == Round::Watchdog {
                settings.timeout_abort.unwrap_or(settings.timeout_stop)
            } else {
                settings.timeout_stop
            };
            let limit = match resumes {
                None => rules.behaviour.timeout(limit),
                Some((_, TimeLeft::Until(left))) => Some(left),
                Some((_, TimeLeft::Unlimited)) => None,
                Some((_, TimeLeft::Extended)) => {
                    self.is_unbounded = true;
                    Some(Duration::ZERO)
                }
            };
            if resumes.is_some() {
                self.timeline.truncate(steps);
                let is_gone = |index: &usize| self.progress[*index].ending.is_some();
                self.is_overdue = !watched.is_empty() && watched.iter().all(is_gone);
            }
            if is_waiting && !self.times_out(&watched, limit) {
                return;
            }
            let kills_regardless = !is_waiting
                && (rules.kind != UnitKind::Service
                    || rules.behaviour.kills_when_nothing_is_awaited());
            round = match round {
                Round::Polite
                    if is_waiting && settings.timeout_mode == Some(TimeoutMode::Abort) =>
                {
                    Round::Watchdog
                }
                Round::Polite | Round::Watchdog if settings.send_sigkill || kills_regardless => {
                    Round::Hard
                }
                _ => return,
            };
        }
    }

    /// The rounds after which systemd may sit out its timeout although everybody has gone.
    pub fn waits_that_may_be_missed(&self) -> usize {
        let StopRules { behaviour, settings, .. } = self.rules;
        if !(behaviour.may_miss_an_empty_cgroup() && behaviour.waits_for_members(settings.delegate))
        {
            return 0;
        }
        // In its last wait it already watches each member by its PID, and no change of state is left to lose them in.
        if self.rules.standing.is_some_and(|standing| {
            standing.phase.is_final && standing.phase.wait != Wait::ForCommand
        }) {
            return 0;
        }
        let main = self
            .subjects
            .iter()
            .find(|subject| subject.part == KillRole::Main)
            .map(|subject| subject.pid);
        let reaches_others = |step: &StopStep| matches!(step, StopStep::Signal(_, pids) if pids.iter().any(|pid| Some(*pid) != main));
        self.timeline.iter().filter(|(_, step)| reaches_others(step)).count()
    }

    fn living(&self) -> impl Iterator<Item = (usize, &StopTarget)> {
        self.subjects.iter().enumerate().filter(|(index, _)| self.progress[*index].ending.is_none())
    }

    /// Those whose exit lets systemd move on: its own children if there are any, else the whole cgroup.
    fn watched(&self) -> Vec<usize> {
        let has = |part| self.living().any(|(_, subject)| subject.part == part);
        let waits_for_all = if has(KillRole::Main) {
            self.rules.settings.exits_with_cgroup
        } else {
            !has(KillRole::Control)
        };
        self.living()
            .filter(|(_, subject)| subject.part != KillRole::Member || waits_for_all)
            .map(|(index, _)| index)
            .collect()
    }

    /// Returns whether systemd now has something to wait for.
    fn signal(&mut self, round: Round, is_restart: bool) -> bool {
        let (rules, settings) = (self.rules, self.rules.settings);
        let restart_signal = settings.restart_kill_signal.filter(|_| is_restart);
        let mut signals = vec![match round {
            Round::Polite => restart_signal.unwrap_or(settings.kill_signal),
            Round::Watchdog => settings.watchdog_signal.unwrap_or(Signal::ABRT),
            Round::Hard => settings.final_kill_signal.unwrap_or(Signal::KILL),
        }];
        // The versions that have RestartKillSignal leave SIGHUP out of a restart's first round.
        if round == Round::Polite
            && settings.send_sighup
            && restart_signal.is_none()
            && signals[0] != Signal::HUP
        {
            signals.push(Signal::HUP);
        }
        let reaches_cgroup = rules.kill_mode == KillMode::ControlGroup
            || rules.kill_mode == KillMode::Mixed && round == Round::Hard;
        let is_reached = |subject: &StopTarget| {
            rules.kill_mode != KillMode::None
                && (subject.part != KillRole::Member || reaches_cgroup && subject.is_in_cgroup)
        };
        let reached: Vec<(usize, StopTarget)> = self
            .living()
            .filter(|(_, subject)| is_reached(subject))
            .map(|(index, subject)| (index, *subject))
            .collect();
        for (index, _) in &reached {
            self.deliver(*index, &signals);
        }
        if !reached.is_empty() {
            self.timeline.push((
                self.now,
                StopStep::Signal(signals, reached.iter().map(|(_, subject)| subject.pid).collect()),
            ));
        }
        let waits_for_members = rules.behaviour.waits_for_members(settings.delegate);
        reached.iter().any(|(_, subject)| match subject.part {
            KillRole::Main | KillRole::Control => true,
            KillRole::Member => waits_for_members,
            KillRole::AlienMain(_) => false,
        })
    }

    fn deliver(&mut self, index: usize, signals: &[Signal]) {
        let own = &mut self.progress[index];
        for signal in signals.iter().copied() {
            own.signals.push(signal);
            match (self.react)(self.subjects[index].pid, signal) {
                Reaction::Fatal => return own.ending = Some(Ending::Killed(signal)),
                Reaction::Handled => own.handled = own.handled.or(Some(signal)),
                Reaction::Ignored => {}
            }
        }
    }

    fn times_out(&mut self, watched: &[usize], limit: Option<Duration>) -> bool {
        if self.pace == HandlerExitTime::AtOnce {
            self.let_handlers_exit(0..self.subjects.len());
            // PostgreSQL's checkpointer ignores SIGTERM, and holds nothing up: a handler can end its own workers.
            let main_exit = self.subjects.iter().zip(&self.progress).find_map(|(subject, own)| {
                own.ending.filter(|ending| {
                    matches!(ending, Ending::Awaited(_))
                        && !matches!(subject.part, KillRole::Member | KillRole::Control)
                })
            });
            for index in watched.iter().copied().filter(|index| self.subjects[*index].is_worker) {
                self.progress[index].ending = self.progress[index].ending.or(main_exit);
            }
            for index in watched.iter().filter(|index| self.subjects[**index].is_stopped_by_command)
            {
                self.progress[*index]
                    .ending
                    .get_or_insert(Ending::Awaited(self.rules.settings.kill_signal));
            }
            if !self.rules.settings.exits_with_cgroup
                && watched.iter().any(|index| self.is_adopted_main(*index))
            {
                return false;
            }
        }
        let holding: Vec<usize> = watched
            .iter()
            .copied()
            .filter(|index| self.progress[*index].ending.is_none())
            .collect();
        // A socket unit is never told that its cgroup has emptied.
        let is_deaf = self.rules.kind == UnitKind::Socket;
        if holding.is_empty() && !is_deaf {
            return false;
        }
        let pids: Vec<Pid> = holding.iter().map(|index| self.subjects[*index].pid).collect();
        let all_handle =
            !is_deaf && holding.iter().all(|index| self.progress[*index].handled.is_some());
        self.awaited.extend(
            holding
                .iter()
                .filter(|index| self.progress[**index].handled.is_some())
                .map(|index| self.subjects[*index].pid),
        );
        let Some(limit) = limit else {
            self.is_unbounded = true;
            self.let_handlers_exit(holding.iter().copied());
            if !all_handle {
                self.timeline.push((self.now, StopStep::Hang(pids)));
            }
            // Someone will have to end them, and then the stop goes on to the others.
            for index in holding {
                self.progress[index].ending.get_or_insert(Ending::HangsTheStop);
            }
            return false;
        };
        self.now = self.now.saturating_add(limit);
        if self.pace == HandlerExitTime::JustInTime && all_handle {
            self.let_handlers_exit(holding.into_iter());
            return false;
        }
        self.timeline.push((self.now, StopStep::Timeout(pids)));
        true
    }

    /// With its parent gone too, an alien main may reach systemd as its child after all.
    fn is_adopted_main(&self, index: usize) -> bool {
        let StopTarget { pid, part: KillRole::AlienMain(parent), .. } = self.subjects[index] else {
            return false;
        };
        [pid, parent].into_iter().all(|pid| {
            self.subjects
                .iter()
                .zip(&self.progress)
                .any(|(subject, own)| subject.pid == pid && own.ending.is_some())
        })
    }

    fn let_handlers_exit(&mut self, among: impl Iterator<Item = usize>) {
        for index in among {
            let own = &mut self.progress[index];
            own.ending = own.ending.or(own.handled.map(Ending::Awaited));
        }
    }
}
