//! The `waits-for-itself` finding: a job is deadlocked with a `systemctl` that runs inside the
//! job's own unit.

use std::iter;

use super::pending_job::{PendingJob, describe_waiter};
use crate::host::{Pid, UnitId};
use crate::impact::wording::progress as wording;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::as_root;
use crate::query::Inquiry;

/// The finding for a job that waits for a command which waits for the job.
pub const WAITS_FOR_ITSELF: Code = Code {
    rank: 170,
    name: "waits-for-itself",
    label: Some("deadlock"),
    severity: Severity::Warning,
    documentation: "A `systemctl` that runs inside the unit waits for the unit's job, or for a job \
        queued behind it. That job in turn waits for the `systemctl` to end, so neither makes \
        progress. Kill the `systemctl`, and use `systemctl --no-block` next time. `check` reports \
        this too.",
};

/// Returns a finding if a command inside the unit waits for the unit's running job, and the job
/// waits for such a command or for one of its ancestors.
pub fn check(inquiry: &Inquiry, unit: &UnitId, job: &PendingJob) -> Option<Finding> {
    let host = inquiry.host;
    let progress = &job.progress;
    let inner_waiters: Vec<Pid> =
        job.waiters.iter().copied().filter(|pid| descends_from_unit(inquiry, *pid, unit)).collect();
    let first_waiter = *inner_waiters.first()?;
    // A job that is still queued behind other jobs has no sub-state.
    let is_running = progress.sub_state.is_some();
    let is_held_by_waiter = inner_waiters
        .iter()
        .flat_map(|pid| iter::once(*pid).chain(host.ancestors(*pid)))
        .any(|pid| progress.held_by.contains(&pid));
    if !is_running || !is_held_by_waiter {
        return None;
    }

    let message = format!(
        "{unit} waits for itself: {} runs inside it and waits for its {}, which waits for {}.",
        describe_waiter(inquiry, first_waiter),
        wording::job_type_name(progress),
        inquiry.labels(&progress.held_by)
    );
    let mut evidence = Vec::new();
    let ancestors: Vec<Pid> = ancestors_below_manager(inquiry, first_waiter).collect();
    if !ancestors.is_empty() {
        evidence.push(format!("That command was run by {}.", inquiry.labels(&ancestors)));
    }
    evidence.push(format!("The job has been {}.", wording::describe_progress(progress)));

    let finding = Finding::new(WAITS_FOR_ITSELF, unit, message)
        .evidence(evidence)
        .fix_command(as_root(host, "kill", &inner_waiters))
        .pids(inner_waiters)
        .advice("Next time, use `systemctl --no-block`, or run the upgrade with systemd-run.")
        .advice("The kill ends only the waiting. The job goes on, and the command's caller sees it fail.");
    Some(finding)
}

/// Returns whether the process, or one of its ancestors below the service manager, is in the unit.
fn descends_from_unit(inquiry: &Inquiry, pid: Pid, unit: &UnitId) -> bool {
    // The members, which are the processes in the unit's cgroup, are sorted by PID.
    let members = inquiry.host.members(unit);
    iter::once(pid)
        .chain(ancestors_below_manager(inquiry, pid))
        .any(|pid| members.binary_search(&pid).is_ok())
}

fn ancestors_below_manager(inquiry: &Inquiry, pid: Pid) -> impl Iterator<Item = Pid> {
    inquiry.host.ancestors(pid).take_while(|ancestor| !inquiry.is_service_manager(*ancestor))
}
