//! The forecasts of one event, of a batch of units and of a reboot, as JSON.
//!
//! A *forecast* is the simulation of an event, such as a restart, on the units that the operator
//! has *named*. Its *verdict* is a short summary, a process's *fate* says whether the process dies,
//! and a *finding* is a warning with a code and a fix.
//!
//! All three begin from the keys of `common_keys`, so a script can read any forecast in the same
//! way. Scripts depend on these keys: add keys freely, but rename or remove none.

use serde_json::{Value, json};

use super::event_details::is_stopped_by_oom_kill;
use super::forecast::stop_timeline;
use super::verdict::{batch_verdict, forecast_verdict, reboot_verdict};
use crate::forecast::affected::{AffectedUnit, UnitAtRisk};
use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::fate::ProcessOutcome;
use crate::forecast::scenario::Action;
use crate::host::{Host, UnitId};
use crate::impact::batch::BatchForecast;
use crate::impact::job::Forecast;
use crate::impact::reboot::RebootForecast;
use crate::impact::selection::SkippedUnit;
use crate::impact::wording;
use crate::impact::wording::start::describe_comes_back;
use crate::output::json::{findings, merged, process, unit_name, word};
use crate::query::progress::{JobProgress, TimeLeft};

/// Returns the forecast of one event.
pub fn forecast(host: &Host, forecast: &Forecast) -> Value {
    let effects = &forecast.effects;
    let verdict = forecast_verdict(host, forecast);
    let processes = effects.processes.all().iter().map(|outcome| process_outcome(host, outcome));
    let units = effects.other_units().map(|affected| affected_unit(host, affected));
    let units_at_risk = effects.other_units_at_risk().map(|at_risk| unit_at_risk(host, at_risk));
    let timeline = stop_timeline(host, forecast)
        .into_iter()
        .map(|step| json!({ "at_seconds": step.at.as_secs_f64(), "what": step.description }));
    let details = json!({
        "processes": processes.collect::<Value>(),
        "units": units.collect::<Value>(),
        "units_at_risk": units_at_risk.collect::<Value>(),
        "timeline": timeline.collect::<Value>(),
        "protected": forecast.protected,
        "in_progress": forecast.in_progress.as_ref().map(job_progress),
        "findings": findings(&forecast.findings),
    });
    let common = common_keys(Some(effects), forecast.named.action.into(), &verdict);
    merged(merged(common, details), subject_keys(host, forecast))
}

/// Returns the forecast for a batch of units.
///
/// `unit` and `kill_mode` are those of `first_named`, and `comes_back` is the worst answer of any
/// unit. `is_complete` says whether everything was read.
pub fn batch_forecast(
    host: &Host,
    batch: &BatchForecast,
    first_named: Option<&UnitId>,
    is_complete: bool,
) -> Value {
    let targets: Vec<&NamedUnit> = batch.jobs.iter().map(|(_, forecast)| &forecast.named).collect();
    let first = targets.iter().find(|named| Some(&named.unit) == first_named);
    let worst = targets.iter().max_by_key(|named| named.comes_back.rank());

    // `joint` is the forecast of all the jobs together. Its keys about a single unit are replaced.
    let mut body = match &batch.joint {
        Some(joint) => forecast(host, joint),
        None => common_keys(None, batch.action.into(), ""),
    };
    body["unit"] = first.map(|named| named.unit.name()).into();
    body["kill_mode"] = first.and_then(|named| named.kill_mode).map(word).into();
    body["verdict"] = batch_verdict(batch, is_complete).into();
    body["comes_back"] = worst.map(|named| word(&named.comes_back)).into();
    body["comes_back_because"] = worst.and_then(|named| describe_comes_back(host, named)).into();
    body["timeline"] = json!([]);
    body["targets"] = targets.iter().copied().map(target).collect();
    body["skipped"] = skipped_units(&batch.skipped);
    body["findings"] = findings(&batch.findings);
    body
}

/// Returns the forecast of a reboot. The running unitscope process, its ancestors and the rest of
/// its pipeline are not listed, since nobody misses them after a reboot.
///
/// `target` is the unit that the operator named, such as reboot.target, or `None` for `--reboot`.
pub fn reboot_forecast(host: &Host, reboot: &RebootForecast, target: Option<&UnitId>) -> Value {
    let outcomes = reboot.effects.processes.all().iter();
    let processes = outcomes
        .filter(|outcome| !reboot.callers_processes.contains(&outcome.pid))
        .map(|outcome| process_after_reboot(host, reboot, outcome));
    let lost = reboot.lost_units.iter().map(|unit| {
        let why = reboot
            .boot
            .unit_verdict(unit)
            .map(|returns| wording::boot::describe_return_at_boot(host, returns));
        unit_after_reboot(unit, "stop", &why.unwrap_or_default())
    });
    let started = reboot.boot.newly_started.iter();
    let started = started
        .map(|unit| unit_after_reboot(unit, "start", "it is down now, and the boot pulls it in"));

    let mut body = common_keys(Some(&reboot.effects), "reboot", &reboot_verdict(host, reboot).1);
    body["unit"] = target.map(UnitId::name).into();
    body["processes"] = processes.collect();
    body["units"] = lost.chain(started).collect();
    body["findings"] = findings(&reboot.findings);
    body
}

/// Returns an array of the units that a batch leaves out, each with the reason.
pub fn skipped_units(units: &[SkippedUnit]) -> Value {
    units
        .iter()
        .map(|entry| merged(unit_name(&entry.unit), json!({ "because": entry.reason })))
        .collect()
}

