//! What `unitscope promote --restart` does when the daemon has been ended and its new service does
//! not come up. A second helper process, `Rollback`, starts the daemon again in a new scope.
//!
//! That scope gets an undo record, the file that names the daemon's origin: the unit that it first
//! came from.

use std::time::{Duration, Instant};

use super::log_files::appended_lines;
use super::plan::RestartPlan;
use super::rollback::Rollback;
use crate::actions::common::actor::Actor;
use crate::actions::common::cgroup_procs::read_cgroup_file;
use crate::actions::common::install;
use crate::actions::common::scopes::{self, ScopeSettings};
use crate::actions::promote::install::remove_service_files;
use crate::actions::promote::protocol::HelperRequest;
use crate::actions::promote::startup::{ReadyUnit, StartFailure, await_up};
use crate::collect::read_clock;
use crate::host::{ExecContext, Manager, Pid, ProcessId, Rescue, RescueOrigin, UnitId};
use crate::query::rescues::undo_record_for_process;
use crate::query::targets::ended_since_plan;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::service_file::environment::{Variable, hide_values};
use crate::service_file::paths::ServicePaths;
use crate::store::rescues;
use crate::text::{Text, io_error_text, words};
use crate::why::log;

/// How long to wait for the stop of the service. This is longer than the service's own stop can
/// take.
pub const SERVICE_STOP_TIMEOUT: Duration = Duration::from_secs(200);

/// What was noted of the daemon while it still ran.
pub struct Recovery<'r> {
    request: &'r HelperRequest,
    restart: &'r RestartPlan,
    /// The new service.
    unit: &'r UnitId,
    /// The daemon as a message names it.
    pub label: String,
    exec_context: ExecContext,
    /// Where the daemon first came from, for the undo record of `scope`.
    origin: RescueOrigin,
    /// The scope in which the daemon would be started again.
    scope: UnitId,
    /// The files that the daemon's output goes to, each with its size before the handover.
    log_files: Vec<(Text, u64)>,
    /// The other processes that had one of the daemon's port numbers, as on another address.
    earlier_listeners: Vec<Pid>,
    /// When the handover began, on the wall clock like the time of a journal entry.
    began_at: u64,
}

impl<'r> Recovery<'r> {
    /// Notes how the daemon runs in `from`, and starts the rollback helper. Nothing is changed.
    pub fn prepare(
        actor: &mut Actor,
        request: &'r HelperRequest,
        restart: &'r RestartPlan,
        unit: &'r UnitId,
        from: &UnitId,
    ) -> Result<(Self, Rollback), Refusal> {
        let daemon = request.daemon();
        let scope_name = format!("rescued-{}-{}.scope", unit.stem(), std::process::id());
        let (Some(cgroup_file), Some(scope), Some(exec_context)) = (
            read_cgroup_file(daemon),
            UnitId::new(Manager::System, &scope_name),
            actor.query_host(|inquiry| inquiry.exec_context(daemon.pid).cloned()),
        ) else {
            return Err(ended_since_plan(daemon.pid));
        };
        let rollback = Rollback::start(daemon).map_err(|error| {
            let why = io_error_text(&error);
            Refusal::new(
                ErrorCode::Helper,
                format!("there would be no way back: {why}. Nothing was changed"),
            )
        })?;

        let mut log_files = Vec::new();
        for output in &exec_context.outputs {
            if let Ok(metadata) = std::fs::metadata(output.path.path()) {
                log_files.push((output.path.clone(), metadata.len()));
            }
        }
        log_files.dedup_by(|(later, _), (earlier, _)| later == earlier);
        let mut earlier_listeners =
            actor.query_host(|inquiry| listeners(inquiry, &request.ports.fixed));
        earlier_listeners.retain(|pid| request.processes.iter().all(|own| own.pid != *pid));
        let recovery = Self {
            request,
            restart,
            unit,
            label: actor.query_host(|inquiry| inquiry.label(daemon.pid)),
            exec_context,
            origin: actor.query_host(|inquiry| first_origin(inquiry, daemon, from, &cgroup_file)),
            scope,
            log_files,
            earlier_listeners,
            began_at: read_clock().real,
        };
        Ok((recovery, rollback))
    }

