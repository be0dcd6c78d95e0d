//! A reboot's forecast, as text and as JSON.

use serde_json::{Value, json};

use super::json::{effects, outcome};
use crate::forecast::boot::ReturnsAtBoot;
use crate::forecast::fate::ProcessOutcome;
use crate::host::{Host, UnitId};
use crate::impact::reboot::RebootForecast;
use crate::impact::wording::boot::because;
use crate::output::doc::{Doc, Tone, labelled, line};
use crate::output::finding_text;
use crate::output::json::{findings, merged, unit_name};
use crate::text::words;

fn sentence(reboot: &RebootForecast) -> String {
    let RebootForecast { lost_units, lost_roots, unknown, boot: comeback, effects, .. } = reboot;
    if effects.is_blind() {
        return "No forecast: systemd's state could not be read.".into();
    }
    let counted = |number: usize, one, many| (number > 0).then(|| words::count(number, one, many));
    let lost: Vec<String> = [
        counted(lost_units.len(), "unit", "units"),
        counted(lost_roots.len(), "program that no unit starts", "programs that no unit starts"),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut said = match (&lost[..], &unknown[..]) {
        ([], []) => "A reboot loses nothing: every service that runs now starts again, at boot or on demand.".to_owned(),
        ([], _) => "Nothing is known to be lost in a reboot.".to_owned(),
        _ => format!("A reboot loses {}.", words::every(&lost)),
    };
    let more = [
        counted(unknown.len(), "unit", "units")
            .map(|units| format!(" Whether {units} would return is unknown.")),
        counted(comeback.starters.len(), "unit", "units").map(|units| {
            format!(
                " It starts {units} that {} down now.",
                words::agree(&comeback.starters, "is", "are")
            )
        }),
        (!effects.stop_time.at_least.is_zero()).then(|| {
            format!(" The shutdown is held up for {}.", words::span(effects.stop_time.at_least))
        }),
    ];
    said.extend(more.into_iter().flatten());
    said
}

pub fn whole(host: &Host, reboot: &RebootForecast) -> Doc {
    let is_calm =
        reboot.findings.is_empty() && reboot.unknown.is_empty() && !reboot.effects.is_blind();
    let mut doc = vec![line(if is_calm { Tone::Good } else { Tone::Warn }, sentence(reboot))];
    let names =
        |units: &[UnitId]| units.iter().map(|unit| unit.short().to_owned()).collect::<Vec<_>>();
    let lost =
        [names(&reboot.lost_units), reboot.lost_roots.iter().map(|pid| host.label(*pid)).collect()]
            .concat();
    for (label, names) in [("Lost: ", lost), ("Starts: ", names(&reboot.boot.starters))] {
        doc.extend((!names.is_empty()).then(|| labelled(label, words::every(&names))));
    }
    let by_reason = words::grouped(reboot.unknown.iter().map(|(unit, pid)| {
        let returns = reboot.boot.of_process(*pid, unit);
        (returns.map(|returns| because(host, returns)).unwrap_or_default(), unit.short())
    }));
    doc.extend(
        by_reason.into_iter().map(|(why, units)| {
            labelled("Unknown: ", format_args!("{}: {why}", words::list(&units)))
        }),
    );
    doc.extend(finding_text::all(&reboot.findings));
    doc
}

pub fn json(host: &Host, reboot: &RebootForecast) -> Value {
    let RebootForecast { boot: comeback, own, .. } = reboot;
    let process = |one: &ProcessOutcome| {
        let returns =
            host.process(one.pid).and_then(|process| comeback.of_process(one.pid, &process.unit));
        let mut listed = outcome(host, one);
        listed["returns"] = returns.map_or("unknown", Into::into).into();
        listed["returns_because"] = returns.map(|returns| because(host, returns)).into();
        listed
    };
    let unit = |unit: &UnitId, effect: &str, because: String| {
        merged(
            unit_name(unit),
            json!({ "effect": effect, "certain": true, "because": because, "kill_mode": null }),
        )
    };
    let why_lost = |lost: &UnitId| {
        comeback
            .of_unit(lost)
            .map(|returns: &ReturnsAtBoot| because(host, returns))
            .unwrap_or_default()
    };
    let lost = reboot.lost_units.iter().map(|lost| unit(lost, "stop", why_lost(lost)));
    let started = comeback
        .starters
        .iter()
        .map(|started| unit(started, "start", "it is down now, and the boot pulls it in".into()));
    let counted = reboot.effects.processes.all().iter().filter(|one| !own.contains(&one.pid));
    let mut body = effects(Some(&reboot.effects), "reboot", &sentence(reboot));
    body["processes"] = counted.map(process).collect();
    body["units"] = lost.chain(started).collect();
    body["findings"] = findings(&reboot.findings);
    body
}
