//! The *verdict* on one simulated event: a summary such as "Ends 3 processes of web and reaches 1
//! other unit."
//!
//! The verdict is a list of clauses. The first says what ends, and each further consequence adds
//! another. No clause is ever left out to make the verdict shorter.
//!
//! The *named* unit is the one in the operator's command. A *victim* is the topmost process of a
//! tree that the event kills and that is worth saving, such as a daemon started with nohup. A
//! process is *at risk* if it may end or break, but is not certain to.

use crate::forecast::affected::Reach;
use crate::forecast::comes_back::ComesBack;
use crate::forecast::effects::{Effects, ProcessOutcomes};
use crate::forecast::fate::{Fate, FateKind, WhySpared};
use crate::forecast::scenario::Action;
use crate::host::{Host, Manager};
use crate::impact::findings::package_manager_inside::PACKAGE_MANAGER_INSIDE;
use crate::impact::job::Forecast;
use crate::impact::wording::job::refusal_sentence;
use crate::text::words;

/// Returns the verdict on one event.
///
/// If systemd would refuse the job, or its state could not be read, the verdict says so first.
pub fn forecast_verdict(host: &Host, forecast: &Forecast) -> String {
    let effects = &forecast.effects;
    let consequences = describe_consequences(host, forecast);
    let Some(caveat) = caveat(forecast) else {
        // The text begins with an English verb, so its first byte is a whole letter.
        let (initial, rest) = consequences.split_at(1);
        return format!("{}{rest}.", initial.to_uppercase());
    };
    let is_harmless = effects.affected.dead.is_empty()
        && effects.other_units().next().is_none()
        && effects.host_actions.is_empty();
    if is_harmless {
        format!("{caveat}.")
    } else {
        format!("{caveat}. Even so, it {consequences}.")
    }
}

/// Returns whether the forecast leaves in doubt which units stop, or whether a process survives.
///
/// A process that the stop asks to end, or a worker that a reload may replace, does not count,
/// because the operator expects such a process to go.
pub fn has_uncertain_outcomes(effects: &Effects) -> bool {
    effects.affected.reach != Reach::Complete
        || effects.processes.all().iter().any(|outcome| {
            matches!(outcome.fate, Fate::AtRisk(..) | Fate::Unknown(_))
                && !outcome.is_asked_to_end()
                && !outcome.may_be_replaced()
        })
}

/// Says that systemd would refuse the job, or that nothing can be forecast, if either is so.
fn caveat(forecast: &Forecast) -> Option<String> {
    let name = forecast.named.unit.short_name();
    if let Some(refusal) = refusal_sentence(&forecast.named, name) {
        return Some(refusal);
    }
    if forecast.effects.has_unknown_jobs() {
        return Some(format!("No forecast: what systemd would do to {name} could not be read"));
    }
    None
}

/// The number of processes with each outcome that the verdict tells apart.
#[derive(Default)]
struct FateCounts {
    dying: usize,
    /// The unit's main process and its workers, where the stop asks them to end but nothing forces
    /// them to.
    asked_to_end: usize,
    /// Workers that a reload may replace.
    replaceable: usize,
    /// The processes at risk, other than those in the two counts above.
    at_risk: usize,
    unknown: usize,
    /// The survivors, other than those that are first moved to another unit.
    left_running: usize,
}

impl FateCounts {
    fn new(processes: &ProcessOutcomes) -> Self {
        let mut counts = Self::default();
        for outcome in processes.all() {
            match &outcome.fate {
                Fate::Dies(_) => counts.dying += 1,
                Fate::AtRisk(..) if outcome.is_asked_to_end() => counts.asked_to_end += 1,
                Fate::AtRisk(..) if outcome.may_be_replaced() => counts.replaceable += 1,
                Fate::AtRisk(..) => counts.at_risk += 1,
                Fate::Unknown(_) => counts.unknown += 1,
                Fate::Survives(proof) if *proof.why_spared() == WhySpared::Moved => {}
                Fate::Survives(_) => counts.left_running += 1,
            }
        }
        counts
    }
}

/// Joins all the clauses. The result begins with a verb in lower case, and has no full stop.
fn describe_consequences(host: &Host, forecast: &Forecast) -> String {
    let counts = FateCounts::new(&forecast.effects.processes);
    let mut clauses = vec![if forecast.victims.is_empty() {
        ended_processes_clause(host, forecast, &counts)
    } else {
        ended_daemons_clause(host, forecast)
    }];
    clauses.extend(further_clauses(host, forecast, &counts));

    let mut parts = vec![words::full_list(&clauses)];
    parts.extend(stays_down_clause(forecast));
    parts.extend(shutdown_clause(&forecast.effects).map(String::from));
    parts.join(", and ")
}

/// Counts the units that stop without being named. A logout's verdict counts processes only.
fn count_other_units(forecast: &Forecast) -> usize {
    if forecast.named.action == Action::Logout { 0 } else { forecast.effects.other_units().count() }
}

