//! Makes a running daemon the main process of its new service, without stopping or signalling it.
//!
//! systemd has no call for that, but a service of Type=forking takes its main process from a PID
//! file. So the service is started once with a drop-in under /run:
//!
//! 1. In place of the daemon's command, the service runs `sleep` as a placeholder.
//! 2. The daemon and its descendants are moved into the placeholder's cgroup.
//! 3. The placeholder is ended. systemd reads the PID file, which names the daemon.
//! 4. The drop-in is removed, and systemd reloads. The next start runs the real command.
//!
//! The drop-in also makes a stop harmless, so the service can be withdrawn after any failed step.

use std::time::{Duration, Instant};

use super::install::{install_service, remove_service_files};
use super::plan::{adopted_roots, plan_move_out};
use super::protocol::HelperRequest;
use super::startup::await_up;
use crate::actions::common::actor::{Actor, MANAGER_TIMEOUT, POLL_INTERVAL};
use crate::actions::common::cgroup_procs::{move_to_cgroups, read_cgroup_file};
use crate::actions::common::install::{self, IfPresent, UNIT_FILE_MODE};
use crate::actions::common::pidfd::CheckedProcess;
use crate::actions::common::result::with_note;
use crate::actions::common::scopes;
use crate::actions::rescue::move_plan::{Drain, NewScope};
use crate::actions::rescue::plan::plan_scope_per_tree;
use crate::actions::rescue::run::IfEnded;
use crate::actions::rescue::sweep::sweep;
use crate::actions::rescue::{self, drain};
use crate::collect::liveness::is_alive;
use crate::host::{ActiveState, Process, ProcessId, Signal, TimeoutMode, UnitId, untried_mark};
use crate::query::targets::ended_since_plan;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::Text;

/// The placeholder's name in /proc.
const PLACEHOLDER: &str = "sleep";
/// How long the stop of a service that is withdrawn may take. Its own timeout is a second.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// The daemon and the service that is to take it over.
struct Adoption<'a> {
    daemon: ProcessId,
    unit: &'a UnitId,
    /// The path and the text of the drop-in.
    drop_in: (Text, String),
}

/// Installs the service `unit`, and has it take over the daemon from the unit `from`. `pid_file` is
/// a file of root's that holds the daemon's PID.
pub fn run(
    actor: &mut Actor,
    request: &HelperRequest,
    unit: &UnitId,
    from: &UnitId,
    pid_file: &str,
) -> Result<(), Refusal> {
    let daemon = request.daemon();
    let old_cgroups = read_cgroup_file(daemon).ok_or_else(|| ended_since_plan(daemon.pid))?;
    let label = actor.query_host(|inquiry| inquiry.label(daemon.pid));
    install_service(actor, unit, request)?;

    // The name sorts after any drop-in that the host has for all services.
    let path = format!("/run/systemd/system/{}.d/zz-unitscope-promote.conf", unit.name());
    let adoption = Adoption { daemon, unit, drop_in: (path.into(), drop_in_text(pid_file)) };
    actor.progress(&format!("Making {label} the main process of {unit}"));
    if let Err(error) = adoption.take_over(actor) {
        let note = adoption.withdraw(actor, &old_cgroups);
        return Err(with_note(error, &note));
    }

    // The old unit may react to its loss, as by running its stop command.
    let outcome = await_up(actor, unit, &request.ports, Some(MANAGER_TIMEOUT));
    let promoted = format!("promoted {label} from {from} to {unit}, which is enabled");
    actor.result.is_up = Some(outcome.is_ok());
    match outcome {
        Ok(ready) if is_alive(daemon) => {
            let description = format!("{promoted}; it has kept running{}", ready.on_ports());
            actor.record_outcome("promote", Some(unit), &ready.pids, &description);
            actor.result.caveats.push(format!(
                "The service's command has not been tried. `systemctl restart {}` tries it.",
                unit.stem()
            ));
        }
        outcome => {
            let why = outcome.err().map_or_else(|| "has ended".into(), |why| why.to_string());
            let description =
                format!("{promoted}, but then it {why}; see `systemctl status {unit}`");
            actor.record_outcome("promote", Some(unit), &[daemon.pid], &description);
            actor.result.fell_short = true;
        }
    }
    Ok(())
}

