//! A job that is under way.

use std::time::Duration;

use crate::host::{Host, Pid};
use crate::query::progress::{JobProgress, StopPhase, TimeLeft, Wait};
use crate::text::words;

fn whole(time: Duration) -> String {
    words::span(Duration::from_secs(time.as_secs()))
}

/// "stop-sigterm, 12 s so far; its timeout is in 48 s"
pub fn standing(progress: &JobProgress) -> String {
    let spent = whole(progress.waited);
    let Some(phase) = &progress.phase else {
        let ahead: Vec<&str> = progress.waits_for.iter().map(crate::host::UnitId::name).collect();
        return match &ahead[..] {
            [] => "queued".into(),
            _ => format!("queued behind {}, busy for {spent}", words::list(&ahead)),
        };
    };
    let left = match progress.standing.map(|standing| standing.left) {
        Some(TimeLeft::Until(left)) => format!("; times out in {}", whole(left)),
        Some(TimeLeft::Unlimited) => "; it has no timeout".into(),
        Some(TimeLeft::Extended) => "; it has extended its timeout".into(),
        None => String::new(),
    };
    format!("{phase}, {spent} so far{left}")
}

pub fn job(progress: &JobProgress) -> String {
    match &progress.job {
        Some(kind) => kind.to_string(),
        None if progress.is_held_by_a_stop => "stop".into(),
        None => "start".into(),
    }
}

/// What systemd is waiting for.
pub fn phase(phase: StopPhase) -> &'static str {
    match phase.wait {
        Wait::ForCommand if phase.is_final => "ExecStopPost has not finished",
        Wait::ForCommand => "The stop command has not finished",
        Wait::AfterStopSignal => "systemd has sent the stop signal, and waits",
        Wait::AfterWatchdogSignal => "systemd has sent the watchdog's signal, and waits",
        Wait::AfterKill => {
            "systemd has sent SIGKILL, which does not end a process that is stuck in the kernel"
        }
    }
}

/// "mongod (812, sleeping)"
pub fn holders(host: &Host, pids: &[Pid]) -> String {
    let holder = |pid: &Pid| {
        let state =
            host.process(*pid).and_then(|process| process.signal_state.get()?.run_state.as_ref());
        let name = host.name(*pid);
        state.map_or_else(|| host.label(*pid), |state| format!("{name} ({pid}, {state})"))
    };
    words::list_of(pids.len(), pids.iter().map(holder))
}
