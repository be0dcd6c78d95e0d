//! Findings as text, in the form that every command and the screen share.
//!
//! A finding is a warning or a note about the host, with a code and a fix. Its `fix_argv` is the
//! command that fixes the problem, if there is such a command.

use std::borrow::Borrow;

use super::doc::{Doc, Line, Tone, labelled, line, plain};
use super::finding::{Code, Finding, Severity};
use super::finding_groups::{FindingGroup, group_by_cause};
use crate::text::words;

/// Lays out one finding: its severity, code and unit, then its message, evidence and fixes.
pub fn finding(finding: &Finding) -> Doc {
    let unit = finding.unit.as_ref().map(ToString::to_string);
    [vec![heading(finding, &[], unit)], body(finding)].concat()
}

fn heading(finding: &Finding, further_codes: &[Code], subject: Option<String>) -> Line {
    let mut heading = line(finding.severity.into(), format_args!("{} ", finding.severity))
        .hanging()
        .add(Tone::Strong, finding.code);
    for code in further_codes {
        heading = heading.add(Tone::Plain, format_args!(", {code}"));
    }
    heading.add(Tone::Dim, subject.map(|subject| format!(" · {subject}")).unwrap_or_default())
}

/// Returns the message and the evidence, with one fix for now and at most one for good.
fn body(finding: &Finding) -> Doc {
    let mut doc = vec![labelled("  ", &finding.message)];
    doc.extend(finding.evidence.iter().map(|sentence| labelled("  - ", sentence)));
    // A command is marked as verbatim, so that it is not wrapped and can be pasted.
    doc.push(match finding.fix_argv {
        Some(_) => labelled("  Fix: ", "").add(Tone::Accent, finding.fix()).verbatim(),
        None => labelled("  Fix: ", finding.fix()),
    });
    doc.extend(finding.further_advice().first().map(|sentence| labelled("       ", sentence)));
    doc
}

/// Lays out the findings, with each cause once and a blank line before each.
pub fn list_findings(findings: &[Finding]) -> Doc {
    let mut doc = Doc::new();
    for FindingGroup { finding, further_codes, unit_count } in group_by_cause(findings) {
        let subject = match unit_count {
            1 => finding.unit.as_ref().map(ToString::to_string),
            count => Some(format!("{count} units")),
        };
        doc.extend([plain(""), heading(&finding, &further_codes, subject)]);
        doc.extend(body(&finding));
    }
    doc
}

/// Counts the findings of each severity, as in "1 critical, 2 warnings".
///
/// An empty list is called "no findings" only if `is_complete` says that everything was read.
pub fn count_by_severity(findings: &[impl Borrow<Finding>], is_complete: bool) -> String {
    if findings.is_empty() {
        return if is_complete {
            "no findings".into()
        } else {
            "findings unknown: not everything has been read".into()
        };
    }
    let mut counts = Vec::new();
    for (severity, singular, plural) in [
        (Severity::Critical, "critical", "critical"),
        (Severity::Warning, "warning", "warnings"),
        (Severity::Info, "note", "notes"),
    ] {
        let count =
            findings.iter().filter(|finding| (*finding).borrow().severity == severity).count();
        if count > 0 {
            counts.push(words::count(count, singular, plural));
        }
    }
    counts.join(", ")
}

/// Lays out the answer of `check`: one line that counts the findings of `subject`, which is a host
/// or a unit, and then each finding.
pub fn check_report(subject: &str, findings: &[Finding], is_complete: bool) -> Doc {
    let counts = count_by_severity(findings, is_complete);
    let mut doc = vec![line(Tone::Strong, format_args!("{subject}: {counts}."))];
    doc.extend(list_findings(findings));
    doc
}
