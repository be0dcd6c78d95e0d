//! Carries out a move. A move takes processes out of their unit into new scopes, so that the unit's
//! stop spares them.
//!
//! For each new scope in turn, the scope is started around one of its members (the processes that
//! go into it). Before that its undo record is written: the file that names the origins, the units
//! that the processes come from. Then `sweep` brings in the other members of all the scopes, and
//! each record is completed. Last come the drains, which are helper processes that read the pipes
//! whose readers stay behind.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::drain;
use super::move_plan::{MovePlan, NewScope};
use super::sweep::{attaches_through_systemd, sweep};
use crate::actions::common::actor::Actor;
use crate::actions::common::cgroup_procs::read_cgroup_file;
use crate::actions::common::result::with_note;
use crate::actions::common::scopes::{self, ScopeError, ScopeSettings};
use crate::collect::cgroups::read_memberships;
use crate::collect::liveness::is_alive;
use crate::host::{Host, Manager, Pid, Process, ProcessId, Rescue, RescueOrigin, UnitId};
use crate::query::targets::left_since_plan;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::store::journal_record::{JournalRecord, RescuedProcess};
use crate::store::{own_entry, rescues};
use crate::systemd::ShutdownOrder;
use crate::text::{io_error_text, words};

/// How long after its scope's start an undo record is removed, if the scope is empty.
const STALE_RECORD_AGE: Duration = Duration::from_secs(60);

/// What to do if every process that was to be moved has ended since the plan.
#[derive(Clone, Copy, PartialEq)]
pub enum IfEnded {
    Fail,
    CarryOn,
}

/// A new scope that systemd has started around one of its members.
struct StartedScope<'p> {
    plan: &'p NewScope,
    /// The scope's roots as a message names them.
    label: String,
    /// Where the roots came from. The record is on disk already, which reserves the scope's name.
    undo_record: Rescue,
    /// The /proc/PID/cgroup file of the first member, which shows where the other members have to
    /// go.
    cgroup_file: Vec<u8>,
}

/// The ordering and the stop timeout of each old unit that has been read so far.
type ShutdownOrderCache = FxHashMap<UnitId, ShutdownOrder>;

/// Moves the planned processes into their new scopes, and starts the planned drains.
pub fn run(actor: &mut Actor, moves: &MovePlan, if_ended: IfEnded) -> Result<(), Refusal> {
    // `destinations` lists the new scopes first, and then the scopes of earlier moves.
    let earlier_scopes = moves.destinations().into_iter().skip(moves.scopes.len());
    actor.result.scopes.extend(earlier_scopes.cloned());

    let mut outcome = move_into_scopes(actor, &moves.scopes, if_ended).map_err(|error| {
        let members = moves.scopes.iter().flat_map(|scope| &scope.members);
        with_note(error, &describe_locations(actor, members))
    });
    // One failure keeps no other pipe from its drain. A writer that was not moved needs none.
    for drain in &moves.drains {
        let is_planned_scope = moves.scopes.iter().any(|scope| scope.unit == drain.writer_unit);
        if outcome.is_ok() || !is_planned_scope || actor.result.scopes.contains(&drain.writer_unit)
        {
            let drained = drain::run::start(actor, drain);
            outcome = outcome.and(drained);
        }
    }
    outcome
}

/// Returns sentences that say exactly which process is in which unit now, as /proc shows it.
pub(super) fn describe_locations<'p>(
    actor: &Actor,
    processes: impl Iterator<Item = &'p ProcessId>,
) -> String {
    let mut pids_by_heading: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for id in processes {
        let heading = match scopes::current_unit(actor, id.pid) {
            Some(unit) if is_alive(*id) => format!("In {unit}"),
            _ => "Ended".into(),
        };
        pids_by_heading.entry(heading).or_default().push(id.pid.to_string());
    }
    let sentences: Vec<String> = pids_by_heading
        .into_iter()
        .map(|(heading, pids)| format!("{heading}: PID {}", pids.join(" ")))
        .collect();
    sentences.join(". ")
}