/// Returns every key that all forecasts have, with `null` for the unit and with empty lists.
///
/// `effects` is `None` for an empty batch, where nothing was simulated.
fn common_keys(effects: Option<&Effects>, action: &str, verdict: &str) -> Value {
    let mut body = json!({
        "unit": null,
        "manager_uid": null,
        "action": action,
        "kill_mode": null,
        "verdict": verdict,
        "refused": false,
        "targets": [],
        "processes": [],
        "units": [],
        "units_at_risk": [],
        "timeline": [],
        "protected": [],
        "stop_seconds": { "at_least": 0.0, "at_most": 0.0 },
        "in_progress": null,
        "comes_back": null,
        "comes_back_because": null,
        "findings": [],
    });
    let Some(effects) = effects else {
        return body;
    };
    let stop_time = effects.stop_time;
    body["stop_seconds"]["at_most"] = stop_time.at_most.map(|time| time.as_secs_f64()).into();
    // `null` means unknown: not even systemd's jobs could be worked out.
    if effects.has_unknown_jobs() {
        body["refused"] = Value::Null;
        body["stop_seconds"]["at_least"] = Value::Null;
    } else {
        body["refused"] = effects.named.iter().any(|named| named.rejection.is_some()).into();
        body["stop_seconds"]["at_least"] = stop_time.at_least.as_secs_f64().into();
    }
    body
}

/// Returns the keys about the event's subject: the sessions of a logout, or else the named unit.
fn subject_keys(host: &Host, forecast: &Forecast) -> Value {
    let named = &forecast.named;
    let effects = &forecast.effects;
    if named.action == Action::Logout {
        let sessions = effects.named.iter().map(|session| session.unit.name());
        return json!({ "sessions": sessions.collect::<Value>() });
    }

    let mut keys = json!({
        "unit": named.unit.name(),
        "manager_uid": named.unit.manager.uid(),
        "kill_mode": named.kill_mode.map(word),
        "targets": effects.named.iter().map(target).collect::<Value>(),
        "comes_back": word(&named.comes_back),
        "comes_back_because": describe_comes_back(host, named),
    });
    match named.action {
        Action::Reload => {
            keys["reloads"] = effects.affected.reloaded.iter().map(UnitId::name).collect();
        }
        Action::Crash => keys["oom_stops_unit"] = is_stopped_by_oom_kill(host, &named.unit).into(),
        Action::Restart | Action::Stop | Action::Logout => {}
    }
    keys
}

/// Returns an entry of `targets`: a named unit, and whether it comes back.
fn target(named: &NamedUnit) -> Value {
    merged(unit_name(&named.unit), json!({ "comes_back": word(&named.comes_back) }))
}

/// Returns an entry of `processes`: a process, its fate and the signals that it gets.
fn process_outcome(host: &Host, outcome: &ProcessOutcome) -> Value {
    let signals: Vec<String> = outcome.signals.iter().map(ToString::to_string).collect();
    let fate = json!({
        "fate": word(outcome.fate.kind()),
        "signals": signals,
        "reason": wording::fate::describe_fate(host, outcome),
        "cause": wording::fate::cause_code(&outcome.fate),
    });
    merged(process(host, outcome.pid, outcome.role), fate)
}

/// Returns an entry of a reboot's `processes`, which also says whether the process returns.
fn process_after_reboot(host: &Host, reboot: &RebootForecast, outcome: &ProcessOutcome) -> Value {
    let returns = host
        .process(outcome.pid)
        .and_then(|process| reboot.boot.process_verdict(outcome.pid, &process.unit));
    let mut entry = process_outcome(host, outcome);
    entry["returns"] = returns.map_or("unknown", Into::into).into();
    entry["returns_because"] =
        returns.map(|returns| wording::boot::describe_return_at_boot(host, returns)).into();
    entry
}

/// Returns an entry of `units`: a unit that stops or restarts without having been named.
fn affected_unit(host: &Host, affected: &AffectedUnit) -> Value {
    let effect = json!({
        "effect": word(affected.net_action()),
        "certain": affected.is_certain(),
        "because": wording::start::describe_affected_unit(host, affected),
        "kill_mode": affected.kill_mode.map(word),
    });
    merged(unit_name(&affected.unit), effect)
}

/// Returns an entry of a reboot's `units`: a unit that the reboot leaves stopped or newly starts.
fn unit_after_reboot(unit: &UnitId, effect: &str, why: &str) -> Value {
    let effect = json!({ "effect": effect, "certain": true, "because": why, "kill_mode": null });
    merged(unit_name(unit), effect)
}

/// Returns an entry of `units_at_risk`: a unit that may stop.
fn unit_at_risk(host: &Host, at_risk: &UnitAtRisk) -> Value {
    let why = wording::job::describe_job_reason(host, &at_risk.unit, &at_risk.reason);
    merged(unit_name(&at_risk.unit), json!({ "because": why }))
}

/// Returns the value of `in_progress`: the job that the named unit has already.
fn job_progress(progress: &JobProgress) -> Value {
    let seconds_left = progress.stop.and_then(|stop| match stop.time_left {
        TimeLeft::Remaining(left) => Some(left.as_secs_f64()),
        TimeLeft::Unlimited | TimeLeft::Extended => None,
    });
    json!({
        "job": progress.job.as_ref().map(ToString::to_string),
        "phase": progress.sub_state.as_ref().map_or_else(|| "waiting".into(), ToString::to_string),
        "waited_seconds": progress.waited.as_secs_f64(),
        "timeout_in_seconds": seconds_left,
        "held_by": progress.held_by,
        "waits_for": progress.waits_for.iter().map(UnitId::name).collect::<Value>(),
    })
}
