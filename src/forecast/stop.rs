//! One unit's stop, played through systemd's state machine against what each process does with each signal.

use std::time::Duration;

use crate::host::{Behaviour, Exec, KillMode, Pid, Signal, StopSettings, TimeoutMode, UnitKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Fatal,
    Ignored,
    Handled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    /// A main process that is not systemd's child, with its parent. It is signalled, but never waited for.
    AlienMain(Pid),
    Control,
    Member,
}

#[derive(Clone, Copy, Debug)]
pub struct Subject {
    pub pid: Pid,
    pub part: Part,
    pub is_in_cgroup: bool,
    /// It descends from the main process.
    pub is_worker: bool,
}

pub struct Rules<'s> {
    pub kind: UnitKind,
    pub settings: &'s StopSettings,
    pub kill_mode: KillMode,
    pub behaviour: Behaviour,
    pub is_restart: bool,
    /// ExecStop runs only from `running` or `exited`.
    pub runs_exec_stop: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Command(String),
    Signal(Vec<Signal>, Vec<Pid>),
    /// The wait for these times out.
    Timeout(Vec<Pid>),
    /// Nothing ends the wait for these.
    Hang(Vec<Pid>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Killed(Signal),
    /// It handles the signal, and the stop waits without limit until it exits.
    Awaited(Signal),
    /// It handles this signal, and nothing backs that up.
    Handles(Signal),
    /// Whether it gets this fatal signal depends on when another process's handler exits.
    Perhaps(Signal),
    HangsTheStop,
    Spared,
}

#[derive(Clone, Debug)]
pub struct Treatment {
    pub pid: Pid,
    pub signals: Vec<Signal>,
    pub ending: Ending,
    pub handled: Option<Signal>,
}

#[derive(Clone, Debug, Default)]
pub struct Stop {
    pub treatments: Vec<Treatment>,
    /// What happens if each handler exits at once.
    pub timeline: Vec<(Duration, Event)>,
    pub at_least: Duration,
    pub at_most: Option<Duration>,
    /// Handlers that the stop waits for.
    pub awaited: Vec<Pid>,
    pub ends_failed: bool,
    pub may_fail: bool,
    pub hangs: bool,
}

/// When a process that handles its signal exits. That cannot be seen, so each extreme is played.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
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
struct Life {
    signals: Vec<Signal>,
    handled: Option<Signal>,
    ending: Option<Ending>,
}

struct Play<'p> {
    rules: &'p Rules<'p>,
    subjects: &'p [Subject],
    react: &'p dyn Fn(Pid, Signal) -> Reaction,
    pace: Pace,
    lives: Vec<Life>,
    now: Duration,
    is_unbounded: bool,
    timeline: Vec<(Duration, Event)>,
    awaited: Vec<Pid>,
}

pub fn play(rules: &Rules, subjects: &[Subject], react: &dyn Fn(Pid, Signal) -> Reaction) -> Stop {
    let [quick, late, never] = [Pace::AtOnce, Pace::JustInTime, Pace::Never].map(|pace| {
        let lives = vec![Life::default(); subjects.len()];
        let mut play = Play {
            rules,
            subjects,
            react,
            pace,
            lives,
            now: Duration::ZERO,
            is_unbounded: false,
            timeline: Vec::new(),
            awaited: Vec::new(),
        };
        play.run();
        play
    });
    let treat = |(index, subject): (usize, &Subject)| {
        let lives = [&never, &late, &quick].map(|play| &play.lives[index]);
        let handled = lives.iter().find_map(|life| life.handled);
        let killer = lives.iter().find_map(|life| {
            if let Some(Ending::Killed(signal)) = life.ending {
                Some(signal)
            } else {
                None
            }
        });
        let ending = match (lives[0].ending, handled, killer) {
            (Some(ending), ..) if lives.iter().all(|life| life.ending.is_some()) => ending,
            (_, Some(signal), _) => Ending::Handles(signal),
            (_, _, Some(signal)) => Ending::Perhaps(signal),
            _ => Ending::Spared,
        };
        let worst = lives.iter().find(|life| {
            matches!(
                (ending, life.ending),
                (Ending::Perhaps(_), Some(Ending::Killed(_)))
            )
        });
        Treatment {
            pid: subject.pid,
            signals: worst.unwrap_or(&lives[0]).signals.clone(),
            ending,
            handled,
        }
    };
    let treatments: Vec<Treatment> = subjects.iter().enumerate().map(treat).collect();
    let settings = rules.settings;
    let commands = settings.exec_stop.len() * usize::from(rules.runs_exec_stop)
        + settings.exec_stop_post.len()
        + usize::from(rules.unmounts());
    let timeout = rules.behaviour.timeout(settings.timeout_stop);
    // Each command has a timeout of its own, and one that hangs can sit out another in the signalling that follows.
    let extra_timeouts =
        if commands == 0 { 0 } else { commands + 2 } + never.waits_that_may_be_missed();
    let extra_time = if extra_timeouts == 0 {
        Some(Duration::ZERO)
    } else {
        timeout.map(|time| time.saturating_mul(u32::try_from(extra_timeouts).unwrap_or(u32::MAX)))
    };
    let is_bounded = !(late.is_unbounded || never.is_unbounded);
    let main_dies_badly = subjects.iter().zip(&quick.lives).any(|(subject, life)| {
        subject.part == Part::Main
            && matches!(life.ending, Some(Ending::Killed(signal)) if !signal.is_clean_exit() || !settings.is_daemon())
    });
    let ends_failed = main_dies_badly
        || quick
            .timeline
            .iter()
            .any(|(_, event)| matches!(event, Event::Timeout(_)));
    Stop {
        at_least: quick.now,
        at_most: extra_time
            .filter(|_| is_bounded)
            .map(|time| time.saturating_add(late.now.max(never.now))),
        may_fail: ends_failed
            || extra_timeouts > 0
            || treatments
                .iter()
                .any(|treatment| treatment.handled.is_some()),
        hangs: quick
            .timeline
            .iter()
            .any(|(_, event)| matches!(event, Event::Hang(_))),
        ends_failed,
        treatments,
        awaited: late.awaited,
        timeline: quick.timeline,
    }
}

