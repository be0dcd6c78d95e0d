//! The answer of `unitscope why` as JSON. Scripts depend on the keys and the words.

use std::time::Duration;

use serde_json::{Value, json};

use super::event::{EndEvent, UpAgain};
use super::events::WhyAnswer;
use super::runs::EndKind;
use super::wording;
use crate::host::ServiceResult;
use crate::store::journal_record::{ProcessRecord, Requester, RescuedProcess};
use crate::text::time;

/// Returns the answer as the JSON of `unitscope why --json`.
pub fn answer(answer: &WhyAnswer) -> Value {
    json!({
        "events": answer.events.iter().map(event_json).collect::<Value>(),
        "has_older": answer.has_older,
    })
}

fn event_json(event: &EndEvent) -> Value {
    json!({
        "at": time::format_rfc_3339(event.ending.ended_at),
        "at_seconds": Duration::from_micros(event.ending.ended_at).as_secs_f64(),
        "unit": event.unit.name(),
        "manager_uid": event.unit.manager.uid(),
        "kind": <&str>::from(event.ending.kind()),
        "cause": cause_code(event),
        "reason": wording::describe_event(event),
        "through": event.cause.chain.iter().rev().map(|link| link.unit.name()).collect::<Value>(),
        "recorded": event.is_recorded,
        "log": event.log,
        "asked_by": event.cause.requester.as_ref().map(requester_json),
        "meanwhile": event.concurrent_activity,
        "up_again": event.up_again.as_ref().map(up_again_json),
        "rescued": event.rescued.iter().map(rescued_json).collect::<Value>(),
        "ended": event.ended_processes.iter().map(process_json).collect::<Value>(),
    })
}

/// Returns the word for `cause` in the JSON.
fn cause_code(event: &EndEvent) -> String {
    let ending = &event.ending;
    if event.cause.logged_out_user.is_some() {
        return "logout".into();
    }
    if !event.cause.chain.is_empty() {
        return "dependency".into();
    }
    match (ending.kind(), &ending.result) {
        (EndKind::Stop | EndKind::Restart, _) => "request".into(),
        (EndKind::Skipped, _) => "condition".into(),
        (EndKind::Unknown, _) => "unknown".into(),
        (EndKind::Oom, _) => "oom-kill".into(),
        // systemd counts a death by SIGTERM as success, which would hide the signal.
        (EndKind::Killed, Some(ServiceResult::Success) | None) => "signal".into(),
        _ if ending.hit_start_limit => "start-limit-hit".into(),
        (_, Some(result)) => result.to_string(),
        // The start job's result is the last resort, unless it is the uninformative "failed".
        (_, None) => match &ending.failed_start {
            Some(result) if result.as_str() != "failed" => result.to_string(),
            _ => "unknown".into(),
        },
    }
}

fn requester_json(requester: &Requester) -> Value {
    let ancestors: Value = requester
        .ancestors
        .iter()
        .map(|(name, pid, command)| json!({ "pid": pid, "name": name, "command": command }))
        .collect();
    json!({
        "user": requester.user,
        "pid": requester.pid,
        "command": requester.command,
        "unit": requester.unit,
        "timer": requester.timer,
        "package": requester.package,
        "certain": requester.is_certain,
        "ancestors": ancestors,
    })
}

fn up_again_json(up_again: &UpAgain) -> Value {
    json!({
        "at": time::format_rfc_3339(up_again.at),
        "asked_by": up_again.requester.as_ref().map(requester_json),
    })
}

fn rescued_json(process: &RescuedProcess) -> Value {
    json!({ "pid": process.pid, "name": process.name, "scope": process.scope })
}

fn process_json(process: &ProcessRecord) -> Value {
    json!({
        "pid": process.pid,
        "name": process.name,
        "program": process.program,
        "command": process.command,
        "uid": process.uid,
        "directory": process.directory,
        "ports": process.ports,
        "start_again_argv": process.start_again_argv,
    })
}
