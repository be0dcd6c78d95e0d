//! A forecast in sentences.

use std::time::Duration;

use strum::IntoEnumIterator;

use super::propagation::{Course, Touch};
use super::stop::{Ending, Event, Stop, Treatment};
use super::{Action, ComesBack, Fate, Forecast, Scenario, Step, warnings};
use crate::findings::finding::Code;
use crate::host::{KillMode, Pid, Signal};
use crate::query::Inquiry;
use crate::text::words;

fn chain(signals: &[Signal]) -> String {
    let mut distinct = signals.to_vec();
    distinct.dedup();
    distinct
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", then ")
}

/// What systemd does to one process.
pub fn treatment(course: &Course, touch: &Touch, treatment: &Treatment) -> String {
    let q = course.q;
    let is_elsewhere = q.host.process(treatment.pid).is_some_and(|process| {
        process.unit != *touch.unit && process.unit.manager == touch.unit.manager
    });
    let what = match (treatment.ending, treatment.signals.as_slice()) {
        (Ending::Killed(signal), [_]) if signal == Signal::KILL => {
            "it gets SIGKILL, with no warning".into()
        }
        (Ending::Killed(signal), [_]) => format!("{signal} is fatal to it"),
        (Ending::Killed(signal), _) if treatment.handled.is_some() => {
            format!(
                "it handles {}, and {signal} follows if it stays",
                chain(treatment.handled.as_slice())
            )
        }
        (Ending::Killed(signal), signals) => {
            format!(
                "it ignores {}, so it gets {signal}",
                chain(&signals[..signals.len().saturating_sub(1)])
            )
        }
        (Ending::Awaited(signal), _) => {
            format!("it handles {signal}, and the stop waits without limit until it exits")
        }
        (Ending::Handles(signal), _) => format!("it handles {signal}, and no SIGKILL follows"),
        (Ending::Perhaps(signal), _) => {
            format!("whether it gets {signal} depends on when a process with a handler exits")
        }
        (Ending::HangsTheStop, _) => "systemd waits for it without limit, and never ends it".into(),
        (Ending::Spared, [])
            if q.state(touch.unit)
                .is_some_and(crate::host::State::has_stopped) =>
        {
            "its unit has stopped, so nobody is signalled".into()
        }
        (Ending::Spared, []) => {
            let mode = course
                .scenario
                .kill_mode
                .filter(|_| *touch.unit == course.scenario.unit)
                .or_else(|| q.run(touch.unit)?.kill_mode);
            match mode {
                Some(KillMode::Mixed) => {
                    "with SendSIGKILL=no, KillMode=mixed sends it nothing".into()
                }
                Some(mode @ (KillMode::Process | KillMode::None)) => {
                    format!("KillMode={mode} sends it nothing")
                }
                _ => "systemd sends it nothing".into(),
            }
        }
        (Ending::Spared, signals) => {
            format!("it ignores {}, and no SIGKILL follows", chain(signals))
        }
    };
    if is_elsewhere {
        format!("{} signals it by PID: {what}", touch.unit.name())
    } else {
        what
    }
}

pub fn timeline(q: &Inquiry, stop: &Stop) -> Vec<Step> {
    let who = |pids: &[Pid]| {
        if pids.len() > 2 && pids.len() == stop.treatments.len() {
            format!("all {}", pids.len())
        } else {
            q.labels(pids)
        }
    };
    let mut steps: Vec<Step> = Vec::new();
    let mut events = stop.timeline.iter().peekable();
    let mut previous: Option<(Duration, &[Signal])> = None;
    while let Some((at, event)) = events.next() {
        let what = match event {
            Event::Command(command) => command.clone(),
            // The second round follows the first at once, and adds nothing that the reader needs.
            Event::Signal(signals, _) if previous == Some((*at, signals)) => continue,
            Event::Signal(signals, pids) => {
                previous = Some((*at, signals));
                format!("{} to {}", words::list(signals), who(pids))
            }
            Event::Timeout(holding) => {
                match events
                    .next_if(|(_, next)| matches!(next, Event::Signal(_, pids) if pids == holding))
                {
                    Some((_, Event::Signal(signals, _))) => {
                        format!(
                            "{} to {}, still there",
                            words::list(signals),
                            q.labels(holding)
                        )
                    }
                    _ if holding.is_empty() => "the wait times out".into(),
                    _ => format!("systemd stops waiting for {}", q.labels(holding)),
                }
            }
            Event::Hang(pids) => format!("systemd waits for {} without limit", q.labels(pids)),
        };
        steps.push(Step { at: *at, what });
    }
    steps
}

