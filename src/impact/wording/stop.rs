//! Words for the simulated course of one unit's stop: its commands, signals and waits, in order.

use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::forecast::stop::{StopCommand, StopStep, UnitStop};
use crate::host::{Exec, Host, Pid, Signal};
use crate::text::words;

/// One step of a stop, as the operator reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct TimelineEntry {
    /// The time since the stop began, if every signal handler exits at once.
    pub at: Duration,
    /// What systemd does, such as "SIGTERM to all 4".
    pub description: String,
}

/// Names a command that a stop runs, as in "ExecStop=/usr/bin/nginx -s quit".
pub(super) fn describe_stop_command(command: &StopCommand) -> String {
    match command {
        StopCommand::ExecStop(commands) => format!("ExecStop={}", Exec::summarize(commands)),
        StopCommand::ExecStopPost(commands) => {
            format!("ExecStopPost={}", Exec::summarize(commands))
        }
        StopCommand::Umount => "umount".into(),
        StopCommand::Swapoff => "swapoff".into(),
    }
}

/// Puts the steps of a stop into words.
///
/// A timeout and the signals that follow it to the same processes become a single entry.
pub fn timeline(host: &Host, stop: &UnitStop) -> Vec<TimelineEntry> {
    let ended_early = stop.processes.iter().filter(|process| process.ended_first_by.is_some());
    let normally_gone: FxHashSet<Pid> = ended_early.map(|process| process.pid).collect();

    let mut entries = Vec::new();
    let mut steps = stop.timeline.iter().peekable();
    let mut last_signals: Option<(Duration, &[Signal])> = None;
    while let Some((time, step)) = steps.next() {
        let text = match step {
            StopStep::Command(command) => describe_stop_command(command),
            // The same signals again at the same time tell the reader nothing new.
            StopStep::Signal(signals, _) if last_signals == Some((*time, signals)) => continue,
            StopStep::Signal(signals, pids) => {
                last_signals = Some((*time, signals));
                describe_signals(host, stop, signals, pids, &normally_gone)
            }
            StopStep::Timeout(awaited) => {
                let escalation = steps.next_if(
                    |(_, next)| matches!(next, StopStep::Signal(_, pids) if pids == awaited),
                );
                match escalation {
                    Some((_, StopStep::Signal(signals, _))) => {
                        format!("{} to {}, still there", words::list(signals), host.labels(awaited))
                    }
                    _ if awaited.is_empty() => "the wait times out".into(),
                    _ => format!("systemd stops waiting for {}", host.labels(awaited)),
                }
            }
            StopStep::Hang(pids) => {
                format!("systemd waits for {} without limit", host.labels(pids))
            }
        };
        entries.push(TimelineEntry { at: *time, description: text });
    }
    entries
}

/// Describes one step that sends `signals` to `pids`.
///
/// `normally_gone` holds the processes that the stop command or the main process usually ends
/// first. SIGKILL is only a backstop for those, so they are not named as its targets.
fn describe_signals(
    host: &Host,
    stop: &UnitStop,
    signals: &[Signal],
    pids: &[Pid],
    normally_gone: &FxHashSet<Pid>,
) -> String {
    if signals == [Signal::KILL] && pids.iter().any(|pid| normally_gone.contains(pid)) {
        let remaining: Vec<Pid> =
            pids.iter().copied().filter(|pid| !normally_gone.contains(pid)).collect();
        return if remaining.is_empty() {
            "SIGKILL only if something is left".into()
        } else {
            format!("SIGKILL to {}, and to whatever else is left", host.labels(&remaining))
        };
    }
    // One or two processes are named even when the unit has no others.
    if pids.len() > 2 && pids.len() == stop.processes.len() {
        format!("{} to all {}", words::list(signals), pids.len())
    } else {
        format!("{} to {}", words::list(signals), host.labels(pids))
    }
}
