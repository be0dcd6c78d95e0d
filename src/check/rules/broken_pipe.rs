//! The `broken-pipe` rule: a daemon's standard output or standard error is a pipe that nobody reads
//! any more.
//!
//! The fix is `unitscope move` where possible. That puts the daemon into a new scope and starts a
//! *drain*, a process that reads the pipe in place of the reader that has died.

use crate::check::checked_unit::CheckedUnit;
use crate::host::{Pid, UnitKind};
use crate::impact::findings::hazards::BROKEN_PIPE;
use crate::impact::findings::start_fix::fix_by_starting;
use crate::output::finding::Finding;
use crate::output::fixes::{unitscope, unitscope_for_unit};
use crate::query::{daemons, program_behaviour};

/// Returns a finding if any long-lived process tree in the unit has an output without a reader.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let mut writers = daemons::long_lived_roots(inquiry, unit);
    // An ordinary user may not read other users' descriptors. That alone does not make the check
    // incomplete.
    writers.retain(|pid| {
        inquiry
            .ignoring_permission_gaps(|| inquiry.broken_outputs(*pid))
            .is_some_and(|pipes| !pipes.is_empty())
    });
    // A program that is meant to outlive its starter, such as tmux or ssh-agent, closes its outputs
    // or never writes to them again.
    writers.retain(|pid| program_behaviour::survives_by_design(inquiry, *pid).is_none());
    if writers.is_empty() {
        return None;
    }

    let message = format!(
        "The output of {} goes to a pipe that nobody reads any more.",
        inquiry.labels(&writers)
    );
    let finding = Finding::new(BROKEN_PIPE, unit, message)
        .evidence(["Every write fails, or kills the writer with SIGPIPE.".to_owned()])
        .pids(writers.iter().copied());

    // A service cannot do without its main process and workers. So only a process in a scope can be
    // moved, or a stray: one that has detached from the service or remains from an earlier run.
    let movable: Vec<Pid> = writers
        .into_iter()
        .filter(|pid| inquiry.role(*pid).is_orphan_or_leftover() || unit.kind() == UnitKind::Scope)
        .collect();
    Some(if movable.is_empty() {
        fix_by_starting(inquiry, finding, unit, unitscope_for_unit(inquiry.host, "restart", unit))
    } else {
        finding
            .fix_command(unitscope(inquiry.host, "move", movable))
            .advice("The move sends the output to the journal.")
    })
}
