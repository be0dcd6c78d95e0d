//! A forecast as text. The verdict comes first.

use rustc_hash::FxHashMap;
use strum::IntoEnumIterator;

use super::{events, verdict};
use crate::forecast::affected::{AffectedUnit, Reach};
use crate::forecast::comes_back::ComesBack;
use crate::forecast::duration::StopTime;
use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::fate::{Fate, FateKind, ProcessOutcome};
use crate::forecast::scenario::Action;
use crate::host::{Host, KillMode, Pid, UnitId};
use crate::impact::job::Forecast;
use crate::impact::wording;
use crate::impact::wording::fate::reason;
use crate::impact::wording::stop::TimelineEntry;
use crate::output::doc::{Cell, Doc, Line, Tone, cell, labelled, line, plain, table};
use crate::output::finding::{Finding, Severity};
use crate::output::finding_text;
use crate::query::Inquiry;
use crate::query::progress::JobProgress;
use crate::text::words;

pub fn title(action: Action) -> &'static str {
    match action {
        Action::Restart => "Restart",
        Action::Stop => "Stop",
        Action::Reload => "Reload",
        Action::Crash => "Crash",
        Action::Logout => "Logout",
    }
}

pub fn heading(forecast: &Forecast) -> Line {
    let NamedUnit { unit, action, kill_mode, instead_of, .. } = &forecast.named;
    let heading = match action {
        Action::Logout => {
            return line(
                Tone::Strong,
                format_args!("L{}", &wording::job::occasion(&forecast.effects.named)[1..]),
            );
        }
        Action::Crash => line(Tone::Strong, format_args!("Crash of {unit}")),
        Action::Restart | Action::Stop | Action::Reload => {
            line(Tone::Strong, format_args!("{} {unit}", title(*action)))
        }
    };
    let Some(mode) = kill_mode else {
        return heading;
    };
    let what_if =
        instead_of.map(|loaded| format!(" (what if; {loaded} is loaded)")).unwrap_or_default();
    heading.add(Tone::Dim, " · ").add(Tone::Plain, format_args!("KillMode={mode}{what_if}"))
}

/// Whether anything is in doubt that is not meant to end.
pub fn is_open(effects: &Effects) -> bool {
    effects.affected.reach != Reach::Whole
        || effects.processes.all().iter().any(|outcome| {
            matches!(outcome.fate, Fate::AtRisk(..) | Fate::Unknown(_))
                && !outcome.is_asked_to_end()
                && !outcome.may_be_replaced()
        })
}

/// Red is for what the operator does not expect, and so not for a process that its own unit's stop is meant to end.
pub fn tone_of(host: &Host, forecast: &Forecast, pid: Pid) -> Tone {
    let Some(outcome) = forecast.effects.processes.get(pid) else {
        return FateKind::Unknown.into();
    };
    let is_a_loss = |finding: &Finding| finding.is_loud() && finding.pids.contains(&pid);
    let is_expected = (outcome.fate.kind() == FateKind::Dies || outcome.is_asked_to_end())
        && outcome.role.is_own()
        && forecast.named.action != Action::Reload
        && host.process(pid).is_some_and(|process| forecast.effects.is_named(&process.unit))
        && !forecast.victims.contains(&pid)
        && !forecast.findings.iter().any(is_a_loss);
    if is_expected { Tone::Plain } else { outcome.fate.kind().into() }
}

fn verdict(host: &Host, forecast: &Forecast) -> Line {
    let tone = match forecast.findings.first().map(|finding| finding.severity) {
        Some(Severity::Critical) => Tone::Bad,
        Some(Severity::Warning) => Tone::Warn,
        _ if is_open(&forecast.effects) => Tone::Warn,
        _ => Tone::Strong,
    };
    line(tone, verdict::sentence(host, forecast))
}

/// The named unit's stop.
pub fn moments(host: &Host, forecast: &Forecast) -> Vec<TimelineEntry> {
    forecast.stop().map(|stop| wording::stop::timeline(host, stop)).unwrap_or_default()
}

fn timeline(host: &Host, forecast: &Forecast) -> Doc {
    let (mut doc, mut before) = (Doc::new(), None);
    for TimelineEntry { at, what } in moments(host, forecast) {
        let when = match before.replace(at) {
            Some(before) if before == at => "then".into(),
            _ if at.is_zero() => "now".into(),
            _ => format!("+{}", words::span(at)),
        };
        doc.push(labelled(format_args!("  {when:<6} "), what));
    }
    doc
}

