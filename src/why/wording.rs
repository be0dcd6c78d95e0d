//! The sentences that say how a run ended, who asked for that, and which processes were lost.
//!
//! `why` shows these sentences, `watch` writes them to the journal, and `check` quotes some.
//!
//! A *run* lasts from one start of a unit until the unit is down again. The *requester* is the user
//! and the command that asked systemd for the job that ended the run.

use std::iter;

use super::dependency_chain::{self, DependencyLink};
use super::event::{EndEvent, JobCause};
use super::manager_message::{CommandExit, ExitCause, Timeout};
use super::runs::{EndKind, RunEnding};
use crate::host::{Edge, Exec, ServiceResult, UnitId};
use crate::store::journal_record::{ProcessRecord, Requester};
use crate::text::{Text, words};

/// The most characters of a requester's command line that are shown.
const REQUESTER_COMMAND_LIMIT: usize = 200;
/// The most characters of a lost process's command line that are shown.
const PROCESS_COMMAND_LIMIT: usize = 300;

/// Says how a run ended, in a clause without a capital or a full stop. The clause ends with
/// systemd's result, unless that result is success or would add nothing.
pub fn describe_ending(ending: &RunEnding) -> String {
    let exit = ending.exit.as_ref().map(|exit| describe_exit(exit, ending.exec.as_ref()));
    let start_result = ending.failed_start.as_ref().map(Text::as_str);
    let clause = match ending.kind() {
        kind @ (EndKind::Stop | EndKind::Restart) => {
            let trouble = match (ending.timeout, exit) {
                (Some(Timeout::Stop { sends_sigkill: true }), _) => {
                    ", which timed out and ended in SIGKILL".into()
                }
                (Some(_), _) => ", which timed out".into(),
                (None, Some(exit)) => format!(", in which {exit}"),
                (None, None) => String::new(),
            };
            format!("systemd was asked for a {kind}{trouble}")
        }
        EndKind::Oom => describe_oom_kill(ending),
        EndKind::Watchdog => "it stopped answering its watchdog, so systemd aborted it".into(),
        EndKind::Timeout => describe_timeout(ending).into(),
        // This clause and the next already state the result, so they return without the suffix.
        EndKind::Skipped => return "its start was skipped, because a condition was false".into(),
        EndKind::StartFailed if ending.hit_start_limit => {
            return describe_result(Some(&ServiceResult::StartLimitHit)).into();
        }
        EndKind::StartFailed if start_result == Some("dependency") => {
            "its start was dropped, because a unit that it requires failed".into()
        }
        EndKind::StartFailed if start_result == Some("assert") => {
            "its start failed, because an assert was false".into()
        }
        EndKind::Unknown if ending.was_cut_off_by_boot => {
            "the host has booted since, and no end was logged before that, as in a power cut".into()
        }
        EndKind::Unknown => match exit {
            Some(exit) => format!("{exit}, and the journal lacks whether that was in a stop"),
            None => "the journal lacks the lines that would say how".into(),
        },
        EndKind::Exit if ending.is_successful_oneshot() => {
            "its command finished, which ends a oneshot's run and whatever that has started".into()
        }
        EndKind::StartFailed | EndKind::Killed | EndKind::Exit => {
            let how = exit.unwrap_or_else(|| describe_result(ending.result.as_ref()).into());
            match ending.client_signal {
                Some(signal) => format!("`systemctl kill` sent it {signal}, and {how}"),
                None if ending.was_reloading => format!("it was asked to reload, and {how}"),
                None => how,
            }
        }
    };
    match &ending.result {
        None | Some(ServiceResult::Success) => clause,
        // The clause has the exit status already.
        Some(ServiceResult::ExitCode) if ending.exit.is_some() => clause,
        Some(result) => format!("{clause} (result: {result})"),
    }
}

fn describe_oom_kill(ending: &RunEnding) -> String {
    let victims: Vec<String> =
        ending.oom_victims.iter().map(|(pid, name)| format!("{name} ({pid})")).collect();
    match (victims.is_empty(), ending.has_outlived_oom_kill()) {
        (true, true) => "the OOM killer ended one of its processes, and the unit went on".into(),
        (true, false) => "it ran out of memory, and the OOM killer struck".into(),
        (false, _) => format!("the kernel's OOM killer ended {}", words::list(&victims)),
    }
}

/// Returns a clause such as "ExecStartPre=/usr/sbin/nginx -t exited with status 1".
fn describe_exit(exit: &CommandExit, exec: Option<&Exec>) -> String {
    let command_line = exec.map(|exec| Exec::summarize(std::slice::from_ref(exec)));
    let process = match (&exit.setting, command_line) {
        (Some(setting), Some(line)) => format!("{setting}={line}"),
        (Some(setting), None) => setting.to_string(),
        (None, Some(line)) => format!("its main process ({line})"),
        (None, None) => "its main process".into(),
    };
    match exit.cause {
        ExitCause::Killed(signal) => format!("{process} was killed by {signal}"),
        ExitCause::Exited(status) => match setup_failure(status) {
            Some(failure) => format!("{process} exited with status {status} ({failure})"),
            None => format!("{process} exited with status {status}"),
        },
    }
}

/// Explains the common exit statuses with which systemd itself gives up before the program runs.
/// systemd.exec(5) lists them all.
fn setup_failure(status: i32) -> Option<&'static str> {
    Some(match status {
        200 => "systemd could not enter its WorkingDirectory",
        203 => "systemd could not run the program",
        209 => "systemd could not open its output",
        216 => "systemd could not set its group",
        217 => "systemd could not set its user",
        226 => "systemd could not set up its sandbox",
        _ => return None,
    })
}

