//! The `job-waiting` finding: a unit's start or stop job takes long, or is queued behind one that
//! does.
//!
//! The *holders* are the processes that systemd is waiting for. The *waiters* are the commands,
//! such as `systemctl`, that wait for the job.

use std::time::Duration;

use super::pending_job::{PendingJob, describe_waiter, prefetch_holders};
use super::waits_for_itself::WAITS_FOR_ITSELF;
use crate::host::{Pid, StopSettings, UnitId, UnitKind};
use crate::impact::wording::progress as wording;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{as_root, journalctl, unitscope, unitscope_for_unit};
use crate::query::job_queue::jobs_behind;
use crate::query::progress::{JobProgress, LONG_WAIT, Wait};
use crate::query::{Inquiry, orphans};
use crate::text::words;

/// The finding for a job that is taking long.
pub const JOB_WAITING: Code = Code {
    rank: 180,
    name: "job-waiting",
    label: Some("job waits"),
    severity: Severity::Warning,
    documentation: "A stop has taken 5 s or more, or a job has waited that long behind a stop. A \
        daemon's slow start is reported too: as info at first, and as a warning from 90 s. Wait, \
        or move or end the process that holds up the job. `check` reports this too.",
};

/// The time after which a slow start is a warning. This is systemd's default timeout, so only a
/// start that has been given longer gets this far.
const LONG_START: Duration = Duration::from_secs(90);

/// Returns a finding if the unit's job has waited long for a stop, or for a daemon's start.
pub fn check(inquiry: &Inquiry, unit: &UnitId, job: &PendingJob) -> Option<Finding> {
    let progress = &job.progress;
    // A oneshot counts as starting for as long as it runs, so only a daemon's start can be too
    // slow.
    let should_be_quick = progress.is_held_by_stop
        || (unit.kind() == UnitKind::Service
            && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon));
    if progress.waited < LONG_WAIT || !should_be_quick {
        return None;
    }

    prefetch_holders(inquiry, progress);
    let job_name = wording::job_type_name(progress);
    let status = wording::describe_progress(progress);
    let message = format!("The {job_name} of {unit} has been {status}.");
    let mut finding = Finding::new(JOB_WAITING, unit, message)
        .pids(progress.held_by.iter().copied())
        .evidence(evidence(inquiry, unit, job));
    match &progress.blocked_by {
        Some(ahead) if progress.is_held_by_stop && progress.sub_state.is_none() => {
            finding = finding.follows_from(JOB_WAITING, ahead);
        }
        Some(ahead) => finding = finding.shared(format!("are queued behind {ahead}"), 0),
        None => finding = finding.follows_from(WAITS_FOR_ITSELF, unit),
    }
    let finding = with_fix(inquiry, unit, progress, finding);

    let is_warning = progress.is_held_by_stop || progress.waited >= LONG_START;
    Some(if is_warning { finding } else { finding.only_info() })
}

/// Returns sentences on what the job waits for, and on what waits for the job.
fn evidence(inquiry: &Inquiry, unit: &UnitId, job: &PendingJob) -> Vec<String> {
    let mut sentences = Vec::new();
    if !job.progress.held_by.is_empty() {
        let holders = wording::describe_holders(inquiry.host, &job.progress.held_by);
        sentences.push(format!("systemd is waiting for {holders}."));
    }
    let queued: Vec<&str> = jobs_behind(inquiry, unit).into_iter().map(UnitId::name).collect();
    if !queued.is_empty() {
        sentences.push(format!("Queued behind it: {}.", words::list(&queued)));
    }
    if !job.waiters.is_empty() {
        let commands = job.waiters.iter().map(|pid| describe_waiter(inquiry, *pid));
        sentences
            .push(format!("Waiting for it: {}.", words::list_lazily(job.waiters.len(), commands)));
    }
    sentences
}

/// Adds the operator's next step, which depends on what the job waits for.
fn with_fix(inquiry: &Inquiry, unit: &UnitId, progress: &JobProgress, finding: Finding) -> Finding {
    let host = inquiry.host;
    let holders = &progress.held_by;
    // `unitscope move` can take a holder out of the unit alive if it is a stray: a process that has
    // detached from the service, or remains from an earlier run.
    let movable: Vec<Pid> = orphans::orphan_and_leftover_roots(inquiry, unit)
        .into_iter()
        .map(|root| root.pid)
        .filter(|pid| holders.contains(pid))
        .collect();

    if let Some(unit_ahead) = progress.blocked_by.as_ref().or(progress.waits_for.first()) {
        return finding.fix_command(unitscope_for_unit(host, "check", unit_ahead));
    }
    // A job that is neither queued nor stopping is a slow start, which only the log can explain.
    let Some(stop) = progress.stop else {
        return finding.fix_command(journalctl(host, unit));
    };

    let kill = words::shell_line(&as_root(host, "kill -KILL", holders));
    if holders.is_empty() {
        finding.advice("Wait. No process is left, so the stop ends at its timeout.")
    } else if stop.phase.wait == Wait::AfterKill {
        finding.advice(
            "No signal ends a process that is stuck in the kernel. /proc/PID/stack shows \
             which mount or device it waits for.",
        )
    } else if movable.is_empty() {
        finding.advice(format!("Wait if data is being saved. Otherwise run `{kill}`."))
    } else {
        finding
            .fix_command(unitscope(host, "move", &movable))
            .advice(format!("The move saves the orphans. To kill them instead, run `{kill}`."))
    }
}
