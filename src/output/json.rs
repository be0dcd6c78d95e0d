//! The envelope of every JSON answer, which is the keys that all answers have, and the objects that
//! several commands share.
//!
//! Scripts depend on these keys. Add keys freely, but rename or remove none.
//!
//! A finding is a warning or a note about the host, with a code and a fix. Each `Unread` is a fact
//! that could not be read. A `Role` is what a process is to its unit, such as its main process or a
//! worker.

use serde_json::{Map, Value, json};

use super::finding::Finding;
use crate::host::{Host, Pid, UnitId};
use crate::query::roles::Role;
use crate::query::{Refusal, Unread};
use crate::text::{Text, escape_invalid_utf8};

/// The version of the JSON format, which every answer states as `schema`.
const SCHEMA: u32 = 1;

/// Returns one object with the keys of both arguments. Where both have a key, `overrides` wins.
///
/// An argument that is not an object, such as `null`, adds no keys.
pub fn merged(base: Value, overrides: Value) -> Value {
    Value::Object(into_fields(base).into_iter().chain(into_fields(overrides)).collect())
}

fn into_fields(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

/// Adds the keys that every answer has to `body`: the schema, the host, and what was not read.
pub fn envelope(host_name: &Text, unread: &[Unread], body: Value) -> Value {
    let common = json!({
        "schema": SCHEMA,
        "host": text(host_name),
        "complete": unread.is_empty(),
        "unread": unread,
    });
    merged(common, body)
}

/// Returns the keys that report an error. `changed` says whether the command had changed the host
/// before it failed.
pub fn error(error: &Refusal, changed: bool) -> Value {
    let mut sentences = vec![error.message.clone()];
    sentences.extend(error.reasons.iter().cloned());
    sentences.extend(error.corrected_command.iter().map(|command| format!("Try: {command}")));
    json!({ "error": { "code": word(error.code), "message": sentences.join("\n") }, "changed": changed })
}

/// Returns text from the host, which need not be UTF-8, as a JSON string.
pub fn text(text: &Text) -> Value {
    escape_invalid_utf8(text.bytes()).into()
}

/// Returns the fixed word that stands for an enum's variant, such as `"at-risk"`.
pub fn word(value: impl Into<&'static str>) -> Value {
    let name: &str = value.into();
    Value::from(name)
}

/// Returns the object that describes a process. Whatever was not read is `null`.
pub fn process(host: &Host, pid: Pid, role: Role) -> Value {
    let process = host.process(pid);
    let stat = host.stat(pid);
    let command = process.and_then(|process| process.command.get());
    let unit = process.map(|process| &process.unit);
    // Without systemd, the root slice is only a stand-in for "no unit".
    let real_unit = unit.filter(|unit| host.machine.runs_systemd || **unit != UnitId::root_slice());
    json!({
        "pid": pid,
        "ppid": stat.map(|stat| stat.ppid),
        "uid": stat.map(|stat| stat.uid),
        "start_time": stat.map(|stat| stat.start_time),
        "name": stat.map(|stat| text(&stat.name)),
        // The program's name is derived from `stat` and the command line, so it needs both.
        "program": stat.and(command).map(|_| text(&host.program(pid))),
        "command": command.map(|command| command.args().map(escape_invalid_utf8).collect::<Vec<_>>()),
        "command_cut": command.map(|command| command.is_truncated),
        "role": word(role),
        "unit": real_unit.map(UnitId::name),
        "manager_uid": unit.and_then(|unit| unit.manager.uid()),
        "container": host.container_of(pid).map(|container| text(&container.name)),
    })
}

/// Returns an array with an object for each finding.
pub fn findings(findings: &[Finding]) -> Value {
    findings.iter().map(finding).collect()
}

fn finding(finding: &Finding) -> Value {
    json!({
        "code": finding.code.name(),
        "severity": word(finding.severity),
        "unit": finding.unit.as_ref().map(UnitId::name),
        "manager_uid": finding.unit.as_ref().and_then(|unit| unit.manager.uid()),
        "pids": finding.pids,
        "message": finding.message,
        "evidence": finding.evidence.iter().chain(&finding.details).collect::<Vec<_>>(),
        "fix": finding.fix(),
        "fix_argv": finding.fix_argv.as_ref().map(|argv| argv.iter().map(text).collect::<Value>()),
        "advice": finding.further_advice(),
    })
}

/// Returns the keys that identify a unit. `manager_uid` is `null` for the system manager.
pub fn unit_name(unit: &UnitId) -> Value {
    json!({ "name": unit.name(), "manager_uid": unit.manager.uid() })
}
