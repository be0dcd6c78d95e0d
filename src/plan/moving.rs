//! Which processes go into which new scope, and what the move does not help against.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::findings::finding::{Code, Finding};
use crate::forecast::{self, Action, Fate, Forecast, Scenario, warnings};
use crate::host::{Exec, Manager, Pid, PipeEnd, ProcessId, Restart, UnitId, UnitKind};
use crate::query::roles::Role;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::{escape, words};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MoveOptions {
    pub name: Option<String>,
    pub only: bool,
    pub drain: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drain {
    pub writer: ProcessId,
    pub pipe: PipeEnd,
    /// The drain reads nothing while one of these lives.
    pub readers: Vec<ProcessId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewScope {
    pub unit: UnitId,
    pub description: String,
    /// Each with the unit that it leaves.
    pub roots: Vec<(ProcessId, UnitId)>,
    /// The roots and the descendants that are known now.
    pub members: Vec<ProcessId>,
    pub takes_descendants: bool,
    /// In clock ticks, like a start time.
    pub planned_at: u64,
    /// Descendants that stay: main and control processes, and those in other units.
    pub staying: Vec<Pid>,
    pub drains: Vec<Drain>,
}

impl NewScope {
    pub fn root_pids(&self) -> Vec<Pid> {
        self.roots.iter().map(|(root, _)| root.pid).collect()
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.iter().map(|id| id.pid)
    }
}

pub fn scopes(
    q: &Inquiry,
    targets: &[ProcessId],
    options: &MoveOptions,
) -> Result<Vec<NewScope>, Refusal> {
    if q.manager(Manager::System)
        .is_none_or(|info| info.stale_since.is_some())
    {
        let why = q
            .host
            .managers
            .get(&Manager::System)
            .and_then(|fact| fact.failure())
            .map_or_else(|| "no answer".into(), ToString::to_string);
        return Err(Refusal::new(
            ErrorCode::NoSystemd,
            format!("a move needs systemd: {why}"),
        ));
    }
    let mut scopes: Vec<NewScope> = Vec::new();
    let home = |pid: Pid| q.host.process(pid).map(|process| &process.unit);
    for id in targets {
        if let Some((unit, role)) = q.led_by(id.pid) {
            let message = format!(
                "{} is the {role} process of {unit}. systemd signals it by PID wherever it lives, so a move would not save it",
                q.label(id.pid)
            );
            return Err(Refusal::new(
                if role == Role::Main {
                    ErrorCode::MainProcess
                } else {
                    ErrorCode::ControlProcess
                },
                message,
            ));
        }
        let Some(from) = home(id.pid).filter(|_| q.role(id.pid) != Role::Unknown) else {
            return Err(Refusal::new(
                ErrorCode::UnknownRole,
                format!(
                    "{} may be a main process: its manager could not be asked",
                    q.label(id.pid)
                ),
            ));
        };
        let can_follow = |pid: Pid| home(pid) == Some(from) && q.led_by(pid).is_none();
        if !options.only
            && q.host
                .ancestors(id.pid)
                .take_while(|pid| can_follow(*pid))
                .any(|pid| targets.iter().any(|other| other.pid == pid))
        {
            continue;
        }
        let family = q.subtree(id.pid, |pid| !options.only && can_follow(pid));
        let inside: FxHashSet<Pid> = family.iter().copied().collect();
        if options.name.is_none() || scopes.is_empty() {
            let unit = scope_name(q, id.pid, options.name.as_deref())?;
            // Old versions write the description to disk unescaped, so it holds nothing that a process chose.
            let description = format!(
                "Moved out of {} by unitscope",
                from.name().replace('\\', "")
            );
            scopes.push(NewScope {
                unit,
                description,
                roots: Vec::new(),
                members: Vec::new(),
                takes_descendants: !options.only,
                planned_at: q.host.clock.boot / q.host.tick(),
                staying: Vec::new(),
                drains: Vec::new(),
            });
        }
        if let Some(scope) = scopes.last_mut() {
            scope.roots.push((*id, from.clone()));
            scope
                .staying
                .extend(
                    family
                        .iter()
                        .flat_map(|pid| q.host.children(*pid))
                        .filter(|pid| {
                            !inside.contains(pid) && targets.iter().all(|other| other.pid != **pid)
                        }),
                );
            scope.members.extend(
                family
                    .into_iter()
                    .filter_map(|pid| q.host.process(pid)?.id()),
            );
        }
    }
    scopes
        .iter()
        .flat_map(|scope| scope.pids().chain(scope.staying.iter().copied()))
        .for_each(|pid| drop(q.program(pid)));
    Ok(scopes)
}

fn scope_name(q: &Inquiry, pid: Pid, chosen: Option<&str>) -> Result<UnitId, Refusal> {
    let is_taken = |unit: &UnitId| {
        q.host.unit(unit).is_some_and(|unit| {
            !unit.members.is_empty() || unit.state.get().is_some_and(crate::host::State::is_loaded)
        })
    };
    let Some(chosen) = chosen else {
        let program: String = words::short_program(&q.program(pid))
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect();
        let names = (1..1000).map(|attempt| {
            format!(
                "rescued-{program}-{pid}{}.scope",
                if attempt == 1 {
                    String::new()
                } else {
                    format!("-{attempt}")
                }
            )
        });
        return names
            .filter_map(|name| UnitId::new(Manager::System, &name))
            .find(|unit| !is_taken(unit))
            .ok_or_else(|| {
                Refusal::new(
                    ErrorCode::NameTaken,
                    "no free scope name; choose one with --name",
                )
            });
    };
    match UnitId::new(
        Manager::System,
        &format!("{}.scope", chosen.strip_suffix(".scope").unwrap_or(chosen)),
    ) {
        Some(unit) if is_taken(&unit) => Err(Refusal::new(
            ErrorCode::NameTaken,
            format!("{unit} exists already; choose another name"),
        )),
        Some(unit) if !unit.is_instance() && !unit.is_login_session() => Ok(unit),
        _ => Err(Refusal::new(
            ErrorCode::BadName,
            format!(
                "'{}' cannot name a scope: use letters, digits and :-_. and do not begin with session-",
                escape(chosen.as_bytes())
            ),
        )),
    }
}

/// For each unit that is left, the processes that leave it.
fn departures<'s>(q: &Inquiry<'s>, scopes: &[NewScope]) -> BTreeMap<&'s UnitId, Vec<Pid>> {
    let mut by_unit: BTreeMap<&UnitId, Vec<Pid>> = BTreeMap::new();
    for process in scopes
        .iter()
        .flat_map(NewScope::pids)
        .filter_map(|pid| q.host.process(pid))
    {
        by_unit.entry(&process.unit).or_default().push(process.pid);
    }
    by_unit
}

