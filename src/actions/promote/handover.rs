//! The helper that ends a daemon, starts its service, and starts the daemon again if that fails.

use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::plan::{Promotion, files_of};
use super::rollback::{Relaunch, Rollback};
use super::service_file::environment::without_values;
use crate::actions::common::install::{self, IfPresent};
use crate::actions::common::readiness::{self, ReadyUnit, StartFailure};
use crate::actions::common::record::Operator;
use crate::actions::common::result::ActionResult;
use crate::actions::common::scopes::NewUnit;
use crate::actions::reap::plan::Reap;
use crate::actions::{Actor, Interrupts};
use crate::collect::cgroups::read_memberships;
use crate::collect::liveness::is_alive;
use crate::collect::{Collector, read_clock};
use crate::host::{Manager, Pid, ProcessId, Rescue, RescueOrigin, UnitId};
use crate::query::ports::Ports;
use crate::query::{ErrorCode, Refusal};
use crate::store::rescues;
use crate::systemd::Placement;
use crate::text::{Text, explain, words};
use crate::why::log;

/// Longer than the service's own stop can take.
const STOP_PATIENCE: Duration = Duration::from_secs(200);

#[derive(Serialize, Deserialize)]
pub struct HandoverRequest {
    who: Operator,
    unit: String,
    from: String,
    family: Vec<ProcessId>,
    text: String,
    forking_text: Option<String>,
    ports: Ports,
    stop_timeout: Duration,
    wait: Option<Duration>,
    way_back: Relaunch,
}

#[derive(Serialize, Deserialize)]
pub enum HandoverMessage {
    Progress(String),
    Outcome(HandoverResult),
}

/// The parts of a `Report` that a handover has.
#[derive(Serialize, Deserialize)]
pub struct HandoverResult {
    changed: bool,
    ended: Vec<Pid>,
    is_up: Option<bool>,
    is_rolled_back: bool,
    record: Vec<String>,
    log: Vec<String>,
    files: Vec<String>,
    text: Option<String>,
    error: Option<Refusal>,
}

impl HandoverRequest {
    pub fn of(promotion: &Promotion, who: &Operator) -> Self {
        Self {
            who: who.clone(),
            unit: promotion.unit.qualified(),
            from: promotion.from.qualified(),
            family: promotion.family.clone(),
            text: promotion.text.clone(),
            forking_text: promotion.forking_text.clone(),
            ports: promotion.ports.clone(),
            stop_timeout: promotion.stop_timeout,
            wait: promotion.wait,
            way_back: Relaunch::of(&promotion.way_back, promotion.way_back_as),
        }
    }
}

impl HandoverResult {
    fn of(report: ActionResult, error: Option<Refusal>) -> Self {
        Self {
            changed: report.changed,
            ended: report.ended,
            is_up: report.is_up,
            is_rolled_back: report.is_rolled_back,
            record: report.record,
            log: report.log,
            files: report.files.iter().map(Text::to_string).collect(),
            text: report.text,
            error,
        }
    }

    pub fn fill_in(self, report: &mut ActionResult) -> Result<(), Refusal> {
        *report = ActionResult {
            changed: self.changed,
            ended: self.ended,
            is_up: self.is_up,
            is_rolled_back: self.is_rolled_back,
            fell_short: self.is_rolled_back,
            record: self.record,
            log: self.log,
            files: self.files.into_iter().map(Text::from).collect(),
            text: self.text,
            ..ActionResult::default()
        };
        self.error.map_or(Ok(()), Err)
    }
}

/// Standard input is a socket: the order comes in, and the messages go out, whether or not anybody still listens.
pub fn run() -> io::Result<()> {
    let order: HandoverRequest = serde_json::from_str(
        &io::stdin().lock().lines().next().ok_or(io::ErrorKind::UnexpectedEof)??,
    )?;
    let (unit, from) = UnitId::from_qualified(&order.unit)
        .zip(UnitId::from_qualified(&order.from))
        .ok_or(io::ErrorKind::InvalidInput)?;
    let line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // A caller that is suspended reads nothing.
    line.set_write_timeout(Some(Duration::from_secs(1)))?;
    let tell = |message: &HandoverMessage| {
        _ = serde_json::to_string(message).map(|text| writeln!(&line, "{text}"));
    };
    let (mut collector, interrupts) = (Collector::default(), Interrupts::default());
    let mut actor = Actor {
        collector: &mut collector,
        progress: &|step| tell(&HandoverMessage::Progress(step.into())),
        interrupts: &interrupts,
        expects_termination: true,
        who: order.who.clone(),
        report: ActionResult::default(),
    };
    let error = actor.hand_over(&order, &unit, &from).err();
    if let Some(error) = &error {
        actor.record(
            "failure",
            Some(&unit),
            &[],
            &format!("did not promote PID {}: {error}", order.family[0].pid),
        );
    }
    tell(&HandoverMessage::Outcome(HandoverResult::of(actor.report, error)));
    Ok(())
}

