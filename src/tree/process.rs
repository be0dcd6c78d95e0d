//! One process, as table cells and as a page of details.

use std::fmt::Display;
use std::time::Duration;

use crate::host::program::{Runs, runs};
use crate::host::{Descriptors, Host, Pid, ReadError, Stat};
use crate::impact::job::Forecast;
use crate::impact::report::forecast;
use crate::impact::wording::fate::reason;
use crate::impact::wording::role::explain_role;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::query::Inquiry;
use crate::query::strays;
use crate::text::{escape, file_name, words};

const DEEPEST_INDENT: u32 = 8;

pub fn or_unknown(host: &Host, pid: Pid, describe: impl FnOnce(&Stat) -> String) -> String {
    host.stat(pid).map_or_else(|| "?".into(), describe)
}

pub fn parent(host: &Host, pid: Pid) -> String {
    or_unknown(host, pid, |stat| stat.ppid.to_string())
}

pub fn user(host: &Host, pid: Pid) -> String {
    or_unknown(host, pid, |stat| words::cut(&host.machine.user_name(stat.uid), 10))
}

/// No finer than a minute, so that a quiet screen stays still.
pub fn age(time: Duration) -> String {
    match time.as_secs() {
        0..60 => "<1m".into(),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Four characters at most, below 1000G.
pub fn memory(bytes: u64) -> String {
    match bytes >> 10 {
        kibibytes @ 0..1000 => format!("{kibibytes}K"),
        kibibytes @ 1000..1_023_488 => format!("{}M", (kibibytes + 512) >> 10),
        kibibytes @ 1_023_488..10_400_000 => {
            format!("{:.1}G", kibibytes as f64 / f64::from(1 << 20))
        }
        kibibytes => format!("{}G", (kibibytes + (1 << 19)) >> 20),
    }
}

pub fn percent(host: &Host, cpu_percent: f32) -> String {
    if host.has_cpu_rates { format!("{cpu_percent:.0}%") } else { "-".into() }
}

pub fn ports(host: &Host, pid: Pid) -> String {
    match host.listening_ports(pid)[..] {
        [] if host.process(pid).is_some_and(|process| process.descriptors.failure().is_some()) => {
            "?".into()
        }
        [] => String::new(),
        [only] => format!(":{only}"),
        [first, ref rest @ ..] => format!(":{first}+{}", rest.len()),
    }
}

pub fn command_line(host: &Host, pid: Pid, limit: usize) -> String {
    let Some(process) = host.process(pid) else {
        return "(ended)".into();
    };
    match process.command.outcome() {
        Some(Ok(command)) if !command.raw.is_empty() => {
            let raw = command.raw.bytes();
            let spaced: Vec<u8> = raw
                .iter()
                .take(limit * 4 + 4)
                .map(|byte| if *byte == 0 { b' ' } else { *byte })
                .collect();
            words::cut(&escape(spaced.trim_ascii_end()), limit)
        }
        Some(Err(why)) => format!("[{}] (unknown: {why})", host.program(pid)),
        _ => format!("[{}]", host.program(pid)),
    }
}

/// For a narrow column: the program comes first, where a long path or a class path would hide it.
pub fn short_command_line(host: &Host, pid: Pid, limit: usize) -> String {
    let whole = command_line(host, pid, limit + 200);
    let words = host
        .process(pid)
        .and_then(|process| process.command.get())
        .map(|command| command.words())
        .unwrap_or_default();
    let program = host.name(pid);
    let first = words.first().copied().unwrap_or_default();
    match runs(&words) {
        _ if whole.chars().count() <= limit => whole,
        Runs::Script(_) | Runs::Module(_) => format!("{program} ({})", escape(file_name(first))),
        _ => whole
            .strip_prefix(&*escape(&first[..first.len() - file_name(first).len()]))
            .unwrap_or(&whole)
            .to_owned(),
    }
}

pub fn branch(depth: u32) -> String {
    match depth {
        0 => String::new(),
        1..=DEEPEST_INDENT => format!("{}└ ", "  ".repeat(depth as usize - 1)),
        _ => format!("{}└ ({depth}) ", "  ".repeat(DEEPEST_INDENT as usize)),
    }
}

pub fn details(inquiry: &Inquiry, pid: Pid, forecast: Option<&Forecast>) -> Doc {
    let host = inquiry.host;
    let Some((process, stat)) = host.process(pid).zip(inquiry.stat(pid)) else {
        return vec![plain(format_args!("PID {pid} has ended, or cannot be read."))];
    };
    let subgroup = host
        .unit(&process.unit)
        .and_then(|unit| unit.subgroup_of(pid))
        .map(|path| format!(", sub-cgroup {path}"))
        .unwrap_or_default();
    let mut doc = vec![
        line(Tone::Strong, inquiry.label(pid))
            .add(Tone::Plain, format_args!(" in {}{subgroup}", process.unit)),
    ];
    if let Some(member) = inquiry.member(pid) {
        let (how, signs) =
            if member.is_stray_root() { Some(strays::how_started(inquiry, pid)) } else { None }
                .unzip();
        let role = row("Role", String::new())
            .add(member.role.into(), member.role)
            .add(Tone::Plain, how.map(|how| format!(", {how}")).unwrap_or_default());
        let evidence = explain_role(inquiry, &member)
            .into_iter()
            .chain(signs.into_iter().flatten().map(String::from));
        doc.extend([role, row("", evidence.collect::<Vec<_>>().join(" "))]);
    }
    if let Some((forecast, outcome)) =
        forecast.and_then(|forecast| Some((forecast, forecast.effects.processes.get(pid)?)))
    {
        doc.push(
            row(&format!("On {}", forecast.named.action), String::new())
                .add(forecast::tone_of(host, forecast, pid), outcome.fate.kind())
                .add(Tone::Plain, format_args!(": {}", reason(host, outcome))),
        );
    }
    let ancestors: Vec<String> =
        host.ancestors(pid).take(8).map(|ancestor| inquiry.label(ancestor)).collect();
    doc.push(row(
        "Ancestry",
        if ancestors.is_empty() { "none in sight".into() } else { ancestors.join(" < ") },
    ));
    doc.push(row("Command", command_line(host, pid, 2000)));
    let executable = inquiry.executable(pid).map(|found| {
        let script = found
            .script
            .as_ref()
            .map(|script| format!(", running {}", script.path))
            .unwrap_or_default();
        format!(
            "{}{}{script}",
            found.path,
            if found.is_replaced { " (replaced since it started)" } else { "" }
        )
    });
    doc.push(row(
        "Executable",
        executable.unwrap_or_else(|| unknown(process.executable.failure())),
    ));
    doc.push(row(
        "Started",
        format!(
            "{} ago, as {}; {} resident",
            words::span(Duration::from_secs(host.age(stat).as_secs())),
            host.machine.user_name(stat.uid),
            memory(stat.resident_bytes)
        ),
    ));
    match inquiry.descriptors(pid) {
        Some(open) => doc.extend(
            open_files(inquiry, pid, open).into_iter().chain([row("Signals", signals(stat))]),
        ),
        None => doc.push(row("Open files", unknown(process.descriptors.failure()))),
    }
    doc
}

fn row(label: &str, text: impl Display) -> Line {
    labelled(format_args!("{label:<11}"), text)
}

fn unknown(why: Option<&ReadError>) -> String {
    format!("unknown: {}", why.unwrap_or(&"not read".into()))
}

fn open_files(inquiry: &Inquiry, pid: Pid, open: &Descriptors) -> Doc {
    let (output, errors) = (destination(inquiry, pid, 1), destination(inquiry, pid, 2));
    let output = if output == errors { output } else { format!("{output}; errors: {errors}") };
    let addresses: Vec<_> = open.listeners.iter().map(|found| &found.address).collect();
    let mut doc = vec![row("Directory", &open.working_directory), row("Output", output)];
    doc.extend((!addresses.is_empty()).then(|| row("Listens", words::list(&addresses))));
    doc
}

fn signals(stat: &Stat) -> String {
    let sets = [
        ("ignores", stat.masks.ignored),
        ("catches", stat.masks.caught),
        ("blocks", stat.masks.blocked),
    ];
    let names = |set: crate::host::SignalSet| {
        set.iter().map(|signal| signal.to_string().replace("SIG", "")).collect::<Vec<_>>().join(" ")
    };
    let parts: Vec<String> = sets
        .into_iter()
        .filter(|(_, set)| set.0 != 0)
        .map(|(verb, set)| format!("{verb} {}", names(set)))
        .collect();
    if parts.is_empty() { "all at their defaults".into() } else { parts.join("; ") }
}

fn destination(inquiry: &Inquiry, pid: Pid, fd: u32) -> String {
    let Some(open) = inquiry.descriptors(pid) else {
        return "unknown".into();
    };
    let Some(target) = (if fd == 1 { &open.stdout } else { &open.stderr }) else {
        return "closed".into();
    };
    let Some(end) = open.pipes.iter().find(|end| end.fd == fd && end.writes) else {
        return target.to_string();
    };
    let reads_it = |open: &crate::host::Descriptors| {
        open.pipes.iter().any(|other| other.reads && other.key == end.key)
    };
    let journald =
        crate::host::UnitId::new(crate::host::Manager::System, "systemd-journald.service");
    if end.is_socket
        && journald.is_some_and(|unit| {
            inquiry
                .host
                .members(&unit)
                .iter()
                .filter_map(|pid| inquiry.descriptors(*pid))
                .any(reads_it)
        })
    {
        return "the journal".into();
    }
    let holders = inquiry.holders();
    let readers = holders.readers(end.key);
    format!(
        "{target}, read by {}",
        if readers.is_empty() { "nobody in sight".into() } else { inquiry.labels(readers) }
    )
}

/// What could not be read, for the foot of an answer.
pub fn unread(unread: &[crate::query::Unread]) -> Vec<Line> {
    unread
        .iter()
        .map(|entry| {
            line(Tone::Warn, "incomplete: ")
                .hanging()
                .add(Tone::Plain, format_args!("{}: {}", entry.what, entry.why))
        })
        .collect()
}
