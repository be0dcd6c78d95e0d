//! The JSON that scripts depend on. Add fields freely; rename or remove none.

use serde_json::{Map, Value, json};

use super::finding::Finding;
use crate::host::{Host, Pid, UnitId};
use crate::query::roles::Role;
use crate::query::{Refusal, Unread};
use crate::text::{Text, unicode};

const SCHEMA: u32 = 1;

pub fn merged(base: Value, more: Value) -> Value {
    let fields = |value| {
        if let Value::Object(fields) = value { fields } else { Map::new() }
    };
    Value::Object(fields(base).into_iter().chain(fields(more)).collect())
}

pub fn envelope(host_name: &Text, unread: &[Unread], body: Value) -> Value {
    merged(
        json!({ "schema": SCHEMA, "host": text(host_name), "complete": unread.is_empty(), "unread": unread }),
        body,
    )
}

pub fn error(error: &Refusal, changed: bool) -> Value {
    json!({ "error": { "code": word(error.code), "message": error.message }, "changed": changed })
}

pub fn text(text: &Text) -> Value {
    unicode(text.bytes()).into()
}

pub fn word(value: impl Into<&'static str>) -> Value {
    value.into().into()
}

pub fn process(host: &Host, pid: Pid, role: Role) -> Value {
    let (found, stat) = (host.process(pid), host.stat(pid));
    let command = found.and_then(|found| found.command.get());
    json!({
        "pid": pid,
        "ppid": stat.map(|stat| stat.ppid),
        "uid": stat.map(|stat| stat.uid),
        "start_time": stat.map(|stat| stat.start_time),
        "name": stat.map(|stat| text(&stat.name)),
        "program": stat.and(command).map(|_| text(&host.program(pid))),
        "command": command.map(|command| command.args().map(unicode).collect::<Vec<_>>()),
        "command_cut": command.map(|command| command.is_cut),
        "role": word(role),
        "unit": found.map(|found| &found.unit).filter(|unit| host.machine.runs_systemd || **unit != UnitId::root()).map(UnitId::name),
        "manager_uid": found.and_then(|found| found.unit.manager.uid()),
    })
}

pub fn findings(findings: &[Finding]) -> Value {
    let finding = |finding: &Finding| {
        json!({
            "code": word(finding.code),
            "severity": word(finding.severity),
            "unit": finding.unit.as_ref().map(UnitId::name),
            "manager_uid": finding.unit.as_ref().and_then(|unit| unit.manager.uid()),
            "pids": finding.pids,
            "message": finding.message,
            "evidence": finding.evidence,
            "fix": finding.fix(),
            "fix_argv": finding.fix_argv.as_ref().map(|argv| argv.iter().map(text).collect::<Value>()),
            "advice": finding.further_advice(),
        })
    };
    findings.iter().map(finding).collect()
}

pub fn unit_name(unit: &UnitId) -> Value {
    json!({ "name": unit.name(), "manager_uid": unit.manager.uid() })
}