/// What is noted of the daemon while it still runs.
struct Old {
    label: String,
    origin: RescueOrigin,
    scope: UnitId,
    logs: Vec<(Text, u64)>,
}

impl Actor<'_> {
    fn hand_over(
        &mut self,
        order: &HandoverRequest,
        unit: &UnitId,
        from: &UnitId,
    ) -> Result<(), Refusal> {
        let root = order.family[0];
        self.collector.refresh();
        self.shelter_self()?;
        let old = self.note_down(root, unit, from)?;
        let standby = Rollback::start(root).map_err(|error| {
            Refusal::new(
                ErrorCode::Helper,
                format!("there would be no way back: {}. Nothing was changed", explain(&error)),
            )
        })?;
        let variables = self.install_service(unit, &order.text, root)?;
        self.report.changed = true;
        let (began, asked_at) = (Instant::now(), read_clock().real);
        let reap = Reap {
            unit: from.clone(),
            roots: vec![root],
            ending: order.family.clone(),
            spared: Vec::new(),
            timeout: order.stop_timeout,
        };
        if let Err(error) = self.retire(&reap)
            && is_alive(root)
        {
            self.remove_files()?;
            return Err(Refusal {
                message: format!(
                    "{error}. {unit} was not started, and is removed; promote it again once that has ended"
                ),
                ..error
            });
        }
        let fall = match self.try_service(order, unit) {
            Ok(up) => {
                self.report.is_up = Some(true);
                let what = format!(
                    "promoted {} from {from} to {unit}, which is enabled and {}",
                    old.label,
                    up.describe(began)
                );
                self.record("promote", Some(unit), &up.pids, &what);
                return Ok(());
            }
            Err(fall) => fall,
        };
        self.report.is_up = Some(false);
        (self.progress)(&format!("{unit} {fall}. Putting {} back", old.label));
        let stopped = self.stop_and_forget(unit, STOP_PATIENCE);
        let own_logs: Vec<String> =
            old.logs.iter().flat_map(|(path, size)| readiness::appended(path, *size)).collect();
        let relaunched = self.relaunch(standby, order, &old);
        self.collector.forget_the_journal();
        let lines = self.collector.ask(|inquiry| log::since(inquiry, unit, asked_at)).value;
        self.report.log =
            lines.iter().chain(&own_logs).map(|line| without_values(line, &variables)).collect();
        let removed = self.remove_files();
        let up = relaunched.map_err(|why| {
            let message = format!("{} is DOWN: {unit} {fall}, and started again as it was, it {why}. `unitscope why {}` has its command", old.label, root.pid);
            Refusal::new(ErrorCode::LeftDown, message)
        })?;
        self.report.is_rolled_back = true;
        let what = format!(
            "removed {unit}, which {fall}, and started {} again in {}, where it {}",
            old.label,
            old.scope,
            up.describe(began)
        );
        self.record("roll-back", Some(unit), &up.pids, &what);
        stopped.and(removed)
    }

    /// Out of the caller's unit or login, which may end at any time.
    fn shelter_self(&mut self) -> Result<(), Refusal> {
        let pid = std::process::id();
        let scope = UnitId::new(
            Manager::System,
            &format!("unitscope-{pid}-{}.scope", self.collector.host.clock.monotonic / 1000),
        );
        let (scope, id) = scope
            .zip(self.collector.host.process(pid).and_then(crate::host::Process::id))
            .ok_or_else(|| {
                Refusal::new(ErrorCode::Helper, "the helper cannot see itself in /proc")
            })?;
        let new = NewUnit {
            scope: &scope,
            description: "unitscope, seeing a promotion through",
            delegate: false,
            placement: &Placement::default(),
        };
        self.start_scope(&new, id).map_err(|why| why.into_refusal(&scope, pid))
    }

    fn note_down(&mut self, root: ProcessId, unit: &UnitId, from: &UnitId) -> Result<Old, Refusal> {
        let cgroups = read_memberships(root.pid).ok().filter(|_| is_alive(root));
        let scope = UnitId::new(
            Manager::System,
            &format!("rescued-{}-{}.scope", unit.stem(), std::process::id()),
        );
        let (cgroups, scope) = cgroups.zip(scope).ok_or_else(|| {
            Refusal::new(
                ErrorCode::NoSuchProcess,
                format!("PID {} has ended since the plan", root.pid),
            )
        })?;
        let answer = self.collector.ask(|inquiry| {
            let own = RescueOrigin {
                root,
                unit: from.clone(),
                unit_started_at: inquiry.run(from).map_or(0, |run| run.started_at),
                cgroups: cgroups.as_slice().into(),
            };
            let earlier = crate::query::rescues::rescue_of(inquiry, root.pid)
                .and_then(|rescue| rescue.origins.first().cloned());
            let mut logs: Vec<Text> = inquiry
                .launch(root.pid)
                .iter()
                .flat_map(|launch| &launch.outputs)
                .map(|output| output.path.clone())
                .collect();
            logs.dedup();
            (inquiry.label(root.pid), earlier.unwrap_or(own), logs)
        });
        let (label, origin, logs) = answer.value;
        let logs = logs
            .into_iter()
            .filter_map(|path| Some((path.clone(), std::fs::metadata(path.path()).ok()?.len())))
            .collect();
        Ok(Old { label, origin, scope, logs })
    }

    fn try_service(
        &mut self,
        order: &HandoverRequest,
        unit: &UnitId,
    ) -> Result<ReadyUnit, StartFailure> {
        let first = self.start_service(unit, order);
        let (Err(StartFailure::Left), Some(text)) = (&first, &order.forking_text) else {
            return first;
        };
        (self.progress)(
            "The command puts itself in the background, so the service becomes Type=forking",
        );
        self.report.text = Some(text.clone());
        self.stop_and_forget(unit, STOP_PATIENCE)?;
        install::write(&files_of(unit)[0], text, 0o644, IfPresent::Replace)?;
        self.load_unit_files()?;
        self.start_service(unit, order)
    }

    fn start_service(
        &mut self,
        unit: &UnitId,
        order: &HandoverRequest,
    ) -> Result<ReadyUnit, StartFailure> {
        (self.progress)(&format!("Starting {unit}"));
        self.run_job(Duration::ZERO, |systemd| systemd.start_at_once(unit))?;
        self.await_up(unit, &order.ports, order.wait)
    }

    fn relaunch(
        &mut self,
        standby: Rollback,
        order: &HandoverRequest,
        old: &Old,
    ) -> Result<ReadyUnit, StartFailure> {
        let placement = self
            .patiently(Manager::System, |systemd| {
                systemd.placement(
                    &old.origin.unit.manager.service().unwrap_or_else(|| old.origin.unit.clone()),
                )
            })
            .unwrap_or_default();
        let new = NewUnit {
            scope: &old.scope,
            description: "Started again by unitscope after a promotion failed",
            delegate: false,
            placement: &placement,
        };
        // Without a scope of its own it stays in this helper's, which is as far from its old unit.
        let _ = self.start_scope(&new, standby.id);
        let home = self.home_of(standby.id.pid).unwrap_or_else(|| old.scope.clone());
        standby.launch(&order.way_back).map_err(|error| {
            StartFailure::Other(format!("could not be run: {}", explain(&error)))
        })?;
        let up = self.await_up(&home, &order.ports, order.wait)?;
        let record = self.collector.ask(|inquiry| {
            let root = inquiry.host.process(*up.pids.first()?)?.id()?;
            Some(Rescue {
                scope: old.scope.clone(),
                scope_started_at: Some(inquiry.run(&old.scope)?.started_at),
                origins: vec![RescueOrigin { root, ..old.origin.clone() }],
            })
        });
        let _ = record.value.map(|record| rescues::write(&record));
        Ok(up)
    }
}

impl ReadyUnit {
    fn describe(&self, stopped_at: Instant) -> String {
        let ports = if self.ports.is_empty() {
            String::new()
        } else {
            format!(" on port {}", words::list(&self.ports))
        };
        let downtime = self.since.saturating_duration_since(stopped_at);
        format!("has stayed up{ports}; the downtime was {:.1} s", downtime.as_secs_f64())
    }
}
