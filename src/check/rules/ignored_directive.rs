//! The `ignored-directive` rule: systemd ignores a line of a unit file.
//!
//! There are two sources: the [`IgnoredLine`]s that unitscope finds when it parses the files, and
//! the [`RejectedLine`]s that systemd has complained about in the journal. A line that both know is
//! reported once, with unitscope's diagnosis.

use crate::check::checked_unit::CheckedUnit;
use crate::check::evidence::kill_mode_source;
use crate::check::rejected_lines::RejectedLine;
use crate::host::{
    Behaviour, IgnoredLine, LineFlaw, UnitFiles, UnitId, is_packaged_file, is_transient_file,
};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl;
use crate::query::Inquiry;
use crate::text::{Text, words};

pub const IGNORED_DIRECTIVE: Code = Code {
    rank: 390,
    name: "ignored-directive",
    label: Some("ignored line"),
    severity: Severity::Warning,
    documentation: "systemd ignores a line of a unit file. The line is in the wrong section or in \
        none, has an unknown key, lacks its `=` or has a value that systemd rejects, or the file \
        is not UTF-8. Correct the line, and run `systemctl daemon-reload`. An unknown key or a \
        rejected value in a file that a package installed is only info, since such a file is \
        written for many versions of systemd.",
};

/// The length at which a setting's value is cut off in a message.
const MAX_VALUE_LENGTH: usize = 120;

/// Returns a finding for each line of the unit's files that systemd ignores.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let Some(files) = inquiry.files(unit) else {
        return Vec::new();
    };
    let mut rejected = RejectedLine::find_all(inquiry, unit, files);
    // unitscope has the full list of keys only for some versions of systemd. On any other version,
    // a key that unitscope does not know may still be valid.
    let knows_every_key =
        inquiry.behaviour(unit.manager).is_some_and(Behaviour::has_only_listed_directives);

    let mut findings = Vec::new();
    // systemd writes a transient unit's file itself, so the operator cannot correct it.
    for file in
        files.files.iter().filter(|file| !file.ignored.is_empty() && !is_transient_file(&file.path))
    {
        for ignored in &file.ignored {
            // Remove systemd's complaint about the same line, if any, so that the line is reported
            // once.
            let count_before = rejected.len();
            rejected.retain(|logged| *logged.path != file.path || logged.line != ignored.line);
            let is_confirmed = knows_every_key || rejected.len() < count_before;
            if ignored.flaw != LineFlaw::UnknownKey || is_confirmed {
                findings.push(finding_for_parsed_line(inquiry, unit, files, &file.path, ignored));
            }
        }
        // The lines under a section header that systemd does not know have just been reported one
        // by one, so the complaint about the header adds nothing.
        rejected.retain(|logged| {
            !(*logged.path == file.path
                && logged.key.is_empty()
                && logged.complaint.contains("section"))
        });
    }
    for logged in rejected.iter().filter(|logged| logged.is_ignored()) {
        findings.push(finding_for_logged_line(inquiry, unit, logged));
    }
    findings
}

/// Returns the finding for a line of the file at `path` whose flaw unitscope has found itself.
fn finding_for_parsed_line(
    inquiry: &Inquiry,
    unit: &UnitId,
    files: &UnitFiles,
    path: &Text,
    ignored: &IgnoredLine,
) -> Finding {
    let (problem, cure) = diagnose(ignored, unit);
    let in_force = loaded_setting(inquiry, unit, files, &ignored.key)
        .map(|setting| format!(" In force: {setting}."))
        .unwrap_or_default();
    let message = format!("{path}:{}: {problem}.{in_force}", ignored.line);

    let mut finding =
        Finding::new(IGNORED_DIRECTIVE, unit, message).advice(then_reload(inquiry, unit, &cure));
    if ignored.key.bytes().starts_with(b"Condition") {
        finding.evidence.push(
            "Under [Unit], a false condition skips the start, and nothing retries it.".to_owned(),
        );
    }
    if ignored.key.as_str() == "KillMode" {
        finding.evidence.extend(kill_mode_source(inquiry, unit));
    }
    // A package's file is written for many versions of systemd, some of which know the key.
    if ignored.flaw == LineFlaw::UnknownKey && is_packaged_file(path) {
        finding.only_info()
    } else {
        finding
    }
}

