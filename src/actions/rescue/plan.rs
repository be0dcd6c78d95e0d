//! Plans a move: which processes may leave their unit, and into which new scopes they go.
//!
//! A move takes processes out of their unit into new scopes, so that the unit's stop spares them.
//! It is also called a rescue. A unit's main and control processes are never moved, because systemd
//! signals them by PID. A drain is a helper process that reads a pipe in place of a reader that has
//! died, so that the writer gets no SIGPIPE.

use rustc_hash::FxHashSet;

use super::move_plan::{MovePlan, MovedRoot, NewScope};
use super::{drain, hazards};
use crate::actions::common::plan::Planned;
use crate::actions::common::policy::blocker_unless_root;
use crate::host::{Host, Manager, Pid, ProcessId, State, UnitId};
use crate::query::roles::Role;
use crate::query::targets::{self, Target};
use crate::query::{ErrorCode, Inquiry, Refusal, rescues};
use crate::text::escape_unprintable;

/// How many names are tried for a scope that the operator has not named.
const MAX_NAME_ATTEMPTS: u32 = 999;

/// The options of `unitscope move`.
#[derive(Clone, Debug, PartialEq)]
pub struct MoveOptions {
    /// The name of one scope for all targets. Without a name, each target gets a scope of its own.
    pub name: Option<String>,
    /// Whether to move only the targets, and leave their descendants behind.
    pub only: bool,
    /// Whether to start a drain for each pipe whose readers stay behind.
    pub drain: bool,
}

impl Default for MoveOptions {
    fn default() -> Self {
        Self { name: None, only: false, drain: true }
    }
}

/// Plans `unitscope move`.
pub fn plan(
    inquiry: &Inquiry,
    targets: &[Target],
    options: &MoveOptions,
) -> Result<Planned<MovePlan>, Refusal> {
    let moves = plan_moves(inquiry, &targets::resolve_all(inquiry, targets)?, options)?;
    // A gap is a fact that could not be read. A move ends no process, so only a gap that could hide
    // a critical finding, such as a lost sandbox, makes the plan incomplete.
    let (left_behind, gaps) = inquiry.track_gaps(|| hazards::settings_left_behind(inquiry, &moves));
    let mut findings = hazards::at_later_stops(inquiry, &moves);
    findings.extend(left_behind);
    Ok(Planned::new(moves, findings, move_blocker(inquiry.host)).with_gap(None, gaps.deciding))
}

/// Returns why this user may not move processes, or `None` if the user may.
pub fn move_blocker(host: &Host) -> Option<Refusal> {
    blocker_unless_root(host, "moving a process")
}

/// Plans the scopes for the targets, and their drains if the options ask for drains. A process that
/// unitscope has moved before stays in its scope, unless the operator has named a new scope.
pub fn plan_moves(
    inquiry: &Inquiry,
    targets: &[ProcessId],
    options: &MoveOptions,
) -> Result<MovePlan, Refusal> {
    let mut moves = MovePlan::default();
    let mut to_move = Vec::new();
    for target in targets {
        match rescues::undo_record_for_process(inquiry, target.pid) {
            Some(rescue) if options.name.is_none() => {
                let members = inquiry.host.members(&rescue.scope);
                let tree =
                    inquiry.subtree(target.pid, |pid| !options.only && members.contains(&pid));
                moves.already_moved.extend(tree.into_iter().map(|pid| (pid, rescue.scope.clone())));
            }
            _ => to_move.push(*target),
        }
    }
    moves.scopes = plan_scopes(inquiry, &to_move, options)?;
    if options.drain {
        drain::plan::add_for_move(inquiry, &mut moves);
    }
    Ok(moves)
}

/// Plans a new scope for each root and its descendants, without drains.
pub fn plan_scope_per_tree(inquiry: &Inquiry, roots: &[ProcessId]) -> Result<MovePlan, Refusal> {
    let scopes = plan_scopes(inquiry, roots, &MoveOptions::default())?;
    Ok(MovePlan { scopes, ..MovePlan::default() })
}

fn plan_scopes(
    inquiry: &Inquiry,
    targets: &[ProcessId],
    options: &MoveOptions,
) -> Result<Vec<NewScope>, Refusal> {
    require_system_manager(inquiry)?;
    let host = inquiry.host;
    let named: FxHashSet<Pid> = targets.iter().map(|id| id.pid).collect();

    let mut scopes: Vec<NewScope> = Vec::new();
    for id in targets {
        let from = unit_to_leave(inquiry, id.pid)?;
        let follows_another_target = !options.only
            && host
                .ancestors(id.pid)
                .take_while(|pid| can_follow(inquiry, *pid, from))
                .any(|pid| named.contains(&pid));
        if follows_another_target {
            continue;
        }

        let tree = inquiry.subtree(id.pid, |pid| !options.only && can_follow(inquiry, pid, from));
        // With a name, all targets share the one scope that the first target began.
        let mut scope = match scopes.pop_if(|_| options.name.is_some()) {
            Some(named_scope) => named_scope,
            None => empty_scope(inquiry, id.pid, from, options)?,
        };
        let run_started_at = inquiry.run(from).map_or(0, |run| run.started_at);
        scope.roots.push(MovedRoot { id: *id, from: from.clone(), run_started_at });

        let in_tree: FxHashSet<Pid> = tree.iter().copied().collect();
        let children = tree.iter().flat_map(|pid| host.children(*pid));
        scope.staying.extend(children.filter(|pid| !in_tree.contains(pid) && !named.contains(pid)));
        scope.members.extend(tree.into_iter().filter_map(|pid| host.process(pid)?.id()));
        scopes.push(scope);
    }

    inquiry.prefetch_names(
        scopes.iter().flat_map(|scope| scope.pids().chain(scope.staying.iter().copied())),
    );
    Ok(scopes)
}