    /// Stops the service that did not come up, and starts the daemon again. The service is removed
    /// only if the daemon is back. `variables` is the daemon's environment, whose values are kept
    /// out of the log lines, and the downtime began at `stopped_at`.
    pub fn roll_back(
        mut self,
        actor: &mut Actor,
        rollback: Rollback,
        failure: &StartFailure,
        mut variables: Vec<Variable>,
        stopped_at: Instant,
    ) -> Result<(), Refusal> {
        let unit = self.unit;
        actor.progress(&format!("{unit} {failure}. Putting {} back", self.label));
        let stopped = install::stop_and_reset(actor, unit, SERVICE_STOP_TIMEOUT);
        // The log files are read before the daemon runs again and adds to them.
        let file_lines: Vec<String> =
            self.log_files.iter().flat_map(|(path, size)| appended_lines(path, *size)).collect();
        let relaunched = self.relaunch(actor, rollback);

        // The cached journal is from before the service's start.
        actor.collector.forget_journal();
        let journal_lines =
            actor.query_host(|inquiry| log::lines_since(inquiry, unit, self.began_at));
        // The name of an option is no secret, and hiding it would garble a message about a typo.
        let hidden_arguments = (self.request.hidden_arguments.iter())
            .filter(|(_, value)| !value.starts_with("--") || value.contains('='));
        variables
            .extend(hidden_arguments.map(|(_, value)| ("ARGUMENT".into(), value.as_str().into())));
        actor.result.log = journal_lines
            .iter()
            .chain(&file_lines)
            .map(|line| hide_values(line, &variables))
            .collect();

        let ready = relaunched.map_err(|why| self.give_up(actor, failure, &why))?;
        let removed = remove_service_files(actor);
        actor.result.is_rolled_back = true;
        actor.result.fell_short = true;
        let description = format!(
            "removed {unit}, which {failure}, and started {} again in {}, where it {}",
            self.label,
            self.scope,
            ready.describe(stopped_at)
        );
        actor.record_outcome("roll-back", Some(unit), &ready.pids, &description);
        let lost = actor.query_host(|inquiry| self.not_restored(inquiry, &ready));
        if !lost.is_empty() {
            let caveat = format!("The daemon now runs without {}.", words::full_list(&lost));
            actor.result.caveats.push(caveat);
        }
        stopped.and(removed)
    }

    /// Has the rollback helper start the daemon again in a new scope, waits for the daemon, and
    /// gives the scope an undo record.
    fn relaunch(
        &mut self,
        actor: &mut Actor,
        rollback: Rollback,
    ) -> Result<ReadyUnit, StartFailure> {
        let settings = ScopeSettings {
            scope: &self.scope,
            description: "Started again by unitscope after a promotion failed",
            delegate: false,
            shutdown_order: &scopes::read_shutdown_order(actor, &self.origin.unit)
                .unwrap_or_default(),
        };
        // Without a scope of its own the daemon stays in the scope of this helper, which is just as
        // far from the daemon's old unit.
        let _ = scopes::start_scope(actor, &settings, rollback.id);
        if let Some(scope) = scopes::current_unit(actor, rollback.id.pid) {
            self.scope = scope;
        }
        rollback.start_daemon(&self.restart.relaunch).map_err(|error| {
            StartFailure::Other(format!("could not be run: {}", io_error_text(&error)))
        })?;
        let ready = await_up(actor, &self.scope, &self.request.ports, self.restart.start_timeout)?;

        let undo_record = actor.query_host(|inquiry| {
            let root = inquiry.host.process(*ready.pids.first()?)?.id()?;
            Some(Rescue {
                scope: self.scope.clone(),
                scope_started_at: Some(inquiry.run(&self.scope)?.started_at),
                origins: vec![RescueOrigin { root, ..self.origin.clone() }],
            })
        });
        if let Some(undo_record) = undo_record {
            // The daemon is up, so a record that cannot be written is no failure of the rollback.
            let _ = rescues::write(&undo_record);
        }
        Ok(ready)
    }

