//! Tests that a fact which cannot be read never makes an answer more reassuring or lifts a refusal.
//!
//! The tests take the host of every row in the tables beside this file. They collect the reassuring
//! claims that unitscope makes about the host, such as "11 survives a restart". They then mark one
//! fact at a time as failed, and check that no new claim appears. The facts are found by walking
//! the host's snapshot, so a new kind of fact is covered without a change here.
//!
//! Every host has the service `agent`, whose main process has PID 10. Process 11, where it exists,
//! is usually an orphan of the agent.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unitscope::actions::plan::{self, Request, Work};
use unitscope::check;
use unitscope::forecast::affected::Reach;
use unitscope::forecast::boot::ReturnsAtBoot;
use unitscope::forecast::comes_back::ComesBack;
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::Action;
use unitscope::host::{Host, Pid, Signal};
use unitscope::impact::job::Forecast;
use unitscope::impact::reboot::RebootForecast;
use unitscope::output::finding::Finding;
use unitscope::query::Unread;
use unitscope::query::targets::Target;
use unitscope::source::ask_without_reading;
use unitscope::store::snapshot;

use super::plans::{self, move_request, rescue_request, restart_request};
use super::{Row, events, reach, risks, starts, stops, transactions};
use crate::{read_edited_snapshot, unit_id};

/// Reassuring claims about a host. Their wording only serves to compare them and to report a fault.
type Claims = BTreeSet<String>;

/// Returns the reassuring claims in the forecast for an action on a unit.
fn forecast_claims(host: &Host, unit: &str, action: Action) -> Claims {
    let answer =
        ask_without_reading(host, |inquiry| Forecast::for_job(inquiry, &unit_id(unit), action));
    let Forecast { named, effects, findings, .. } = &answer.value;
    let survivors = effects.processes.with_fate(FateKind::Survives);
    let mut claims: Claims = survivors.map(|pid| format!("{pid} survives a {action}")).collect();

    let reaches_no_unit =
        effects.affected.reach == Reach::Complete && effects.other_units().next().is_none();
    for (is_claimed, claim) in [
        (is_all_clear(findings, &answer.unread), "has no warning and no gap"),
        (matches!(named.comes_back, ComesBack::Yes(_)), "brings the unit back"),
        (matches!(named.comes_back, ComesBack::OnDemand(_)), "brings the unit back on demand"),
        (reaches_no_unit, "reaches no other unit"),
    ] {
        if is_claimed {
            claims.insert(format!("a {action} {claim}"));
        }
    }
    claims
}

/// Returns the reassuring claims in the forecast for a reboot.
fn reboot_claims(host: &Host) -> Claims {
    let answer = ask_without_reading(host, RebootForecast::foresee);
    let RebootForecast { boot, findings, uncertain_units, .. } = &answer.value;
    let mut claims = Claims::new();
    for process in host.processes.values() {
        let verdict = boot.process_verdict(process.pid, &process.unit);
        if matches!(verdict, Some(ReturnsAtBoot::Yes(_) | ReturnsAtBoot::OnDemand(_))) {
            claims.insert(format!("{} returns", process.pid));
        }
    }
    if is_all_clear(findings, &answer.unread) && uncertain_units.is_empty() {
        claims.insert("nothing is lost".into());
    }
    claims
}

