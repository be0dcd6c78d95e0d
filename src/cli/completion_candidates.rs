//! The names that a shell offers when the operator presses Tab on a unit or a scope.
//!
//! A list that cannot be read is empty, because a completion has nowhere to report an error.

use std::time::Duration;

use clap_complete::CompletionCandidate;

use crate::collect::Collector;
use crate::host::{Manager, State, UnitId, UnitKind};
use crate::store::rescues;
use crate::systemd::Systemd;

/// How long a press of Tab waits for a connection to systemd.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

/// Returns the loaded units of the system manager, sorted.
///
/// Device units are left out. So are names such as "-.slice", which unitscope would take for an
/// option.
pub fn unit_names() -> Vec<CompletionCandidate> {
    let mut collector = Collector::default();
    collector.connect_timeout = CONNECT_TIMEOUT;
    let listed = collector.call(Manager::System, Systemd::list_units).unwrap_or_default();
    let mut units: Vec<UnitId> = listed
        .into_iter()
        .filter(|(_, state)| state.get().is_some_and(State::is_loaded))
        .map(|(unit, _)| unit)
        .filter(|unit| unit.kind() != UnitKind::Device && !unit.name().starts_with('-'))
        .collect();
    units.sort_unstable();
    units.iter().map(|unit| CompletionCandidate::new(unit.name())).collect()
}

/// Returns the scopes that `unitscope undo` accepts: those into which unitscope has moved
/// processes, and for which it has recorded the unit that each process came from.
pub fn scope_names() -> Vec<CompletionCandidate> {
    let scopes = rescues::read_all().unwrap_or_default().into_keys();
    scopes.map(|scope| CompletionCandidate::new(scope.name())).collect()
}
