//! The answer of `unitscope check` as Nagios and Prometheus read it.
//!
//! A finding's message and evidence can quote a command line, which may hold a password. Many
//! people can read a monitoring system, so these formats give only a finding's severity, code and
//! unit.

use std::collections::BTreeMap;
use std::fmt::Display;

use strum::Display;

use crate::host::UnitId;
use crate::output::finding::{Finding, Severity};
use crate::output::finding_text::count_by_severity;
use crate::query::Unread;
use crate::text::escape_unprintable;

/// How many lines of detail follow the first line for Nagios, which cuts a long output off.
const MAX_DETAIL_LINES: usize = 40;

/// The state that a Nagios plugin reports.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum NagiosState {
    Ok,
    Warning,
    Critical,
    Unknown,
}

/// Returns the state and the lines for Nagios. `findings` must be sorted with the worst first.
///
/// A warning or a critical finding outranks an incomplete answer, which would only hide it.
pub fn nagios(findings: &[Finding], unread: &[Unread]) -> (NagiosState, Vec<String>) {
    let worst = findings.first().filter(|finding| finding.is_warning_or_worse());
    let state = match worst.map(|finding| finding.severity) {
        Some(Severity::Critical) => NagiosState::Critical,
        Some(_) => NagiosState::Warning,
        None if unread.is_empty() => NagiosState::Ok,
        None => NagiosState::Unknown,
    };

    let mut parts = Vec::from_iter(worst.map(code_and_unit));
    parts.push(count_by_severity(findings, unread.is_empty()));
    if !unread.is_empty() && !findings.is_empty() {
        parts.push("not everything could be read".into());
    }
    let critical = count(findings, Severity::Critical);
    let warning = count(findings, Severity::Warning);
    let summary = nagios_summary(state, parts.join("; "));
    let mut lines = vec![format!("{summary} | critical={critical} warning={warning}")];

    let unread_lines = unread.iter().map(|it| format!("incomplete: {}: {}", it.what, it.why));
    let finding_lines = findings.iter().map(|it| format!("{}: {}", it.severity, code_and_unit(it)));
    let details = finding_lines.chain(unread_lines).take(MAX_DETAIL_LINES);
    lines.extend(details.map(|line| as_nagios_text(&line)));
    let omitted = (findings.len() + unread.len()).saturating_sub(MAX_DETAIL_LINES);
    if omitted > 0 {
        lines.push(format!("and {omitted} more"));
    }
    (state, lines)
}

/// Returns the first line for Nagios, without its performance data.
pub fn nagios_summary(state: NagiosState, text: impl Display) -> String {
    as_nagios_text(&format!("UNITSCOPE {state} - {text}"))
}

/// Makes text safe for one line of a plugin's output, where `|` would begin the performance data.
fn as_nagios_text(text: &str) -> String {
    escape_unprintable(text.as_bytes()).replace('|', "\\x7c")
}

fn code_and_unit(finding: &Finding) -> String {
    match &finding.unit {
        Some(unit) => format!("{} in {unit}", finding.code),
        None => finding.code.to_string(),
    }
}

fn count(findings: &[Finding], severity: Severity) -> usize {
    findings.iter().filter(|finding| finding.severity == severity).count()
}

/// Returns the lines for Prometheus. A series may appear only once, so findings with the same
/// labels are counted together.
pub fn prometheus(findings: &[Finding], is_complete: bool) -> Vec<String> {
    let mut counts: BTreeMap<(&str, Severity, &str), usize> = BTreeMap::new();
    for finding in findings {
        let unit = finding.unit.as_ref().map_or("", UnitId::name);
        *counts.entry((finding.code.name(), finding.severity, unit)).or_default() += 1;
    }

    let mut lines = vec![
        "# HELP unitscope_findings The number of findings of `unitscope check`.".to_owned(),
        "# TYPE unitscope_findings gauge".to_owned(),
    ];
    for ((code, severity, unit), count) in counts {
        // Of the characters that a label must escape, a unit's name can hold only the backslash.
        let unit = unit.replace('\\', "\\\\");
        lines.push(format!(
            r#"unitscope_findings{{code="{code}",severity="{severity}",unit="{unit}"}} {count}"#
        ));
    }
    lines.extend([
        "# HELP unitscope_check_complete Whether the check could read everything.".to_owned(),
        "# TYPE unitscope_check_complete gauge".to_owned(),
        format!("unitscope_check_complete {}", u8::from(is_complete)),
    ]);
    lines
}
