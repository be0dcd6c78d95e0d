//! Decides whether a unit that has just been started, restarted or reloaded is really up.
//!
//! A unit is up once it has had its daemon, its ports and its programs for `STEADY_TIME`. A run is
//! one start of a unit, until its stop. `Requirements` says what the run must have, `RunContents`
//! is one sample of what it has, and `Readiness` follows the samples over time. `FirstRun` notices
//! a daemon that crashed and was started again between two samples.

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::ports::Ports;
use crate::host::{Pid, UnitId};
use crate::query::roles::Role;
use crate::query::{Inquiry, daemons};
use crate::text::words;

/// How long a unit has to meet its requirements before it counts as up.
pub const STEADY_TIME: Duration = Duration::from_secs(5);
/// How long a unit may sit idle without meeting its requirements.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a unit that keeps using the CPU may take to meet its requirements.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);
/// The CPU time, in nanoseconds, that shows that a unit is busy starting and not idle.
const BUSY_CPU_TIME: u64 = 3_000_000_000;

/// What a unit must have in order to be up.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Requirements {
    /// Whether the unit must have at least one process.
    pub needs_process: bool,
    /// The ports that the unit must listen on.
    pub ports: Ports,
    pub programs: Vec<ExpectedProgram>,
}

/// A program that the unit's old run had beside its main process.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExpectedProgram {
    /// The PID in the old run.
    pub pid: Pid,
    /// The program's name, by which it is recognised in the new run.
    pub name: String,
    /// The old process as a message names it.
    pub label: String,
}

impl Requirements {
    fn unmet_by(&self, contents: &RunContents) -> UnmetRequirements {
        // Each running program satisfies only one expected program.
        let mut unmatched = contents.programs.clone();
        let mut programs = Vec::new();
        for program in &self.programs {
            match unmatched.iter().position(|name| *name == program.name) {
                Some(index) => _ = unmatched.swap_remove(index),
                None => programs.push(program.clone()),
            }
        }
        UnmetRequirements {
            lacks_process: self.needs_process && contents.pids.is_empty(),
            ports: self.ports.missing(&contents.ports),
            programs,
        }
    }
}

/// The part of its `Requirements` that a unit lacks. It displays as a clause about the unit.
#[derive(Clone, Default)]
pub struct UnmetRequirements {
    pub lacks_process: bool,
    pub ports: Vec<u16>,
    pub programs: Vec<ExpectedProgram>,
}

impl UnmetRequirements {
    /// Returns whether the unit lacks nothing.
    pub fn is_empty(&self) -> bool {
        !self.lacks_process && self.ports.is_empty() && self.programs.is_empty()
    }
}

impl fmt::Display for UnmetRequirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&String> = self.programs.iter().map(|program| &program.name).collect();
        if self.lacks_process {
            f.write_str("it has no process")
        } else if !self.ports.is_empty() {
            write!(f, "it does not hold port {}", words::list(&self.ports))
        } else if !names.is_empty() {
            write!(f, "it does not run {}", words::list(&names))
        } else {
            // A unit that lacks nothing is waited for only because it is not active yet.
            f.write_str("its start has not finished")
        }
    }
}

/// What the current run of a unit has at one moment. Processes that are left over from an earlier
/// run do not count, and neither does unitscope itself.
pub struct RunContents {
    pub pids: Vec<Pid>,
    /// The ports that the processes listen on, in ascending order.
    pub ports: Vec<u16>,
    /// The names of the programs that the unit runs, not counting their workers.
    programs: Vec<String>,
    /// The CPU time of all the processes, in nanoseconds.
    cpu_time: u64,
}

impl RunContents {
    /// Returns what the unit has now.
    pub fn sample(inquiry: &Inquiry, unit: &UnitId) -> Self {
        let tree = inquiry.tree(unit);
        let pids: Vec<Pid> = tree
            .members
            .iter()
            .filter(|member| member.role != Role::Leftover && member.pid != std::process::id())
            .map(|member| member.pid)
            .collect();

        let mut ports = Vec::new();
        for pid in pids.iter().copied() {
            // Asking has the descriptors read, which `listening_ports` needs. Without root, the
            // ports of another user's process are simply not seen.
            inquiry.ignoring_permission_gaps(|| inquiry.descriptors(pid));
            ports.extend(inquiry.host.listening_ports(pid));
        }
        ports.sort_unstable();
        ports.dedup();

        let programs = daemons::independent_programs(inquiry, unit).into_iter();
        Self {
            programs: programs.map(|pid| inquiry.program(pid).to_string()).collect(),
            cpu_time: pids.iter().filter_map(|pid| inquiry.host.process(*pid)?.cpu_time).sum(),
            pids,
            ports,
        }
    }
}