/// The old unit's stop, as it would go after the move.
fn stop_after(q: &Inquiry, unit: &UnitId, scopes: &[NewScope], drains: bool) -> Forecast {
    let scenario = Scenario {
        moved: scopes.iter().flat_map(NewScope::pids).collect(),
        drains,
        ..Scenario::new(unit.clone(), Action::Stop)
    };
    let whole = forecast::forecast(q, &scenario);
    // A unit that refuses a manual stop still stops with the host, or with what it requires.
    if whole.refusal.is_some() {
        forecast::forecast(
            q,
            &Scenario {
                only_this_unit: true,
                ..scenario
            },
        )
    } else {
        whole
    }
}

pub fn with_drains(q: &Inquiry, mut scopes: Vec<NewScope>, is_wanted: bool) -> Vec<NewScope> {
    let id = |pid: Pid| q.host.process(pid)?.id();
    let forecasts: Vec<Forecast> = departures(q, &scopes)
        .into_keys()
        .filter(|_| is_wanted)
        .map(|unit| stop_after(q, unit, &scopes, false))
        .collect();
    let mut seen = FxHashSet::default();
    for scope in &mut scopes {
        for writer in scope.members.clone() {
            let pipes = forecasts
                .iter()
                .filter_map(|forecast| forecast.outcome(writer.pid))
                .flat_map(|outcome| &outcome.risks)
                .filter_map(|risk| risk.pipe.as_ref());
            for (pipe, readers) in pipes.filter(|(pipe, _)| seen.insert(pipe.key)) {
                scope.drains.push(Drain {
                    writer,
                    pipe: pipe.clone(),
                    readers: readers.iter().copied().filter_map(id).collect(),
                });
            }
        }
    }
    scopes
}

pub fn hazards(q: &Inquiry, scopes: &[NewScope], drains: bool) -> Vec<Finding> {
    let mut hazards = Vec::new();
    for (unit, pids) in departures(q, scopes) {
        let forecast = stop_after(q, unit, scopes, drains);
        let outcomes = || pids.iter().filter_map(|pid| forecast.outcome(*pid));
        hazards.extend(warnings::hazards(q, outcomes(), unit));
        hazards.extend(
            forecast
                .findings
                .iter()
                .filter(|found| {
                    found.code == Code::RemovedIpc
                        && found.pids.iter().any(|pid| pids.contains(pid))
                })
                .cloned(),
        );
        if let Some(doomed) = outcomes().find(|outcome| outcome.fate == Fate::Dies) {
            let message = format!(
                "{} still dies with {unit}: {}.",
                q.label(doomed.pid),
                doomed.reason
            );
            hazards.push(
                Finding::new(Code::NamespaceEnds, unit, message)
                    .pids([doomed.pid])
                    .advice("Move the first process of that namespace instead."),
            );
        }
        if hazards
            .iter()
            .all(|hazard| hazard.code != Code::StopCommand)
        {
            hazards.extend(later_stop_command(q, unit, &pids));
        }
        hazards.extend(parent_stays(q, unit, &pids));
        hazards.extend(unit_ends(q, unit, &pids));
        hazards.extend(cgroup_settings(q, unit, &pids));
    }
    hazards
}