fn require_system_manager(inquiry: &Inquiry) -> Result<(), Refusal> {
    if inquiry.manager(Manager::System).is_some_and(|info| info.stale_since.is_none()) {
        return Ok(());
    }
    let failure = inquiry.host.managers.get(&Manager::System).and_then(|fact| fact.failure());
    let why = failure.map_or_else(|| "no answer".into(), ToString::to_string);
    Err(Refusal::new(ErrorCode::NoSystemd, format!("a move needs systemd: {why}")))
}

/// Returns whether a process can follow an ancestor out of `from`: the process is in that unit too,
/// and is not a main or control process.
fn can_follow(inquiry: &Inquiry, pid: Pid, from: &UnitId) -> bool {
    inquiry.host.process(pid).is_some_and(|process| process.unit == *from)
        && inquiry.unit_with_main_or_control(pid).is_none()
}

/// Returns the unit that a process would leave. Refuses a process that is, or may be, a main or
/// control process.
fn unit_to_leave<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Result<&'h UnitId, Refusal> {
    if let Some((unit, role)) = inquiry.unit_with_main_or_control(pid) {
        let code =
            if role == Role::Main { ErrorCode::MainProcess } else { ErrorCode::ControlProcess };
        let message = format!(
            "{} is the {role} process of {unit}. systemd signals it by PID wherever it lives, so \
             a move would not save it",
            inquiry.label(pid)
        );
        return Err(Refusal::new(code, message));
    }
    // The manager in a capsule@.service also adopts processes whose parent has exited, so its main
    // processes cannot be told from its other children.
    if let Some(stat) = inquiry.host.stat(pid)
        && let Some((capsule, _)) = inquiry.unit_with_main_or_control(stat.ppid)
        && capsule.is_capsule()
    {
        let message = format!(
            "{} may be a main process in {capsule}, whose manager signals those by PID wherever \
             they live",
            inquiry.label(pid)
        );
        return Err(Refusal::new(ErrorCode::UnknownRole, message));
    }
    match inquiry.host.process(pid) {
        Some(process) if inquiry.role(pid) != Role::Unknown => Ok(&process.unit),
        _ => {
            let message = format!(
                "{} may be a main process: its manager could not be asked",
                inquiry.label(pid)
            );
            Err(Refusal::new(ErrorCode::UnknownRole, message))
        }
    }
}

/// Returns a scope without members, named and described after its first root.
fn empty_scope(
    inquiry: &Inquiry,
    first_root: Pid,
    from: &UnitId,
    options: &MoveOptions,
) -> Result<NewScope, Refusal> {
    let unit = match &options.name {
        Some(name) => check_scope_name(inquiry.host, name)?,
        None => generate_scope_name(inquiry, first_root)?,
    };
    // needrestart takes any NAME.service in a scope's description for the unit to restart, so the
    // suffix is left out. Old versions of systemd write the description to disk unescaped, so the
    // description holds no backslash either.
    let origin = from.name().replace(".service", "").replace('\\', "");
    Ok(NewScope {
        unit,
        description: format!("Moved out of {origin} by unitscope"),
        roots: Vec::new(),
        members: Vec::new(),
        takes_descendants: !options.only,
        planned_at: inquiry.host.clock.boot / inquiry.host.micros_per_tick(),
        staying: Vec::new(),
    })
}

/// Returns the first free name of the form rescued-PROGRAM-PID.scope or
/// rescued-PROGRAM-PID-N.scope.
fn generate_scope_name(inquiry: &Inquiry, pid: Pid) -> Result<UnitId, Refusal> {
    let program = inquiry.name(pid).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    for attempt in 1..=MAX_NAME_ATTEMPTS {
        let suffix = if attempt == 1 { String::new() } else { format!("-{attempt}") };
        let name = format!("rescued-{program}-{pid}{suffix}.scope");
        if let Some(unit) = UnitId::new(Manager::System, &name)
            && !is_taken(inquiry.host, &unit)
        {
            return Ok(unit);
        }
    }
    Err(Refusal::new(ErrorCode::NameTaken, "no free scope name; choose one with --name"))
}

/// Returns the scope that the operator has named, if the name is valid and free.
fn check_scope_name(host: &Host, name: &str) -> Result<UnitId, Refusal> {
    let stem = name.strip_suffix(".scope").unwrap_or(name);
    match UnitId::new(Manager::System, &format!("{stem}.scope")) {
        Some(unit) if is_taken(host, &unit) => Err(Refusal::new(
            ErrorCode::NameTaken,
            format!("{unit} exists already; choose another name"),
        )),
        // A name with `@` or `session-` would pass for a template's instance or for a login.
        Some(unit) if !unit.is_instance() && !unit.is_login_session() => Ok(unit),
        _ => {
            let message = format!(
                "'{}' cannot name a scope: use letters, digits and :-_. and do not begin with \
                 session-",
                escape_unprintable(name.as_bytes())
            );
            Err(Refusal::new(ErrorCode::BadName, message))
        }
    }
}

fn is_taken(host: &Host, scope: &UnitId) -> bool {
    host.unit(scope).is_some_and(|unit| {
        !unit.members.is_empty() || unit.state.get().is_some_and(State::is_loaded)
    })
}
