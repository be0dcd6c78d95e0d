//! `why` as text and as JSON.

use std::time::Duration;

use serde_json::{Value, json};

use super::events::{EndEvent, WhyAnswer};
use super::runs::EndKind;
use super::wording;
use crate::host::{Host, Manager, UnitId};
use crate::impact::wording::progress;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::store::journal_record::{ProcessRecord, Requester};
use crate::text::{Text, time, words};

const LISTED: usize = 12;
const MOMENT: &str = "%Y-%m-%d %H:%M:%S %Z";

fn when(host: &Host, at: u64) -> String {
    let ago = Duration::from_secs(host.clock.real.saturating_sub(at) / 1_000_000);
    format!("{} ago, at {}", words::span(ago), time::local(at, MOMENT))
}

fn headline(host: &Host, event: &EndEvent) -> Line {
    let (tone, what) = match event.end.kind() {
        EndKind::Stop => (Tone::Warn, "was stopped"),
        EndKind::Restart => (Tone::Warn, "was restarted"),
        EndKind::Exit => (Tone::Bad, "ended by itself"),
        EndKind::Killed => (Tone::Bad, "was killed"),
        EndKind::Oom => (Tone::Bad, "ran out of memory"),
        EndKind::Timeout => (Tone::Bad, "timed out"),
        EndKind::Watchdog => (Tone::Bad, "missed its watchdog"),
        EndKind::StartFailed => (Tone::Bad, "failed to start"),
        EndKind::Skipped => (Tone::Warn, "was skipped"),
    };
    line(Tone::Strong, format_args!("{} ", event.unit))
        .add(tone, what)
        .add(Tone::Plain, format_args!(" {}", when(host, event.end.at)))
}

fn row(label: &str, text: impl std::fmt::Display) -> Line {
    labelled(format_args!("  {label:<10}"), text)
}

fn reason(event: &EndEvent) -> String {
    wording::through(&event.unit, &event.through).unwrap_or_else(|| wording::how(&event.end))
}

fn who(event: &EndEvent) -> Doc {
    let Some(asker) = &event.asked_by else {
        let unknown = match event.end.kind() {
            EndKind::Stop | EndKind::Restart
                if event
                    .through
                    .last()
                    .is_none_or(|last| last.end.as_ref().is_none_or(|end| end.job.is_some())) =>
            {
                "unknown: nothing in the journal names the request"
            }
            EndKind::Killed => "unknown: the journal does not say who sends a signal",
            _ => return Doc::new(),
        };
        let meanwhile = (!event.meanwhile.is_empty()).then(|| {
            row(
                "Meanwhile",
                format_args!("{} ran, which proves nothing", words::list(&event.meanwhile)),
            )
        });
        return [row("Asked by", unknown)].into_iter().chain(meanwhile).collect();
    };
    let note = if asker.certain { "" } else { "; inferred, as that command names this job" };
    let ancestors = asker.ancestors.iter().map(|(name, pid, command)| {
        row("", format_args!("run by {name} ({pid}): {}", words::cut(command, 160)))
    });
    [row("Asked by", format_args!("{}{note}", wording::asker(asker)))]
        .into_iter()
        .chain(ancestors)
        .collect()
}

pub fn particulars(process: &ProcessRecord) -> String {
    let ports = process.ports.as_ref().filter(|ports| !ports.is_empty());
    let clauses = [
        process.user.as_ref().map(|user| format!(" as {user}")),
        process.directory.as_ref().map(|directory| format!(" in {directory}")),
        ports.map(|ports| format!(" on port {}", words::list(ports))),
        process.command_line().map(|command| format!(": {}", words::cut(&command, 300))),
    ];
    clauses.into_iter().flatten().fold(process.label(), |said, part| said + &part)
}

fn ended(event: &EndEvent) -> Doc {
    let mut doc = Doc::new();
    for (index, process) in event.ended.iter().take(LISTED).enumerate() {
        doc.push(
            row(if index == 0 { "Ended" } else { "Also" }, "")
                .add(if process.is_stray { Tone::Bad } else { Tone::Plain }, particulars(process)),
        );
        if let Some(argv) = &process.start_again_argv {
            let argv: Vec<Text> = argv.iter().map(|word| word.as_str().into()).collect();
            doc.push(row("", "To start it again, without its old environment:"));
            doc.push(
                line(Tone::Accent, format_args!("    {}", words::shell_line(&argv))).verbatim(),
            );
        }
        let lead = if process.start_again_argv.is_some() {
            "Mind that"
        } else {
            "There is no line to start it again:"
        };
        doc.extend(process.caveat.iter().map(|caveat| row("", format_args!("{lead} {caveat}."))));
    }
    let more = event.ended.len().saturating_sub(LISTED) + event.left_out;
    doc.extend((more > 0).then(|| row("", format_args!("and {more} more"))));
    let has_run = event.end.kind() != EndKind::Skipped
        && (event.end.failed_start.is_none() || !event.ended.is_empty());
    let caveat = match (event.is_recorded, event.ended.is_empty()) {
        (true, _) => None,
        (false, true) => has_run.then_some((
            "Ended",
            "none is known, as no process had logged. This was not recorded, so it may be incomplete.",
        )),
        (false, false) => Some((
            "",
            "Inferred, and may be incomplete: systemd named these, or they had logged from that run and are gone. One may have ended earlier.",
        )),
    };
    doc.extend(caveat.map(|(label, text)| row(label, "").add(Tone::Dim, text)));
    doc
}