fn describe_timeout(ending: &RunEnding) -> &'static str {
    match ending.timeout {
        Some(Timeout::Runtime) => "it timed out at its RuntimeMaxSec",
        Some(Timeout::Start) => "its start timed out",
        // No message says which time limit ran out, so the unit's state at the time decides.
        None if ending.was_starting => "its start timed out",
        Some(Timeout::Stop { .. }) | None => "it timed out",
    }
}

/// Says what a unit's result means, for an ending about which nothing else is known.
fn describe_result(result: Option<&ServiceResult>) -> &'static str {
    match result {
        Some(ServiceResult::Success) => {
            "its main process exited with status 0, or of a signal that systemd counts as clean, such as SIGTERM"
        }
        Some(ServiceResult::Resources) => {
            "systemd could not set up what it needs, such as a file or a socket"
        }
        Some(ServiceResult::Protocol) => {
            "it did not do what its Type promises, such as writing its PID file or sending READY=1"
        }
        Some(ServiceResult::StartLimitHit | ServiceResult::StartLimit) => {
            "it was started too often, and reached its start limit"
        }
        Some(_) => "it failed",
        None => "its main process ended",
    }
}

/// Says how an ending reached `unit` through a chain of dependencies, as in "agent.service has
/// Requires=db.service. There, systemd was asked for a stop". `chain` begins with the direct
/// dependency of `unit`, and ends with the unit where the trouble began. An empty chain gives
/// `None`.
fn describe_chain(unit: &UnitId, chain: &[DependencyLink]) -> Option<String> {
    let origin = chain.last()?;
    if chain.len() == 1 && dependency_chain::is_shutdown(chain) {
        return Some("the host was shut down".into());
    }
    let dependents = iter::once(unit).chain(chain.iter().map(|link| &link.unit));
    let steps: Vec<String> = dependents
        .zip(chain)
        .map(|(dependent, link)| match link.edge {
            Edge::Conflicts => format!("{} conflicts with {}", dependent.name(), link.unit.name()),
            edge => format!("{} has {edge}={}", dependent.name(), link.unit.name()),
        })
        .collect();
    let cause = match &origin.ending {
        Some(ending) => describe_ending(ending),
        None if dependency_chain::is_shutdown(chain) => "the host was shut down".into(),
        None if origin.edge == Edge::Conflicts => "it was started".into(),
        None => "it was stopped, or was not active".into(),
    };
    Some(format!("{}. There, {cause}", steps.join(", and ")))
}

/// Says how an event came about: through which units or logout, or else how the run itself ended.
pub(super) fn describe_event(event: &EndEvent) -> String {
    if event.has_unit_kept_running && !event.ending.was_out_of_memory {
        return "unitscope ended it with a signal".into();
    }
    describe_cause(&event.unit, &event.cause).unwrap_or_else(|| describe_ending(&event.ending))
}

/// Returns whether the event is a stop or a restart that was asked for directly and went well, so
/// that [`describe_event`] would only repeat its kind.
pub(super) fn is_plain_request(event: &EndEvent) -> bool {
    let ending = &event.ending;
    matches!(ending.kind(), EndKind::Stop | EndKind::Restart)
        && !event.has_unit_kept_running
        && ending.timeout.is_none()
        && ending.exit.is_none()
        && matches!(ending.result, None | Some(ServiceResult::Success))
        && describe_cause(&event.unit, &event.cause).is_none()
}

/// Says through which units or logout a job arrived, or returns `None` if it was asked for
/// directly.
pub(super) fn describe_cause(unit: &UnitId, cause: &JobCause) -> Option<String> {
    match &cause.logged_out_user {
        Some(user) if unit.is_login_session() => {
            Some(format!("logind stopped the session at the logout of {user}"))
        }
        Some(user) => Some(format!(
            "logind stopped the manager of {user} after the last logout, as {user} does not linger"
        )),
        None if cause.has_manager_stopped => Some("its user's manager was stopped".into()),
        None => describe_chain(unit, &cause.chain),
    }
}

/// Returns a phrase such as "alice, with `systemctl stop db` (PID 812) in session-4.scope".
pub(super) fn describe_requester(requester: &Requester) -> String {
    let Requester { user, command, pid, unit, timer, package, .. } = requester;
    let command = words::truncate(command, REQUESTER_COMMAND_LIMIT);
    let pid = pid.map(|pid| format!(" (PID {pid})")).unwrap_or_default();
    let unit = unit.as_ref().map(|unit| format!(" in {unit}")).unwrap_or_default();
    let timer = timer.as_ref().map(|timer| format!(", the job of {timer}")).unwrap_or_default();
    let package =
        package.as_ref().map(|name| format!(", for the package {name}")).unwrap_or_default();
    format!("{user}, with `{command}`{pid}{unit}{timer}{package}")
}

/// Returns a phrase such as "solr (2231) as solr in /opt/solr on port 8983: java -jar start.jar".
pub(super) fn describe_process(process: &ProcessRecord) -> String {
    let mut parts = vec![process.label()];
    if let Some(user) = &process.user {
        parts.push(format!(" as {user}"));
    }
    if let Some(unit) = process.unit.as_ref().filter(|_| process.is_foreign) {
        parts.push(format!(" of {unit}"));
    }
    if let Some(directory) = &process.directory {
        parts.push(format!(" in {directory}"));
    }
    if let Some(ports) = process.ports.as_ref().filter(|ports| !ports.is_empty()) {
        parts.push(format!(" on port {}", words::list(ports)));
    }
    if let Some(command) = process.command_line() {
        parts.push(format!(": {}", words::truncate(&command, PROCESS_COMMAND_LIMIT)));
    }
    parts.concat()
}
