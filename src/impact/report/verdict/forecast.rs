//! The *verdict* on one simulated event, such as "This also kills solr, which salt-minion started."
//!
//! The verdict is a few short sentences, with the worst news first. No consequence is ever left out
//! to make the verdict shorter.
//!
//! The *named* unit is the one in the operator's command. A *victim* is the topmost process of a
//! tree that the event kills and that is worth saving, such as a daemon started with nohup. A
//! process is *at risk* if it may end or break, but is not certain to.

use super::logout::logout_verdict;
use crate::forecast::affected::Reach;
use crate::forecast::comes_back::ComesBack;
use crate::forecast::effects::{Effects, ProcessOutcomes};
use crate::forecast::fate::{Fate, FateKind, WhySpared};
use crate::forecast::scenario::Action;
use crate::host::{Host, Manager, Pid, UnitId};
use crate::impact::findings::package_manager_inside::PACKAGE_MANAGER_INSIDE;
use crate::impact::job::Forecast;
use crate::impact::wording::job::refusal_sentence;
use crate::text::words;

/// Returns the verdict on one event.
///
/// If systemd would refuse the job, or its state could not be read, the verdict says so first.
pub fn forecast_verdict(host: &Host, forecast: &Forecast) -> String {
    let effects = &forecast.effects;
    let caveat = caveat(forecast);
    if forecast.named.action == Action::Logout {
        return match caveat {
            Some(caveat) => format!("Unknown. {caveat}."),
            None => logout_verdict(host, forecast).1,
        };
    }
    let is_harmless = effects.affected.dead.is_empty()
        && effects.other_units().next().is_none()
        && effects.host_actions.is_empty();
    match caveat {
        None => describe_consequences(host, forecast, "This"),
        Some(caveat) if is_harmless => format!("{caveat}."),
        Some(caveat) => {
            format!("{caveat}. {}", describe_consequences(host, forecast, "Even so, this"))
        }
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

/// The processes with each outcome that the verdict tells apart.
#[derive(Default)]
struct Fates {
    dying: Vec<Pid>,
    /// The unit's main process and its workers, where the stop asks them to end but nothing forces
    /// them to.
    asked_to_end: Vec<Pid>,
    /// Workers that a reload may replace.
    replaceable: Vec<Pid>,
    /// The processes at risk, other than those in the two lists above.
    at_risk: Vec<Pid>,
    unknown: Vec<Pid>,
    /// The survivors, other than those that are first moved to another unit.
    left_running: Vec<Pid>,
}

impl Fates {
    fn new(processes: &ProcessOutcomes) -> Self {
        let mut fates = Self::default();
        for outcome in processes.all() {
            let list = match &outcome.fate {
                Fate::Dies(_) => &mut fates.dying,
                Fate::AtRisk(..) if outcome.is_asked_to_end() => &mut fates.asked_to_end,
                Fate::AtRisk(..) if outcome.may_be_replaced() => &mut fates.replaceable,
                Fate::AtRisk(..) => &mut fates.at_risk,
                Fate::Unknown(_) => &mut fates.unknown,
                Fate::Survives(proof) if *proof.why_spared() == WhySpared::Moved => continue,
                Fate::Survives(_) => &mut fates.left_running,
            };
            list.push(outcome.pid);
        }
        fates
    }
}

/// Returns the sentences on all that the event does. `subject` begins the sentence on what ends.
fn describe_consequences(host: &Host, forecast: &Forecast, subject: &str) -> String {
    let fates = Fates::new(&forecast.effects.processes);
    let harms = harmful_clauses(host, forecast, &fates);
    let mut remarks = harmless_clauses(host, forecast, &fates);

    let mut sentences = Vec::from_iter(stays_down_sentence(forecast));
    if !forecast.victims.is_empty() {
        sentences.push(format!("{subject} {}.", victims_clause(host, forecast)));
        if !harms.is_empty() {
            sentences.push(format!("It {}.", words::join_clauses(&harms)));
        }
    } else if harms.is_empty() {
        remarks.insert(0, ended_processes_clause(host, forecast, &fates));
        sentences
            .push(format!("{subject} {}.", words::join_clauses(&std::mem::take(&mut remarks))));
    } else {
        // Beside a harm, the unit's own end needs no word. The table of processes shows it.
        let is_beside_own_end = !fates.dying.is_empty() && forecast.named.action != Action::Reload;
        let also = if is_beside_own_end && !harms[0].starts_with("may ") { " also" } else { "" };
        sentences.push(format!("{subject}{also} {}.", words::join_clauses(&harms)));
    }
    if !remarks.is_empty() {
        sentences.push(format!("It {}.", words::join_clauses(&remarks)));
    }
    sentences.join(" ")
}

/// Names the victims, and the unit whose cgroup holds them.
fn victims_clause(host: &Host, forecast: &Forecast) -> String {
    let victims = &forecast.victims;
    let mut units: Vec<&UnitId> =
        victims.iter().filter_map(|pid| Some(&host.process(*pid)?.unit)).collect();
    units.sort_unstable();
    units.dedup();
    let named = &forecast.named;
    // Nobody expects a reload to end the unit, so there the verdict says that too.
    let ends_unit = named.action == Action::Reload && units.contains(&&named.unit);
    let kills = if ends_unit {
        format!("kills {}, and also", host.short_unit_name(&named.unit))
    } else {
        "also kills".into()
    };
    format!("{kills} {}, which {} started", host.names(victims), list_units(host, units))
}

fn list_units<'u>(host: &Host, units: impl IntoIterator<Item = &'u UnitId>) -> String {
    let units = Vec::from_iter(units);
    words::list_lazily(units.len(), units.into_iter().map(|unit| host.short_unit_name(unit)))
}

/// Says what ends in an event that does no harm.
fn ended_processes_clause(host: &Host, forecast: &Forecast, fates: &Fates) -> String {
    let effects = &forecast.effects;
    let name = host.short_unit_name(&forecast.named.unit);
    let ending_count = fates.dying.len() + fates.asked_to_end.len();
    let processes = words::count(ending_count, "process", "processes");
    // The count covers all units of a batch that the job reaches.
    let of_unit = if effects.also_named.is_empty() { format!(" of {name}") } else { String::new() };
    if !fates.asked_to_end.is_empty() {
        format!("asks {processes}{of_unit} to end")
    } else if ending_count > 0 {
        format!("ends {processes}{of_unit}")
    } else if forecast.named.action == Action::Reload {
        format!("reloads {name}")
    } else {
        "ends no process".into()
    }
}

/// Returns a clause for each harm other than the victims, the worst first.
fn harmful_clauses(host: &Host, forecast: &Forecast, fates: &Fates) -> Vec<String> {
    let effects = &forecast.effects;
    let mut clauses = Vec::from_iter(shutdown_clause(effects).map(String::from));
    for finding in forecast.findings.iter().filter(|it| it.code == PACKAGE_MANAGER_INSIDE) {
        clauses.push(format!("cuts off {}", host.names(&finding.pids)));
    }
    if forecast.named.action == Action::Reload
        && !fates.dying.is_empty()
        && forecast.victims.is_empty()
    {
        clauses.push(format!("kills {}", host.names(&fates.dying)));
    }

    let containers = host.known_containers().iter();
    let stopped =
        containers.filter(|container| effects.processes.fate_of(container.init) == FateKind::Dies);
    let stopped: Vec<_> = stopped.map(|container| &container.name).collect();
    if !stopped.is_empty() {
        let noun = words::singular_or_plural(&stopped, "container", "containers");
        clauses.push(format!("stops the {noun} {}", words::list(&stopped)));
    }

    for (verb, is_started) in [("stops", false), ("restarts", true)] {
        let mut units = effects.other_units().filter(|it| it.is_started() == is_started).peekable();
        if units.peek().is_some() {
            clauses.push(format!("{verb} {}", list_units(host, units.map(|it| &it.unit))));
        }
    }
    let mut at_risk = effects.other_units_at_risk().map(|at_risk| &at_risk.unit).peekable();
    if at_risk.peek().is_some() {
        clauses.push(format!("may stop {}", list_units(host, at_risk)));
    } else if effects.affected.reach != Reach::Complete {
        clauses.push("may reach units that could not be read".into());
    }

    if !fates.at_risk.is_empty() {
        clauses.push(format!("puts {} at risk", host.names(&fates.at_risk)));
    }
    if !fates.unknown.is_empty() {
        clauses.push(format!("has an unknown effect on {}", host.names(&fates.unknown)));
    }
    clauses
}

/// Returns a clause for each consequence that is no harm.
fn harmless_clauses(host: &Host, forecast: &Forecast, fates: &Fates) -> Vec<String> {
    let mut clauses = Vec::new();
    // `unitscope protect` has arranged for these processes to be moved out before each stop.
    if !forecast.protected.is_empty() {
        clauses.push(format!("first rescues {}", host.names(&forecast.protected)));
    }
    if !fates.replaceable.is_empty() {
        let workers = words::count(fates.replaceable.len(), "worker", "workers");
        clauses.push(format!("may replace {workers}"));
    }
    // Survivors are not named beside victims, nor for a reload, which is meant to leave them.
    if !fates.left_running.is_empty()
        && forecast.victims.is_empty()
        && forecast.named.action != Action::Reload
    {
        clauses.push(format!("leaves {} running", host.names(&fates.left_running)));
    }
    clauses
}

/// Names the units that should run afterwards, and will not.
fn stays_down_sentence(forecast: &Forecast) -> Option<String> {
    let named = &forecast.named;
    let mut down = Vec::new();
    if matches!(named.comes_back, ComesBack::No(_)) && named.action.expects_unit_up() {
        down.push(named.unit.short_name());
    }
    let failing = forecast.effects.other_units().filter(|it| it.is_started() && it.ends_down());
    down.extend(failing.map(|affected| affected.unit.short_name()));
    if down.is_empty() { None } else { Some(format!("{} will not come back.", words::list(&down))) }
}

/// Says that the event may shut down the host or a user's manager, as FailureAction= can. Returns
/// `None` if the event triggers no such action.
fn shutdown_clause(effects: &Effects) -> Option<&'static str> {
    Some(match effects.host_actions.first()?.unit.manager {
        Manager::System => "may take the host down",
        Manager::User(_) => "may take the user's manager down",
    })
}
