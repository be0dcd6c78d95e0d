//! The plans of `unitscope protect` and `unprotect`, as text and as JSON. They install or remove a
//! companion: a unit that moves a service's orphans (processes that no longer descend from its main
//! process) to safety before each stop of the service.

use serde_json::{Value, json};

use super::plan::{CompanionFile, ProtectionChange};
use crate::actions::common::report::{PlanText, files_json};
use crate::actions::common::result::ActionResult;
use crate::host::Host;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::finding::Finding;
use crate::output::json;

/// Returns the plan of `unitscope protect` or `unitscope unprotect`.
pub fn text(host: &Host, change: &ProtectionChange) -> PlanText {
    let unit = &change.unit;
    PlanText::all_before_findings(match &change.install {
        Some(_) if change.is_already_done => {
            vec![plain(format_args!("{unit} is protected already."))]
        }
        None if change.is_already_done => {
            vec![plain(format_args!("{unit} is not protected, so there is nothing to do."))]
        }
        Some(companion_file) => protect_text(host, change, companion_file),
        None => unprotect_text(change),
    })
}

fn protect_text(host: &Host, change: &ProtectionChange, companion_file: &CompanionFile) -> Doc {
    let now = if change.orphans.is_empty() {
        "Just now a stop would end none of them.".into()
    } else {
        format!("Just now that would be {}.", host.labels(&change.orphans))
    };
    let summary = format!(
        "Every stop or restart first moves its orphans into scopes of their own, and drains \
         their pipes. {now} Its own processes still end."
    );
    let caveat = "It covers only a stop or restart that is asked for: not a crash, and not a \
                  reboot. systemd will reload all unit files.";
    let program = &companion_file.program;

    let mut doc = vec![plain("Protect ").add(Tone::Strong, &change.unit), plain(summary)];
    doc.extend(file_lines(change, "Write"));
    doc.push(labelled("  Runs: ", format_args!("{program}, as root, for at most 10 s")));
    doc.push(line(Tone::Dim, caveat));
    doc
}

fn unprotect_text(change: &ProtectionChange) -> Doc {
    let mut doc = vec![
        plain("Unprotect ")
            .add(Tone::Strong, &change.unit)
            .add(Tone::Plain, ". Nobody is moved or stopped."),
    ];
    doc.extend(file_lines(change, "Remove"));
    doc
}

fn file_lines(change: &ProtectionChange, verb: &str) -> [Line; 2] {
    [&change.file, &change.link].map(|path| labelled(format_args!("  {verb}: "), path))
}

/// Returns the JSON of `unitscope protect` or `unitscope unprotect`.
pub fn json(
    change: &ProtectionChange,
    findings: &[Finding],
    result: Option<&ActionResult>,
) -> Value {
    let planned =
        if change.is_already_done { Vec::new() } else { vec![&change.file, &change.link] };
    json!({
        "unit": change.unit.name(),
        "files": files_json(&planned, result),
        "findings": json::findings(findings),
    })
}
