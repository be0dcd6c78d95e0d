//! Findings as text.

use super::doc::{Doc, Line, Tone, labelled, line, plain};
use super::finding::{Finding, Severity};
use crate::text::words;

pub fn headline(finding: &Finding) -> Line {
    line(finding.severity.into(), finding.severity)
        .add(Tone::Plain, " ")
        .add(Tone::Strong, finding.code)
}

pub fn finding(finding: &Finding) -> Doc {
    let subject = finding.unit.as_ref().map(|unit| format!(" · {unit}")).unwrap_or_default();
    let mut doc = vec![headline(finding).add(Tone::Dim, subject), labelled("  ", &finding.message)];
    doc.extend(finding.evidence.iter().map(|sentence| labelled("  - ", sentence)));
    doc.push(match finding.fix_argv {
        Some(_) => labelled("  Fix: ", "").add(Tone::Accent, finding.fix()).verbatim(),
        None => labelled("  Fix: ", finding.fix()),
    });
    doc.extend(finding.further_advice().iter().map(|sentence| labelled("       ", sentence)));
    doc
}

/// Each after a blank line.
pub fn all(findings: &[Finding]) -> Doc {
    findings.iter().flat_map(|found| std::iter::once(plain("")).chain(finding(found))).collect()
}

pub fn tally(findings: &[Finding], is_complete: bool) -> String {
    let counted = [
        (Severity::Critical, "critical", "critical"),
        (Severity::Warning, "warning", "warnings"),
        (Severity::Info, "note", "notes"),
    ]
    .map(|(severity, one, many)| {
        let number = findings.iter().filter(|finding| finding.severity == severity).count();
        (number > 0).then(|| words::count(number, one, many))
    });
    let parts: Vec<String> = counted.into_iter().flatten().collect();
    match (parts.is_empty(), is_complete) {
        (true, true) => "no findings".into(),
        (true, false) => "findings unknown: not everything has been read".into(),
        (false, _) => parts.join(", "),
    }
}

pub fn check(subject: &str, findings: &[Finding], is_complete: bool) -> Doc {
    [
        vec![line(Tone::Strong, format_args!("{subject}: {}.", tally(findings, is_complete)))],
        all(findings),
    ]
    .concat()
}