/// Returns the first clause for an event that has victims.
fn ended_daemons_clause(host: &Host, forecast: &Forecast) -> String {
    let victims = &forecast.victims;
    if forecast.named.action == Action::Logout {
        let was = words::singular_or_plural(victims, "was", "were");
        return format!("ends {}, which {was} started to last", host.labels(victims));
    }
    let unit = &forecast.named.unit;
    let daemons = words::count(victims.len(), "other daemon", "other daemons");
    let are = words::singular_or_plural(victims, "is", "are");
    if victims.iter().all(|pid| host.process(*pid).is_some_and(|process| process.unit == *unit)) {
        format!("ends {daemons} that {are} in the cgroup of {}", unit.short_name())
    } else {
        format!("ends {daemons} that {are} in the cgroups that it stops")
    }
}

/// Returns the first clause for an event that has no victims.
fn ended_processes_clause(host: &Host, forecast: &Forecast, counts: &FateCounts) -> String {
    let effects = &forecast.effects;
    let action = forecast.named.action;
    let name = host.short_unit_name(&forecast.named.unit);
    // The unit is named only if no other unit stops, since the count covers all units.
    if counts.dying > 0 {
        let processes = words::count(counts.dying, "process", "processes");
        if action == Action::Logout {
            format!("ends {processes} of the login")
        } else if count_other_units(forecast) == 0
            && effects.also_named.is_empty()
            && !effects.affected.dead.iter().any(|pid| effects.affected.reaches_container_of(*pid))
        {
            format!("ends {processes} of {name}")
        } else {
            format!("ends {processes}")
        }
    } else if counts.asked_to_end > 0 {
        format!("asks {} to end", words::count(counts.asked_to_end, "process", "processes"))
    } else if counts.unknown > 0 || effects.affected.reach != Reach::Complete {
        "may end processes".into()
    } else if action == Action::Reload {
        format!("reloads {name}")
    } else {
        "ends no process".into()
    }
}

/// Returns a clause for each consequence that the first clause does not tell.
fn further_clauses(host: &Host, forecast: &Forecast, counts: &FateCounts) -> Vec<String> {
    let effects = &forecast.effects;
    let has_victims = !forecast.victims.is_empty();
    let mut clauses = Vec::new();

    // `unitscope protect` has arranged for these processes to be moved out before each stop.
    if !forecast.protected.is_empty() {
        let rescued = host.labels(&forecast.protected);
        clauses.push(format!("first rescues {rescued}, as it is protected"));
    }
    // If nothing dies and there are no victims, the first clause has this count already.
    if counts.asked_to_end > 0 && (counts.dying > 0 || has_victims) {
        clauses.push(format!("asks {} more to end", counts.asked_to_end));
    }
    let containers = host.known_containers().iter();
    let stopped =
        containers.filter(|container| effects.processes.fate_of(container.init) == FateKind::Dies);
    let stopped: Vec<_> = stopped.map(|container| &container.name).collect();
    match stopped[..] {
        [] => {}
        [name] => clauses.push(format!("stops the container {name}")),
        _ => clauses.push(format!("stops {} containers", stopped.len())),
    }
    if forecast.has_finding(PACKAGE_MANAGER_INSIDE) {
        clauses.push("cuts off a package manager".into());
    }

    let reached = count_other_units(forecast);
    if reached > 0 {
        clauses.push(format!("reaches {}", words::count(reached, "other unit", "other units")));
    } else if effects.affected.reach != Reach::Complete
        || effects.other_units_at_risk().next().is_some()
    {
        clauses.push("may reach other units".into());
    }

    if counts.replaceable > 0 {
        let workers = words::count(counts.replaceable, "worker", "workers");
        clauses.push(format!("may replace {workers}"));
    }
    if counts.at_risk > 0 {
        clauses.push(format!("puts {} at risk", counts.at_risk));
    }
    if counts.unknown > 0 {
        clauses.push(format!("leaves {} unknown", counts.unknown));
    }
    // Survivors are not counted beside victims, nor for a reload that ends no process.
    let is_harmless_reload = forecast.named.action == Action::Reload && counts.dying == 0;
    if counts.left_running > 0 && !has_victims && !is_harmless_reload {
        clauses.push(format!("leaves {} running", counts.left_running));
    }
    clauses
}

/// Says that the named unit stays down when it should run, or else that other units fail to start.
fn stays_down_clause(forecast: &Forecast) -> Option<String> {
    let stays_down = match forecast.named.comes_back {
        ComesBack::No(_) => forecast.named.action.expects_unit_up(),
        ComesBack::Yes(_) | ComesBack::OnDemand(_) | ComesBack::Unknown(_) => false,
    };
    if stays_down {
        return Some("it will not come back".into());
    }
    let other_units = forecast.effects.other_units();
    let failing = other_units.filter(|unit| unit.is_started() && unit.ends_down()).count();
    if failing == 0 {
        return None;
    }
    Some(format!("{} will not come back", words::count(failing, "other unit", "other units")))
}

/// Says that the event may shut down the host or a user's manager, as FailureAction= can. Returns
/// `None` if the event triggers no such action.
fn shutdown_clause(effects: &Effects) -> Option<&'static str> {
    Some(match effects.host_actions.first()?.unit.manager {
        Manager::System => "may take the host down",
        Manager::User(_) => "may take the user's manager down",
    })
}