/// The commands that a stop would not run now: those of a unit that is stopped, and those before a start.
fn later_stop_command(q: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let settings = (unit.kind() == UnitKind::Service)
        .then(|| q.stop_settings(unit))
        .flatten()?;
    let before_start = forecast::start_half::killing_commands(q, unit);
    let commands = [
        &settings.exec_stop[..],
        &settings.exec_stop_post,
        &before_start,
    ]
    .concat();
    (!commands.is_empty()).then(|| {
        let message = format!(
            "{unit} runs {} when it next stops or starts, which may kill {}.",
            Exec::line_of(&commands),
            q.labels(pids)
        );
        Finding::new(Code::StopCommand, unit, message)
            .pids(pids.iter().copied())
            .advice("Read that command before then.")
    })
}

fn parent_stays(q: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let leaving: FxHashSet<Pid> = pids.iter().copied().collect();
    let stays = |parent: &Pid| {
        !leaving.contains(parent)
            && !q.is_service_manager(*parent)
            && q.tree(unit).get(*parent).is_some()
    };
    let (child, parent) = pids
        .iter()
        .find_map(|pid| Some((*pid, q.host.stat(*pid).map(|stat| stat.ppid).filter(stays)?)))?;
    let message = format!(
        "The parent of {}, {}, stays in {unit} and may kill it on its way out.",
        q.label(child),
        q.label(parent)
    );
    let finding = Finding::new(Code::ParentInUnit, unit, message).evidence([
        "A parent-death signal or a kill of the process group cannot be seen from outside."
            .to_owned(),
    ]);
    Some(finding.pids([child]).advice(
        "Move the parent too if you can, or start the process again under a unit of its own.",
    ))
}

fn unit_ends(q: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let is_emptied = pids.len() == q.tree(unit).members.len()
        && matches!(unit.kind(), UnitKind::Service | UnitKind::Scope);
    if !is_emptied || q.state(unit)?.has_stopped() || q.stop_settings(unit)?.remain_after_exit {
        return None;
    }
    let message = format!("{unit} has no main process and would be left empty, so it ends.");
    let restarts = (q.stop_settings(unit)?.restart == Restart::Always)
        .then(|| "With Restart=always, systemd then starts a second copy.".to_owned());
    Some(
        Finding::new(Code::UnitStops, unit, message)
            .pids(pids.iter().copied())
            .evidence(restarts)
            .advice("If this process is the unit's own daemon, leave it there."),
    )
}

/// The unit's own, and those of the slices and the manager that it is in.
fn cgroup_settings(q: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Vec<Finding> {
    let mut holders = vec![unit.clone()];
    holders.extend(unit.manager.service());
    let mut next = 0;
    while let Some(inner) = holders.get(next).cloned() {
        let slices = q
            .dependencies(&inner)
            .into_iter()
            .flat_map(|dependencies| {
                dependencies.any_of(&[crate::host::Edge::Requires, crate::host::Edge::Wants])
            })
            .map(|(_, other)| other);
        let is_left = |slice: &&UnitId| {
            slice.kind() == UnitKind::Slice
                && !["-.slice", "system.slice"].contains(&slice.name())
                && !holders.contains(slice)
        };
        holders.extend(slices.filter(is_left).cloned().collect::<Vec<_>>());
        next += 1;
    }
    let mut hazards = Vec::new();
    for (holder, limits) in holders
        .iter()
        .filter_map(|holder| Some((holder, q.limits(holder)?)))
    {
        if !limits.resources.is_empty() {
            let message = format!(
                "{} leaves {} of {holder} behind.",
                q.labels(pids),
                words::list(&limits.resources)
            );
            hazards.push(
                Finding::new(Code::LimitsDropped, unit, message)
                    .pids(pids.iter().copied())
                    .advice("Afterwards, give the scope limits of its own with `systemctl set-property --runtime`."),
            );
        }
        if !limits.filters.is_empty() {
            let filters: Vec<&str> = limits
                .filters
                .iter()
                .map(|filter| filter.keyword().trim_end_matches('='))
                .collect();
            let message = format!(
                "The move lifts {} out of a sandbox: it leaves {} of {holder} behind.",
                q.labels(pids),
                escape(words::list(&filters).as_bytes())
            );
            hazards.push(
                Finding::new(Code::FiltersDropped, unit, message)
                    .pids(pids.iter().copied())
                    .advice(
                        "Go ahead only if you trust this process with the network and devices.",
                    ),
            );
        }
    }
    hazards
}
