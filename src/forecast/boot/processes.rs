//! The processes that do not return after a reboot even if their service does.
//!
//! These are orphans (which no longer descend from the main process), leftovers (which remain from
//! an earlier run), and processes that the service ran on request, such as cron jobs.

use rustc_hash::FxHashMap;

use super::verdict::{BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::host::{Pid, UnitId, UnitKind};
use crate::query::roles::Role;
use crate::query::{Inquiry, program_behaviour};

/// Adds a verdict for each process of a service that does not share the service's own verdict. A
/// process passes such a verdict on to its descendants.
pub(super) fn add_exceptions(
    inquiry: &Inquiry,
    unit: &UnitId,
    exceptions: &mut FxHashMap<Pid, ReturnsAtBoot>,
) {
    if unit.kind() != UnitKind::Service {
        return;
    }
    let (tree, gaps) = inquiry.track_gaps(|| {
        // If the main process cannot be read, an orphan cannot be recognised. Asking for it records
        // that gap, which makes the verdicts below unknown.
        inquiry.run(unit).and_then(|run| inquiry.stat(run.main?));
        inquiry.tree(unit)
    });

    // The tree lists a parent before its children.
    for member in tree.members.iter().filter(|member| member.role != Role::Main) {
        let pid = member.pid;
        let verdict = if member.depth > 0
            && let Some(stat) = inquiry.host.stat(pid)
            && let Some(of_parent) = exceptions.get(&stat.ppid)
        {
            of_parent.clone()
        } else if program_behaviour::is_kept_by_runtime(inquiry, pid) {
            ReturnsAtBoot::Unknown(BootUncertainty::RuntimeDecides)
        } else if matches!(member.role, Role::Orphan | Role::Leftover) {
            ReturnsAtBoot::No(WhyLost::OrphanOrLeftover)
        } else if member.role == Role::Worker
            && program_behaviour::survives_by_design(inquiry, pid).is_some()
        {
            ReturnsAtBoot::No(WhyLost::RunOnRequest)
        } else if let Some(gap) = &gaps.any {
            ReturnsAtBoot::Unknown(BootUncertainty::Unread(gap.clone()))
        } else {
            continue;
        };
        exceptions.insert(pid, verdict);
    }
}