fn duration(effects: &Effects) -> Line {
    let StopTime { at_least, at_most } = effects.stop_time;
    let (exactly, least) = if at_least.is_zero() {
        ("a moment".into(), "a moment if all goes well".into())
    } else {
        (words::span(at_least), format!("at least {}", words::span(at_least)))
    };
    let takes = match at_most {
        Some(most) if most == at_least => exactly,
        Some(most) => format!("{least}, and at most {}", words::span(most)),
        None if effects.affected.reach != Reach::Whole => {
            format!("{least}; the longest is unknown")
        }
        None => format!("{least}, but there is no time limit"),
    };
    labelled("Stop takes: ", takes)
}

fn comes_back(named: &NamedUnit) -> Line {
    let tone = match (&named.comes_back, named.action.keeps_it_up()) {
        (ComesBack::Yes(_), true) => Tone::Good,
        (ComesBack::No(_), true) => Tone::Bad,
        (ComesBack::No(_), false) => Tone::Plain,
        (ComesBack::Yes(_), false) | (ComesBack::OnDemand(_) | ComesBack::Unknown(_), _) => {
            Tone::Warn
        }
    };
    labelled("Comes back: ", "").add(tone, &named.comes_back)
}

pub fn other_units(effects: &Effects) -> Line {
    let mut names: Vec<String> =
        effects.other_units().map(|other| other.unit.short().into()).collect();
    names.extend(
        effects.threatened_units().map(|threat| format!("perhaps {}", threat.unit.short())),
    );
    let (tone, text) = match (&effects.affected.reach, names.is_empty()) {
        (Reach::Whole, true) => (Tone::Plain, "none".into()),
        (Reach::Whole, false) => (Tone::Warn, words::list(&names)),
        (Reach::Partial(_) | Reach::Unknown, true) => (Tone::Warn, "unknown".into()),
        (Reach::Partial(_) | Reach::Unknown, false) => {
            (Tone::Warn, format!("at least {}", words::list(&names)))
        }
    };
    labelled("Other units: ", "").add(tone, text)
}

fn under_way(host: &Host, progress: &JobProgress) -> Doc {
    let job = wording::progress::job(progress);
    let standing = labelled("Under way: ", "")
        .add(Tone::Warn, format_args!("a {job}, {}", wording::progress::standing(progress)));
    let held = (!progress.held_by.is_empty())
        .then(|| labelled("Held by: ", wording::progress::holders(host, &progress.held_by)));
    [standing].into_iter().chain(held).collect()
}

/// What fits a pane.
pub fn summary(host: &Host, forecast: &Forecast) -> Doc {
    let Forecast { named, effects, .. } = forecast;
    let mut doc = vec![verdict(host, forecast)];
    doc.extend(forecast.in_progress.iter().flat_map(|progress| under_way(host, progress)));
    if effects.is_blind() || named.rejection.is_some() {
        return doc;
    }
    doc.extend(events::before_the_stop(host, forecast));
    doc.extend(timeline(host, forecast));
    if named.action == Action::Logout {
        return doc;
    }
    let (returns, others) = (comes_back(named), other_units(effects));
    match wording::start::comes_back_because(host, named) {
        Some(because) => {
            doc.extend([returns.add(Tone::Plain, format_args!(", {because}")), others]);
        }
        None if effects.other_units().next().is_some()
            || effects.threatened_units().next().is_some() =>
        {
            doc.extend([returns, others]);
        }
        None => doc.push(returns.add(Tone::Plain, "   ").then(others)),
    }
    let stops_nothing = matches!(named.action, Action::Reload | Action::Crash)
        && effects.affected.units().is_empty();
    doc.extend((!stops_nothing).then(|| duration(effects)));
    doc.extend((named.action == Action::Crash).then(|| events::oom(host, &named.unit)));
    doc
}