pub fn may_delay(q: &Inquiry, stop: &Stop) -> Option<String> {
    let mut awaited = stop.awaited.clone();
    awaited.sort_unstable();
    awaited.dedup();
    if awaited.is_empty() {
        let has_commands = stop
            .timeline
            .iter()
            .any(|(_, event)| matches!(event, Event::Command(_)));
        return has_commands.then(|| "if a stop command is slow".into());
    }
    Some(format!(
        "if {} {} slow to exit",
        q.labels(&awaited),
        words::agree(&awaited, "is", "are")
    ))
}

pub fn verdict(q: &Inquiry, forecast: &Forecast, scenario: &Scenario) -> String {
    let name = forecast.unit.short();
    let with_fate = |fate| {
        forecast
            .processes
            .iter()
            .filter(|outcome| outcome.fate == fate)
            .map(|outcome| outcome.pid)
            .collect::<Vec<_>>()
    };
    let (dying, at_risk, unknown, surviving) = (
        with_fate(Fate::Dies),
        with_fate(Fate::AtRisk),
        with_fate(Fate::Unknown),
        with_fate(Fate::Survives),
    );
    if let Some(why) = &forecast.refusal {
        return format!("systemd would refuse to {} {name}: {why}.", forecast.action);
    }
    if forecast.is_blind {
        return format!("No forecast: what systemd would do to {name} could not be read.");
    }
    let mut clauses = Vec::new();
    let victims = warnings::victims(q, forecast);
    if victims.is_empty() {
        clauses.push(match dying.len() {
            0 => "Ends no process".into(),
            count if forecast.units.is_empty() => {
                format!(
                    "Ends {} of {name}",
                    words::count(count, "process", "processes")
                )
            }
            count => format!("Ends {}", words::count(count, "process", "processes")),
        });
    } else {
        let (count, verb) = (
            words::count(victims.len(), "daemon", "daemons"),
            words::agree(&victims, "is", "are"),
        );
        let is_own = victims.iter().all(|pid| {
            q.host
                .process(*pid)
                .is_some_and(|process| process.unit == forecast.unit)
        });
        clauses.push(format!(
            "Ends {count} that {verb} not part of {}",
            if is_own { name } else { "the units it reaches" }
        ));
    }
    if !forecast.units.is_empty() {
        clauses.push(format!(
            "reaches {}",
            words::count(forecast.units.len(), "other unit", "other units")
        ));
    }
    if !at_risk.is_empty() {
        clauses.push(format!("puts {} at risk", at_risk.len()));
    }
    if !unknown.is_empty() {
        clauses.push(format!("leaves {} unknown", unknown.len()));
    }
    let left_behind = surviving
        .iter()
        .filter(|pid| !scenario.moved.contains(pid))
        .count();
    if left_behind > 0 && victims.is_empty() {
        clauses.push(format!("leaves {left_behind} running"));
    }
    let mut sentence = words::list(&clauses);
    if forecast.action == Action::Restart && forecast.comes_back == ComesBack::No {
        sentence += ", and it will not come back";
    } else if forecast
        .findings
        .iter()
        .any(|finding| finding.code == Code::HostAction)
    {
        sentence += ", and may take the host down";
    }
    sentence + "."
}

/// One KillMode's effect, beside the others'.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub mode: KillMode,
    pub forecast: Forecast,
    pub cost: &'static str,
}

pub fn compare_kill_modes(q: &Inquiry, scenario: &Scenario) -> Vec<Comparison> {
    let compare = |mode| Comparison {
        mode,
        forecast: super::forecast(
            q,
            &Scenario {
                kill_mode: Some(mode),
                ..scenario.clone()
            },
        ),
        cost: match mode {
            KillMode::ControlGroup => {
                "Leaves nothing behind, and ends every daemon that the unit started."
            }
            KillMode::Mixed => "Ends those daemons too, with SIGKILL and no time to save anything.",
            KillMode::Process => {
                "Saves the daemons, and breeds leftovers: old workers pile up and can hold the port."
            }
            KillMode::None => {
                "Leaves even the main process, so each restart adds an instance. systemd deprecates it."
            }
        },
    };
    KillMode::iter().map(compare).collect()
}