/// Returns the drop-in. With the prefix `-`, the placeholder's death by a signal is no failure. A
/// stop sends only the main process a signal, and only SIGCONT.
fn drop_in_text(pid_file: &str) -> String {
    format!(
        "# unitscope removes this file once the service has taken over its running daemon.\n\
         [Service]\n\
         Type=forking\n\
         PIDFile={pid_file}\n\
         ExecStartPre=\n\
         ExecStart=\n\
         ExecStart=-/bin/{PLACEHOLDER} 300\n\
         RuntimeDirectory=\n\
         TimeoutStartSec=310\n\
         Restart=no\n\
         KillMode=process\n\
         KillSignal=SIGCONT\n\
         SendSIGHUP=no\n\
         SendSIGKILL=no\n\
         TimeoutStopFailureMode=terminate\n\
         TimeoutStopSec=1\n"
    )
}

impl Adoption<'_> {
    /// Does the four steps. After an error, the daemon may be in either unit.
    fn take_over(&self, actor: &mut Actor) -> Result<(), Refusal> {
        let Self { daemon, unit, .. } = *self;
        self.load_drop_in(actor)?;
        let moves = actor.query_host(|inquiry| plan_move_out(inquiry, daemon))?;
        for drain in moves.drains {
            drain::run::start(actor, &Drain { writer_unit: unit.clone(), ..drain })?;
        }

        install::run_job(actor, Duration::ZERO, |systemd| {
            systemd.start_ignoring_dependencies(unit)
        })?;
        let placeholder = self.await_state(actor, "start", |inquiry| self.placeholder(inquiry))?;
        let cgroups = read_cgroup_file(placeholder).ok_or_else(|| self.failed("start"))?;
        let mut trees = actor
            .query_host(|inquiry| plan_scope_per_tree(inquiry, &adopted_roots(inquiry, daemon)))?
            .scopes;
        for tree in &mut trees {
            tree.unit = unit.clone();
        }
        let destinations: Vec<(&NewScope, &[u8])> =
            trees.iter().map(|tree| (tree, &cgroups[..])).collect();
        sweep(actor, &destinations)?;
        if !is_alive(daemon) {
            return Err(ended_since_plan(daemon.pid));
        }

        end(placeholder);
        let step = "take the daemon as its main process";
        let started_at = self.await_state(actor, step, |inquiry| self.adopted_at(inquiry))?;
        install::write_file(
            &untried_mark(unit, started_at),
            "",
            UNIT_FILE_MODE,
            IfPresent::Replace,
        )?;

        install::remove_file(&self.drop_in.0)?;
        install::daemon_reload(actor)?;
        self.await_state(actor, "load its real command", |inquiry| {
            self.adopted_at(inquiry).filter(|_| self.is_stop_harmless(inquiry) == Some(false))
        })?;
        Ok(())
    }

    /// Writes the drop-in and has systemd load it. Succeeds only if the drop-in is in force.
    fn load_drop_in(&self, actor: &mut Actor) -> Result<(), Refusal> {
        let (path, text) = &self.drop_in;
        install::write_file(path, text, UNIT_FILE_MODE, IfPresent::Replace)?;
        install::daemon_reload(actor)?;
        match actor.query_host(|inquiry| self.is_stop_harmless(inquiry)) {
            Some(true) => Ok(()),
            _ => Err(self.failed("load its drop-in")),
        }
    }

    /// Returns whether systemd has the drop-in's settings loaded, or `None` if it did not say.
    fn is_stop_harmless(&self, inquiry: &Inquiry) -> Option<bool> {
        let settings = inquiry.stop_settings(self.unit)?;
        Some(
            settings.kill_signal == Signal::CONT
                && !settings.send_sigkill
                && settings.timeout_mode.is_none_or(|mode| mode == TimeoutMode::Terminate),
        )
    }

    /// Returns the service's placeholder once that runs. Until it has the name `sleep`, systemd is
    /// still setting up its user and directory, and that may fail.
    fn placeholder(&self, inquiry: &Inquiry) -> Option<ProcessId> {
        let control = inquiry.host.process(inquiry.run(self.unit)?.control?)?;
        if control.stat.get()?.name.as_str() == PLACEHOLDER { control.id() } else { None }
    }

    /// Returns when the service started, if it is active with the daemon inside as its main
    /// process.
    fn adopted_at(&self, inquiry: &Inquiry) -> Option<u64> {
        let run = inquiry.run(self.unit)?;
        let is_adopted = inquiry.state(self.unit)?.active == ActiveState::Active
            && run.main == Some(self.daemon.pid)
            && inquiry.host.members(self.unit).contains(&self.daemon.pid);
        if is_adopted { Some(run.started_at) } else { None }
    }

    /// Returns whether the service can no longer take the daemon over. If the placeholder ends too
    /// early, systemd accepts the PID file although the daemon is still in its old unit.
    fn has_failed(&self, inquiry: &Inquiry) -> bool {
        let pid = self.daemon.pid;
        let is_main = inquiry.run(self.unit).is_some_and(|run| run.main == Some(pid));
        let is_outside = inquiry.host.process(pid).is_some_and(|it| it.unit != *self.unit);
        (is_main && is_outside)
            || inquiry.state(self.unit).is_some_and(|state| state.has_stopped() && !state.has_job)
    }

    /// Reads the host again and again until `question` has an answer. Fails once the takeover has
    /// failed, or after a timeout. `step` says what the service then did not do.
    fn await_state<T>(
        &self,
        actor: &mut Actor,
        step: &str,
        question: impl Fn(&Inquiry) -> Option<T>,
    ) -> Result<T, Refusal> {
        let began = Instant::now();
        while began.elapsed() < MANAGER_TIMEOUT {
            actor.collector.refresh();
            actor.collector.refresh_units(std::slice::from_ref(self.unit));
            if let Some(answer) = actor.query_host(&question) {
                return Ok(answer);
            }
            if actor.query_host(|inquiry| self.has_failed(inquiry)) {
                break;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Err(self.failed(step))
    }

    fn failed(&self, step: &str) -> Refusal {
        let unit = self.unit;
        let message = format!("{unit} did not {step}; `journalctl -u {unit}` may say why");
        Refusal::new(ErrorCode::CannotStart, message)
    }

    /// Takes the daemon out of the service, and removes the service. Returns a note that says where
    /// that has left the daemon.
    fn withdraw(&self, actor: &mut Actor, old_cgroups: &[u8]) -> String {
        let Self { daemon, unit, .. } = *self;
        actor.collector.refresh();
        let has_started = actor.query_host(|inquiry| {
            inquiry.state(unit).is_none_or(|state| !state.active.is_down() || state.has_job)
        });
        // Without the drop-in, a stop would end the daemon if the service has taken it over.
        if has_started && self.load_drop_in(actor).is_err() {
            return self.keep(actor, old_cgroups);
        }
        let placeholder = actor.query_host(|inquiry| self.placeholder(inquiry));
        let _ = install::stop_and_reset(actor, unit, STOP_TIMEOUT);
        if let Some(placeholder) = placeholder {
            end(placeholder);
        }
        self.move_back(actor, old_cgroups);

        let removed = install::remove_file(&self.drop_in.0).and(remove_service_files(actor));
        let service = match removed {
            Ok(()) => format!("{unit} is removed"),
            Err(error) => error.message,
        };
        match scopes::current_unit(actor, daemon.pid) {
            Some(place) if is_alive(daemon) => {
                format!("{service}, and the daemon runs on in {place}")
            }
            _ => format!("{service}, and the daemon has ended by itself"),
        }
    }

    /// Leaves a service that cannot be stopped safely. Returns a note that says how to finish.
    fn keep(&self, actor: &mut Actor, old_cgroups: &[u8]) -> String {
        let unit = self.unit;
        if actor.query_host(|inquiry| self.adopted_at(inquiry)).is_some() {
            let _ = install::remove_file(&self.drop_in.0);
            return format!(
                "The daemon is the main process of {unit}. Run `systemctl daemon-reload` to finish"
            );
        }
        self.move_back(actor, old_cgroups);
        let place = scopes::current_unit(actor, self.daemon.pid)
            .map_or_else(|| "an unknown unit".into(), |place| place.to_string());
        format!(
            "{unit} could not be removed, and the daemon is in {place}. Do not stop {unit} while \
             `systemctl status {unit}` shows the daemon"
        )
    }

    /// Moves the service's processes back into the daemon's old cgroups. If the old unit has gone
    /// meanwhile, as an empty scope does, the daemon gets a new scope.
    fn move_back(&self, actor: &mut Actor, old_cgroups: &[u8]) {
        // A tree can fork while it is being moved, which a further round makes up for.
        for _ in 0..3 {
            actor.collector.refresh();
            let host = actor.host();
            let members = host.members(self.unit).iter().filter_map(|pid| host.process(*pid));
            for member in members.filter_map(Process::id).filter(|id| is_alive(*id)) {
                let _ = move_to_cgroups(&actor.collector.hierarchy, member.pid, old_cgroups);
            }
        }
        if scopes::current_unit(actor, self.daemon.pid).as_ref() == Some(self.unit)
            && let Ok(moves) = actor.query_host(|inquiry| {
                plan_scope_per_tree(inquiry, &adopted_roots(inquiry, self.daemon))
            })
        {
            // The note of the withdrawal says where the daemon is, so an error adds nothing.
            let _ = rescue::run::run(actor, &moves, IfEnded::CarryOn);
        }
    }
}

fn end(placeholder: ProcessId) {
    if let Some(process) = CheckedProcess::new(placeholder) {
        // A placeholder that has ended by itself is as good.
        let _ = process.send(Signal::TERM);
    }
}
