//! The course of one unit's stop.

use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::forecast::stop::{StopCommand, StopStep, UnitStop};
use crate::host::{Exec, Host, Pid, Signal};
use crate::text::words;

#[derive(Clone, Debug, PartialEq)]
pub struct TimelineEntry {
    pub at: Duration,
    pub what: String,
}

pub fn command(command: &StopCommand) -> String {
    match command {
        StopCommand::ExecStop(commands) => format!("ExecStop={}", Exec::line_of(commands)),
        StopCommand::ExecStopPost(commands) => format!("ExecStopPost={}", Exec::line_of(commands)),
        StopCommand::Umount => "umount".into(),
        StopCommand::Swapoff => "swapoff".into(),
    }
}

pub fn timeline(host: &Host, stop: &UnitStop) -> Vec<TimelineEntry> {
    let ended_first = stop.processes.iter().filter(|found| found.ended_first_by.is_some());
    let normally_gone: FxHashSet<Pid> = ended_first.map(|found| found.pid).collect();
    let mut moments = Vec::new();
    let mut steps = stop.timeline.iter().peekable();
    let mut previous: Option<(Duration, &[Signal])> = None;
    while let Some((at, step)) = steps.next() {
        let what = match step {
            StopStep::Command(found) => command(found),
            // The second round follows the first at once, and adds nothing that the reader needs.
            StopStep::Signal(signals, _) if previous == Some((*at, signals)) => continue,
            StopStep::Signal(signals, pids)
                if signals[..] == [Signal::KILL]
                    && pids.iter().any(|pid| normally_gone.contains(pid)) =>
            {
                previous = Some((*at, signals));
                let others: Vec<Pid> =
                    pids.iter().copied().filter(|pid| !normally_gone.contains(pid)).collect();
                if others.is_empty() {
                    "SIGKILL only if something is left".into()
                } else {
                    format!("SIGKILL to {}, and to whatever else is left", host.labels(&others))
                }
            }
            StopStep::Signal(signals, pids) => {
                previous = Some((*at, signals));
                let is_everybody = pids.len() > 2 && pids.len() == stop.processes.len();
                let who =
                    if is_everybody { format!("all {}", pids.len()) } else { host.labels(pids) };
                format!("{} to {who}", words::list(signals))
            }
            StopStep::Timeout(holding) => match steps
                .next_if(|(_, next)| matches!(next, StopStep::Signal(_, pids) if pids == holding))
            {
                Some((_, StopStep::Signal(signals, _))) => {
                    format!("{} to {}, still there", words::list(signals), host.labels(holding))
                }
                _ if holding.is_empty() => "the wait times out".into(),
                _ => format!("systemd stops waiting for {}", host.labels(holding)),
            },
            StopStep::Hang(pids) => {
                format!("systemd waits for {} without limit", host.labels(pids))
            }
        };
        moments.push(TimelineEntry { at: *at, what });
    }
    moments
}

/// Who can make the stop take longer than the timeline shows.
pub fn may_delay(host: &Host, stop: &UnitStop) -> Option<String> {
    let mut awaited = stop.awaited.clone();
    awaited.sort_unstable();
    awaited.dedup();
    if awaited.is_empty() {
        return stop.commands().next().map(|_| "if a stop command is slow".into());
    }
    Some(format!(
        "if {} {} slow to exit",
        host.labels(&awaited),
        words::agree(&awaited, "is", "are")
    ))
}
