//! The JSON that scripts depend on. Add fields freely; rename or remove none.

use serde_json::{Map, Value, json};

use crate::findings::batch::Skipped;
use crate::findings::finding::Finding;
use crate::findings::forecast::Forecast;
use crate::findings::orphans::Orphan;
use crate::forecast::affected::{AffectedUnit, Threat};
use crate::forecast::effects::{Effects, Named};
use crate::forecast::fate::Outcome;
use crate::forecast::scenario::Action;
use crate::host::{Host, Pid, UnitId};
use crate::plan::{Plan, Relocation, Report, Work};
use crate::query::activity::UnitView;
use crate::query::progress::{Progress, TimeLeft};
use crate::query::roles::Role;
use crate::query::{Refusal, Unread};
use crate::text::{Text, unicode};
use crate::wording;

const SCHEMA: u32 = 1;

pub fn merged(base: Value, more: Value) -> Value {
    let fields = |value| {
        if let Value::Object(fields) = value {
            fields
        } else {
            Map::new()
        }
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

fn text(text: &Text) -> Value {
    unicode(text.bytes()).into()
}

fn word(value: impl Into<&'static str>) -> Value {
    value.into().into()
}

fn process(host: &Host, pid: Pid, role: Role) -> Value {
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

pub fn tree(host: &Host, views: &[UnitView]) -> Value {
    let unit = |view: &UnitView| {
        json!({
            "name": view.id.name(),
            "manager_uid": view.id.manager.uid(),
            "activity": word(view.activity),
            "kill_mode": view.kill_mode.map(word),
            "schedule": view.schedule,
            "processes": view.members.iter().map(|member| process(host, member.pid, member.role)).collect::<Value>(),
        })
    };
    json!({ "units": views.iter().map(unit).collect::<Value>() })
}

pub fn orphans(host: &Host, orphans: &[Orphan]) -> Value {
    let orphan = |orphan: &Orphan| {
        merged(
            process(host, orphan.pid, orphan.role),
            json!({ "how": word(orphan.how), "evidence": orphan.evidence, "fate": word(orphan.fate), "by_design": orphan.is_by_design }),
        )
    };
    json!({ "orphans": orphans.iter().map(orphan).collect::<Value>() })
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

pub(super) fn unit_name(unit: &UnitId) -> Value {
    json!({ "name": unit.name(), "manager_uid": unit.manager.uid() })
}

pub(super) fn outcome(host: &Host, outcome: &Outcome) -> Value {
    let signals: Vec<String> = outcome.signals.iter().map(ToString::to_string).collect();
    let fate = json!({
        "fate": word(outcome.fate.kind()),
        "signals": signals,
        "reason": wording::fate::reason(host, outcome),
        "cause": wording::fate::cause_code(&outcome.fate),
    });
    merged(process(host, outcome.pid, outcome.role), fate)
}

fn other_unit(host: &Host, other: &AffectedUnit) -> Value {
    json!({
        "name": other.unit.name(),
        "manager_uid": other.unit.manager.uid(),
        "effect": word(other.effect()),
        "certain": other.is_certain(),
        "because": wording::start::other_unit(host, other),
        "kill_mode": other.kill_mode.map(word),
    })
}

fn unit_at_risk(host: &Host, Threat { unit, because, .. }: &Threat) -> Value {
    json!({ "name": unit.name(), "manager_uid": unit.manager.uid(), "because": wording::job::because(host, unit, because) })
}

fn progress(progress: &Progress) -> Value {
    let left = progress.standing.and_then(|standing| match standing.left {
        TimeLeft::Until(left) => Some(left.as_secs_f64()),
        TimeLeft::Unlimited | TimeLeft::Extended => None,
    });
    json!({
        "job": progress.job.as_ref().map(ToString::to_string),
        "phase": progress.phase.as_ref().map_or_else(|| "waiting".into(), ToString::to_string),
        "waited_seconds": progress.waited.as_secs_f64(),
        "timeout_in_seconds": left,
        "held_by": progress.held_by,
        "waits_for": progress.waits_for.iter().map(UnitId::name).collect::<Value>(),
    })
}

pub(super) fn target(named: &Named) -> Value {
    merged(
        unit_name(&named.unit),
        json!({ "comes_back": word(&named.comes_back) }),
    )
}

pub(super) fn skipped(skipped: &[Skipped]) -> Value {
    let describe = |one: &Skipped| merged(unit_name(&one.unit), json!({ "because": one.because }));
    skipped.iter().map(describe).collect()
}

/// Every key of a forecast, with the values of one that names no unit and lists nothing.
pub(super) fn effects(effects: Option<&Effects>, action: &str, verdict: &str) -> Value {
    let is_known = effects.is_none_or(|effects| !effects.is_blind());
    let is_refused =
        effects.is_some_and(|effects| effects.named.iter().any(|named| named.rejection.is_some()));
    let (at_least, at_most) = effects.map_or((0.0, Some(0.0)), |Effects { stop_time, .. }| {
        (
            stop_time.at_least.as_secs_f64(),
            stop_time.at_most.map(|most| most.as_secs_f64()),
        )
    });
    json!({
        "unit": null, "manager_uid": null, "action": action, "kill_mode": null, "verdict": verdict,
        "refused": is_known.then_some(is_refused),
        "targets": [], "processes": [], "units": [], "units_at_risk": [], "timeline": [], "protected": [],
        "stop_seconds": { "at_least": is_known.then_some(at_least), "at_most": at_most },
        "in_progress": null, "comes_back": null, "comes_back_because": null, "findings": [],
    })
}

pub fn forecast(host: &Host, forecast: &Forecast) -> Value {
    let Forecast {
        named,
        effects: found,
        ..
    } = forecast;
    let moments = super::forecast::moments(host, forecast).into_iter();
    let timeline =
        moments.map(|step| json!({ "at_seconds": step.at.as_secs_f64(), "what": step.what }));
    let lists = json!({
        "processes": found.processes.all().iter().map(|one| outcome(host, one)).collect::<Value>(),
        "units": found.other_units().map(|other| other_unit(host, other)).collect::<Value>(),
        "units_at_risk": found.threatened_units().map(|threat| unit_at_risk(host, threat)).collect::<Value>(),
        "timeline": timeline.collect::<Value>(),
        "protected": forecast.protected,
    "in_progress": forecast.in_progress.as_ref().map(progress),
        "findings": findings(&forecast.findings),
    });
    let mut subject = json!({
        "unit": named.unit.name(),
        "manager_uid": named.unit.manager.uid(),
        "kill_mode": named.kill_mode.map(word),
        "targets": found.named.iter().map(target).collect::<Value>(),
        "comes_back": word(&named.comes_back),
        "comes_back_because": wording::start::comes_back_because(host, named),
    });
    match named.action {
        Action::Logout => {
            subject = json!({ "sessions": found.named.iter().map(|named| named.unit.name()).collect::<Value>() });
        }
        Action::Reload => {
            subject["reloads"] = found.affected.reloaded.iter().map(UnitId::name).collect();
        }
        Action::Crash => {
            subject["oom_stops_unit"] = super::events::oom_stops(host, &named.unit).into();
        }
        Action::Restart | Action::Stop => {}
    }
    let verdict = super::verdict::sentence(host, forecast);
    merged(
        merged(effects(Some(found), named.action.into(), &verdict), lists),
        subject,
    )
}

/// What came of a restart, a stop or a reload. Without a report, what would.
fn result<'u>(
    action: Action,
    planned: impl Iterator<Item = &'u UnitId>,
    left_out: &[Skipped],
    report: Option<&Report>,
) -> Value {
    let names = |units: &[UnitId]| units.iter().map(UnitId::name).collect::<Value>();
    let done = match action {
        Action::Stop => "stopped",
        Action::Reload => "reloaded",
        _ => "restarted",
    };
    json!({
        done: report.map_or_else(|| planned.map(UnitId::name).collect(), |report| names(&report.done)),
        "failed": names(report.map_or(&[], |report| &report.failed)),
        "skipped": skipped(report.map_or(left_out, |report| &report.skipped)),
        "surprises": report.map_or(&[][..], |report| &report.surprises),
        "log": report.map_or(&[][..], |report| &report.log),
        "up": report.and_then(|report| report.is_up),
    })
}

/// Without a report it is a dry run, and the lists say what would happen.
pub fn action(host: &Host, plan: &Plan, report: Option<&Report>, is_complete: bool) -> Value {
    let relocation = |planned: &Relocation| {
        let (scopes, moved) = match report {
            Some(report) => (report.scopes.iter().collect(), report.moved.clone()),
            None => (planned.units(), planned.pids().collect()),
        };
        json!({ "scopes": scopes.into_iter().map(UnitId::name).collect::<Value>(), "moved": moved })
    };
    let ended = |planned: &[crate::host::ProcessId]| {
        report.map_or_else(
            || planned.iter().map(|id| id.pid).collect(),
            |report| report.ended.clone(),
        )
    };
    let body = match &plan.work {
        Work::Move(scopes) => merged(
            relocation(scopes),
            json!({ "hazards": findings(&plan.findings) }),
        ),
        Work::Undo(undo) => {
            let moved = report.map_or_else(
                || undo.members.iter().map(|(pid, _)| *pid).collect(),
                |report| report.moved.clone(),
            );
            json!({ "unit": undo.origins.first().map(|origin| origin.unit.name()), "moved": moved })
        }
        Work::Job {
            forecast: expected,
            rescues,
        } => {
            let Named { unit, action, .. } = &expected.named;
            let mut body = merged(forecast(host, expected), relocation(rescues));
            body["findings"] = findings(&plan.findings);
            merged(body, result(*action, std::iter::once(unit), &[], report))
        }
        Work::Batch { batch, rescues } => merged(
            merged(
                super::batch::json(host, batch, plan.request.unit(), is_complete),
                relocation(rescues),
            ),
            result(batch.action, batch.units(), &batch.skipped, report),
        ),
        Work::Reap(reap) => {
            json!({ "ended": ended(&reap.ending), "spared": reap.spared, "findings": findings(&plan.findings) })
        }
        Work::Promote(promotion) => merged(
            super::lasting::promotion_json(promotion, report),
            json!({ "findings": findings(&plan.findings) }),
        ),
        Work::Guard(guard) => merged(
            super::lasting::guard_json(guard, report),
            json!({ "findings": findings(&plan.findings) }),
        ),
        Work::Signal(_, recipients) => json!({ "ended": ended(recipients) }),
    };
    merged(
        body,
        json!({ "changed": report.is_some_and(|report| report.changed), "record": report.map_or(&[][..], |report| &report.record) }),
    )
}