/// Returns the reassuring claims in the forecasts for a restart and a stop of the agent, in
/// `check`, and in the plan for each of the `requests`.
fn command_claims(host: &Host) -> Claims {
    let mut claims = forecast_claims(host, "agent", Action::Restart);
    claims.extend(forecast_claims(host, "agent", Action::Stop));

    for only_unit in [None, Some(unit_id("agent"))] {
        let answer = ask_without_reading(host, |inquiry| check::check(inquiry, only_unit.as_ref()));
        if is_all_clear(&answer.value, &answer.unread) {
            claims.insert(format!("no findings for {only_unit:?}"));
        }
    }

    for request in requests() {
        let answer = ask_without_reading(host, |inquiry| plan::plan(inquiry, &request));
        let Ok(planned) = answer.value else { continue };
        if planned.blocker.is_none() && plan::check_allowed(&planned, &[]).is_ok() {
            // The claim names the rescued processes, so that going ahead with fewer is a new claim.
            let rescued = rescued_pids(&planned.work);
            claims.insert(format!("--yes goes ahead with {request:?}, moving {rescued:?}"));
            if is_all_clear(&planned.findings, &answer.unread) {
                claims.insert(format!("no hazard in {request:?}"));
            }
        }
    }
    claims
}

/// Returns the requests that are planned on each host.
fn requests() -> [Request; 6] {
    let main = vec![Target { pid: 10, start_time: None }];
    [
        restart_request(),
        rescue_request(true),
        move_request(false),
        move_request(true),
        Request::Reap { unit: unit_id("agent"), targets: Vec::new(), all: true },
        Request::Signal { targets: main, signal: Signal::TERM, whole_tree: false },
    ]
}

/// Returns the processes that a job moves to safety first. Other kinds of work have none.
fn rescued_pids(work: &Work) -> Vec<Pid> {
    match work {
        Work::Job { rescues, .. } => rescues.pids().collect(),
        _ => Vec::new(),
    }
}

/// Returns whether an answer has no gap, and no finding that is a warning or worse.
fn is_all_clear(findings: &[Finding], unread: &[Unread]) -> bool {
    unread.is_empty() && !findings.iter().any(Finding::is_warning_or_worse)
}

/// Adds the JSON pointer of each known fact in `value` to `facts`. `pointer` leads to `value`.
fn collect_known_facts(value: &Value, pointer: &str, facts: &mut Vec<String>) {
    if value.get("known").is_some() {
        facts.push(pointer.to_owned());
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        collect_known_facts(field, &format!("{pointer}/{key}"), facts);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect_known_facts(item, &format!("{pointer}/{index}"), facts);
    }
}

/// Fails each known fact of each row's host in turn, and returns a line for each claim that is made
/// only once the fact has failed.
fn new_claims(rows: &[Row], claims: impl Fn(&Host) -> Claims) -> Vec<String> {
    let mut faults = Vec::new();
    for (name, builder, _) in rows {
        let mut saved = Vec::new();
        snapshot::write(&builder.host, &mut saved).unwrap();
        let intact: Value = serde_json::from_slice(&saved).unwrap();
        let mut facts = Vec::new();
        collect_known_facts(&intact, "", &mut facts);
        assert!(facts.len() > 30, "{name}");

        let before = claims(&builder.host);
        for pointer in facts {
            let mut document = intact.clone();
            *document.pointer_mut(&pointer).unwrap() = json!({ "failed": "no answer in 2 s" });
            let after = claims(&read_edited_snapshot(document).unwrap());
            for claim in after.difference(&before) {
                faults.push(format!("{name}: without {pointer}, {claim}"));
            }
        }
    }
    faults
}

#[test]
fn a_failed_fact_never_reassures_about_a_job_a_check_or_a_plan() {
    let tables = [
        stops::rows(),
        transactions::rows(),
        risks::rows(),
        starts::rows(),
        reach::rows(),
        plans::rows(),
    ];
    let faults = new_claims(&tables.concat(), command_claims);
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn a_failed_fact_never_reassures_about_a_crash_reload_logout_or_reboot() {
    let mut faults = Vec::new();
    for (rows, unit, action) in [
        (events::crash_rows(), "agent", Action::Crash),
        (events::reload_rows(), "agent", Action::Reload),
        (events::logout_rows(), events::SESSION, Action::Logout),
    ] {
        faults.extend(new_claims(&rows, |host| forecast_claims(host, unit, action)));
    }
    faults.extend(new_claims(&events::reboot_rows(), reboot_claims));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
