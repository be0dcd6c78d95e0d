//! The plans that write unit files, as text and as JSON: a promotion and a protection.

use serde_json::{Value, json};

use super::plan::{Promotion, files_of};
use crate::actions::common::result::ActionResult;
use crate::actions::protect::plan::ProtectionChange;
use crate::host::Host;
use crate::output::doc::{Doc, Tone, labelled, line, plain};
use crate::text::{Text, words};

/// What comes before the findings, and what after. `doomed` lists the processes that a handover ends or moves.
pub fn promotion(host: &Host, promotion: &Promotion, doomed: Doc) -> (Doc, Doc) {
    let Promotion { unit, ports, .. } = promotion;
    let label = host.label(promotion.family[0].pid);
    let [file, variables, _] = files_of(unit);
    let mut head = vec![
        plain("Promote ")
            .add(Tone::Strong, &label)
            .add(Tone::Plain, format_args!(" from {} to ", promotion.from))
            .add(Tone::Accent, unit),
    ];
    if promotion.shelter.is_some() {
        head.push(plain("The service is enabled, and first starts at the next boot. Nothing is stopped now, so it is not tried."));
    } else {
        let ports = Some(ports.all())
            .filter(|ports| !ports.is_empty())
            .map(|ports| format!(" on port {}", words::list(&ports)));
        head.push(line(Tone::Warn, "It is down while it stops and starts, and loses what it holds only in memory.").add(
            Tone::Plain,
            format_args!(" If the service does not stay up{}, it is removed and the daemon is started again as it was.", ports.unwrap_or_default()),
        ));
        head.extend(promotion.has_lost_its_arguments.then(|| line(Tone::Warn, "The command that you gave is also the only way back, so check it. Its environment may have been overwritten too.")));
        head.push(labelled(
            "End: ",
            format_args!("SIGTERM, then SIGKILL after {}", words::span(promotion.stop_timeout)),
        ));
    }
    head.extend(doomed);
    let mut tail = vec![plain(""), line(Tone::Strong, file)];
    tail.extend(promotion.text.lines().map(|text| {
        plain("  ").hanging().add(if text.starts_with('#') { Tone::Dim } else { Tone::Plain }, text)
    }));
    tail.extend([
        plain(""),
        line(
            Tone::Dim,
            format_args!(
                "Its environment goes to {variables}. systemd will reload all unit files."
            ),
        ),
    ]);
    (head, tail)
}

pub fn guard(host: &Host, guard: &ProtectionChange) -> Doc {
    let unit = &guard.unit;
    let files = |verb: &str| {
        [&guard.file, &guard.link].map(|path| labelled(format_args!("  {verb}: "), path))
    };
    match (&guard.contents, guard.is_so_already) {
        (Some(_), true) => vec![plain(format_args!("{unit} is protected already."))],
        (None, true) => {
            vec![plain(format_args!("{unit} is not protected, so there is nothing to do."))]
        }
        (None, false) => [
            vec![
                plain("Unprotect ")
                    .add(Tone::Strong, unit)
                    .add(Tone::Plain, ". Nobody is moved or stopped."),
            ],
            files("Remove").into(),
        ]
        .concat(),
        (Some((program, _)), false) => {
            let now = if guard.orphans.is_empty() {
                "Just now a stop would end none of them.".into()
            } else {
                format!("Just now that would be {}.", host.labels(&guard.orphans))
            };
            let mut doc = vec![
                plain("Protect ").add(Tone::Strong, unit),
                plain(format_args!(
                    "Every stop or restart first moves its orphans into scopes of their own, and drains their pipes. {now} Its own processes still end."
                )),
            ];
            doc.extend(files("Write"));
            doc.push(labelled("  Runs: ", format_args!("{program}, as root, for at most 10 s")));
            doc.push(line(
                Tone::Dim,
                "It covers only a stop or restart that is asked for: not a crash, and not a reboot. systemd will reload all unit files.",
            ));
            doc
        }
    }
}

fn paths<'p>(planned: impl IntoIterator<Item = &'p Text>, report: Option<&ActionResult>) -> Value {
    report.map_or_else(
        || planned.into_iter().map(Text::to_string).collect(),
        |report| report.files.iter().map(Text::to_string).collect(),
    )
}

pub fn promotion_json(promotion: &Promotion, report: Option<&ActionResult>) -> Value {
    json!({
        "unit": promotion.unit.name(),
        "text": report.and_then(|report| report.text.as_ref()).unwrap_or(&promotion.text),
        "files": paths(&files_of(&promotion.unit), report),
        "up": report.and_then(|report| report.is_up),
        "rolled_back": report.is_some_and(|report| report.is_rolled_back),
        "log": report.map_or(&[][..], |report| &report.log),
    })
}

pub fn guard_json(guard: &ProtectionChange, report: Option<&ActionResult>) -> Value {
    json!({ "unit": guard.unit.name(), "files": paths([&guard.file, &guard.link].into_iter().filter(|_| !guard.is_so_already), report) })
}
