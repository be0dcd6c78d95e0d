//! Failing any one fact never makes an answer more reassuring, and never lifts a refusal.
//!
//! The facts are found in the host's snapshot, so a new one is covered without a word here.

use std::collections::BTreeSet;

use serde_json::Value;
use unitscope::actions::common::targets::Target;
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
use unitscope::source::ask_without_reading;
use unitscope::store::snapshot;

use super::builder::{World, id};
use super::plans::{self, moving, restarting};
use super::{events, reach, risks, starts, stops, transactions};

fn news_of_events(host: &Host, events: &[(&str, Action)]) -> BTreeSet<String> {
    let mut news = BTreeSet::new();
    for (unit, action) in events.iter().copied() {
        let answer =
            ask_without_reading(host, |inquiry| Forecast::for_job(inquiry, &id(unit), action));
        let Forecast { named, effects, findings, .. } = &answer.value;
        let survivors = effects.processes.with_fate(FateKind::Survives);
        news.extend(survivors.map(|pid| format!("{pid} survives a {action}")));
        let reaches_nobody =
            effects.affected.reach == Reach::Complete && effects.other_units().next().is_none();
        let claims = [
            (is_quiet(findings, &answer.unread), "passes the gate"),
            (matches!(named.comes_back, ComesBack::Yes(_)), "brings it back"),
            (matches!(named.comes_back, ComesBack::OnDemand(_)), "brings it back on demand"),
            (reaches_nobody, "reaches no other unit"),
        ];
        news.extend(
            claims
                .into_iter()
                .filter(|(is_so, _)| *is_so)
                .map(|(_, claim)| format!("a {action} {claim}")),
        );
    }
    news
}

fn news_of_a_reboot(host: &Host) -> BTreeSet<String> {
    let answer = ask_without_reading(host, RebootForecast::foresee);
    let RebootForecast { boot: comeback, findings, uncertain_units: unknown, .. } = &answer.value;
    let returning = host.processes.values().filter(|process| {
        matches!(
            comeback.process_verdict(process.pid, &process.unit),
            Some(ReturnsAtBoot::Yes(_) | ReturnsAtBoot::OnDemand(_))
        )
    });
    let is_calm = is_quiet(findings, &answer.unread) && unknown.is_empty();
    returning
        .map(|process| format!("{} returns", process.pid))
        .chain(is_calm.then(|| "nothing is lost".into()))
        .collect()
}

/// Each piece of good news that some command would give about a restart or a stop.
fn good_news(host: &Host) -> BTreeSet<String> {
    let mut news = news_of_events(host, &[("agent", Action::Restart), ("agent", Action::Stop)]);
    for only in [None, Some(id("agent"))] {
        let answer = ask_without_reading(host, |inquiry| check::check(inquiry, only.as_ref()));
        news.extend(
            is_quiet(&answer.value, &answer.unread).then(|| format!("no findings for {only:?}")),
        );
    }
    for request in requests() {
        let answer = ask_without_reading(host, |inquiry| plan::plan(inquiry, &request));
        let Ok(planned) = answer.value else { continue };
        if planned.blocker.is_none() && plan::check_allowed(&planned, &[]).is_ok() {
            news.insert(format!(
                "--yes goes ahead with {request:?}, moving {:?}",
                moved(&planned.work)
            ));
            news.extend(
                is_quiet(&planned.findings, &answer.unread)
                    .then(|| format!("no hazard in {request:?}")),
            );
        }
    }
    news
}

fn requests() -> [Request; 6] {
    let main = vec![Target { pid: 10, start_time: None }];
    [
        restarting(false, false),
        restarting(true, true),
        moving(11, false),
        moving(11, true),
        Request::Reap { unit: id("agent"), targets: Vec::new(), all: true },
        Request::Signal { targets: main, signal: Signal::TERM, whole_tree: false },
    ]
}

/// By a job's rescue. Going ahead with fewer is news too.
fn moved(work: &Work) -> Vec<Pid> {
    match work {
        Work::Job { rescues, .. } => rescues.pids().collect(),
        _ => Vec::new(),
    }
}

fn is_quiet(findings: &[Finding], unread: &[Unread]) -> bool {
    unread.is_empty() && !findings.iter().any(Finding::is_warning_or_worse)
}

/// The JSON pointer of each known fact.
fn facts_in(value: &Value, pointer: &str, found: &mut Vec<String>) {
    found.extend(value.get("known").map(|_| pointer.to_owned()));
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.clone(), field));
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(index, item)| (index.to_string(), item));
    for (step, inner) in fields.chain(items) {
        facts_in(inner, &format!("{pointer}/{step}"), found);
    }
}

fn faults_of(
    name: &str,
    world: &World,
    good_news: &dyn Fn(&Host) -> BTreeSet<String>,
) -> Vec<String> {
    let mut saved = Vec::new();
    snapshot::write(&world.host, &mut saved).unwrap();
    let (whole, before): (Value, _) =
        (serde_json::from_slice(&saved).unwrap(), good_news(&world.host));
    let mut facts = Vec::new();
    facts_in(&whole, "", &mut facts);
    assert!(facts.len() > 30, "{name}");
    let mut faults = Vec::new();
    for pointer in facts {
        let mut document = whole.clone();
        *document.pointer_mut(&pointer).unwrap() =
            serde_json::json!({ "failed": "no answer in 2 s" });
        let after = good_news(&crate::load(document).unwrap());
        faults.extend(
            after.difference(&before).map(|news| format!("{name}: without {pointer}, {news}")),
        );
    }
    faults
}

#[test]
fn no_failed_fact_is_good_news() {
    let rows = [
        stops::rows(),
        transactions::rows(),
        risks::rows(),
        starts::rows(),
        reach::rows(),
        plans::rows(),
    ]
    .concat();
    let faults: Vec<String> =
        rows.iter().flat_map(|(name, world, _)| faults_of(name, world, &good_news)).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn nor_of_another_event() {
    let mut faults = Vec::new();
    for (rows, event) in [
        (events::crashes(), ("agent", Action::Crash)),
        (events::reloads(), ("agent", Action::Reload)),
        (events::logouts(), (events::SESSION, Action::Logout)),
    ] {
        let news = |host: &Host| news_of_events(host, &[event]);
        faults.extend(rows.iter().flat_map(|(name, world, _)| faults_of(name, world, &news)));
    }
    faults.extend(
        events::reboots()
            .iter()
            .flat_map(|(name, world, _)| faults_of(name, world, &news_of_a_reboot)),
    );
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
