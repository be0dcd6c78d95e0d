//! Words for a start or a stop that systemd has queued, or is carrying out now.

use std::time::Duration;

use crate::host::{Host, JobType, Pid, SubState, UnitId};
use crate::query::progress::{JobProgress, LONG_WAIT, TimeLeft, Wait};
use crate::text::words;

/// Returns a sentence such as "Restarting: stuck in ExecStop for 25 s, with no timeout."
pub fn progress_sentence(progress: &JobProgress) -> String {
    let activity = match &progress.job {
        Some(JobType::Restart) => "Restarting",
        Some(JobType::Stop) => "Stopping",
        None if progress.is_held_by_stop => "Stopping",
        Some(JobType::Start) | None => "Starting",
        Some(JobType::Other(job)) if job.as_str() == "reload" => "Reloading",
        Some(JobType::Other(_)) => "Busy",
    };
    format!("{activity}: {}.", describe_progress(progress))
}

/// Says how far a job has come, as in "stuck in ExecStop for 12 s, with 48 s left".
pub fn describe_progress(progress: &JobProgress) -> String {
    let elapsed = in_whole_seconds(progress.waited);
    // The progress has no SubState while the job still waits in the queue.
    let Some(sub_state) = &progress.sub_state else {
        let ahead: Vec<&str> = progress.waits_for.iter().map(UnitId::short_name).collect();
        return match &progress.blocked_by {
            Some(unit) => format!("queued behind {}, which has taken {elapsed}", unit.short_name()),
            None if ahead.is_empty() => "queued".into(),
            None => format!("queued behind {}", words::list(&ahead)),
        };
    };
    let Some(stop) = progress.stop else {
        return format!("in {} for {elapsed}", running_command(sub_state));
    };
    let stuck = if progress.waited >= LONG_WAIT { "stuck" } else { "waiting" };
    let phase = match stop.phase.wait {
        Wait::ForCommand if stop.phase.has_reached_stop_post => {
            format!("in ExecStopPost for {elapsed}")
        }
        Wait::ForCommand => format!("in ExecStop for {elapsed}"),
        Wait::AfterStopSignal => format!("for {elapsed} after the stop signal"),
        Wait::AfterWatchdogSignal => format!("for {elapsed} after the watchdog's signal"),
        Wait::AfterKill => format!("for {elapsed} after SIGKILL"),
    };
    let timeout = match stop.time_left {
        TimeLeft::Remaining(left) => format!("with {} left", in_whole_seconds(left)),
        TimeLeft::Unlimited => "with no timeout".into(),
        TimeLeft::Extended => "with an extended timeout".into(),
    };
    format!("{stuck} {phase}, {timeout}")
}

/// Returns the setting whose command runs in a state of a start or a reload, or else the state.
fn running_command(sub_state: &SubState) -> String {
    let state = sub_state.to_string();
    match state.as_str() {
        "condition" => "ExecCondition".into(),
        "start-pre" => "ExecStartPre".into(),
        "start" => "ExecStart".into(),
        "start-post" => "ExecStartPost".into(),
        "reload" => "ExecReload".into(),
        _ => format!("the state '{state}'"),
    }
}

fn in_whole_seconds(time: Duration) -> String {
    words::duration(Duration::from_secs(time.as_secs()))
}

/// Names the type of the job. A unit can change state without a job, as after a crash, and that
/// change is called a "stop" or a "start" too.
pub fn job_type_name(progress: &JobProgress) -> String {
    match &progress.job {
        Some(job_type) => job_type.to_string(),
        None if progress.is_held_by_stop => "stop".into(),
        None => "start".into(),
    }
}

/// Lists the processes that systemd is waiting for, each with its state in the kernel, as in
/// "mongod (812, sleeping)".
pub fn describe_holders(host: &Host, pids: &[Pid]) -> String {
    words::list_lazily(pids.len(), pids.iter().map(|pid| label_with_run_state(host, *pid)))
}

fn label_with_run_state(host: &Host, pid: Pid) -> String {
    match host.process(pid).and_then(|process| process.signal_state.get()?.run_state.as_ref()) {
        Some(state) => format!("{} ({pid}, {state})", host.name(pid)),
        None => host.label(pid),
    }
}
