//! TODO

use super::{events, forecast, verdict};
use crate::forecast::affected::{AffectedUnit, UnitAtRisk};
use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::fate::ProcessOutcome;
use crate::forecast::scenario::Action;
use crate::host::{Host, UnitId};
use crate::impact::batch::SkippedUnit;
use crate::impact::job::Forecast;
use crate::impact::wording;
use crate::output::json::{findings, merged, process, unit_name, word};
use crate::query::progress::{JobProgress, TimeLeft};
use serde_json::Value;
use serde_json::json;

pub fn outcome(host: &Host, outcome: &ProcessOutcome) -> Value {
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

fn unit_at_risk(host: &Host, UnitAtRisk { unit, because, .. }: &UnitAtRisk) -> Value {
    json!({ "name": unit.name(), "manager_uid": unit.manager.uid(), "because": wording::job::because(host, unit, because) })
}

fn progress(progress: &JobProgress) -> Value {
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

pub fn target(named: &NamedUnit) -> Value {
    merged(unit_name(&named.unit), json!({ "comes_back": word(&named.comes_back) }))
}

pub fn skipped(skipped: &[SkippedUnit]) -> Value {
    let describe =
        |one: &SkippedUnit| merged(unit_name(&one.unit), json!({ "because": one.because }));
    skipped.iter().map(describe).collect()
}

/// Every key of a forecast, with the values of one that names no unit and lists nothing.
pub fn effects(effects: Option<&Effects>, action: &str, verdict: &str) -> Value {
    let is_known = effects.is_none_or(|effects| !effects.is_blind());
    let is_refused =
        effects.is_some_and(|effects| effects.named.iter().any(|named| named.rejection.is_some()));
    let (at_least, at_most) = effects.map_or((0.0, Some(0.0)), |Effects { stop_time, .. }| {
        (stop_time.at_least.as_secs_f64(), stop_time.at_most.map(|most| most.as_secs_f64()))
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
    let Forecast { named, effects: found, .. } = forecast;
    let moments = forecast::moments(host, forecast).into_iter();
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
            subject["oom_stops_unit"] = events::oom_stops(host, &named.unit).into();
        }
        Action::Restart | Action::Stop => {}
    }
    let verdict = verdict::sentence(host, forecast);
    merged(merged(effects(Some(found), named.action.into(), &verdict), lists), subject)
}
