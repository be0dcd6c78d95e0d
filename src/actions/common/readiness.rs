//! Whether a unit that has just been started is up: it has its daemon, its ports and its programs, and keeps them for
//! a while. `Readiness` decides that, both for a promotion and after a restart or a reload.

use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::connection::{PATIENCE, POLL};
use crate::actions::Actor;
use crate::host::{ActiveState, Pid, ServiceResult, Signal, UnitId, UnitKind};
use crate::query::ports::Ports;
use crate::query::roles::Role;
use crate::query::{Inquiry, Refusal, daemons};
use crate::text::{Text, escape, words};

pub const STEADY: Duration = Duration::from_secs(5);
/// How long a unit may sit idle without its ports, and how long it may work without them.
const IDLE_PATIENCE: Duration = Duration::from_secs(60);
const BUSY_PATIENCE: Duration = Duration::from_secs(600);
/// CPU time, in nanoseconds, that shows that a unit is getting on.
const WORK: u64 = 3_000_000_000;

/// A program that the unit's old run had beside its main process.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExpectedProgram {
    pub pid: Pid,
    pub name: String,
    pub label: String,
}

/// What a unit must have in order to be up.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Requirements {
    pub needs_a_process: bool,
    pub ports: Ports,
    pub programs: Vec<ExpectedProgram>,
}

/// What the current run of a unit has.
pub struct RunContents {
    pids: Vec<Pid>,
    ports: Vec<u16>,
    programs: Vec<String>,
    cpu_time: u64,
}

impl RunContents {
    pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Self {
        let tree = inquiry.tree(unit);
        let current = tree.members.iter().filter(|member| member.role != Role::Leftover);
        let pids: Vec<Pid> =
            current.map(|member| member.pid).filter(|pid| *pid != std::process::id()).collect();
        let mut ports = Vec::new();
        for pid in pids.iter().copied() {
            inquiry.if_permitted(|| inquiry.descriptors(pid));
            ports.extend(inquiry.host.listening_ports(pid));
        }
        ports.sort_unstable();
        ports.dedup();
        let programs = daemons::programs_in(inquiry, unit).into_iter();
        Self {
            programs: programs.map(|pid| inquiry.program(pid).to_string()).collect(),
            cpu_time: pids.iter().filter_map(|pid| inquiry.host.process(*pid)?.cpu_time).sum(),
            pids,
            ports,
        }
    }
}

/// What a unit lacks of `Wanted`.
#[derive(Clone, Default)]
pub struct UnmetRequirements {
    pub is_empty: bool,
    pub ports: Vec<u16>,
    pub programs: Vec<ExpectedProgram>,
}

impl Requirements {
    fn lacking_in(&self, contents: &RunContents) -> UnmetRequirements {
        let (mut running, mut programs) = (contents.programs.clone(), Vec::new());
        for program in &self.programs {
            match running.iter().position(|name| *name == program.name) {
                Some(at) => _ = running.swap_remove(at),
                None => programs.push(program.clone()),
            }
        }
        UnmetRequirements {
            is_empty: self.needs_a_process && contents.pids.is_empty(),
            ports: self.ports.missing(&contents.ports),
            programs,
        }
    }
}

impl UnmetRequirements {
    pub fn is_nothing(&self) -> bool {
        !self.is_empty && self.ports.is_empty() && self.programs.is_empty()
    }
}

