//! Decides what a protection covers on the host as it is: which orphans it moves, and which
//! services get a transient companion under `unitscope protect --all`.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process. The
//! mover is the resident service that moves older orphans into scopes of their own, and a companion
//! is a unit whose ExecStop= moves the rest before each stop of its service.

use std::collections::BTreeSet;

use crate::actions::rescue::move_plan::MovePlan;
use crate::actions::rescue::plan::{MoveOptions, plan_moves};
use crate::actions::rescue::{self, drain};
use crate::forecast::scenario::{Event, WhatIf};
use crate::host::{ActiveState, KillMode, Manager, Pid, ProcessId, State, SubState, UnitId};
use crate::impact::protection::{MOVE_AGE, roots_to_move_beforehand, roots_to_rescue};
use crate::impact::stale::serves_one_connection;
use crate::query::{Inquiry, Refusal, protection, units};
use crate::service_file::paths::UNIT_DIRECTORY;
use crate::text::Text;

/// Plans the rescue that a companion makes before its service's stop.
pub fn plan_rescue_at_stop(inquiry: &Inquiry, unit: &UnitId) -> Result<MovePlan, Refusal> {
    let roots = ids(inquiry, &roots_to_rescue(inquiry, unit, &WhatIf::default()));
    let mut moves = rescue::plan::plan_scope_per_tree(inquiry, &roots)?;
    drain::plan::add_for_job(inquiry, &Event::StopAlone(unit.clone()), &mut moves);
    Ok(moves)
}

/// Returns the topmost process of each tree that the mover takes out of the service now.
pub fn old_orphans(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let host = inquiry.host;
    let is_named = unit.companion().is_some_and(|it| has_file(inquiry, &it));
    let mut roots = roots_to_move_beforehand(inquiry, unit, is_named);
    roots.retain(|pid| host.stat(*pid).is_some_and(|stat| host.age(stat) >= MOVE_AGE));
    // `unitscope check` reports the orphans that cgroup filters keep from being moved.
    if !roots.is_empty() && protection::filtering_unit(inquiry, unit).is_some() {
        roots.clear();
    }
    roots
}

/// Plans the rescue of the [`old_orphans`].
pub fn plan_move_beforehand(inquiry: &Inquiry, unit: &UnitId) -> Result<MovePlan, Refusal> {
    plan_moves(inquiry, &ids(inquiry, &old_orphans(inquiry, unit)), &MoveOptions::default())
}

fn ids(inquiry: &Inquiry, pids: &[Pid]) -> Vec<ProcessId> {
    pids.iter().filter_map(|pid| inquiry.host.process(*pid)?.id()).collect()
}

/// Returns the path at which `unitscope protect UNIT` installs this companion.
pub fn companion_file(companion: &UnitId) -> Text {
    format!("{UNIT_DIRECTORY}/{}", companion.name()).into()
}

fn has_file(inquiry: &Inquiry, companion: &UnitId) -> bool {
    inquiry.is_present(&companion_file(companion)) == Some(true)
}

/// Returns whether `protect --all` covers the unit. A user's manager has units of its own.
pub fn is_covered_by_all(unit: &UnitId) -> bool {
    unit.companion().is_some() && unit.user_manager().is_none()
}

fn listed_state<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Option<&'h State> {
    inquiry.host.unit(unit)?.state.get()
}

/// Returns the services that `protect --all` covers, and that have a process now.
pub fn running_services<'h>(inquiry: &Inquiry<'h>) -> Vec<&'h UnitId> {
    let units = inquiry.host.units.values().filter(|unit| {
        // The processes of a service that has only just started may not have been scanned yet.
        let is_running = unit.state.get().is_some_and(|state| state.sub == SubState::Running);
        (is_running || !unit.members.is_empty()) && is_covered_by_all(&unit.id)
    });
    let mut ids: Vec<&UnitId> = units.map(|unit| &unit.id).collect();
    ids.sort_unstable();
    ids
}

/// Returns each service that should get a transient companion now, with that companion's name.
///
/// A service gets none if its stop spares its orphans, or if a move would lift them out of cgroup
/// filters. Nor does a transient service or that of one connection, whose name the companion would
/// keep taken.
pub fn services_lacking_companion(inquiry: &Inquiry) -> Vec<(UnitId, UnitId)> {
    let is_shutdown = UnitId::new(Manager::System, "shutdown.target")
        .is_some_and(|target| listed_state(inquiry, &target).is_some_and(|state| state.has_job));
    let needs_one = |service: &UnitId, companion: &UnitId| {
        !listed_state(inquiry, companion).is_some_and(State::exists)
            && listed_state(inquiry, service)
                .is_some_and(|state| state.active == ActiveState::Active && !state.has_job)
            && units::loaded_kill_mode(inquiry, service).is_some_and(KillMode::kills_whole_cgroup)
            && !protection::is_transient(inquiry, service)
            && !has_file(inquiry, companion)
            && !serves_one_connection(inquiry, service)
            && protection::filtering_unit(inquiry, service).is_none()
    };
    let services = running_services(inquiry).into_iter().filter(|_| !is_shutdown);
    let pairs = services.filter_map(|service| Some((service.clone(), service.companion()?)));
    pairs.filter(|(service, companion)| needs_one(service, companion)).collect()
}

/// Returns the companions that the mover has made.
pub fn transient_companions(inquiry: &Inquiry) -> Vec<UnitId> {
    transient_among(inquiry, |_| true)
}

/// Returns the transient companions whose services have ended by themselves.
pub fn spare_companions(inquiry: &Inquiry) -> Vec<UnitId> {
    let units = inquiry.host.units.values();
    let busy = units
        .filter(|it| it.state.get().is_some_and(|state| state.has_job || !state.has_stopped()));
    let needed: BTreeSet<UnitId> = busy.filter_map(|service| service.id.companion()).collect();
    transient_among(inquiry, |companion| !needed.contains(companion))
}

fn transient_among(inquiry: &Inquiry, is_wanted: impl Fn(&UnitId) -> bool) -> Vec<UnitId> {
    let companions = inquiry.host.units.keys().filter(|unit| {
        unit.is_companion()
            && listed_state(inquiry, unit).is_some_and(|state| state.active.is_up())
            && is_wanted(unit)
            && protection::is_transient(inquiry, unit)
    });
    let mut companions: Vec<UnitId> = companions.cloned().collect();
    companions.sort_unstable();
    companions
}
