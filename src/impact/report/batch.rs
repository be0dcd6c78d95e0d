//! Several units' forecast, as text and as JSON. It opens with one line for each, worst first.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::json::{self, effects, skipped, target};
use super::{forecast, verdict};
use crate::forecast::comes_back::ComesBack;
use crate::forecast::order::OrderedJob;
use crate::forecast::scenario::Action;
use crate::host::{Host, UnitId};
use crate::impact::batch::{BatchForecast, SkippedUnit};
use crate::impact::job::Forecast;
use crate::output::doc::{Doc, Tone, labelled, line, plain};
use crate::output::finding::Severity;
use crate::output::finding_text;
use crate::output::json::findings;
use crate::text::words;

/// The lower, the worse.
fn grade(forecast: &Forecast) -> (u8, Tone, &'static str) {
    let comes_back =
        Some(&forecast.named.comes_back).filter(|_| forecast.named.action.keeps_it_up());
    match (forecast.findings.iter().map(|finding| finding.severity).min(), comes_back) {
        (Some(Severity::Critical), _) => (0, Tone::Bad, "critical"),
        (Some(Severity::Warning), _) => (1, Tone::Warn, "warning"),
        (_, Some(ComesBack::No(_))) => (2, Tone::Warn, "down"),
        (_, Some(ComesBack::Unknown(_))) => (3, Tone::Warn, "unknown"),
        _ if forecast::is_open(&forecast.effects) => (3, Tone::Warn, "unknown"),
        _ => (4, Tone::Good, "ok"),
    }
}

fn sentence(batch: &BatchForecast, is_complete: bool) -> String {
    let left_out = match batch.skipped.len() {
        0 => String::new(),
        number => format!(" {} left out.", words::count(number, "unit is", "units are")),
    };
    let troubled =
        batch.each.iter().filter(|(_, forecast)| grade(forecast).1 != Tone::Good).count();
    match batch.each.len() {
        0 if !is_complete => {
            format!("Which services run replaced code is not fully known.{left_out}")
        }
        0 if left_out.is_empty() => "No service runs replaced code.".into(),
        0 => format!("No service can simply be restarted.{left_out}"),
        number => format!(
            "{} of {}; {}.{left_out}",
            forecast::title(batch.action),
            words::count(number, "unit", "units"),
            match troubled {
                0 => "none needs a closer look".into(),
                _ => words::count(troubled, "needs a closer look", "need a closer look"),
            }
        ),
    }
}

pub fn left_out(label: &str, skipped: &[SkippedUnit]) -> Doc {
    let alike = skipped.chunk_by(|one, other| one.because == other.because);
    let describe = |group: &[SkippedUnit]| {
        let names: Vec<String> = group.iter().map(|one| one.unit.short().to_owned()).collect();
        labelled(label, format_args!("{}: {}", words::every(&names), group[0].because))
    };
    alike.map(describe).collect()
}

/// Without the findings.
pub fn summary(host: &Host, batch: &BatchForecast, is_complete: bool) -> Doc {
    let mut worst_first: Vec<&Forecast> = batch.each.iter().map(|(_, forecast)| forecast).collect();
    worst_first.sort_by_key(|forecast| grade(forecast).0);
    let width = batch.units().map(|unit| unit.short().width()).max().unwrap_or(0).min(24);
    let row = |forecast: &&Forecast| {
        let (_, tone, word) = grade(forecast);
        let doubt = matches!(forecast.named.comes_back, ComesBack::Unknown(_))
            .then(|| crate::impact::wording::start::comes_back_because(host, &forecast.named))
            .flatten()
            .map(|why| format!(" It may not come back: {why}."));
        line(tone, format_args!("{word:<8} "))
            .add(Tone::Strong, format_args!("{:<width$}  ", forecast.named.unit.short()))
            .hanging()
            .add(Tone::Plain, verdict::sentence(host, forecast) + &doubt.unwrap_or_default())
    };
    let mut doc: Doc = worst_first.iter().map(row).collect();
    doc.extend((!doc.is_empty()).then(|| plain("")));
    doc.push(line(Tone::Strong, sentence(batch, is_complete)));
    let turn = |(OrderedJob { unit, carried_by }, _): &(OrderedJob, Forecast)| match carried_by {
        Some(carrier) => format!("{} (with {})", unit.short(), carrier.short()),
        None => unit.short().to_owned(),
    };
    let turns: Vec<String> = batch.each.iter().map(turn).collect();
    let has_an_order = turns.len() > 1 && matches!(batch.action, Action::Restart | Action::Stop);
    doc.extend(has_an_order.then(|| labelled("Order: ", turns.join(", "))));
    doc.extend(batch.joint.iter().map(|joint| forecast::other_units(&joint.effects)));
    doc.extend(left_out("Left out: ", &batch.skipped));
    doc
}

pub fn whole(host: &Host, batch: &BatchForecast, is_complete: bool) -> Doc {
    [summary(host, batch, is_complete), finding_text::all(&batch.findings)].concat()
}

pub fn json(
    host: &Host,
    batch: &BatchForecast,
    first_named: Option<&UnitId>,
    is_complete: bool,
) -> Value {
    let verdict = sentence(batch, is_complete);
    let mut body = match &batch.joint {
        Some(joint) => json::forecast(host, joint),
        None => effects(None, batch.action.into(), ""),
    };
    let each = || batch.each.iter().map(|(_, forecast)| &forecast.named);
    let worst = each().max_by_key(|named| named.comes_back.rank());
    let first = each().find(|named| Some(&named.unit) == first_named);
    body["unit"] = first.map(|named| named.unit.name()).into();
    body["kill_mode"] = first.and_then(|named| named.kill_mode).map(<&str>::from).into();
    body["verdict"] = verdict.into();
    body["comes_back"] = worst.map(|named| <&str>::from(&named.comes_back)).into();
    body["comes_back_because"] = worst
        .and_then(|named| crate::impact::wording::start::comes_back_because(host, named))
        .into();
    body["timeline"] = Value::Array(Vec::new());
    body["targets"] = each().map(target).collect();
    body["skipped"] = skipped(&batch.skipped);
    body["findings"] = findings(&batch.findings);
    body
}
