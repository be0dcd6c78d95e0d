//! A forecast in one sentence. No clause is ever left out to make it shorter.

use crate::forecast::affected::Reach;
use crate::forecast::comes_back::ComesBack;
use crate::forecast::effects::ProcessOutcomes;
use crate::forecast::fate::{Fate, WhySpared};
use crate::forecast::scenario::Action;
use crate::host::{Host, Manager};
use crate::impact::job::Forecast;
use crate::impact::wording::job::would_refuse;
use crate::output::finding::Code;
use crate::text::words;

pub fn sentence(host: &Host, forecast: &Forecast) -> String {
    let Forecast { named, effects, .. } = forecast;
    let name = named.unit.short();
    let is_harmless = effects.affected.dead.is_empty()
        && effects.other_units().next().is_none()
        && effects.host_actions.is_empty();
    let lead = match would_refuse(named, name) {
        Some(refusal) => Some(refusal),
        None => effects
            .is_blind()
            .then(|| format!("No forecast: what systemd would do to {name} could not be read")),
    };
    let what = words::every(&clauses(host, forecast)) + &aftermath(forecast);
    match lead {
        Some(lead) if is_harmless => format!("{lead}."),
        Some(lead) => format!("{lead}. Even so, it {what}."),
        None => format!("{}{}.", what[..1].to_uppercase(), &what[1..]),
    }
}

#[derive(Default)]
struct Tally {
    dying: usize,
    asked: usize,
    replaced: usize,
    at_risk: usize,
    unknown: usize,
    left_running: usize,
}

fn tally(processes: &ProcessOutcomes) -> Tally {
    let mut tally = Tally::default();
    for outcome in processes.all() {
        match &outcome.fate {
            Fate::Dies(_) => tally.dying += 1,
            Fate::AtRisk(..) if outcome.is_asked_to_end() => tally.asked += 1,
            Fate::AtRisk(..) if outcome.may_be_replaced() => tally.replaced += 1,
            Fate::AtRisk(..) => tally.at_risk += 1,
            Fate::Unknown(_) => tally.unknown += 1,
            Fate::Survives(survival) => {
                tally.left_running += usize::from(*survival.spared() != WhySpared::Moved);
            }
        }
    }
    tally
}

fn clauses(host: &Host, forecast: &Forecast) -> Vec<String> {
    let Tally { dying, asked, replaced, at_risk, unknown, left_running } =
        tally(&forecast.effects.processes);
    let Forecast { named, victims, .. } = forecast;
    let is_a_logout = named.action == Action::Logout;
    let others = forecast.effects.other_units().filter(|_| !is_a_logout).count();
    let is_whole = forecast.effects.affected.reach == Reach::Whole;
    let processes = words::count(dying, "process", "processes");
    let ends = match dying {
        _ if !victims.is_empty() && is_a_logout => format!(
            "ends {}, which {} started to last",
            host.labels(victims),
            words::agree(victims, "was", "were")
        ),
        _ if !victims.is_empty() => {
            let is_own = victims
                .iter()
                .all(|pid| host.process(*pid).is_some_and(|process| process.unit == named.unit));
            let daemons = words::count(victims.len(), "other daemon", "other daemons");
            let are = words::agree(victims, "is", "are");
            if is_own {
                format!("ends {daemons} that {are} in the cgroup of {}", named.unit.short())
            } else {
                format!("ends {daemons} that {are} in the cgroups that it stops")
            }
        }
        0 if asked > 0 => format!("asks {} to end", words::count(asked, "process", "processes")),
        0 if unknown > 0 || !is_whole => "may end processes".into(),
        0 if named.action == Action::Reload => format!("reloads {}", named.unit.short()),
        0 => "ends no process".into(),
        _ if is_a_logout => format!("ends {processes} of the login"),
        _ if others == 0 && forecast.effects.also_named.is_empty() => {
            format!("ends {processes} of {}", named.unit.short())
        }
        _ => format!("ends {processes}"),
    };
    let further = [
        (!forecast.protected.is_empty()).then(|| {
            format!("first rescues {}, as it is protected", host.labels(&forecast.protected))
        }),
        (asked > 0 && (dying > 0 || !victims.is_empty()))
            .then(|| format!("asks {asked} more to end")),
        forecast.has(Code::PackageManagerInside).then(|| "cuts off a package manager".into()),
        (others > 0)
            .then(|| format!("reaches {}", words::count(others, "other unit", "other units"))),
        (others == 0 && (!is_whole || forecast.effects.threatened_units().next().is_some()))
            .then(|| "may reach other units".into()),
        (replaced > 0)
            .then(|| format!("may replace {}", words::count(replaced, "worker", "workers"))),
        (at_risk > 0).then(|| format!("puts {at_risk} at risk")),
        (unknown > 0).then(|| format!("leaves {unknown} unknown")),
        (left_running > 0 && victims.is_empty() && (named.action != Action::Reload || dying > 0))
            .then(|| format!("leaves {left_running} running")),
    ];
    std::iter::once(ends).chain(further.into_iter().flatten()).collect()
}

fn aftermath(forecast: &Forecast) -> String {
    let Forecast { named, effects, .. } = forecast;
    let stays_down = match named.comes_back {
        ComesBack::No(_) => named.action.keeps_it_up(),
        ComesBack::Yes(_) | ComesBack::OnDemand(_) | ComesBack::Unknown(_) => false,
    };
    let failing = effects.other_units().filter(|one| one.is_started() && one.ends_down()).count();
    let mut said = String::new();
    if stays_down {
        said += ", and it will not come back";
    } else if failing > 0 {
        said = format!(
            ", and {} will not come back",
            words::count(failing, "other unit", "other units")
        );
    }
    if let Some(first) = effects.host_actions.first() {
        said += if first.unit.manager == Manager::System {
            ", and may take the host down"
        } else {
            ", and may take the user's manager down"
        };
    }
    said
}