fn move_into_scopes(
    actor: &mut Actor,
    scopes: &[NewScope],
    if_ended: IfEnded,
) -> Result<(), Refusal> {
    if scopes.is_empty() {
        return Ok(());
    }
    remove_stale_records(actor.host());
    let moved_before = actor.result.moved.len();

    let mut started = Vec::new();
    let start_outcome = start_scopes(actor, scopes, &mut started);
    // The scopes that have started are filled and recorded, whatever became of the rest.
    if started.is_empty() {
        start_outcome?;
    } else {
        let destinations: Vec<(&NewScope, &[u8])> =
            started.iter().map(|scope| (scope.plan, &scope.cgroup_file[..])).collect();
        let sweep_outcome = sweep(actor, &destinations);
        let record_outcome = record_scopes(actor, started);
        start_outcome.and(sweep_outcome).and(record_outcome)?;
    }

    if if_ended == IfEnded::Fail && actor.result.moved.len() == moved_before {
        let message = "nothing was moved, since what was named has ended";
        return Err(Refusal::new(ErrorCode::NoSuchProcess, message));
    }
    Ok(())
}

fn remove_stale_records(host: &Host) {
    for rescue in host.known_rescues().filter(|rescue| host.members(&rescue.scope).is_empty()) {
        if rescue.scope_started_at.is_some_and(|at| host.clock.since(at) > STALE_RECORD_AGE) {
            rescues::withdraw(rescue);
        }
    }
}

/// Starts each scope in turn and adds it to `started`. A tree that cannot be moved is no reason to
/// leave the others, so the first error is returned only at the end.
fn start_scopes<'p>(
    actor: &mut Actor,
    scopes: &'p [NewScope],
    started: &mut Vec<StartedScope<'p>>,
) -> Result<(), Refusal> {
    let labels: Vec<String> =
        scopes.iter().map(|scope| actor.host().labels(&scope.root_pids())).collect();
    let mut known_orders = ShutdownOrderCache::default();
    let mut outcome = Ok(());
    for (scope, label) in scopes.iter().zip(labels) {
        actor.check_interrupt(|| format!("{label} was not moved"))?;
        match start_around_first_member(actor, scope, label, &mut known_orders) {
            Ok(scope) => started.extend(scope),
            // Each further scope would wait for the silent systemd just as long.
            Err(error) if !actor.collector.is_connected() => return Err(error),
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome
}

/// Starts a scope around the first of its members that still runs. Returns `None` if no member
/// could be moved because the members have ended.
fn start_around_first_member<'p>(
    actor: &mut Actor,
    scope: &'p NewScope,
    label: String,
    known_orders: &mut ShutdownOrderCache,
) -> Result<Option<StartedScope<'p>>, Refusal> {
    actor.progress(&format!("Moving {label} into {}", scope.unit));
    let Some(undo_record) = make_undo_record(actor, scope)? else {
        return Ok(None);
    };
    let shutdown_order = combined_shutdown_order(actor, scope, known_orders)?;
    claim_name(actor, &undo_record)?;

    let settings = ScopeSettings {
        scope: &scope.unit,
        description: &scope.description,
        delegate: attaches_through_systemd(actor.host()),
        shutdown_order: &shutdown_order,
    };
    for (index, member) in scope.members.iter().copied().enumerate() {
        let outcome = match scopes::start_scope(actor, &settings, member) {
            // Some versions of systemd cannot parse the stat file of such a process.
            Err(ScopeError::Failed(_)) if has_line_break_in_name(actor.host(), member.pid) => {
                scopes::start_scope_with_placeholder(actor, &settings, member)
            }
            outcome => outcome,
        };
        match outcome {
            Ok(()) => {
                let cgroup_file = read_memberships(member.pid).unwrap_or_default();
                return Ok(Some(StartedScope { plan: scope, label, undo_record, cgroup_file }));
            }
            Err(ScopeError::ProcessEnded) => {}
            // The scope that was started around an earlier member, which has ended, still holds the
            // name. A restart or a stop plans again, and then finds the rest of the tree.
            Err(ScopeError::NameTaken) if index > 0 => break,
            Err(error) => {
                if matches!(error, ScopeError::MayStillHappen(_)) {
                    // The undo record stays, so that an undo works if the move does happen.
                    actor.result.changed = true;
                } else {
                    rescues::withdraw(&undo_record);
                }
                return Err(error.into_refusal(&scope.unit, member.pid));
            }
        }
    }
    rescues::withdraw(&undo_record);
    Ok(None)
}