/// Returns the finding for a line that is known only from systemd's complaint.
fn finding_for_logged_line(inquiry: &Inquiry, unit: &UnitId, logged: &RejectedLine) -> Finding {
    let subject = if logged.key.is_empty() {
        "this line".into()
    } else {
        format!("all or part of {}=", logged.key)
    };
    let message = format!("{}: systemd ignores {subject}.", logged.place());
    let finding = Finding::new(IGNORED_DIRECTIVE, unit, message)
        .evidence([format!("systemd said: {}", logged.complaint)])
        .advice(then_reload(inquiry, unit, "Correct or remove the line"));
    if is_packaged_file(logged.path) { finding.only_info() } else { finding }
}

/// Returns the advice to apply the cure and then reload the unit's manager.
fn then_reload(inquiry: &Inquiry, unit: &UnitId, cure: &str) -> String {
    let reload = words::shell_line(&systemctl(inquiry.host, "daemon-reload", unit.manager));
    format!("{cure}, then `{reload}`.")
}

/// Returns two clauses: what is wrong with the line, and how to cure that.
fn diagnose(ignored: &IgnoredLine, unit: &UnitId) -> (String, String) {
    let IgnoredLine { typed_key: typed, key, section, right_section, .. } = ignored;
    let is_for_another_kind =
        !["Unit", "Install", unit.kind().section()].contains(&right_section.as_str());
    let is_header_mistyped =
        section.bytes().trim_ascii().eq_ignore_ascii_case(right_section.bytes());
    match ignored.flaw {
        LineFlaw::WrongSection if is_for_another_kind => (
            format!(
                "systemd ignores {typed}= under [{section}]; it belongs under [{right_section}], \
                 in another kind of unit"
            ),
            "Remove it".into(),
        ),
        LineFlaw::WrongSection if is_header_mistyped => (
            format!("systemd ignores {typed}= because it does not know the section [{section}]"),
            format!("Write the header as [{right_section}]"),
        ),
        LineFlaw::WrongSection => (
            format!(
                "systemd ignores {typed}= under [{section}]; it belongs under [{right_section}]"
            ),
            format!("Move {key}= to [{right_section}]"),
        ),
        LineFlaw::NoSection => (
            format!(
                "systemd ignores {typed}= because it is in no section; it belongs under \
                 [{right_section}]"
            ),
            format!("Put a line [{right_section}] above it"),
        ),
        LineFlaw::Spelling => (
            format!("systemd ignores '{typed}' under [{section}]; the key is spelled {key}"),
            format!("Retype the key as {key}="),
        ),
        LineFlaw::NoEqualsSign => (
            format!("systemd ignores {typed} under [{section}] because the line has no '='"),
            format!("Write {key}=VALUE"),
        ),
        LineFlaw::BadValue => (
            format!("systemd ignores {key}= under [{section}] because it cannot read the value"),
            "Write a value that systemd takes: in lower case, without quotes or a comment after it"
                .into(),
        ),
        LineFlaw::UnknownKey => (
            format!("systemd ignores {typed}= under [{section}] because it has no such key"),
            "Correct the key, or remove the line".into(),
        ),
        LineFlaw::BadHeader => (
            "systemd gives up on the file at this malformed section header".into(),
            "Leave nothing but [Section] on that line".into(),
        ),
        LineFlaw::NotUtf8 => (
            "systemd gives up on the file at this line, which is not UTF-8".into(),
            "Save the file as UTF-8".into(),
        ),
        LineFlaw::Utf16 => (
            "systemd ignores this file because it is saved as UTF-16".into(),
            "Save the file as UTF-8".into(),
        ),
        LineFlaw::Binary => (
            "systemd ignores this file because it is not text".into(),
            "Restore or remove the file".into(),
        ),
    }
}

/// Returns what systemd has loaded for the key in place of the ignored line, as `KEY=VALUE` or `no
/// KEY=`. Returns `None` if that is not known.
fn loaded_setting(
    inquiry: &Inquiry,
    unit: &UnitId,
    files: &UnitFiles,
    key: &Text,
) -> Option<String> {
    if key.bytes().starts_with(b"Condition") || key.bytes().starts_with(b"Assert") {
        let loaded: Vec<_> = inquiry
            .start_settings(unit)?
            .conditions
            .iter()
            .filter(|condition| condition.key == *key)
            .collect();
        return Some(if loaded.is_empty() { format!("no {key}=") } else { words::list(&loaded) });
    }
    let (_, value) = files.values_in_force.iter().find(|(loaded_key, _)| loaded_key == key)?;
    Some(if value.is_empty() {
        format!("no {key}=")
    } else {
        format!("{key}={}", words::truncate(&value.to_string(), MAX_VALUE_LENGTH))
    })
}