    /// Returns the error for a daemon that neither the service nor the rollback has brought up. The
    /// service's files stay, since they hold the only copy of the daemon's environment.
    fn give_up(&self, actor: &mut Actor, failure: &StartFailure, why: &StartFailure) -> Refusal {
        let Self { request, unit, label, .. } = self;
        let attempts = format!("{unit} {failure}, and started again as it was, the daemon {why}");
        actor.collector.refresh();
        let servers = actor.query_host(|inquiry| {
            let mut pids = listeners(inquiry, &request.ports.fixed);
            pids.retain(|pid| !self.earlier_listeners.contains(pid));
            let place = &inquiry.host.process(*pids.first()?)?.unit;
            Some(format!("{} in {place}", inquiry.labels(&pids)))
        });
        let Some(servers) = servers else {
            let message = format!(
                "{label} is DOWN: {attempts}. The service and its environment are kept. Remove the \
                 cause, and run `systemctl start {unit}`. `unitscope why {}` has the old command",
                request.daemon().pid
            );
            return Refusal::new(ErrorCode::LeftDown, message);
        };

        // Whatever serves the port may start at boot too, so the service must not.
        let link = ServicePaths::new(unit).link;
        let is_disabled = install::remove_file(&link).is_ok();
        actor.result.files.retain(|path| *path != link || !is_disabled);
        let state = if is_disabled { "disabled" } else { "enabled" };
        let _ = install::daemon_reload(actor);
        let message = format!(
            "{label} was not promoted: {attempts}. Its port is now served by {servers}, so check \
             that this is the daemon. The service is stopped and {state}, and keeps the environment"
        );
        Refusal::new(ErrorCode::CannotStart, message)
    }

    /// Returns what the old daemon had and the new one lacks, each as words for a list.
    fn not_restored(&self, inquiry: &Inquiry, ready: &ReadyUnit) -> Vec<String> {
        let mut lost = self.restart.not_restorable.clone();
        let Some(new) = ready.pids.first().and_then(|pid| inquiry.exec_context(*pid)) else {
            return lost;
        };
        let old = &self.exec_context;
        let confinement = old.confinement.iter().filter(|it| !new.confinement.contains(it));
        lost.extend(confinement.map(Text::to_string));
        let limits = old.limits.iter().filter(|it| !new.limits.contains(it));
        lost.extend(limits.map(|(key, value)| format!("{key}={value}")));
        if new.nice != old.nice {
            lost.push(format!("Nice={}", old.nice));
        }
        if new.oom_score_adjust != old.oom_score_adjust {
            lost.push(format!("OOMScoreAdjust={}", old.oom_score_adjust));
        }
        lost
    }
}

/// Returns the processes that listen on any of the ports.
fn listeners(inquiry: &Inquiry, ports: &[u16]) -> Vec<Pid> {
    // The index is asked for only so that every process's descriptors get read.
    inquiry.holders();
    let pids = inquiry.host.processes.keys().copied();
    let mut pids: Vec<Pid> = pids
        .filter(|pid| inquiry.host.listening_ports(*pid).iter().any(|port| ports.contains(port)))
        .collect();
    pids.sort_unstable();
    pids
}

/// Returns where the daemon first came from: the origin in its undo record if unitscope has moved
/// it before, or else its present place in `from`.
fn first_origin(
    inquiry: &Inquiry,
    daemon: ProcessId,
    from: &UnitId,
    cgroup_file: &[u8],
) -> RescueOrigin {
    let present = RescueOrigin {
        root: daemon,
        unit: from.clone(),
        unit_started_at: inquiry.run(from).map_or(0, |run| run.started_at),
        cgroups: cgroup_file.into(),
    };
    undo_record_for_process(inquiry, daemon.pid)
        .and_then(|rescue| rescue.origins.first().cloned())
        .unwrap_or(present)
}
