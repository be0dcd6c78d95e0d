//! The screen's page about one process: its role, fate, ancestry, command, output and signals.
//!
//! A role is what a process is to its unit, such as its main process or a worker. A fate is what
//! the forecast of an event, such as a restart, says will happen to the process.

use std::fmt::Display;
use std::time::Duration;

use super::process::{command_line, format_memory};
use crate::host::{Descriptors, Host, Manager, Pid, PipeEnd, ReadError, Stat, UnitId};
use crate::impact::job::Forecast;
use crate::impact::report::process_table::fate_tone;
use crate::impact::wording::fate::describe_fate;
use crate::impact::wording::role::explain_role;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::query::roles::Member;
use crate::query::{Inquiry, detachment};
use crate::text::{Text, words};

/// The width of the column of labels.
const LABEL_WIDTH: usize = 11;

/// The most ancestors that the page names.
const ANCESTOR_LIMIT: usize = 8;

/// The most characters of the command line that the page shows.
const COMMAND_LIMIT: usize = 2000;

const STDOUT_FD: u32 = 1;
const STDERR_FD: u32 = 2;

/// Lays out the page about a process. The page gives the process's fate if `forecast` lists one.
pub fn details_page(inquiry: &Inquiry, pid: Pid, forecast: Option<&Forecast>) -> Doc {
    let host = inquiry.host;
    let Some((process, stat)) = host.process(pid).zip(inquiry.stat(pid)) else {
        return vec![plain(format_args!("PID {pid} has ended, or cannot be read."))];
    };

    let mut doc = vec![heading(inquiry, pid, &process.unit)];
    if let Some(member) = inquiry.member(pid) {
        doc.extend(role_rows(inquiry, &member));
    }
    doc.extend(forecast.and_then(|forecast| fate_row(host, forecast, pid)));
    doc.push(row("Ancestry", describe_ancestry(inquiry, pid)));
    doc.push(row("Command", command_line(host, pid, COMMAND_LIMIT)));
    let executable = describe_executable(inquiry, pid)
        .unwrap_or_else(|| describe_unknown(process.executable.failure()));
    doc.push(row("Executable", executable));
    doc.push(row("Started", describe_start(host, stat)));

    if let Some(descriptors) = inquiry.descriptors(pid) {
        doc.extend(open_file_rows(inquiry, descriptors));
        doc.push(row("Signals", describe_signal_masks(stat)));
    } else {
        doc.push(row("Open files", describe_unknown(process.descriptors.failure())));
    }
    doc
}

fn row(label: &str, text: impl Display) -> Line {
    labelled(format_args!("{label:<LABEL_WIDTH$}"), text)
}

fn heading(inquiry: &Inquiry, pid: Pid, unit: &UnitId) -> Line {
    let heading =
        line(Tone::Strong, inquiry.label(pid)).add(Tone::Plain, format_args!(" in {unit}"));
    match inquiry.host.unit(unit).and_then(|unit| unit.subgroup_of(pid)) {
        Some(path) => heading.add(Tone::Plain, format_args!(", sub-cgroup {path}")),
        None => heading,
    }
}

/// Returns a row with the role and a row with the evidence for that role.
///
/// A stray root is the top of a tree of processes that no longer descends from the main process, or
/// that remains from an earlier run. Its rows also say how it was detached, as with nohup.
fn role_rows(inquiry: &Inquiry, member: &Member) -> [Line; 2] {
    let mut detachment_note = String::new();
    let mut detachment_signs = Vec::new();
    if member.is_orphan_or_leftover_root() {
        let (detachment, signs) = detachment::how_started(inquiry, member.pid);
        detachment_note = format!(", {detachment}");
        detachment_signs = signs;
    }
    let mut evidence = explain_role(inquiry, member);
    evidence.extend(detachment_signs.into_iter().map(String::from));
    [
        row("Role", "").add(member.role.into(), member.role).add(Tone::Plain, detachment_note),
        row("", evidence.join(" ")),
    ]
}

/// Returns the row with a process's fate, or `None` if the forecast does not list the process.
fn fate_row(host: &Host, forecast: &Forecast, pid: Pid) -> Option<Line> {
    let outcome = forecast.effects.processes.get(pid)?;
    Some(
        row(&format!("On {}", forecast.named.action), "")
            .add(fate_tone(host, forecast, pid), outcome.fate.kind())
            .add(Tone::Plain, format_args!(": {}", describe_fate(host, outcome))),
    )
}