fn has_line_break_in_name(host: &Host, pid: Pid) -> bool {
    host.stat(pid).is_some_and(|stat| stat.name.bytes().iter().any(|byte| b"\n\r".contains(byte)))
}

/// Returns the undo record that says where the scope's roots are now, or `None` if every tree has
/// ended. A living descendant stands in for a root that has ended.
fn make_undo_record(actor: &Actor, scope: &NewScope) -> Result<Option<Rescue>, Refusal> {
    let host = actor.host();
    let mut origins = Vec::new();
    for root in &scope.roots {
        let descendants = scope
            .members
            .iter()
            .filter(|id| host.ancestors(id.pid).any(|ancestor| ancestor == root.id.pid));
        let living = std::iter::once(&root.id)
            .chain(descendants)
            .find_map(|id| Some((*id, read_cgroup_file(*id)?)));
        let Some((id, cgroup_file)) = living else {
            continue;
        };
        if actor.collector.hierarchy.locate_memberships(&cgroup_file).unit != root.from {
            return Err(left_since_plan(id.pid, &root.from));
        }
        origins.push(RescueOrigin {
            root: id,
            unit: root.from.clone(),
            unit_started_at: root.run_started_at,
            cgroups: cgroup_file.as_slice().into(),
        });
    }
    if origins.is_empty() {
        return Ok(None);
    }
    Ok(Some(Rescue { scope: scope.unit.clone(), scope_started_at: None, origins }))
}

/// Returns the shutdown order of a new scope: the old units' After= and Before=, and the longest of
/// their stop timeouts.
fn combined_shutdown_order(
    actor: &mut Actor,
    scope: &NewScope,
    known_orders: &mut ShutdownOrderCache,
) -> Result<ShutdownOrder, Refusal> {
    let origins = scope.origins();
    let mut combined = ShutdownOrder::default();
    for from in origins.iter().copied() {
        if !known_orders.contains_key(from) {
            let shutdown_order = scopes::read_shutdown_order(actor, from).map_err(|error| {
                move_failed(format!("the order of {from} could not be read: {error}"))
            })?;
            known_orders.insert(from.clone(), shutdown_order);
        }
        let shutdown_order = &known_orders[from];
        combined.after.extend_from_slice(&shutdown_order.after);
        // One old unit may come after a unit that another old unit comes before, and to take on
        // both orders would make a cycle.
        if origins.len() == 1 {
            combined.before.clone_from(&shutdown_order.before);
        }
        combined.timeout_stop = combined.timeout_stop.max(shutdown_order.timeout_stop);
    }
    Ok(combined)
}

/// Writes the undo record before the move, so that a move that is cut off can still be undone.
/// Fails only if another scope of that name has a record.
///
/// Any other failure to write is no reason to let a process die, and `record_scopes` reports it.
fn claim_name(actor: &mut Actor, undo_record: &Rescue) -> Result<(), Refusal> {
    let scope = &undo_record.scope;
    if !already_exists(rescues::claim(undo_record)) {
        return Ok(());
    }
    // A record is stale if no other move is starting the scope and systemd has no such unit. With
    // the checks in this order, a move that finishes meanwhile is seen by one of them.
    let is_stale = !rescues::is_being_claimed(scope)
        && matches!(
            actor.call_with_retries(Manager::System, |systemd| systemd.look_up(scope)),
            Ok(None)
        );
    if is_stale {
        rescues::remove(scope);
        if !already_exists(rescues::claim(undo_record)) {
            return Ok(());
        }
    }
    Err(scopes::name_taken(scope))
}

