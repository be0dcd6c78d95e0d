//! Which processes go into which new scope.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::forecast::effects::Effects;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{Manager, Pid, PipeEnd, ProcessId, UnitId};
use crate::query::rescues;
use crate::query::roles::Role;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::escape;

#[derive(Clone, Debug, PartialEq)]
pub struct MoveOptions {
    pub name: Option<String>,
    pub only: bool,
    pub drain: bool,
}

impl Default for MoveOptions {
    fn default() -> Self {
        Self { name: None, only: false, drain: true }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drain {
    pub writer: ProcessId,
    pub pipe: PipeEnd,
    /// Where the writer lives afterwards.
    pub home: UnitId,
    /// The processes that read the pipe now. There are none if the pipe is broken already.
    pub readers: Vec<Pid>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewScope {
    pub unit: UnitId,
    pub description: String,
    /// Each with the unit that it leaves.
    pub roots: Vec<(ProcessId, UnitId)>,
    /// Parallel to `roots`: when the run of that unit began, by which `undo` knows it again.
    pub run_starts: Vec<u64>,
    /// The roots and the descendants that are known now.
    pub members: Vec<ProcessId>,
    pub takes_descendants: bool,
    /// In clock ticks, like a start time.
    pub planned_at: u64,
    /// Descendants that stay: main and control processes, and those in other units.
    pub staying: Vec<Pid>,
}

/// What a move or a rescue does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MovePlan {
    pub scopes: Vec<NewScope>,
    /// Processes that were moved earlier, each with its scope. They stay there, and only get drains.
    pub settled: Vec<(Pid, UnitId)>,
    pub drains: Vec<Drain>,
}

impl MovePlan {
    pub fn is_empty(&self) -> bool {
        self.scopes.is_empty() && self.drains.is_empty()
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.scopes.iter().flat_map(NewScope::pids)
    }

    /// The scopes that the processes are in afterwards.
    pub fn units(&self) -> Vec<&UnitId> {
        let mut units: Vec<&UnitId> = self
            .scopes
            .iter()
            .map(|scope| &scope.unit)
            .chain(self.settled.iter().map(|(_, scope)| scope))
            .collect();
        units.dedup();
        units
    }

    /// Leaves out what it does already: two jobs can reach the same unit.
    pub fn absorb(&mut self, other: Self) {
        let known = self.afterwards();
        self.scopes.extend(
            other
                .scopes
                .into_iter()
                .filter(|scope| !scope.root_pids().iter().any(|pid| known.moved.contains(pid))),
        );
        self.drains.extend(
            other.drains.into_iter().filter(|drain| !known.drained.contains(&drain.pipe.key)),
        );
    }

    /// The host as the moves leave it. Only a pipe that really gets a drain counts as drained.
    pub fn afterwards(&self) -> WhatIf {
        WhatIf {
            moved: self.pids().collect(),
            drained: self.drains.iter().map(|drain| drain.pipe.key).collect(),
            ..WhatIf::default()
        }
    }
}

/// Gives each root, with its descendants, a new scope of its own.
pub fn of_trees(inquiry: &Inquiry, roots: &[ProcessId]) -> Result<MovePlan, Refusal> {
    Ok(MovePlan { scopes: scopes(inquiry, roots, &MoveOptions::default())?, ..MovePlan::default() })
}

/// A process that is in a scope of ours already is moved a second time only if the scope is to have a name.
pub fn relocation(
    inquiry: &Inquiry,
    targets: &[ProcessId],
    options: &MoveOptions,
) -> Result<MovePlan, Refusal> {
    let (mut relocation, mut moving) = (MovePlan::default(), Vec::new());
    for target in targets {
        match rescues::rescue_of(inquiry, target.pid).filter(|_| options.name.is_none()) {
            Some(rescue) => {
                let members = inquiry.host.members(&rescue.scope);
                let family =
                    inquiry.subtree(target.pid, |pid| !options.only && members.contains(&pid));
                relocation
                    .settled
                    .extend(family.into_iter().map(|pid| (pid, rescue.scope.clone())));
            }
            None => moving.push(*target),
        }
    }
    relocation.scopes = scopes(inquiry, &moving, options)?;
    Ok(relocation)
}

impl NewScope {
    pub fn root_pids(&self) -> Vec<Pid> {
        self.roots.iter().map(|(root, _)| root.pid).collect()
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.iter().map(|id| id.pid)
    }
}

/// Refuses whatever is, or may be, a main or control process.
fn unit_to_leave<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Result<&'h UnitId, Refusal> {
    if let Some((unit, role)) = inquiry.led_by(pid) {
        let message = format!(
            "{} is the {role} process of {unit}. systemd signals it by PID wherever it lives, so a move would not save it",
            inquiry.label(pid)
        );
        return Err(Refusal::new(
            if role == Role::Main { ErrorCode::MainProcess } else { ErrorCode::ControlProcess },
            message,
        ));
    }
    // Its manager adopts orphans too, so every child of that manager may be one.
    let parent = inquiry.host.stat(pid).and_then(|stat| inquiry.led_by(stat.ppid));
    if let Some((capsule, _)) = parent.filter(|(unit, _)| unit.is_capsule()) {
        return Err(Refusal::new(
            ErrorCode::UnknownRole,
            format!(
                "{} may be a main process in {capsule}, whose manager signals those by PID wherever they live",
                inquiry.label(pid)
            ),
        ));
    }
    let Some(process) = inquiry.host.process(pid).filter(|_| inquiry.role(pid) != Role::Unknown)
    else {
        return Err(Refusal::new(
            ErrorCode::UnknownRole,
            format!("{} may be a main process: its manager could not be asked", inquiry.label(pid)),
        ));
    };
    Ok(&process.unit)
}

fn scopes(
    inquiry: &Inquiry,
    targets: &[ProcessId],
    options: &MoveOptions,
) -> Result<Vec<NewScope>, Refusal> {
    if inquiry.manager(Manager::System).is_none_or(|info| info.stale_since.is_some()) {
        let why = inquiry
            .host
            .managers
            .get(&Manager::System)
            .and_then(|fact| fact.failure())
            .map_or_else(|| "no answer".into(), ToString::to_string);
        return Err(Refusal::new(ErrorCode::NoSystemd, format!("a move needs systemd: {why}")));
    }
    let mut scopes: Vec<NewScope> = Vec::new();
    let named: FxHashSet<Pid> = targets.iter().map(|id| id.pid).collect();
    let home = |pid: Pid| inquiry.host.process(pid).map(|process| &process.unit);
    for id in targets {
        let from = unit_to_leave(inquiry, id.pid)?;
        let can_follow = |pid: Pid| home(pid) == Some(from) && inquiry.led_by(pid).is_none();
        if !options.only
            && inquiry
                .host
                .ancestors(id.pid)
                .take_while(|pid| can_follow(*pid))
                .any(|pid| named.contains(&pid))
        {
            continue;
        }
        let family = inquiry.subtree(id.pid, |pid| !options.only && can_follow(pid));
        let inside: FxHashSet<Pid> = family.iter().copied().collect();
        if options.name.is_none() || scopes.is_empty() {
            let unit = scope_name(inquiry, id.pid, options.name.as_deref())?;
            let description = format!("Moved out of {} by unitscope", name_in_a_description(from));
            scopes.push(NewScope {
                unit,
                description,
                roots: Vec::new(),
                run_starts: Vec::new(),
                members: Vec::new(),
                takes_descendants: !options.only,
                planned_at: inquiry.host.clock.boot / inquiry.host.tick(),
                staying: Vec::new(),
            });
        }
        if let Some(scope) = scopes.last_mut() {
            scope.roots.push((*id, from.clone()));
            scope.run_starts.push(inquiry.run(from).map_or(0, |run| run.started_at));
            scope.staying.extend(
                family
                    .iter()
                    .flat_map(|pid| inquiry.host.children(*pid))
                    .filter(|pid| !inside.contains(pid) && !named.contains(pid)),
            );
            scope
                .members
                .extend(family.into_iter().filter_map(|pid| inquiry.host.process(pid)?.id()));
        }
    }
    inquiry.prefetch_names(
        scopes.iter().flat_map(|scope| scope.pids().chain(scope.staying.iter().copied())),
    );
    Ok(scopes)
}

/// needrestart takes any NAME.service in a scope's description for the unit to restart, so the suffix is left out.
/// Old versions of systemd write the description to disk unescaped, so it holds no backslash either.
fn name_in_a_description(unit: &UnitId) -> String {
    unit.name().replace(".service", "").replace('\\', "")
}

fn scope_name(inquiry: &Inquiry, pid: Pid, chosen: Option<&str>) -> Result<UnitId, Refusal> {
    let is_taken = |unit: &UnitId| {
        inquiry.host.unit(unit).is_some_and(|unit| {
            !unit.members.is_empty() || unit.state.get().is_some_and(crate::host::State::is_loaded)
        })
    };
    let Some(chosen) = chosen else {
        let program: String = inquiry
            .name(pid)
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect();
        let names = (1..1000).map(|attempt| {
            format!(
                "rescued-{program}-{pid}{}.scope",
                if attempt == 1 { String::new() } else { format!("-{attempt}") }
            )
        });
        return names
            .filter_map(|name| UnitId::new(Manager::System, &name))
            .find(|unit| !is_taken(unit))
            .ok_or_else(|| {
                Refusal::new(ErrorCode::NameTaken, "no free scope name; choose one with --name")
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
pub fn departures<'s>(
    inquiry: &Inquiry<'s>,
    scopes: &[NewScope],
) -> BTreeMap<&'s UnitId, Vec<Pid>> {
    let mut by_unit: BTreeMap<&UnitId, Vec<Pid>> = BTreeMap::new();
    for process in
        scopes.iter().flat_map(NewScope::pids).filter_map(|pid| inquiry.host.process(pid))
    {
        by_unit.entry(&process.unit).or_default().push(process.pid);
    }
    by_unit
}

/// The stop of a unit that they leave.
pub fn later_stop(inquiry: &Inquiry, unit: &UnitId, what_if: &WhatIf) -> Effects {
    let whole = simulate(inquiry, &[Event::On(unit.clone(), Action::Stop)], what_if);
    if whole.named.iter().all(|named| named.rejection.is_none()) {
        return whole;
    }
    // A unit that refuses a manual stop still stops with the host, or with what it requires.
    simulate(inquiry, &[Event::StopAlone(unit.clone())], what_if)
}
