//! An action as a value: planned here, then shown, confirmed, planned again and only then carried out.

mod ending;
mod moving;
mod result;
pub mod service_file;
mod undoing;

use std::collections::BTreeSet;

use crate::findings::finding::{self, Code, Finding, Severity};
use crate::forecast::{self, Action, Forecast, Scenario, warnings};
use crate::host::{Life, Manager, Pid, ProcessId, Signal, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::words;

pub use ending::Reap;
pub use moving::{Drain, MoveOptions, NewScope};
pub use result::{Report, Surprise};
pub use undoing::Undo;

/// A PID, with the start time if the operator chose it from a screen that may be a moment old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub pid: Pid,
    pub start_time: Option<u64>,
}

impl From<ProcessId> for Target {
    fn from(id: ProcessId) -> Self {
        Self {
            pid: id.pid,
            start_time: Some(id.start_time),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Move {
        targets: Vec<Target>,
        options: MoveOptions,
    },
    Undo {
        scope: UnitId,
    },
    Job {
        unit: UnitId,
        action: Action,
        rescue: bool,
        drain: bool,
    },
    Reap {
        unit: UnitId,
        targets: Vec<Target>,
        all: bool,
    },
    Signal {
        targets: Vec<Target>,
        signal: Signal,
        whole_tree: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Move(Vec<NewScope>),
    Undo(Undo),
    Job {
        forecast: Box<Forecast>,
        rescues: Vec<NewScope>,
    },
    Reap(Reap),
    Signal(Signal, Vec<ProcessId>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub request: Request,
    pub work: Work,
    /// What remains wrong once the plan has been carried out.
    pub findings: Vec<Finding>,
    /// Why it can be shown but not carried out.
    pub blocker: Option<Refusal>,
    /// What the operator agreed to. If this changes, they are asked again.
    essence: BTreeSet<String>,
}

impl Plan {
    pub fn critical(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == Severity::Critical)
    }

    pub fn still_holds(&self, fresh: &Self) -> bool {
        self.essence == fresh.essence
    }

    pub fn has_nothing_to_do(&self) -> bool {
        matches!(&self.work, Work::Reap(reap) if reap.ending.is_empty())
    }
}

pub fn plan(q: &Inquiry, request: &Request) -> Result<Plan, Refusal> {
    let (work, mut findings) = match request {
        Request::Move { targets, options } => {
            let scopes = moving::scopes(q, &check_all(q, targets)?, options)?;
            let hazards = moving::hazards(q, &scopes, options.drain);
            (
                Work::Move(moving::with_drains(q, scopes, options.drain)),
                hazards,
            )
        }
        Request::Undo { scope } => undoing::plan(q, scope)?,
        Request::Job {
            unit,
            action,
            rescue,
            drain,
        } => job(q, Scenario::new(unit.clone(), *action), *rescue, *drain)?,
        Request::Reap { unit, targets, all } => {
            ending::reap(q, unit, &check_all(q, targets)?, *all)?
        }
        Request::Signal {
            targets,
            signal,
            whole_tree,
        } => ending::signal(q, &check_all(q, targets)?, *signal, *whole_tree),
    };
    finding::sort(&mut findings);
    let essence = essence(q, &work, &findings);
    Ok(Plan {
        request: request.clone(),
        blocker: blocker(q, &work),
        work,
        findings,
        essence,
    })
}

fn check_all(q: &Inquiry, targets: &[Target]) -> Result<Vec<ProcessId>, Refusal> {
    let mut ids = targets
        .iter()
        .map(|target| check(q, *target))
        .collect::<Result<Vec<_>, _>>()?;
    let mut seen = BTreeSet::new();
    ids.retain(|id| seen.insert(*id));
    Ok(ids)
}

/// What no action may touch.
pub fn check(q: &Inquiry, Target { pid, start_time }: Target) -> Result<ProcessId, Refusal> {
    let process = q.host.process(pid).ok_or_else(|| {
        Refusal::new(
            ErrorCode::NoSuchProcess,
            format!("there is no process {pid}"),
        )
    })?;
    let Some(stat) = process.stat.get() else {
        return Err(Refusal::new(
            ErrorCode::Unreadable,
            format!(
                "PID {pid} cannot be read: {}",
                process.stat.failure().unwrap_or(&"unknown".into())
            ),
        ));
    };
    match stat.life {
        _ if start_time.is_some_and(|time| time != stat.start_time) => Err(Refusal::new(
            ErrorCode::NoSuchProcess,
            format!("the process that had PID {pid} has ended, and another has its number"),
        )),
        _ if pid == 1 => Err(Refusal::new(
            ErrorCode::Pid1,
            "PID 1 is the service manager itself",
        )),
        Life::KernelThread => Err(Refusal::new(
            ErrorCode::KernelThread,
            format!("{} is a kernel thread", q.label(pid)),
        )),
        Life::Zombie => Err(Refusal::new(
            ErrorCode::Zombie,
            format!("{} is a zombie: it has already exited", q.label(pid)),
        )),
        Life::Alive => Ok(ProcessId {
            pid,
            start_time: stat.start_time,
        }),
    }
}

fn job(
    q: &Inquiry,
    mut scenario: Scenario,
    rescue: bool,
    drain: bool,
) -> Result<(Work, Vec<Finding>), Refusal> {
    let mut forecast = forecast::forecast(q, &scenario);
    let victims: Vec<ProcessId> = if rescue {
        warnings::victims(q, &forecast)
    } else {
        Vec::new()
    }
    .into_iter()
    .filter_map(|pid| q.host.process(pid)?.id())
    .collect();
    let (mut rescues, mut hazards) = (Vec::new(), Vec::new());
    if !victims.is_empty() {
        rescues = moving::with_drains(
            q,
            moving::scopes(q, &victims, &MoveOptions::default())?,
            drain,
        );
        scenario.moved = rescues.iter().flat_map(NewScope::pids).collect();
        scenario.drains = drain;
        forecast = forecast::forecast(q, &scenario);
        // The forecast has the ties already, for this very action.
        hazards = moving::hazards(q, &rescues, drain);
        hazards.retain(|hazard| {
            matches!(
                hazard.code,
                Code::LimitsDropped
                    | Code::FiltersDropped
                    | Code::ParentInUnit
                    | Code::NamespaceEnds
            )
        });
    }
    let findings = [forecast.findings.clone(), hazards].concat();
    Ok((
        Work::Job {
            forecast: Box::new(forecast),
            rescues,
        },
        findings,
    ))
}

fn blocker(q: &Inquiry, work: &Work) -> Option<Refusal> {
    let uid = q.host.machine.reader_uid;
    let owns = |ids: &[ProcessId]| {
        ids.iter()
            .all(|id| q.host.stat(id.pid).is_some_and(|stat| stat.uid == uid))
    };
    let (is_allowed, what) = match work {
        Work::Job { forecast, .. } if forecast.refusal.is_some() => {
            return Some(Refusal::new(
                ErrorCode::Refused,
                forecast.verdict.trim_end_matches('.'),
            ));
        }
        Work::Job { forecast, .. } if forecast.is_blind => {
            return Some(Refusal::new(
                ErrorCode::NoForecast,
                "there is no forecast to act on, since systemd's state could not be read",
            ));
        }
        Work::Job { forecast, rescues } if rescues.is_empty() => (
            forecast.unit.manager == Manager::User(uid),
            format!("a {} of {}", forecast.action, forecast.unit),
        ),
        Work::Job { .. } | Work::Move(_) | Work::Undo(_) => (false, "moving a process".into()),
        Work::Reap(reap) => (owns(&reap.ending), "ending another user's process".into()),
        Work::Signal(_, ids) => (owns(ids), "signalling another user's process".into()),
    };
    (uid != 0 && !is_allowed).then(|| {
        Refusal::new(
            ErrorCode::NeedsRoot,
            format!("{what} needs root; run unitscope with sudo"),
        )
    })
}

/// Leaves out what changes all the time and harms nobody, such as short-lived workers.
fn essence(q: &Inquiry, work: &Work, findings: &[Finding]) -> BTreeSet<String> {
    let mut lines: BTreeSet<String> = findings
        .iter()
        .filter(|finding| finding.is_loud())
        .map(|finding| format!("{} {:?}", finding.code, finding.unit))
        .collect();
    let roots = |scopes: &[NewScope]| {
        scopes
            .iter()
            .map(|scope| format!("{} {:?} {}", scope.unit, scope.roots, scope.drains.len()))
            .collect::<Vec<_>>()
    };
    match work {
        Work::Move(scopes) => lines.extend(roots(scopes)),
        Work::Undo(undo) => lines.extend(undo.origins.iter().map(|origin| format!("{origin:?}"))),
        Work::Job { forecast, rescues } => {
            let run = q.run(&forecast.unit).map(|run| run.started_at).filter(|_| {
                q.history(&forecast.unit)
                    .is_none_or(|history| history.restarts.unwrap_or(0) == 0)
            });
            lines.insert(format!(
                "{:?} {:?} {} {run:?}",
                forecast.kill_mode, forecast.refusal, forecast.comes_back
            ));
            lines.extend(
                forecast
                    .units
                    .iter()
                    .map(|other| format!("{} {}", other.unit, other.effect)),
            );
            let strays = forecast.processes.iter().filter(|outcome| {
                q.member(outcome.pid)
                    .is_some_and(|member| member.is_stray_root())
            });
            lines.extend(strays.map(|outcome| format!("{} {}", outcome.pid, outcome.fate)));
            lines.extend(roots(rescues));
        }
        Work::Reap(reap) => lines.extend(reap.roots.iter().map(|root| format!("{root:?}"))),
        Work::Signal(_, ids) => lines.extend(
            ids.iter()
                .filter(|id| {
                    q.host
                        .stat(id.pid)
                        .is_none_or(|stat| ids.iter().all(|other| other.pid != stat.ppid))
                })
                .map(|id| format!("{id:?}")),
        ),
    }
    lines
}

/// With `--yes`, each critical finding must be allowed by its code.
pub fn check_allowed(plan: &Plan, allowed: &[Code]) -> Result<(), Refusal> {
    let codes: BTreeSet<Code> = plan
        .critical()
        .map(|finding| finding.code)
        .filter(|code| !allowed.contains(code))
        .collect();
    let Some(first) = plan
        .critical()
        .find(|finding| codes.contains(&finding.code))
    else {
        return Ok(());
    };
    let flags: Vec<String> = codes.iter().map(|code| format!("--allow {code}")).collect();
    let rescue = if first.code == Code::RestartKillsOrphans
        && matches!(plan.request, Request::Job { rescue: false, .. })
    {
        "--rescue, or "
    } else {
        ""
    };
    let codes: Vec<Code> = codes.into_iter().collect();
    Err(Refusal::new(
        ErrorCode::CriticalFinding,
        format!(
            "--yes does not override {}. {} To go ahead, add {rescue}{}",
            words::list(&codes),
            first.message,
            flags.join(" ")
        ),
    ))
}