impl fmt::Display for UnmetRequirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&String> = self.programs.iter().map(|program| &program.name).collect();
        if self.is_empty {
            f.write_str("it has no process")
        } else if !self.ports.is_empty() {
            write!(f, "it does not hold port {}", words::list(&self.ports))
        } else if !names.is_empty() {
            write!(f, "it does not run {}", words::list(&names))
        } else {
            f.write_str("its start has not finished")
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadinessStage {
    Waiting,
    /// The unit has had all that is wanted since then, but not yet for `STEADY`.
    Steadying(Instant),
    Up(Instant),
    Overdue,
}

/// Follows one unit, through repeated looks at it, until it is up or overdue.
pub struct Readiness {
    wanted: Requirements,
    /// Takes the place of the usual patience.
    timeout: Option<Duration>,
    began: Instant,
    /// When the unit last showed that it is getting on, and its CPU time then.
    worked: (Instant, u64),
    /// When the unit was last seen starting, or with a process.
    alive_at: Instant,
    pub stage: ReadinessStage,
    pub lacking: UnmetRequirements,
}

impl Readiness {
    pub fn new(wanted: Requirements, timeout: Option<Duration>) -> Self {
        let now = Instant::now();
        Self {
            wanted,
            timeout,
            began: now,
            worked: (now, 0),
            alive_at: now,
            stage: ReadinessStage::Waiting,
            lacking: UnmetRequirements::default(),
        }
    }

    /// `is_active` is false while the unit's start has not finished.
    pub fn observe(&mut self, is_active: bool, contents: &RunContents) {
        let now = Instant::now();
        if contents.cpu_time >= self.worked.1 + WORK {
            self.worked = (now, contents.cpu_time);
        }
        self.lacking = self.wanted.lacking_in(contents);
        if !is_active || !self.lacking.is_empty {
            self.alive_at = now;
        }
        self.stage = match self.stage {
            _ if !is_active || !self.lacking.is_nothing() => {
                if self.is_overdue() {
                    ReadinessStage::Overdue
                } else {
                    ReadinessStage::Waiting
                }
            }
            ReadinessStage::Steadying(since) | ReadinessStage::Up(since)
                if now - since >= STEADY =>
            {
                ReadinessStage::Up(since)
            }
            ReadinessStage::Steadying(since) | ReadinessStage::Up(since) => {
                ReadinessStage::Steadying(since)
            }
            ReadinessStage::Waiting | ReadinessStage::Overdue => ReadinessStage::Steadying(now),
        };
    }

    fn is_overdue(&self) -> bool {
        // In an active unit without a process, nothing is left that could become ready.
        self.alive_at.elapsed() > STEADY
            || match self.timeout {
                Some(timeout) => self.began.elapsed() > timeout,
                None => {
                    self.worked.0.elapsed() > IDLE_PATIENCE || self.began.elapsed() > BUSY_PATIENCE
                }
            }
    }

    pub fn is_decided(&self) -> bool {
        matches!(self.stage, ReadinessStage::Up(_) | ReadinessStage::Overdue)
    }

    /// The time since the first look, in whole seconds.
    pub fn waited(&self) -> String {
        words::span(Duration::from_secs(self.began.elapsed().as_secs()))
    }
}

pub struct ReadyUnit {
    pub since: Instant,
    pub pids: Vec<Pid>,
    pub ports: Vec<u16>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartFailure {
    #[error("exited with status 0")]
    Left,
    #[error("{0}")]
    Other(String),
}

impl From<Refusal> for StartFailure {
    fn from(error: Refusal) -> Self {
        Self::Other(format!("could not be started ({error})"))
    }
}

struct UnitSample {
    is_active: bool,
    started_at: u64,
    contents: RunContents,
}

/// `None` if systemd did not say.
fn look(inquiry: &Inquiry, unit: &UnitId) -> Option<Result<UnitSample, StartFailure>> {
    let contents = RunContents::of(inquiry, unit);
    if unit.kind() == UnitKind::Scope {
        return Some(if contents.pids.is_empty() {
            Err(StartFailure::Other("exited".into()))
        } else {
            Ok(UnitSample { is_active: true, started_at: 0, contents })
        });
    }
    let (state, run, history) = (inquiry.state(unit)?, inquiry.run(unit), inquiry.history(unit));
    let (run, history) = (run?, history?);
    if state.has_stopped() && !state.has_job
        || state.awaits_auto_restart()
        || state.active == ActiveState::Deactivating
    {
        return Some(Err(
            match (history.main_killed, history.main_status, &history.failed_command) {
                (true, signal, _) => {
                    StartFailure::Other(format!("was killed by {}", Signal(signal)))
                }
                (false, 0, Some(command)) => {
                    StartFailure::Other(format!("exited with status {}", command.status))
                }
                (false, 0, None) if history.result == Some(ServiceResult::Success) => {
                    StartFailure::Left
                }
                (false, 0, None) => StartFailure::Other(format!(
                    "failed with the result '{}'",
                    history.result_word()
                )),
                (false, status, _) => StartFailure::Other(format!("exited with status {status}")),
            },
        ));
    }
    Some(Ok(UnitSample {
        is_active: state.active == ActiveState::Active,
        started_at: run.started_at,
        contents,
    }))
}

impl Actor<'_> {
    /// Waits for the service or the scope of a promotion. `timeout` takes the place of the usual patience.
    pub fn await_up(
        &mut self,
        unit: &UnitId,
        ports: &Ports,
        timeout: Option<Duration>,
    ) -> Result<ReadyUnit, StartFailure> {
        let goal =
            Requirements { needs_a_process: true, ports: ports.clone(), programs: Vec::new() };
        let mut readiness = Readiness::new(goal, timeout);
        let (mut heard_at, mut told_at, mut first_run) = (Instant::now(), Instant::now(), None);
        loop {
            self.collector.refresh();
            self.collector.refresh_units(std::slice::from_ref(unit));
            let answer = self.collector.ask(|inquiry| look(inquiry, unit));
            let Some(seen) =
                answer.value.filter(|seen| answer.unread.is_empty() || seen.is_ok()).transpose()?
            else {
                if heard_at.elapsed() > PATIENCE {
                    return Err(StartFailure::Other(
                        "could not be watched, since systemd does not answer".into(),
                    ));
                }
                std::thread::sleep(POLL);
                continue;
            };
            heard_at = Instant::now();
            if seen.is_active && *first_run.get_or_insert(seen.started_at) != seen.started_at {
                return Err(StartFailure::Other("ended, and was started again".into()));
            }
            let before = readiness.stage;
            readiness.observe(seen.is_active, &seen.contents);
            let (waited, lacking) = (readiness.waited(), &readiness.lacking);
            match readiness.stage {
                ReadinessStage::Up(since) => {
                    let RunContents { pids, ports, .. } = seen.contents;
                    return Ok(ReadyUnit { since, pids, ports });
                }
                ReadinessStage::Overdue => {
                    return Err(StartFailure::Other(format!(
                        "was not up after {waited} ({lacking})"
                    )));
                }
                ReadinessStage::Steadying(_) if before == ReadinessStage::Waiting => {
                    (self.progress)(&format!("It is up. Watching it for {}", words::span(STEADY)));
                }
                ReadinessStage::Waiting if told_at.elapsed() >= STEADY => {
                    told_at = Instant::now();
                    (self.progress)(&format!("{waited:>6}  waiting: {lacking}"));
                }
                ReadinessStage::Waiting | ReadinessStage::Steadying(_) => {}
            }
            std::thread::sleep(POLL);
        }
    }
}

/// The last lines that a log has gained since it was `size` bytes long.
pub fn appended(path: &Text, size: u64) -> Vec<String> {
    const TAIL: u64 = 4096;
    let read = || {
        // Its user may have put something else in its place.
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        let mut file =
            std::fs::OpenOptions::new().read(true).custom_flags(flags).open(path.path())?;
        let end = file.metadata()?.len();
        file.seek(SeekFrom::Start(size.max(end.saturating_sub(TAIL))))?;
        let mut bytes = Vec::new();
        file.take(TAIL).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().unwrap_or_default();
    let lines: Vec<&[u8]> =
        bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(15)..]
        .iter()
        .map(|line| format!("{path}: {}", escape(line)))
        .collect()
}
