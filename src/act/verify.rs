//! Comparing a job's result with its forecast.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Actor;
use super::pinned::is_alive;
use crate::findings::forecast::Forecast;
use crate::forecast::comes_back::ComesBack;
use crate::forecast::fate::{Fate, Outcome};
use crate::forecast::scenario::Action;
use crate::host::{Manager, Pid, ProcessId, UnitId};
use crate::plan::Surprise;
use crate::query::{Inquiry, Refusal};
use crate::text::words;

/// Time for a signal that was sent to take effect, and for a daemon that cannot start to say so.
const SETTLE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct ExpectedProcess {
    pid: Pid,
    start_time: u64,
    label: String,
    dies: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Expectation {
    pub who: String,
    is_restart: bool,
    manager_uid: Option<u32>,
    /// The named unit first, each with whether it will be up, if the forecast says.
    units: Vec<(String, Option<bool>)>,
    processes: Vec<ExpectedProcess>,
}

impl Expectation {
    pub fn of(q: &Inquiry, forecast: &Forecast, who: &str) -> Self {
        let expect = |outcome: &Outcome| {
            let dies = match outcome.fate {
                Fate::Dies(_) => true,
                Fate::Survives(_) => false,
                Fate::AtRisk(..) | Fate::Unknown(_) => return None,
            };
            let start_time = q.host.stat(outcome.pid)?.start_time;
            Some(ExpectedProcess {
                pid: outcome.pid,
                start_time,
                label: q.label(outcome.pid),
                dies,
            })
        };
        let decided = forecast
            .effects
            .processes
            .all()
            .iter()
            .filter(|outcome| outcome.pid != std::process::id());
        let comes_up = match forecast.named.comes_back {
            ComesBack::Yes(_) => Some(true),
            ComesBack::No(_) => Some(false),
            ComesBack::OnDemand(_) | ComesBack::Unknown(_) => None,
        };
        let others = forecast
            .effects
            .other_units()
            .filter(|other| other.unit.manager == forecast.named.unit.manager);
        let others = others.map(|other| {
            (
                other.unit.name().to_owned(),
                other.is_certain().then(|| !other.ends_down()),
            )
        });
        Self {
            who: who.to_owned(),
            is_restart: forecast.named.action == Action::Restart,
            manager_uid: forecast.named.unit.manager.uid(),
            units: std::iter::once((forecast.named.unit.name().to_owned(), comes_up))
                .chain(others)
                .collect(),
            processes: decided.filter_map(expect).collect(),
        }
    }
}

impl Actor<'_> {
    /// `units` begins with the named one.
    fn await_quiet(&mut self, units: &[UnitId], action: Action) -> Result<(), Refusal> {
        let (named, manager) = (&units[0], units[0].manager);
        let mut quiet_since = Instant::now();
        loop {
            self.collector.refresh();
            let has_job = |q: &Inquiry| {
                q.manager(manager).is_some()
                    && units.iter().any(|unit| {
                        q.host
                            .unit(unit)
                            .and_then(|unit| unit.state.get())
                            .is_some_and(|state| state.has_job)
                    })
            };
            if self.collector.ask(has_job).value {
                quiet_since = Instant::now();
            } else if quiet_since.elapsed() >= SETTLE {
                break;
            }
            self.check_interrupt(|| {
                format!("systemd goes on with the jobs that the {action} of {named} brought along")
            })?;
            std::thread::sleep(SETTLE / 4);
        }
        Ok(())
    }

    pub(super) fn conclude(
        &mut self,
        expected: &Expectation,
        job_result: Option<&str>,
    ) -> Result<(), Refusal> {
        let manager = Manager::from_uid(expected.manager_uid);
        let units: Vec<UnitId> = expected
            .units
            .iter()
            .filter_map(|(name, _)| UnitId::new(manager, name))
            .collect();
        let Some(named) = units.first() else {
            return Ok(());
        };
        let action = if expected.is_restart {
            Action::Restart
        } else {
            Action::Stop
        };
        self.await_quiet(&units, action)?;
        let word = |is_so: bool, yes: &str, no: &str| if is_so { yes } else { no }.to_owned();
        let mut surprises = Vec::new();
        for process in &expected.processes {
            let died = !is_alive(ProcessId {
                pid: process.pid,
                start_time: process.start_time,
            });
            self.report.ended.extend(died.then_some(process.pid));
            if died != process.dies {
                surprises.push(Surprise {
                    pid: Some(process.pid),
                    subject: process.label.clone(),
                    expected: word(process.dies, "dies", "survives"),
                    observed: word(died, "dies", "survives"),
                });
            }
        }
        let observed = self
            .collector
            .ask(|q| units.iter().map(|unit| is_up(q, unit)).collect::<Vec<_>>())
            .value;
        for ((name, wanted), found) in expected.units.iter().zip(&observed) {
            if let (Some(wanted), Some(found)) = (
                *wanted,
                found.filter(|found| *found != Liveness::RanAndEnded),
            ) && wanted != (found == Liveness::Up)
            {
                surprises.push(Surprise {
                    pid: None,
                    subject: name.clone(),
                    expected: word(wanted, "up", "down"),
                    observed: word(!wanted, "up", "down"),
                });
            }
        }
        let named_state = observed.first().copied().flatten();
        self.report.is_up = named_state.map(|state| state == Liveness::Up);
        let reached_its_goal =
            named_state.is_some_and(|state| (state != Liveness::Down) == expected.is_restart);
        self.report.fell_short =
            !reached_its_goal || job_result.is_some_and(|result| result != "done");
        let state = match named_state {
            Some(Liveness::Up) => "it is up",
            Some(Liveness::Down) => "it is down",
            Some(Liveness::RanAndEnded) => "it ran and ended",
            None => "its state is unknown",
        };
        let job = job_result
            .filter(|result| *result != "done")
            .map(|result| format!(" (the job ended as '{result}')"))
            .unwrap_or_default();
        let described: Vec<String> = surprises.iter().map(Surprise::describe).collect();
        let verdict = if surprises.is_empty() {
            "all as forecast".into()
        } else {
            format!(
                "{}: {}",
                words::count(surprises.len(), "surprise", "surprises"),
                words::list(&described)
            )
        };
        let ended = self.report.ended.clone();
        self.record(
            action.into(),
            Some(named),
            &ended,
            &format!(
                "finished the {action} of {named}: {state}{job}; {} ended; {verdict}",
                ended.len()
            ),
        );
        self.report.surprises = surprises;
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Liveness {
    Up,
    Down,
    /// A one-off job that did its work.
    RanAndEnded,
}

fn is_up(q: &Inquiry, unit: &UnitId) -> Option<Liveness> {
    q.manager(unit.manager)
        .filter(|info| info.stale_since.is_none())?;
    let Some(state) = q.state(unit) else {
        return q.is_absent(unit).then_some(Liveness::Down);
    };
    let is_one_off = || {
        unit.kind() == crate::host::UnitKind::Service
            && q.stop_settings(unit)
                .is_some_and(|settings| !settings.is_daemon() && !settings.remain_after_exit)
    };
    Some(match state.active {
        _ if !state.has_stopped() && state.active != crate::host::ActiveState::Deactivating => {
            Liveness::Up
        }
        crate::host::ActiveState::Inactive
            if is_one_off()
                && q.history(unit)
                    .is_some_and(|history| !history.skipped_by_condition) =>
        {
            Liveness::RanAndEnded
        }
        _ => Liveness::Down,
    })
}