pub fn processes(host: &Host, forecast: &Forecast) -> Doc {
    let listed = forecast.effects.processes.all();
    let has_strangers = listed.iter().any(|outcome| {
        host.process(outcome.pid).is_some_and(|process| process.unit != forecast.named.unit)
    });
    let row = |outcome: &ProcessOutcome| {
        let mut row =
            vec![cell(Tone::Plain, outcome.pid), cell(Tone::Plain, host.name(outcome.pid))];
        row.extend(has_strangers.then(|| {
            cell(Tone::Plain, host.process(outcome.pid).map_or("", |process| process.unit.short()))
        }));
        row.extend([
            cell(outcome.role, outcome.role),
            cell(tone_of(host, forecast, outcome.pid), outcome.fate.kind()),
            cell(Tone::Plain, ""),
        ]);
        row
    };
    let headings: &[&str] = if has_strangers {
        &[">PID", "PROGRAM", "UNIT", "ROLE", "FATE", "WHY"]
    } else {
        &[">PID", "PROGRAM", "ROLE", "FATE", "WHY"]
    };
    let mut rows = table(headings, listed.iter().map(row).collect(), 2, 2).into_iter();
    let header = rows.next().filter(|_| !listed.is_empty());
    // The reason wraps, since it is the point.
    let explained =
        rows.zip(reasons(host, listed)).map(|(row, (tone, why))| row.hanging().add(tone, why));
    header.into_iter().chain(explained).collect()
}

/// Each is spelled out once, unless it is read as quickly as a reference to it.
fn reasons(host: &Host, listed: &[ProcessOutcome]) -> Vec<Cell> {
    const SHORT: usize = 30;
    let (mut first_with, mut above) = (FxHashMap::default(), None);
    let explain = |outcome: &ProcessOutcome| {
        let why = reason(host, outcome);
        let first = *first_with.entry(why.clone()).or_insert(outcome.pid);
        match above.replace(first) {
            _ if first == outcome.pid || why.len() <= SHORT => cell(Tone::Plain, why),
            Some(above) if above == first => cell(Tone::Dim, "the same"),
            _ => cell(Tone::Dim, format_args!("the same as for {first}")),
        }
    };
    listed.iter().map(explain).collect()
}

fn other_unit(host: &Host, other: &AffectedUnit) -> Line {
    let mode = other.kill_mode.map(|mode| format!(" (KillMode={mode})")).unwrap_or_default();
    plain("  ")
        .add(Tone::Warn, format_args!("{:<8}", other.effect()))
        .hanging()
        .add(Tone::Strong, &other.unit)
        .add(Tone::Plain, format_args!("{mode}: {}", wording::start::other_unit(host, other)))
}

/// The units and processes, without the summary or the findings.
pub fn particulars(host: &Host, forecast: &Forecast) -> Doc {
    let delay = forecast.stop().and_then(|stop| wording::stop::may_delay(host, stop));
    let mut doc =
        Doc::from_iter(delay.map(|cause| plain(format_args!("The stop takes longer {cause}."))));
    // The table has a user's processes, and their manager's units would only repeat that.
    let units = forecast
        .effects
        .other_units()
        .filter(|_| forecast.named.action != Action::Logout)
        .map(|other| other_unit(host, other))
        .collect();
    for part in [units, processes(host, forecast)] {
        doc.extend((!part.is_empty()).then(|| plain("")));
        doc.extend(part);
    }
    doc
}

pub fn whole(host: &Host, forecast: &Forecast) -> Doc {
    [
        vec![heading(forecast)],
        summary(host, forecast),
        particulars(host, forecast),
        finding_text::all(&forecast.findings),
    ]
    .concat()
}

/// The same job under each KillMode.
pub fn kill_modes(inquiry: &Inquiry, unit: &UnitId, action: Action) -> Doc {
    let mut doc = Doc::new();
    for mode in KillMode::iter() {
        let forecast = Forecast::under_kill_mode(inquiry, unit, action, Some(mode));
        let loaded = if forecast.named.instead_of.is_none() { "  (loaded)" } else { "" };
        let heading = line(Tone::Strong, format_args!("KillMode={mode}")).add(Tone::Accent, loaded);
        doc.push(heading.add(Tone::Plain, "  ").then(verdict(inquiry.host, &forecast)));
        doc.extend(timeline(inquiry.host, &forecast));
        doc.extend([plain("  ").hanging().add(Tone::Dim, cost(mode)), plain("")]);
    }
    doc.pop();
    doc
}

fn cost(mode: KillMode) -> &'static str {
    match mode {
        KillMode::ControlGroup => {
            "Leaves nothing behind, and ends every daemon that the unit started."
        }
        KillMode::Mixed => "Ends those daemons too, with SIGKILL and no time to save anything.",
        KillMode::Process => {
            "Saves the daemons, and breeds leftovers: old workers pile up and can hold the port."
        }
        KillMode::None => {
            "Leaves even the main process, so each restart adds an instance. systemd deprecates it."
        }
    }
}
