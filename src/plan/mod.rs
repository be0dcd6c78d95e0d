//! An action as a value: planned here, then shown, confirmed, planned again and only then carried out.

mod drains;
mod ending;
mod hazards;
mod moving;
mod result;
pub mod service_file;
mod undoing;

use std::collections::BTreeSet;

use crate::findings::finding::{self, Code, Finding, Severity};
use crate::findings::forecast::{Forecast, incomplete};
use crate::forecast::effects::Named;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::host::{Life, Manager, Pid, ProcessId, Signal, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::words;
use crate::wording::job::would_refuse;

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

impl Request {
    fn unit(&self) -> Option<&UnitId> {
        match self {
            Self::Job { unit, .. } | Self::Reap { unit, .. } | Self::Undo { scope: unit } => {
                Some(unit)
            }
            Self::Move { .. } | Self::Signal { .. } => None,
        }
    }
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
    let ((work, mut findings), gap) = match request {
        Request::Move { targets, options } => {
            let scopes = moving::scopes(q, &check_all(q, targets)?, options)?;
            let scopes = if options.drain {
                drains::add(q, scopes)
            } else {
                scopes
            };
            // A move ends nobody, so only what could make it critical has to be known.
            let (left_behind, missing) = q.watch(|| hazards::of_leaving_cgroups(q, &scopes));
            let found = [hazards::of_later_stops(q, &scopes), left_behind].concat();
            ((Work::Move(scopes), found), missing.deciding)
        }
        Request::Undo { scope } => (undoing::plan(q, scope)?, None),
        Request::Job {
            unit,
            action,
            rescue,
            drain,
        } => {
            let (planned, missing) =
                q.watch(|| job(q, &Event::Job(unit.clone(), *action), *rescue, *drain));
            let (forecast, rescues, findings) = planned?;
            let has_unknown_fates = forecast
                .effects
                .processes
                .with_fate(FateKind::Unknown)
                .next()
                .is_some();
            let gap = missing
                .deciding
                .or(missing.any.filter(|_| has_unknown_fates));
            (
                (
                    Work::Job {
                        forecast: Box::new(forecast),
                        rescues,
                    },
                    findings,
                ),
                gap,
            )
        }
        Request::Reap { unit, targets, all } => {
            let named = check_all(q, targets)?;
            let (planned, missing) = q.watch(|| ending::reap(q, unit, &named, *all));
            (planned?, missing.deciding)
        }
        Request::Signal {
            targets,
            signal,
            whole_tree,
        } => {
            let targets = check_all(q, targets)?;
            let (planned, missing) = q.watch(|| ending::signal(q, &targets, *signal, *whole_tree));
            (planned, missing.deciding)
        }
    };
    findings.extend(gap.map(|gap| incomplete(request.unit(), &gap)));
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

/// The forecast is that of the host as the rescues leave it.
fn job(
    q: &Inquiry,
    event: &Event,
    rescue: bool,
    drain: bool,
) -> Result<(Forecast, Vec<NewScope>, Vec<Finding>), Refusal> {
    let as_it_is = Forecast::of(q, event.clone(), &WhatIf::default());
    let victims = as_it_is.victims.iter().filter(|_| rescue);
    let victims: Vec<ProcessId> = victims
        .filter_map(|pid| q.host.process(*pid)?.id())
        .collect();
    if victims.is_empty() {
        let findings = as_it_is.findings.clone();
        return Ok((as_it_is, Vec::new(), findings));
    }
    let rescues = moving::scopes(q, &victims, &MoveOptions::default())?;
    let rescues = if drain {
        drains::add(q, rescues)
    } else {
        rescues
    };
    let forecast = Forecast::of(q, event.clone(), &moving::afterwards(&rescues));
    // The forecast has the ties already, for this very action.
    let mut further = hazards::of_later_stops(q, &rescues);
    further.retain(|hazard| {
        matches!(hazard.code, Code::ParentInUnit | Code::NamespaceEnds)
            && !forecast.has(hazard.code)
    });
    let findings = [
        forecast.findings.clone(),
        further,
        hazards::of_leaving_cgroups(q, &rescues),
    ]
    .concat();
    Ok((forecast, rescues, findings))
}

fn blocker(q: &Inquiry, work: &Work) -> Option<Refusal> {
    if let Work::Job { forecast, .. } = work
        && let Some(why) = would_refuse(&forecast.named, forecast.named.unit.short())
    {
        return Some(Refusal::new(ErrorCode::Refused, why));
    }
    let uid = q.host.machine.reader_uid;
    let owns = |ids: &[ProcessId]| {
        ids.iter()
            .all(|id| q.host.stat(id.pid).is_some_and(|stat| stat.uid == uid))
    };
    let (is_allowed, what) = match work {
        Work::Job { forecast, .. } if forecast.effects.is_blind() => {
            return Some(Refusal::new(
                ErrorCode::NoForecast,
                "there is no forecast to act on, since systemd's state could not be read",
            ));
        }
        Work::Job { forecast, rescues } if rescues.is_empty() => (
            forecast.named.unit.manager == Manager::User(uid),
            format!("a {} of {}", forecast.named.action, forecast.named.unit),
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
            let run = q
                .run(&forecast.named.unit)
                .map(|run| run.started_at)
                .filter(|_| {
                    q.history(&forecast.named.unit)
                        .is_none_or(|history| history.restarts.unwrap_or(0) == 0)
                });
            let Named {
                kill_mode,
                rejection,
                comes_back,
                ..
            } = &forecast.named;
            lines.insert(format!("{kill_mode:?} {rejection:?} {comes_back} {run:?}"));
            lines.extend(
                forecast
                    .effects
                    .other_units()
                    .map(|other| format!("{} {}", other.unit, other.effect())),
            );
            let strays = forecast.effects.processes.all().iter().filter(|outcome| {
                q.member(outcome.pid)
                    .is_some_and(|member| member.is_stray_root())
            });
            lines.extend(strays.map(|outcome| format!("{} {}", outcome.pid, outcome.fate.kind())));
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
