//! The plans of `unitscope protect` and `unprotect`, as text and as JSON. They install or remove
//! the units that move a service's orphans (processes that no longer descend from its main process)
//! to safety.

use serde_json::{Value, json};

use super::plan::ProtectionChange;
use crate::actions::common::report::{PlanText, files_json};
use crate::actions::common::result::ActionResult;
use crate::host::{Host, UnitId};
use crate::output::doc::{Doc, Tone, labelled, line, plain};
use crate::output::finding::Finding;
use crate::output::json;
use crate::text::{Text, words};

/// Returns the plan of `unitscope protect` or `unitscope unprotect`.
pub fn text(host: &Host, change: &ProtectionChange) -> PlanText {
    let is_done = change.changes.is_empty();
    let mut doc = match (&change.program, &change.unit) {
        (Some(_), Some(unit)) if is_done => {
            vec![plain(format_args!("{unit} is protected already."))]
        }
        (Some(_), None) if is_done => vec![plain("Every service is protected already.")],
        (None, Some(unit)) if is_done => {
            vec![plain(format_args!("{unit} is not protected, so there is nothing to do."))]
        }
        (None, None) if is_done => {
            vec![plain("The whole host is not protected, so there is nothing to do.")]
        }
        (Some(program), _) => protect_text(host, change, program),
        (None, _) => unprotect_text(change),
    };
    if change.kept_count > 0 {
        let services = words::count(change.kept_count, "service keeps", "services keep");
        doc.push(plain(format_args!(
            "{services} the protection that `unitscope protect UNIT` gave."
        )));
    }
    PlanText::all_before_findings(doc)
}

fn subject(change: &ProtectionChange) -> String {
    change.unit.as_ref().map_or_else(|| "every system service".into(), ToString::to_string)
}

fn protect_text(host: &Host, change: &ProtectionChange, program: &Text) -> Doc {
    let now = if change.orphans.is_empty() {
        "There is no orphan to move now.".into()
    } else {
        format!("This moves {} now.", host.labels(&change.orphans))
    };
    let summary = format!(
        "Each orphan is moved to a scope of its own within 10 s, and before any stop. {now}"
    );
    let caveat = "A reboot still ends every orphan, and a crash or the end of a oneshot ends those under \
 10 s old. systemd will reload all unit files.";

    let mut doc = vec![plain("Protect ").add(Tone::Strong, subject(change)), plain(summary)];
    doc.extend(change.changes.file_lines());
    doc.push(labelled("  Runs: ", format_args!("{program}, as root")));
    doc.push(line(Tone::Dim, caveat));
    doc
}

fn unprotect_text(change: &ProtectionChange) -> Doc {
    let headline = plain("Unprotect ").add(Tone::Strong, subject(change));
    let mut doc = vec![headline.add(Tone::Plain, ". No process is moved or stopped.")];
    doc.extend(change.changes.file_lines());
    doc
}

/// Returns the JSON of `unitscope protect` or `unitscope unprotect`.
pub fn json(
    change: &ProtectionChange,
    findings: &[Finding],
    result: Option<&ActionResult>,
) -> Value {
    json!({
        "unit": change.unit.as_ref().map(UnitId::name),
        "files": files_json(&change.changes.paths(), result),
        "findings": json::findings(findings),
    })
}