/// The start time of the first run in which a unit was seen active, once there has been such a run.
#[derive(Default)]
pub struct FirstRun(Option<u64>);

impl FirstRun {
    /// Notes the start time of the unit's current run. Returns whether the current run has replaced
    /// the first, which means that the unit ended and was started again.
    pub fn observe_is_later_run(&mut self, started_at: u64) -> bool {
        *self.0.get_or_insert(started_at) != started_at
    }
}

/// How far a unit has come towards being up.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadinessStage {
    /// The unit is still starting, or lacks a requirement.
    Waiting,
    /// The unit has met its requirements since this moment, but not yet for `STEADY_TIME`.
    Steadying(Instant),
    /// The unit has met its requirements since this moment, and for at least `STEADY_TIME`.
    Up(Instant),
    /// The unit has not met its requirements in time.
    Overdue,
}

/// Follows one unit through repeated samples, until the unit is up or overdue.
pub struct Readiness {
    requirements: Requirements,
    /// The operator's own timeout, which replaces `IDLE_TIMEOUT` and `BUSY_TIMEOUT`.
    timeout: Option<Duration>,
    began: Instant,
    /// When the unit last showed that it is busy.
    busy_at: Instant,
    /// The unit's CPU time at `busy_at`.
    cpu_time_when_busy: u64,
    /// When the unit was last seen starting, or with a process.
    alive_at: Instant,
    pub stage: ReadinessStage,
    /// What the unit lacked in the latest sample.
    pub unmet: UnmetRequirements,
}

impl Readiness {
    /// Begins to wait for a unit. Without a `timeout`, how long the unit may take depends on
    /// whether it is busy.
    pub fn new(requirements: Requirements, timeout: Option<Duration>) -> Self {
        let now = Instant::now();
        Self {
            requirements,
            timeout,
            began: now,
            busy_at: now,
            cpu_time_when_busy: 0,
            alive_at: now,
            stage: ReadinessStage::Waiting,
            unmet: UnmetRequirements::default(),
        }
    }

    /// Takes in a sample, and updates the stage. `is_active` is false while the unit's start has
    /// not finished.
    pub fn observe(&mut self, is_active: bool, contents: &RunContents) {
        let now = Instant::now();
        if contents.cpu_time >= self.cpu_time_when_busy + BUSY_CPU_TIME {
            self.busy_at = now;
            self.cpu_time_when_busy = contents.cpu_time;
        }
        self.unmet = self.requirements.unmet_by(contents);
        if !is_active || !self.unmet.lacks_process {
            self.alive_at = now;
        }

        self.stage = if is_active && self.unmet.is_empty() {
            let since = match self.stage {
                ReadinessStage::Steadying(since) | ReadinessStage::Up(since) => since,
                ReadinessStage::Waiting | ReadinessStage::Overdue => now,
            };
            if now - since >= STEADY_TIME {
                ReadinessStage::Up(since)
            } else {
                ReadinessStage::Steadying(since)
            }
        } else if self.is_overdue() {
            ReadinessStage::Overdue
        } else {
            ReadinessStage::Waiting
        };
    }

    fn is_overdue(&self) -> bool {
        // In an active unit without a process, nothing is left that could become ready.
        if self.alive_at.elapsed() > STEADY_TIME {
            return true;
        }
        match self.timeout {
            Some(timeout) => self.began.elapsed() > timeout,
            None => self.busy_at.elapsed() > IDLE_TIMEOUT || self.began.elapsed() > BUSY_TIMEOUT,
        }
    }

    /// Returns whether the wait is over, because the unit is up or overdue.
    pub fn is_decided(&self) -> bool {
        matches!(self.stage, ReadinessStage::Up(_) | ReadinessStage::Overdue)
    }

    /// Returns the time since the wait began, in words and in whole seconds.
    pub fn describe_wait(&self) -> String {
        words::duration(Duration::from_secs(self.began.elapsed().as_secs()))
    }
}
