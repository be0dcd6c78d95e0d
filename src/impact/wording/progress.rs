//! Words for a start or a stop that systemd has queued, or is carrying out now.

use std::time::Duration;

use crate::host::{Host, Pid, UnitId};
use crate::query::progress::{JobProgress, StopPhase, TimeLeft, Wait};
use crate::text::words;

/// Says how far a job has come, as in "stop-sigterm, 12 s so far; times out in 48 s".
pub fn describe_progress(progress: &JobProgress) -> String {
    let elapsed = in_whole_seconds(progress.waited);
    // The progress has no SubState while the job still waits in the queue.
    let Some(sub_state) = &progress.sub_state else {
        if progress.waits_for.is_empty() {
            return "queued".into();
        }
        let units_ahead: Vec<&str> = progress.waits_for.iter().map(UnitId::name).collect();
        return format!("queued behind {}, busy for {elapsed}", words::list(&units_ahead));
    };
    let timeout = match progress.stop.map(|stop| stop.time_left) {
        Some(TimeLeft::Remaining(left)) => format!("; times out in {}", in_whole_seconds(left)),
        Some(TimeLeft::Unlimited) => "; it has no timeout".into(),
        Some(TimeLeft::Extended) => "; it has extended its timeout".into(),
        None => String::new(),
    };
    format!("{sub_state}, {elapsed} so far{timeout}")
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

/// Says what systemd waits for in a phase of a stop, as a sentence without its full stop.
pub fn describe_stop_phase(phase: StopPhase) -> &'static str {
    match phase.wait {
        Wait::ForCommand if phase.has_reached_stop_post => "ExecStopPost has not finished",
        Wait::ForCommand => "The stop command has not finished",
        Wait::AfterStopSignal => "systemd has sent the stop signal, and waits",
        Wait::AfterWatchdogSignal => "systemd has sent the watchdog's signal, and waits",
        Wait::AfterKill => {
            "systemd has sent SIGKILL, which does not end a process that is stuck in the kernel"
        }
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
