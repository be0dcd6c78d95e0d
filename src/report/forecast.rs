//! A forecast as text. The verdict comes first.

use std::time::Duration;

use super::doc::{Doc, Line, Tone, cell, labelled, line, plain, table};
use crate::findings::finding::Severity;
use crate::forecast::{Action, ComesBack, Comparison, Fate, Forecast, OtherUnit, Outcome};
use crate::host::Host;
use crate::text::words;

pub fn heading(forecast: &Forecast) -> Line {
    let heading = line(
        Tone::Strong,
        format_args!("{} {}", forecast.title(), forecast.unit),
    );
    let what_if = forecast
        .instead_of
        .map(|loaded| format!(" (what if; {loaded} is loaded)"))
        .unwrap_or_default();
    forecast
        .kill_mode
        .into_iter()
        .fold(heading, |heading, mode| {
            heading
                .add(Tone::Dim, " · ")
                .add(Tone::Plain, format_args!("KillMode={mode}{what_if}"))
        })
}

pub fn verdict(forecast: &Forecast) -> Line {
    let is_open = forecast.is_blind
        || forecast
            .processes
            .iter()
            .any(|outcome| matches!(outcome.fate, Fate::AtRisk | Fate::Unknown));
    let tone = match forecast.findings.first().map(|finding| finding.severity) {
        Some(Severity::Critical) => Tone::Bad,
        Some(Severity::Warning) => Tone::Warn,
        _ if is_open => Tone::Warn,
        _ => Tone::Strong,
    };
    line(tone, &forecast.verdict)
}

fn timeline(forecast: &Forecast) -> Doc {
    let step = |(index, step): (usize, &crate::forecast::Step)| {
        let when = match index
            .checked_sub(1)
            .map(|before| forecast.timeline[before].at)
        {
            Some(before) if before == step.at => "then".into(),
            _ if step.at == Duration::ZERO => "now".into(),
            _ => format!("+{}", words::span(step.at)),
        };
        labelled(format_args!("  {when:<6} "), &step.what)
    };
    forecast.timeline.iter().enumerate().map(step).collect()
}

fn duration(forecast: &Forecast) -> Line {
    let least = if forecast.at_least.is_zero() {
        "no waiting".into()
    } else {
        words::span(forecast.at_least)
    };
    let takes = match forecast.at_most {
        Some(most) if most == forecast.at_least => least,
        Some(most) => format!("{least} at best, {} at worst", words::span(most)),
        None => format!("{least} at best, without limit at worst"),
    };
    labelled("Stop takes: ", takes)
}

fn comes_back(forecast: &Forecast) -> Line {
    let tone = match (forecast.comes_back, forecast.action) {
        (ComesBack::Yes, Action::Restart) => Tone::Good,
        (ComesBack::No, Action::Restart) => Tone::Bad,
        (ComesBack::No, Action::Stop) => Tone::Plain,
        _ => Tone::Warn,
    };
    let because = if forecast.comes_back_because.is_empty() {
        String::new()
    } else {
        format!(", {}", forecast.comes_back_because)
    };
    labelled("Comes back: ", "")
        .add(tone, forecast.comes_back)
        .add(Tone::Plain, because)
}

/// What fits a pane.
pub fn summary(forecast: &Forecast) -> Doc {
    let mut doc = vec![verdict(forecast)];
    if forecast.is_blind || forecast.refusal.is_some() {
        return doc;
    }
    doc.extend(timeline(forecast));
    let others: Vec<&str> = forecast
        .units
        .iter()
        .map(|other| other.unit.short())
        .collect();
    let others = labelled("Other units: ", "").add(
        if others.is_empty() {
            Tone::Plain
        } else {
            Tone::Warn
        },
        if others.is_empty() {
            "none".into()
        } else {
            words::list(&others)
        },
    );
    if forecast.units.is_empty() && forecast.comes_back_because.is_empty() {
        doc.push(comes_back(forecast).add(Tone::Plain, "   ").then(others));
    } else {
        doc.extend([comes_back(forecast), others]);
    }
    doc.push(duration(forecast));
    doc
}

pub fn processes(host: &Host, forecast: &Forecast) -> Doc {
    let has_strangers = forecast.processes.iter().any(|outcome| {
        host.process(outcome.pid)
            .is_some_and(|process| process.unit != forecast.unit)
    });
    let row = |outcome: &Outcome| {
        let mut row = vec![
            cell(Tone::Plain, outcome.pid),
            cell(
                Tone::Plain,
                words::short_program(&host.program(outcome.pid)),
            ),
        ];
        row.extend(has_strangers.then(|| {
            cell(
                Tone::Plain,
                host.process(outcome.pid)
                    .map_or("", |process| process.unit.short()),
            )
        }));
        row.extend([
            cell(outcome.role, outcome.role),
            cell(outcome.fate, outcome.fate),
            cell(Tone::Plain, ""),
        ]);
        row
    };
    let headings: &[&str] = if has_strangers {
        &[">PID", "PROGRAM", "UNIT", "ROLE", "FATE", "WHY"]
    } else {
        &[">PID", "PROGRAM", "ROLE", "FATE", "WHY"]
    };
    let mut rows = table(headings, forecast.processes.iter().map(row).collect(), 2, 2).into_iter();
    let header = rows.next().filter(|_| !forecast.processes.is_empty());
    // The reason wraps, since it is the point.
    header
        .into_iter()
        .chain(
            rows.zip(&forecast.processes)
                .map(|(row, outcome)| row.hanging().add(Tone::Plain, &outcome.reason)),
        )
        .collect()
}

fn other_unit(other: &OtherUnit) -> Line {
    let mode = other
        .kill_mode
        .map(|mode| format!(" (KillMode={mode})"))
        .unwrap_or_default();
    plain("  ")
        .add(Tone::Warn, format_args!("{:<8}", other.effect))
        .hanging()
        .add(Tone::Strong, &other.unit)
        .add(Tone::Plain, format_args!("{mode}: {}", other.because))
}

/// The units and processes, without the summary or the findings.
pub fn particulars(host: &Host, forecast: &Forecast) -> Doc {
    let mut doc: Doc = forecast
        .may_delay
        .iter()
        .map(|cause| plain(format_args!("The stop takes longer {cause}.")))
        .collect();
    for part in [
        forecast.units.iter().map(other_unit).collect(),
        processes(host, forecast),
    ] {
        doc.extend((!part.is_empty()).then(|| plain("")));
        doc.extend(part);
    }
    doc
}

pub fn whole(host: &Host, forecast: &Forecast) -> Doc {
    [
        vec![heading(forecast)],
        summary(forecast),
        particulars(host, forecast),
        super::findings::all(&forecast.findings),
    ]
    .concat()
}

pub fn comparison(modes: &[Comparison]) -> Doc {
    let mut doc = Doc::new();
    for Comparison {
        mode,
        forecast,
        cost,
    } in modes
    {
        let loaded = if forecast.instead_of.is_none() {
            "  (loaded)"
        } else {
            ""
        };
        doc.push(
            line(Tone::Strong, format_args!("KillMode={mode}"))
                .add(Tone::Accent, loaded)
                .add(Tone::Plain, "  ")
                .then(verdict(forecast)),
        );
        doc.extend(timeline(forecast));
        doc.extend([plain("  ").hanging().add(Tone::Dim, cost), plain("")]);
    }
    doc.pop();
    doc
}
