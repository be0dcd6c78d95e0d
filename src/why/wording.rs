//! How a run ended, and who asked for that.

use super::dependency_chain::DependencyLink;
use super::notice::{CommandExit, ExitCause, Timeout};
use super::runs::{EndKind, RunEnding};
use crate::host::{Edge, Exec, ServiceResult, UnitId};
use crate::store::journal_record::Requester;
use crate::text::words;

/// The statuses with which systemd itself gives up before the program runs. See systemd.exec(5).
fn meaning_of(status: i32) -> Option<&'static str> {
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

/// "ExecStartPre=/usr/sbin/nginx -t exited with status 1"
fn exit(CommandExit { command, status }: &CommandExit, exec: Option<&Exec>) -> String {
    let line = exec.map(|exec| Exec::line_of(std::slice::from_ref(exec)));
    let who = match (command, line) {
        (Some(key), Some(line)) => format!("{key}={line}"),
        (Some(key), None) => key.to_string(),
        (None, Some(line)) => format!("its main process ({line})"),
        (None, None) => "its main process".into(),
    };
    match *status {
        ExitCause::Killed(signal) => format!("{who} was killed by {signal}"),
        ExitCause::Exited(status) => {
            let meaning = meaning_of(status).map(|meaning| format!(" ({meaning})"));
            format!("{who} exited with status {status}{}", meaning.unwrap_or_default())
        }
    }
}

fn unexplained(result: Option<&ServiceResult>) -> &'static str {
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

/// A clause without a capital or a full stop, which ends with systemd's result unless that is success.
pub fn how(end: &RunEnding) -> String {
    let exited = end.exit.as_ref().map(|found| exit(found, end.exec.as_ref()));
    let start = end.failed_start.as_ref().map(crate::text::Text::keyword);
    let clause = match end.kind() {
        kind @ (EndKind::Stop | EndKind::Restart) => {
            let trouble = match (end.timeout, exited) {
                (Some(Timeout::Stop { kills: true }), _) => {
                    ", which timed out and ended in SIGKILL".into()
                }
                (Some(_), _) => ", which timed out".into(),
                (None, Some(exited)) => format!(", in which {exited}"),
                (None, None) => String::new(),
            };
            format!("systemd was asked for a {kind}{trouble}")
        }
        EndKind::Oom if end.result.is_none() && exited.is_none() => {
            "the OOM killer ended one of its processes, and the unit went on".into()
        }
        EndKind::Oom => "it ran out of memory, and the OOM killer struck".into(),
        EndKind::Watchdog => "it stopped answering its watchdog, so systemd aborted it".into(),
        EndKind::Timeout => match end.timeout {
            Some(Timeout::Runtime) => "it timed out at its RuntimeMaxSec",
            Some(Timeout::Start) => "its start timed out",
            None if end.was_starting => "its start timed out",
            Some(Timeout::Stop { .. }) | None => "it timed out",
        }
        .into(),
        EndKind::Skipped => return "its start was skipped, because a condition was false".into(),
        EndKind::StartFailed if end.hit_the_start_limit => {
            return unexplained(Some(&ServiceResult::StartLimitHit)).into();
        }
        EndKind::StartFailed if start == Some("dependency") => {
            "its start was dropped, because a unit that it requires failed".into()
        }
        EndKind::StartFailed if start == Some("assert") => {
            "its start failed, because an assert was false".into()
        }
        EndKind::StartFailed | EndKind::Killed | EndKind::Exit => {
            exited.unwrap_or_else(|| unexplained(end.result.as_ref()).into())
        }
    };
    match &end.result {
        None | Some(ServiceResult::Success) => clause,
        Some(result) => format!("{clause} (result: {result})"),
    }
}

/// The word for `cause` in the JSON.
pub fn cause_code(end: &RunEnding, through: &[DependencyLink]) -> String {
    let start = end.failed_start.as_ref().filter(|result| result.keyword() != "failed");
    match (end.kind(), &end.result, start) {
        _ if !through.is_empty() => "dependency".into(),
        (EndKind::Stop | EndKind::Restart, ..) => "request".into(),
        (EndKind::Skipped, ..) => "condition".into(),
        (EndKind::Oom, ..) => "oom-kill".into(),
        (EndKind::Killed, Some(ServiceResult::Success) | None, _) => "signal".into(),
        _ if end.hit_the_start_limit => "start-limit-hit".into(),
        (_, Some(result), _) => result.to_string(),
        (_, None, Some(result)) => result.to_string(),
        (_, None, None) => "unknown".into(),
    }
}

/// "agent.service has Requires=db.service, and systemd was asked for a stop"
pub fn through(unit: &UnitId, chain: &[DependencyLink]) -> Option<String> {
    let last = chain.last()?;
    let owners = std::iter::once(unit).chain(chain.iter().map(|carrier| &carrier.unit));
    let links: Vec<String> = (owners.zip(chain))
        .map(|(owner, DependencyLink { unit, edge, .. })| match edge {
            Edge::Conflicts => format!("{} conflicts with {}", owner.name(), unit.name()),
            _ => format!("{} has {edge}={}", owner.name(), unit.name()),
        })
        .collect();
    let cause = match &last.end {
        Some(end) => how(end),
        None if last.unit.name() == "shutdown.target" => "the host was shut down".into(),
        None if last.edge == Edge::Conflicts => "it was started".into(),
        None => "it was stopped, or was not active".into(),
    };
    Some(format!("{}. There, {cause}", links.join(", and ")))
}

pub fn asker(asker: &Requester) -> String {
    let pid = asker.pid.map(|pid| format!(" (PID {pid})")).unwrap_or_default();
    let unit = asker.unit.as_ref().map(|unit| format!(" in {unit}")).unwrap_or_default();
    let timer =
        asker.timer.as_ref().map(|timer| format!(", the job of {timer}")).unwrap_or_default();
    format!("{}, with `{}`{pid}{unit}{timer}", asker.user, words::cut(&asker.command, 200))
}