fn event(host: &Host, event: &EndEvent) -> Doc {
    let mut doc = vec![
        headline(host, event),
        row(if event.through.is_empty() { "How" } else { "Through" }, reason(event)),
    ];
    doc.extend(event.end.was_restarted.then(|| row("Then", "Restart= applied")));
    doc.extend(
        event
            .is_remembered
            .then(|| row("", "This is from systemd's own memory: the journal does not have it.")),
    );
    doc.extend(who(event).into_iter().chain(ended(event)));
    doc.extend(
        event
            .log
            .iter()
            .enumerate()
            .map(|(index, text)| row(if index == 0 { "Log" } else { "" }, text)),
    );
    doc
}

fn is_watched(host: &Host) -> bool {
    let watch = UnitId::new(Manager::System, "unitscope-watch.service");
    watch.is_some_and(|watch| !host.members(&watch).is_empty())
}

pub fn story(host: &Host, typed: &str, story: &WhyAnswer, is_complete: bool) -> Doc {
    let mut doc = Doc::from_iter(
        (!story.running.is_empty())
            .then(|| plain(format_args!("Running now: {}.", host.labels(&story.running)))),
    );
    doc.extend(story.under_way.iter().map(|under_way| {
        let (job, standing) = (progress::job(under_way), progress::standing(under_way));
        line(
            Tone::Warn,
            format_args!(
                "A {job} is under way: {standing}. `unitscope check {typed}` says what holds it up."
            ),
        )
    }));
    if let Some(trace) = &story.last_trace {
        let unit = trace.unit.as_ref().map(ToString::to_string).unwrap_or_default();
        let since = if trace.monotonic.is_some() {
            "No end of that unit is known to have taken it along."
        } else {
            "The host has booted since."
        };
        doc.push(plain(format_args!(
            "{typed} ({}) is gone. It last logged from {unit}, {}. {since}",
            trace.pid.unwrap_or(0),
            when(host, trace.at)
        )));
        doc.extend(super::log::line(trace).map(|text| row("Log", text)));
    } else if story.events.is_empty() {
        doc.push(plain(match () {
            () if !is_complete => format!("What ended {typed} is unknown: the answer is incomplete."),
            () if story.is_a_unit || !story.running.is_empty() => format!("The journal does not show that {typed} has ended."),
            () => format!("The journal has no unit, program or PID {typed}. A process that never logged leaves no trace: ask about the unit that started it."),
        }));
    }
    for (index, one) in story.events.iter().enumerate() {
        doc.extend((!doc.is_empty()).then(|| plain("")));
        // A crash loop would fill the screen with one thing.
        let repeats = index > 0
            && one.asked_by.is_none()
            && one.end.job.is_none()
            && reason(one) == reason(&story.events[index - 1])
            && !one.ended.iter().any(|process| process.is_stray);
        if repeats {
            doc.pop();
            doc.push(headline(host, one).add(Tone::Dim, ", in the same way"));
        } else {
            doc.extend(event(host, one));
        }
    }
    let is_unrecorded =
        story.events.first().is_none_or(|newest| !newest.is_recorded && newest.end.job.is_some());
    let notes = [
        story.has_older.then_some("There are older events; --since reaches further back."),
        (is_unrecorded && !is_watched(host) && !(story.events.is_empty() && story.is_a_unit)).then_some("To record next time who asked, and every orphan that ended: systemctl enable --now unitscope-watch"),
    ];
    doc.extend(notes.into_iter().flatten().flat_map(|note| [plain(""), line(Tone::Dim, note)]));
    doc
}

pub fn json(story: &WhyAnswer) -> Value {
    let process = |process: &ProcessRecord| {
        json!({
            "pid": process.pid,
            "name": process.name,
            "program": process.program,
            "command": process.command,
            "uid": process.uid,
            "directory": process.directory,
            "ports": process.ports,
            "start_again_argv": process.start_again_argv,
        })
    };
    let asker = |Requester { user, pid, command, unit, timer, ancestors, certain }: &Requester| {
        let ancestors = ancestors
            .iter()
            .map(|(name, pid, command)| json!({ "pid": pid, "name": name, "command": command }));
        json!({ "user": user, "pid": pid, "command": command, "unit": unit, "timer": timer, "certain": certain, "ancestors": ancestors.collect::<Value>() })
    };
    let event = |event: &EndEvent| {
        json!({
            "at": time::rfc_3339(event.end.at),
            "at_seconds": Duration::from_micros(event.end.at).as_secs_f64(),
            "unit": event.unit.name(),
            "manager_uid": event.unit.manager.uid(),
            "kind": <&str>::from(event.end.kind()),
            "cause": wording::cause_code(&event.end, &event.through),
            "reason": reason(event),
            "through": event.through.iter().rev().map(|carrier| UnitId::name(&carrier.unit)).collect::<Value>(),
            "recorded": event.is_recorded,
            "log": event.log,
            "asked_by": event.asked_by.as_ref().map(asker),
            "ended": event.ended.iter().map(process).collect::<Value>(),
        })
    };
    json!({ "events": story.events.iter().map(event).collect::<Value>(), "has_older": story.has_older })
}
