//! A systemd job that a unit already has, as the findings `job-waiting` and `waits-for-itself` see
//! it. The job's *holders* are the processes that systemd is waiting for.

use std::time::Duration;

use crate::host::{CommandLine, Pid, UnitId};
use crate::query::Inquiry;
use crate::query::progress::{self, JobProgress};
use crate::text::{Text, words};

/// A job that is younger than this has only just been requested, and is not stuck yet.
const MIN_AGE: Duration = Duration::from_secs(1);

/// The number of holders that a report describes in detail.
const MAX_DESCRIBED_HOLDERS: usize = 4;

/// The length at which a command line is cut off in a message.
const MAX_COMMAND_LENGTH: usize = 120;

/// A start or a stop that has been running or queued for a while.
pub struct PendingJob {
    pub progress: JobProgress,
    /// The commands, such as `systemctl`, that wait for this job or for a job queued behind it.
    pub waiters: Vec<Pid>,
}

impl PendingJob {
    /// Returns the unit's job, or `None` if it has none or the job has only just begun.
    pub fn find(inquiry: &Inquiry, unit: &UnitId) -> Option<Self> {
        let progress = progress::job_progress(inquiry, unit).filter(|job| job.waited >= MIN_AGE)?;
        Some(Self { progress, waiters: progress::waiting_clients(inquiry, unit) })
    }
}

/// Asks for the facts about the holders only so that they get read. The report later takes them
/// straight from the `Host`. They are mere details, so one that cannot be read does not make the
/// answer incomplete.
pub fn prefetch_holders(inquiry: &Inquiry, progress: &JobProgress) {
    for pid in progress.held_by.iter().take(MAX_DESCRIBED_HOLDERS) {
        inquiry.ignoring_gaps(|| (inquiry.signal_state(*pid), inquiry.command(*pid)));
    }
}

/// Returns the process's command line in backquotes, followed by its PID.
pub(super) fn describe_waiter(inquiry: &Inquiry, pid: Pid) -> String {
    let command = inquiry.ignoring_gaps(|| inquiry.command(pid));
    let argv: Vec<Text> = command.into_iter().flat_map(CommandLine::args).map(Text::from).collect();
    format!("`{}` ({pid})", words::truncate(&words::shell_line(&argv), MAX_COMMAND_LENGTH))
}
