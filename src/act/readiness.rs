//! Whether a daemon that has just been started is up: it holds its ports, and stays so for a while.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use super::Actor;
use super::contact::{PATIENCE, POLL};
use crate::host::{ActiveState, Pid, ServiceResult, Signal, UnitId, UnitKind};
use crate::plan::Ports;
use crate::query::{Inquiry, Refusal};
use crate::text::{Text, escape, words};

pub const STEADY: Duration = Duration::from_secs(5);
/// How long it may sit idle without its ports, and how long it may work without them.
const IDLE_PATIENCE: Duration = Duration::from_secs(60);
const BUSY_PATIENCE: Duration = Duration::from_secs(600);
/// CPU time, in nanoseconds, that shows that it is getting on.
const WORK: u64 = 3_000_000_000;

pub struct Up {
    pub since: Instant,
    pub pids: Vec<Pid>,
    pub ports: Vec<u16>,
}

#[derive(Debug, thiserror::Error)]
pub enum Fall {
    #[error("exited with status 0")]
    Left,
    #[error("{0}")]
    Other(String),
}

impl From<Refusal> for Fall {
    fn from(error: Refusal) -> Self {
        Self::Other(format!("could not be started ({error})"))
    }
}

struct Look {
    is_running: bool,
    started_at: u64,
    pids: Vec<Pid>,
    ports: Vec<u16>,
    cpu_time: u64,
}

/// `None` if systemd did not say.
fn look(q: &Inquiry, unit: &UnitId) -> Option<Result<Look, Fall>> {
    let mut pids = q.host.members(unit).to_vec();
    pids.retain(|pid| *pid != std::process::id());
    for pid in &pids {
        q.descriptors(*pid);
    }
    let mut ports: Vec<u16> = pids
        .iter()
        .flat_map(|pid| q.host.listening_ports(*pid))
        .collect();
    ports.sort_unstable();
    ports.dedup();
    let cpu_time = pids
        .iter()
        .filter_map(|pid| q.host.process(*pid)?.cpu_time)
        .sum();
    if unit.kind() == UnitKind::Scope {
        return Some(if pids.is_empty() {
            Err(Fall::Other("exited".into()))
        } else {
            Ok(Look {
                is_running: true,
                started_at: 0,
                pids,
                ports,
                cpu_time,
            })
        });
    }
    let (state, run, history) = (q.state(unit)?, q.run(unit), q.history(unit));
    let (run, history) = (run?, history?);
    if state.has_stopped() && !state.has_job
        || state.awaits_auto_restart()
        || state.active == ActiveState::Deactivating
    {
        return Some(Err(
            match (
                history.main_killed,
                history.main_status,
                &history.failed_command,
            ) {
                (true, signal, _) => Fall::Other(format!("was killed by {}", Signal(signal))),
                (false, 0, Some(command)) => {
                    Fall::Other(format!("exited with status {}", command.status))
                }
                (false, 0, None) if history.result == Some(ServiceResult::Success) => Fall::Left,
                (false, 0, None) => Fall::Other(format!(
                    "failed with the result '{}'",
                    history.result_word()
                )),
                (false, status, _) => Fall::Other(format!("exited with status {status}")),
            },
        ));
    }
    let is_running = state.active == ActiveState::Active && !pids.is_empty();
    Some(Ok(Look {
        is_running,
        started_at: run.started_at,
        pids,
        ports,
        cpu_time,
    }))
}

impl Actor<'_> {
    /// `wait` takes the place of the usual patience.
    pub(super) fn await_up(
        &mut self,
        unit: &UnitId,
        wanted: &Ports,
        wait: Option<Duration>,
    ) -> Result<Up, Fall> {
        let began = Instant::now();
        let (mut heard_at, mut told_at, mut worked) = (began, began, (began, 0));
        let (mut up_since, mut first_run) = (None, None);
        loop {
            self.collector.refresh();
            self.collector.refresh_units(std::slice::from_ref(unit));
            let now = Instant::now();
            let answer = self.collector.ask(|q| look(q, unit));
            let Some(seen) = answer
                .value
                .filter(|seen| answer.unread.is_empty() || seen.is_ok())
                .transpose()?
            else {
                if heard_at.elapsed() > PATIENCE {
                    return Err(Fall::Other(
                        "could not be watched, since systemd does not answer".into(),
                    ));
                }
                std::thread::sleep(POLL);
                continue;
            };
            heard_at = now;
            if seen.is_running && *first_run.get_or_insert(seen.started_at) != seen.started_at {
                return Err(Fall::Other("ended, and was started again".into()));
            }
            if seen.cpu_time >= worked.1 + WORK {
                worked = (now, seen.cpu_time);
            }
            let missing = wanted.missing(&seen.ports);
            up_since = (seen.is_running && missing.is_empty()).then(|| {
                up_since.unwrap_or_else(|| {
                    (self.progress)(&format!(
                        "It is up. Watching it for {}",
                        words::span(STEADY)
                    ));
                    now
                })
            });
            let is_overdue = wait.map_or(
                worked.0.elapsed() > IDLE_PATIENCE || began.elapsed() > BUSY_PATIENCE,
                |wait| began.elapsed() > wait,
            );
            let lacks = || {
                if missing.is_empty() {
                    "its start has not finished".into()
                } else {
                    format!("it does not hold port {}", words::list(&missing))
                }
            };
            let spent = words::span(Duration::from_secs(began.elapsed().as_secs()));
            match up_since {
                Some(since) if now - since >= STEADY => {
                    return Ok(Up {
                        since,
                        pids: seen.pids,
                        ports: seen.ports,
                    });
                }
                None if is_overdue => {
                    return Err(Fall::Other(format!(
                        "was not up after {spent} ({})",
                        lacks()
                    )));
                }
                None if told_at.elapsed() >= STEADY => {
                    told_at = now;
                    (self.progress)(&format!("{spent:>6}  waiting: {}", lacks()));
                }
                _ => {}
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
        let mut file = std::fs::OpenOptions::new()
            .read(true)
            .custom_flags(flags)
            .open(path.path())?;
        let end = file.metadata()?.len();
        file.seek(SeekFrom::Start(size.max(end.saturating_sub(TAIL))))?;
        let mut bytes = Vec::new();
        file.take(TAIL).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().unwrap_or_default();
    let lines: Vec<&[u8]> = bytes
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty())
        .collect();
    lines[lines.len().saturating_sub(15)..]
        .iter()
        .map(|line| format!("{path}: {}", escape(line)))
        .collect()
}