fn already_exists(outcome: io::Result<()>) -> bool {
    outcome.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
}

/// Completes the undo record of each scope, and records in the journal what the scope holds now.
/// Every scope is recorded, and the first error is returned.
fn record_scopes(actor: &mut Actor, scopes: Vec<StartedScope>) -> Result<(), Refusal> {
    let units: Vec<UnitId> = scopes.iter().map(|scope| scope.plan.unit.clone()).collect();
    let mut outcome = actor.await_manager(Manager::System);
    actor.collector.refresh_units(&units);
    let start_times: Vec<Option<u64>> = actor.query_host(|inquiry| {
        inquiry.prefetch_names(scopes.iter().flat_map(|scope| scope.plan.root_pids()));
        units.iter().map(|unit| active_since(inquiry, unit)).collect()
    });
    for (scope, started_at) in scopes.into_iter().zip(start_times) {
        outcome = outcome.and(record_scope(actor, scope, started_at));
    }
    outcome
}

/// Records one scope. `started_at` is `None` if the scope is not known to be active.
fn record_scope(
    actor: &mut Actor,
    scope: StartedScope,
    started_at: Option<u64>,
) -> Result<(), Refusal> {
    let StartedScope { plan, label, mut undo_record, .. } = scope;
    let unit = &plan.unit;
    let members = actor.host().members(unit).to_vec();
    // A short-lived process can end between the scan and the question to systemd, and its scope
    // goes with it.
    if members.is_empty()
        || (started_at.is_none() && members.iter().all(|pid| has_ended(actor.host(), *pid)))
    {
        rescues::withdraw(&undo_record);
        return Ok(());
    }

    undo_record.scope_started_at = started_at;
    let caveat = match rescues::write(&undo_record) {
        Ok(()) => String::new(),
        Err(error) => format!(
            "; it cannot be undone, since /run/unitscope is not writable: {}",
            io_error_text(&error)
        ),
    };
    actor.result.changed = true;
    actor.result.scopes.push(unit.clone());
    actor.result.rescued.push(label.clone());
    if !caveat.is_empty() {
        actor.result.caveats.push(format!("The move of {label} is done{caveat}."));
    }
    actor.result.moved.extend(&members);

    let origins: BTreeSet<&UnitId> =
        undo_record.origins.iter().map(|origin| &origin.unit).collect();
    let from = words::list(&Vec::from_iter(&origins));
    let description = format!("moved {label} from {from} to {unit}{caveat}");
    let rescued = undo_record.origins.iter().map(|origin| RescuedProcess {
        pid: origin.root.pid,
        name: actor.host().name(origin.root.pid),
        scope: unit.name().into(),
    });
    let record = JournalRecord { rescued: rescued.collect(), ..JournalRecord::default() };
    let fields = [own_entry::plain_record_field(&record)];
    actor.record_with_fields("move", origins.first().copied(), &members, &description, &fields);
    match started_at {
        Some(_) => Ok(()),
        None => Err(move_failed(format!("{unit} is not active"))),
    }
}

/// Returns whether a process of the last scan has ended since.
fn has_ended(host: &Host, pid: Pid) -> bool {
    host.process(pid).and_then(Process::id).is_some_and(|id| !is_alive(id))
}

/// Returns when a scope started, or `None` unless the scope is known to be active.
fn active_since(inquiry: &Inquiry, scope: &UnitId) -> Option<u64> {
    if !inquiry.state(scope)?.active.is_up() {
        return None;
    }
    Some(inquiry.run(scope)?.started_at)
}

fn move_failed(message: String) -> Refusal {
    Refusal::new(ErrorCode::MoveFailed, message)
}
