//! Carries out `unitscope undo`, which puts the members (processes) of a scope that unitscope made
//! back into their origins, the cgroups that they were moved from. The scope's undo record is the
//! file that names those origins.
//!
//! systemd has no call that gives a process back to a unit, so this writes to cgroup.procs.

use std::collections::BTreeSet;
use std::io;

use super::plan::Undo;
use crate::actions::common::actor::Actor;
use crate::actions::common::cgroup_procs::move_to_cgroups;
use crate::actions::common::scopes::current_unit;
use crate::actions::rescue::run::describe_locations;
use crate::actions::rescue::sweep::MAX_ROUNDS;
use crate::collect::liveness::is_alive;
use crate::host::{Host, Pid, ProcessId, RescueOrigin, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::store::rescues;
use crate::text::{io_error_text, words};

/// Puts the members of the scope back, and removes the undo record once the scope is empty.
pub fn run(actor: &mut Actor, undo: &Undo) -> Result<(), Refusal> {
    let scope = &undo.scope;
    let planned: Vec<ProcessId> =
        undo.pids().filter_map(|pid| actor.host().process(pid)?.id()).collect();
    let label = actor.query_host(|inquiry| label_living_roots(inquiry, undo));

    // The members can fork while they are moved, so one round may not empty the scope.
    let mut outcome = Ok(());
    for _ in 0..MAX_ROUNDS {
        outcome = move_members_back(actor, undo);
        actor.collector.refresh_processes();
        if outcome.is_err() || actor.host().members(scope).is_empty() {
            break;
        }
    }

    let moved = actor.result.moved.clone();
    if !moved.is_empty() {
        actor.result.changed = true;
        let units: BTreeSet<&UnitId> = undo.origins.iter().map(|origin| &origin.unit).collect();
        let description =
            format!("put {label} back from {scope} into {}", words::list(&Vec::from_iter(&units)));
        actor.record_outcome("undo", units.first().copied(), &moved, &description);
    }

    let why = match outcome {
        Ok(()) if actor.host().members(scope).is_empty() => {
            rescues::remove(scope);
            return Ok(());
        }
        Ok(()) => "processes keep appearing in it".into(),
        Err(error) => io_error_text(&error),
    };
    let message = format!(
        "{scope} could not be emptied: {why}. {}",
        describe_locations(actor, planned.iter())
    );
    Err(Refusal::new(ErrorCode::UndoFailed, message))
}

/// Returns the words for what is put back: the roots that still run, or else "the members".
fn label_living_roots(inquiry: &Inquiry, undo: &Undo) -> String {
    let roots = undo.origins.iter().map(|origin| origin.root);
    let living: Vec<Pid> = roots.filter(|id| inquiry.host.is_alive(*id)).map(|id| id.pid).collect();
    if living.is_empty() { "the members".into() } else { inquiry.labels(&living) }
}

/// Tries to move back each member that the last scan found in the scope. Returns the last error
/// about a process that still runs.
fn move_members_back(actor: &mut Actor, undo: &Undo) -> io::Result<()> {
    let host = &actor.collector.host;
    let members = host.members(&undo.scope).iter().filter_map(|pid| host.process(*pid)?.id());
    let mut outcome = Ok(());
    for id in members.filter(|id| is_alive(*id)) {
        let Some(origin) = origin_for(host, undo, id.pid) else {
            continue;
        };
        let written = move_to_cgroups(&actor.collector.hierarchy, id.pid, origin.cgroups.bytes());
        if current_unit(actor, id.pid).as_ref() == Some(&origin.unit) {
            actor.result.moved.push(id.pid);
        }
        if written.is_err() && is_alive(id) {
            outcome = written;
        }
    }
    outcome
}

/// Returns where a member goes back to. A process that was born since the plan goes with its
/// nearest ancestor in the plan, or else to the first origin.
fn origin_for<'u>(host: &Host, undo: &'u Undo, pid: Pid) -> Option<&'u RescueOrigin> {
    let index = std::iter::once(pid)
        .chain(host.ancestors(pid))
        .find_map(|pid| undo.members.iter().find(|(member, _)| *member == pid))
        .map_or(0, |(_, index)| *index);
    undo.origins.get(index)
}
