//! Lines that systemd ignores, and files that it has not loaded.

use super::loading::{self, RejectedLine};
use crate::host::{
    Behaviour, IgnoredLine, LineFlaw, LoadState, ReadError, UnitFile, UnitFiles, UnitId,
};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{systemctl, verify};
use crate::query::{Gap, GapReason, GapSubject, Inquiry};
use crate::text::{Text, words};

pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Vec<Finding> {
    let Some(found) = inquiry.files(unit) else {
        return Vec::new();
    };
    let reload = systemctl(inquiry.host, "daemon-reload", unit.manager);
    let mut rejections = loading::rejections(inquiry, unit, found);
    let is_listed =
        inquiry.behaviour(unit.manager).is_some_and(Behaviour::has_only_listed_directives);
    let mut findings = Vec::new();
    for file in &found.files {
        if let Some(why) = &file.unreadable {
            inquiry.note(&Gap {
                about: GapSubject::FileContents(file.path.clone()),
                why: GapReason::Failed(ReadError::Other(why.clone())),
            });
            let finding = Finding::new(
                Code::UnitFileUnread,
                unit,
                format!("{} was not checked: {why}.", file.path),
            );
            findings.push(finding.run(verify(inquiry, unit)));
        }
        for line in &file.ignored {
            let count = rejections.len();
            rejections.retain(|one| (one.path, one.line) != (&file.path, line.line));
            let is_unknown = line.flaw == LineFlaw::UnknownKey;
            if is_unknown
                && (!is_listed && rejections.len() == count
                    || crate::host::is_transient(&file.path))
            {
                continue;
            }
            let (problem, cure) = diagnose(line, unit);
            let finding = Finding::new(
                Code::IgnoredDirective,
                unit,
                format!(
                    "{}:{}: {problem}.{}",
                    file.path,
                    line.line,
                    in_force(inquiry, unit, found, line)
                ),
            );
            let skips_for_good = line.key.bytes().starts_with(b"Condition").then(|| {
                "Under [Unit], a false condition skips the start, and nothing retries it."
                    .to_owned()
            });
            let source = (line.key.keyword() == "KillMode")
                .then(|| kill_mode_source(inquiry, unit))
                .flatten();
            let finding = finding
                .evidence(skips_for_good.into_iter().chain(source))
                .advice(format!("{cure}, then `{}`.", words::shell_line(&reload)));
            findings.push(if is_unknown && crate::host::is_packaged(&file.path) {
                finding.only_info()
            } else {
                finding
            });
        }
        // The lines under a header that systemd does not know have been named one by one.
        rejections.retain(|one| {
            *one.path != file.path
                || !one.complaint.contains("section")
                || !one.key.is_empty()
                || file.ignored.is_empty()
        });
    }
    findings.extend(
        rejections
            .iter()
            .filter(|one| one.drops_the_line())
            .map(|one| rejected(unit, one, &reload)),
    );
    // systemd loads no drop-ins for a masked unit, so they would always look new.
    let is_masked = || inquiry.state(unit).is_some_and(|state| state.load == LoadState::Masked);
    // For a unit that does not load, systemd asks for a reload however often it gets one.
    if found.needs_reload && !is_masked() && !loading::does_not_load(inquiry, unit) {
        let is_unchanged = found.changed_since_load == Some(false);
        let message = if is_unchanged {
            format!("systemd asks for a reload, but the files of {unit} are unchanged.")
        } else {
            format!(
                "The files of {unit} differ from what systemd has loaded, and a restart would use what is loaded."
            )
        };
        let finding = Finding::new(Code::NeedsReload, unit, message)
            .evidence(found.unloaded.iter().map(|path| format!("{path} is new.")))
            .run(reload);
        findings.push(if is_unchanged { finding.only_info() } else { finding });
    }
    findings
}

fn rejected(unit: &UnitId, one: &RejectedLine, reload: &[Text]) -> Finding {
    let what = if one.key.is_empty() {
        "this line".into()
    } else {
        format!("all or part of {}=", one.key)
    };
    let finding = Finding::new(
        Code::IgnoredDirective,
        unit,
        format!("{}:{}: systemd ignores {what}.", one.path, one.line),
    )
    .evidence([format!("systemd said: {}", one.complaint)])
    .advice(format!("Correct or remove the line, then `{}`.", words::shell_line(reload)));
    if crate::host::is_packaged(one.path) { finding.only_info() } else { finding }
}

/// What is wrong, and the cure.
fn diagnose(line: &IgnoredLine, unit: &UnitId) -> (String, String) {
    let IgnoredLine { typed, key, section, right_section, .. } = line;
    let is_for_another_kind =
        !["Unit", "Install", unit.kind().section()].contains(&right_section.keyword());
    match line.flaw {
        LineFlaw::WrongSection if is_for_another_kind => (
            format!(
                "systemd ignores {typed}= under [{section}]; it belongs under [{right_section}], in another kind of unit"
            ),
            "Remove it".into(),
        ),
        LineFlaw::WrongSection
            if section.bytes().trim_ascii().eq_ignore_ascii_case(right_section.bytes()) =>
        {
            (
                format!(
                    "systemd ignores {typed}= because it does not know the section [{section}]"
                ),
                format!("Write the header as [{right_section}]"),
            )
        }
        LineFlaw::WrongSection => (
            format!(
                "systemd ignores {typed}= under [{section}]; it belongs under [{right_section}]"
            ),
            format!("Move {key}= to [{right_section}]"),
        ),
        LineFlaw::NoSection => (
            format!(
                "systemd ignores {typed}= because it is in no section; it belongs under [{right_section}]"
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

fn in_force(inquiry: &Inquiry, unit: &UnitId, found: &UnitFiles, line: &IgnoredLine) -> String {
    let key = &line.key;
    let is_condition = key.bytes().starts_with(b"Condition") || key.bytes().starts_with(b"Assert");
    let value = if is_condition {
        let loaded = inquiry.start(unit).map(|start| {
            start.conditions.iter().filter(|condition| condition.key == *key).collect::<Vec<_>>()
        });
        loaded.map(
            |loaded| {
                if loaded.is_empty() { format!("no {key}=") } else { words::list(&loaded) }
            },
        )
    } else {
        let shown = |value: &Text| {
            if value.is_empty() {
                format!("no {key}=")
            } else {
                format!("{key}={}", words::cut(&value.to_string(), 120))
            }
        };
        found.in_force.iter().find(|(asked, _)| asked == key).map(|(_, value)| shown(value))
    };
    value.map(|value| format!(" In force: {value}.")).unwrap_or_default()
}

/// Which file wins.
pub fn kill_mode_source(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let (found, mode) = (inquiry.optional(|| inquiry.files(unit))?, inquiry.run(unit)?.kill_mode?);
    let place = |file: &UnitFile| Some(format!("{}:{}", file.path, file.kill_mode_line?));
    if found.needs_reload && found.changed_since_load != Some(false)
        || found.files.iter().any(|file| file.unreadable.is_some())
    {
        return Some(format!("KillMode={mode} is what systemd has loaded."));
    }
    Some(match found.files.iter().rev().find_map(place) {
        Some(place) => format!("KillMode={mode} comes from {place}."),
        None => format!("KillMode={mode} is the default: no file sets it."),
    })
}