/// Lists the ancestors of a process, beginning with its parent.
fn describe_ancestry(inquiry: &Inquiry, pid: Pid) -> String {
    let ancestors = inquiry.host.ancestors(pid).take(ANCESTOR_LIMIT);
    let labels: Vec<String> = ancestors.map(|ancestor| inquiry.label(ancestor)).collect();
    if labels.is_empty() { "none in sight".into() } else { labels.join(" < ") }
}

/// Names the executable and the script that it runs, or returns `None` if they were not read.
fn describe_executable(inquiry: &Inquiry, pid: Pid) -> Option<String> {
    let executable = inquiry.executable(pid)?;
    let replaced = if executable.is_replaced { " (replaced since it started)" } else { "" };
    Some(match &executable.script {
        Some(script) => format!("{}{replaced}, running {}", executable.path, script.path),
        None => format!("{}{replaced}", executable.path),
    })
}

/// Says when and as whom a process was started, and how much memory it has.
fn describe_start(host: &Host, stat: &Stat) -> String {
    format!(
        "{} ago, as {}; {} resident",
        words::duration(Duration::from_secs(host.age(stat).as_secs())),
        host.machine.user_name(stat.uid),
        format_memory(stat.resident_bytes)
    )
}

/// Says why a fact is missing. `error` is `None` if nothing has tried to read the fact.
fn describe_unknown(error: Option<&ReadError>) -> String {
    format!("unknown: {}", error.unwrap_or(&"not read".into()))
}

/// Lists the signals that a process ignores, catches and blocks, without their "SIG".
fn describe_signal_masks(stat: &Stat) -> String {
    let mut clauses = Vec::new();
    for (verb, mask) in [
        ("ignores", stat.masks.ignored),
        ("catches", stat.masks.caught),
        ("blocks", stat.masks.blocked),
    ] {
        if mask.0 != 0 {
            let names: Vec<String> =
                mask.iter().map(|signal| signal.to_string().replace("SIG", "")).collect();
            clauses.push(format!("{verb} {}", names.join(" ")));
        }
    }
    if clauses.is_empty() { "all at their defaults".into() } else { clauses.join("; ") }
}

/// Returns the rows with the working directory, the output, and any listening addresses.
fn open_file_rows(inquiry: &Inquiry, descriptors: &Descriptors) -> Doc {
    let stdout = describe_output(inquiry, descriptors, STDOUT_FD, descriptors.stdout.as_ref());
    let stderr = describe_output(inquiry, descriptors, STDERR_FD, descriptors.stderr.as_ref());
    let output = if stdout == stderr { stdout } else { format!("{stdout}; errors: {stderr}") };
    let mut doc = vec![row("Directory", &descriptors.working_directory), row("Output", output)];

    let addresses: Vec<_> = descriptors.listeners.iter().map(|socket| &socket.address).collect();
    if !addresses.is_empty() {
        doc.push(row("Listens", words::list(&addresses)));
    }
    doc
}

/// Says where the output to descriptor `fd` goes, and who reads it if it is a pipe or a socket.
///
/// `target` is what the descriptor's link in /proc names, or `None` if the descriptor is closed.
fn describe_output(
    inquiry: &Inquiry,
    descriptors: &Descriptors,
    fd: u32,
    target: Option<&Text>,
) -> String {
    let Some(target) = target else {
        return "closed".into();
    };
    let Some(write_end) = descriptors.pipes.iter().find(|end| end.fd == fd && end.writes) else {
        return target.to_string();
    };
    // journald's descriptors are tried first, since `holders` reads those of every process.
    if write_end.is_socket && is_read_by_journald(inquiry, write_end) {
        return "the journal".into();
    }
    let holders = inquiry.holders();
    let readers = holders.readers(write_end.key);
    if readers.is_empty() {
        format!("{target}, read by nobody in sight")
    } else {
        format!("{target}, read by {}", inquiry.labels(readers))
    }
}

/// Returns whether journald holds the reading end. Both ends of a connection have the same `key`.
fn is_read_by_journald(inquiry: &Inquiry, write_end: &PipeEnd) -> bool {
    let Some(journald) = UnitId::new(Manager::System, "systemd-journald.service") else {
        return false;
    };
    let members = inquiry.host.members(&journald).iter();
    members
        .filter_map(|pid| inquiry.descriptors(*pid))
        .flat_map(|descriptors| &descriptors.pipes)
        .any(|end| end.reads && end.key == write_end.key)
}