impl Rules<'_> {
    pub fn unmounts(&self) -> bool {
        matches!(self.kind, UnitKind::Mount | UnitKind::Swap)
    }
}

impl Play<'_> {
    fn run(&mut self) {
        let (rules, settings) = (self.rules, self.rules.settings);
        if rules.unmounts() {
            return self.timeline.push((
                self.now,
                Event::Command(
                    if rules.kind == UnitKind::Mount {
                        "umount"
                    } else {
                        "swapoff"
                    }
                    .into(),
                ),
            ));
        }
        if rules.runs_exec_stop && !settings.exec_stop.is_empty() {
            self.timeline.push((
                self.now,
                Event::Command(format!("ExecStop={}", Exec::line_of(&settings.exec_stop))),
            ));
        }
        if rules.kind == UnitKind::Service {
            self.escalate(rules.is_restart);
        }
        if !settings.exec_stop_post.is_empty() {
            self.timeline.push((
                self.now,
                Event::Command(format!(
                    "ExecStopPost={}",
                    Exec::line_of(&settings.exec_stop_post)
                )),
            ));
        }
        self.escalate(false);
    }

    /// The polite round, and whatever follows it until systemd moves on.
    fn escalate(&mut self, is_restart: bool) {
        let (rules, settings) = (self.rules, self.rules.settings);
        let mut round = Round::Polite;
        loop {
            let watched = self.watched();
            // A scope's controller is asked to stop it, instead of a signal.
            let is_waiting = (round == Round::Polite && settings.has_controller)
                || self.signal(round, is_restart);
            let limit = if round == Round::Watchdog {
                settings.timeout_abort.unwrap_or(settings.timeout_stop)
            } else {
                settings.timeout_stop
            };
            if is_waiting && !self.times_out(&watched, rules.behaviour.timeout(limit)) {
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
    fn waits_that_may_be_missed(&self) -> usize {
        let Rules {
            behaviour,
            settings,
            ..
        } = self.rules;
        if !(behaviour.may_miss_an_empty_cgroup() && behaviour.waits_for_members(settings.delegate))
        {
            return 0;
        }
        let main = self
            .subjects
            .iter()
            .find(|subject| subject.part == Part::Main)
            .map(|subject| subject.pid);
        let reaches_others = |event: &Event| matches!(event, Event::Signal(_, pids) if pids.iter().any(|pid| Some(*pid) != main));
        self.timeline
            .iter()
            .filter(|(_, event)| reaches_others(event))
            .count()
    }

    fn living(&self) -> impl Iterator<Item = (usize, &Subject)> {
        self.subjects
            .iter()
            .enumerate()
            .filter(|(index, _)| self.lives[*index].ending.is_none())
    }

    /// Those whose exit lets systemd move on: its own children if there are any, else the whole cgroup.
    fn watched(&self) -> Vec<usize> {
        let has = |part| self.living().any(|(_, subject)| subject.part == part);
        let waits_for_all = if has(Part::Main) {
            self.rules.settings.exits_with_cgroup
        } else {
            !has(Part::Control)
        };
        self.living()
            .filter(|(_, subject)| subject.part != Part::Member || waits_for_all)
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
        let is_reached = |subject: &Subject| {
            rules.kill_mode != KillMode::None
                && (subject.part != Part::Member || reaches_cgroup && subject.is_in_cgroup)
        };
        let reached: Vec<(usize, Subject)> = self
            .living()
            .filter(|(_, subject)| is_reached(subject))
            .map(|(index, subject)| (index, *subject))
            .collect();
        for (index, subject) in &reached {
            let life = &mut self.lives[*index];
            for signal in signals.iter().copied() {
                life.signals.push(signal);
                match (self.react)(subject.pid, signal) {
                    Reaction::Fatal => {
                        life.ending = Some(Ending::Killed(signal));
                        break;
                    }
                    Reaction::Handled => life.handled = life.handled.or(Some(signal)),
                    Reaction::Ignored => {}
                }
            }
        }
        if !reached.is_empty() {
            self.timeline.push((
                self.now,
                Event::Signal(
                    signals,
                    reached.iter().map(|(_, subject)| subject.pid).collect(),
                ),
            ));
        }
        let waits_for_members = rules.behaviour.waits_for_members(settings.delegate);
        reached.iter().any(|(_, subject)| match subject.part {
            Part::Main | Part::Control => true,
            Part::Member => waits_for_members,
            Part::AlienMain(_) => false,
        })
    }

    fn times_out(&mut self, watched: &[usize], limit: Option<Duration>) -> bool {
        if self.pace == Pace::AtOnce {
            self.let_handlers_exit(0..self.subjects.len());
            // PostgreSQL's checkpointer ignores SIGTERM, and holds nothing up: a handler can end its own workers.
            let main_exit = self
                .subjects
                .iter()
                .zip(&self.lives)
                .find_map(|(subject, life)| {
                    life.ending.filter(|ending| {
                        matches!(ending, Ending::Awaited(_))
                            && !matches!(subject.part, Part::Member | Part::Control)
                    })
                });
            for index in watched
                .iter()
                .copied()
                .filter(|index| self.subjects[*index].is_worker)
            {
                self.lives[index].ending = self.lives[index].ending.or(main_exit);
            }
            // With its parent gone too, an alien main may reach systemd as its child after all.
            let has_ended = |pid| {
                self.subjects
                    .iter()
                    .zip(&self.lives)
                    .any(|(subject, life)| subject.pid == pid && life.ending.is_some())
            };
            let is_adopted = |index: &usize| matches!(self.subjects[*index], Subject { pid, part: Part::AlienMain(parent), .. } if has_ended(pid) && has_ended(parent));
            if !self.rules.settings.exits_with_cgroup && watched.iter().any(is_adopted) {
                return false;
            }
        }
        let holding: Vec<usize> = watched
            .iter()
            .copied()
            .filter(|index| self.lives[*index].ending.is_none())
            .collect();
        // A socket unit is never told that its cgroup has emptied.
        let is_deaf = self.rules.kind == UnitKind::Socket;
        if holding.is_empty() && !is_deaf {
            return false;
        }
        let pids: Vec<Pid> = holding
            .iter()
            .map(|index| self.subjects[*index].pid)
            .collect();
        let all_handle = !is_deaf
            && holding
                .iter()
                .all(|index| self.lives[*index].handled.is_some());
        self.awaited.extend(
            holding
                .iter()
                .filter(|index| self.lives[**index].handled.is_some())
                .map(|index| self.subjects[*index].pid),
        );
        let Some(limit) = limit else {
            self.is_unbounded = true;
            self.let_handlers_exit(holding.iter().copied());
            if !all_handle {
                self.timeline.push((self.now, Event::Hang(pids)));
            }
            // Someone will have to end them, and then the stop goes on to the others.
            for index in holding {
                self.lives[index].ending.get_or_insert(Ending::HangsTheStop);
            }
            return false;
        };
        self.now = self.now.saturating_add(limit);
        if self.pace == Pace::JustInTime && all_handle {
            self.let_handlers_exit(holding.into_iter());
            return false;
        }
        self.timeline.push((self.now, Event::Timeout(pids)));
        true
    }

    fn let_handlers_exit(&mut self, among: impl Iterator<Item = usize>) {
        for index in among {
            let life = &mut self.lives[index];
            life.ending = life.ending.or(life.handled.map(Ending::Awaited));
        }
    }
}
