//! Shows the answer of `unitscope why`, as text and as JSON.
//!
//! An *event* is the end of one run of a unit. The event is *recorded* if unitscope saw it happen,
//! as the service `unitscope watch` does, and is otherwise inferred from the journal. Its *chain*
//! holds the dependencies through which the stop arrived, nearest first. A *stray* is an orphan,
//! which no longer descends from its service's main process, or a leftover, which remains from an
//! earlier run.
//!
//! In the text, each event is a headline followed by labelled rows:
//!
//! ```text
//! agent.service was restarted 2h ago, at 2026-03-01 03:00:12 UTC
//!   How       systemd was asked for a restart
//!   Asked by  root, with `systemctl restart agent` (PID 344) in upgrade.service
//!   Ended     solr (2231) as solr in /opt/solr on port 8983: java -jar start.jar
//! ```

use std::fmt::Display;
use std::time::Duration;

use serde_json::{Value, json};

use super::end_event::EndEvent;
use super::events::WhyAnswer;
use super::runs::EndKind;
use super::{SECOND, log, wording};
use crate::host::{Host, JournalEntry, Manager, ServiceResult, UnitId};
use crate::impact::wording::progress;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::store::journal_record::{ProcessRecord, Requester};
use crate::text::{Text, time, words};

/// The most ended processes that the text lists for one event.
const PROCESS_LIMIT: usize = 12;
/// The most characters of an ancestor's command line that the text shows.
const ANCESTOR_COMMAND_LIMIT: usize = 160;
const TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S %Z";

/// Returns the answer as text. `subject` is what the user asked about, and `is_complete` says
/// whether everything that the answer depends on could be read.
pub fn text(host: &Host, subject: &str, answer: &WhyAnswer, is_complete: bool) -> Doc {
    let mut doc = Doc::new();
    if !answer.running.is_empty() {
        doc.push(plain(format_args!("Running now: {}.", host.labels(&answer.running))));
    }
    if let Some(pending_job) = &answer.pending_job {
        let job = progress::job_type_name(pending_job);
        let state = progress::describe_progress(pending_job);
        let advice = format!("`unitscope check {subject}` says what holds it up.");
        doc.push(line(Tone::Warn, format_args!("A {job} is under way: {state}. {advice}")));
    }
    if let Some(last_line) = &answer.unexplained_last_line {
        doc.extend(vanished_process_lines(host, subject, last_line));
    } else if answer.events.is_empty() {
        doc.push(plain(no_events_sentence(subject, answer, is_complete)));
    }

    for (index, event) in answer.events.iter().enumerate() {
        if index > 0 && is_repetition(event, &answer.events[index - 1]) {
            doc.push(headline(host, event).add(Tone::Dim, ", in the same way"));
            continue;
        }
        if !doc.is_empty() {
            doc.push(plain(""));
        }
        doc.extend(event_lines(host, event));
    }

    if answer.has_older {
        doc.extend(footnote("There are older events; --since reaches further back."));
    }
    if should_suggest_watch(host, answer) {
        doc.extend(footnote(
            "To record next time who asked, and every orphan that ended: systemctl enable --now unitscope-watch",
        ));
    }
    doc
}

/// Returns the lines about a process that is gone, although no known event ended it.
fn vanished_process_lines(host: &Host, subject: &str, last_line: &JournalEntry) -> Doc {
    let pid = last_line.pid.unwrap_or(0);
    let unit = last_line.unit.as_ref().map(ToString::to_string).unwrap_or_default();
    let time = describe_time(host, last_line.at);
    // Only an entry of the current boot has a monotonic time.
    let explanation = if last_line.monotonic.is_some() {
        "No end of that unit is known to have taken it along."
    } else {
        "The host has booted since."
    };
    let mut doc = vec![plain(format_args!(
        "{subject} ({pid}) is gone. It last logged from {unit}, {time}. {explanation}"
    ))];
    if let Some(text) = log::format_line(last_line) {
        doc.push(row("Log", text));
    }
    doc
}

fn no_events_sentence(subject: &str, answer: &WhyAnswer, is_complete: bool) -> String {
    if !is_complete {
        format!("What ended {subject} is unknown: the answer is incomplete.")
    } else if answer.is_unit || !answer.running.is_empty() {
        format!("The journal does not show that {subject} has ended.")
    } else {
        format!(
            "The journal has no unit, program or PID {subject}. A process that never logged leaves no trace: ask about the unit that started it."
        )
    }
}

/// Returns whether an event only repeats the event above it: nobody asked for it, its reason is the
/// same, and it killed no stray. Such an event gets only a headline, so that a crash loop does not
/// fill the screen.
fn is_repetition(event: &EndEvent, previous: &EndEvent) -> bool {
    event.requester.is_none()
        && event.ending.job.is_none()
        && reason(event) == reason(previous)
        && !event.ended_processes.iter().any(|process| process.is_orphan_or_leftover)
}

/// Returns whether `watch` is not running, and would have given a better answer.
fn should_suggest_watch(host: &Host, answer: &WhyAnswer) -> bool {
    // `watch` would have named who asked for a job, or found a process that never logged.
    let would_have_helped = match answer.events.first() {
        Some(newest) => !newest.is_recorded && newest.ending.job.is_some(),
        None => !answer.is_unit,
    };
    let watch_unit = UnitId::new(Manager::System, "unitscope-watch.service");
    would_have_helped && watch_unit.is_none_or(|unit| host.members(&unit).is_empty())
}

fn event_lines(host: &Host, event: &EndEvent) -> Doc {
    let reason_label = if event.chain.is_empty() { "How" } else { "Through" };
    let mut doc = vec![headline(host, event), row(reason_label, reason(event))];
    if event.ending.was_auto_restarted {
        doc.push(row("Then", "Restart= applied"));
    }
    if event.is_from_unit_history {
        doc.push(row("", "This is from systemd's own memory: the journal does not have it."));
    }
    doc.extend(match &event.requester {
        Some(requester) => requester_rows(requester),
        None => unknown_requester_rows(event),
    });
    doc.extend(ended_rows(event));
    for (index, text) in event.log.iter().enumerate() {
        doc.push(row(if index == 0 { "Log" } else { "" }, text));
    }
    doc
}

fn headline(host: &Host, event: &EndEvent) -> Line {
    let (tone, predicate) = match event.ending.kind() {
        _ if event.has_unit_kept_running => (Tone::Warn, "lost a process"),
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
        .add(tone, predicate)
        .add(Tone::Plain, format_args!(" {}", describe_time(host, event.ending.ended_at)))
}

/// Says how the run ended, or through which units if the ending came from another unit.
fn reason(event: &EndEvent) -> String {
    if event.has_unit_kept_running {
        return "unitscope ended it with a signal".into();
    }
    wording::describe_chain(&event.unit, &event.chain)
        .unwrap_or_else(|| wording::describe_ending(&event.ending))
}

fn requester_rows(requester: &Requester) -> Doc {
    let note = if requester.is_certain { "" } else { "; inferred, as that command names this job" };
    let mut doc = vec![row("Asked by", wording::describe_requester(requester) + note)];
    for (name, pid, command) in &requester.ancestors {
        let command = words::truncate(command, ANCESTOR_COMMAND_LIMIT);
        doc.push(row("", format_args!("run by {name} ({pid}): {command}")));
    }
    doc
}

/// Returns the rows that say that it is unknown who asked. There are no rows if the run can have
/// ended without any request.
fn unknown_requester_rows(event: &EndEvent) -> Doc {
    // A chain that begins with a unit's own exit or crash has no requester.
    let origin_ending = event.chain.last().and_then(|origin| origin.ending.as_ref());
    let began_with_job = origin_ending.is_none_or(|ending| ending.job.is_some());
    let explanation = match event.ending.kind() {
        EndKind::Stop | EndKind::Restart if began_with_job => {
            "unknown: nothing in the journal names the request"
        }
        EndKind::Killed => "unknown: the journal does not say who sends a signal",
        _ => return Doc::new(),
    };

    let mut doc = vec![row("Asked by", explanation)];
    if !event.concurrent_activity.is_empty() {
        let activity = words::list(&event.concurrent_activity);
        doc.push(row("Meanwhile", format_args!("{activity} ran, which proves nothing")));
    }
    doc
}

/// Returns the rows that list the processes that ended, and say how far that list can be trusted.
fn ended_rows(event: &EndEvent) -> Doc {
    let processes = &event.ended_processes;
    let mut doc = Doc::new();
    for (index, process) in processes.iter().take(PROCESS_LIMIT).enumerate() {
        doc.extend(process_rows(if index == 0 { "Ended" } else { "Also" }, process));
    }
    let unlisted_count = processes.len().saturating_sub(PROCESS_LIMIT) + event.omitted_count;
    if unlisted_count > 0 {
        doc.push(row("", format_args!("and {unlisted_count} more")));
    }
    if event.is_recorded {
        return doc;
    }

    let has_started =
        event.ending.kind() != EndKind::Skipped && event.ending.failed_start.is_none();
    if !processes.is_empty() {
        let caveat = "Inferred, and may be incomplete: systemd named these, or they had logged from that run and are gone. One may have ended earlier.";
        doc.push(row("", "").add(Tone::Dim, caveat));
    } else if has_started {
        let caveat = "none is known, as no process had logged. This was not recorded, so it may be incomplete.";
        doc.push(row("Ended", "").add(Tone::Dim, caveat));
    }
    doc
}

/// Returns the rows about one ended process, with the command that starts it again if there is one.
fn process_rows(label: &str, process: &ProcessRecord) -> Doc {
    let tone = if process.is_orphan_or_leftover { Tone::Bad } else { Tone::Plain };
    let mut doc = vec![row(label, "").add(tone, wording::describe_process(process))];
    if let Some(argv) = &process.start_again_argv {
        let argv: Vec<Text> = argv.iter().map(|word| word.as_str().into()).collect();
        doc.push(row("", "To start it again, without its old environment:"));
        doc.push(line(Tone::Accent, format_args!("    {}", words::shell_line(&argv))).verbatim());
    }
    if let Some(caveat) = &process.caveat {
        let opening = match process.start_again_argv {
            Some(_) => "Mind that",
            None => "There is no line to start it again:",
        };
        doc.push(row("", format_args!("{opening} {caveat}.")));
    }
    doc
}

/// Returns an indented row of an event. A row with an empty label continues the row above.
fn row(label: &str, text: impl Display) -> Line {
    labelled(format_args!("  {label:<10}"), text)
}

fn footnote(text: &str) -> [Line; 2] {
    [plain(""), line(Tone::Dim, text)]
}

/// Returns a phrase such as "2h ago, at 2026-03-01 03:00:12 UTC".
fn describe_time(host: &Host, at: u64) -> String {
    let age = Duration::from_secs(host.clock.real.saturating_sub(at) / SECOND);
    format!("{} ago, at {}", words::duration(age), time::format_local(at, TIME_FORMAT))
}

/// Returns the answer as the JSON of `unitscope why --json`.
pub fn json(answer: &WhyAnswer) -> Value {
    json!({
        "events": answer.events.iter().map(event_json).collect::<Value>(),
        "has_older": answer.has_older,
    })
}

fn event_json(event: &EndEvent) -> Value {
    json!({
        "at": time::format_rfc_3339(event.ending.ended_at),
        "at_seconds": Duration::from_micros(event.ending.ended_at).as_secs_f64(),
        "unit": event.unit.name(),
        "manager_uid": event.unit.manager.uid(),
        "kind": <&str>::from(event.ending.kind()),
        "cause": cause_code(event),
        "reason": reason(event),
        "through": event.chain.iter().rev().map(|link| link.unit.name()).collect::<Value>(),
        "recorded": event.is_recorded,
        "log": event.log,
        "asked_by": event.requester.as_ref().map(requester_json),
        "ended": event.ended_processes.iter().map(process_json).collect::<Value>(),
    })
}

/// Returns the word for `cause` in the JSON.
fn cause_code(event: &EndEvent) -> String {
    let ending = &event.ending;
    if !event.chain.is_empty() {
        return "dependency".into();
    }
    match (ending.kind(), &ending.result) {
        (EndKind::Stop | EndKind::Restart, _) => "request".into(),
        (EndKind::Skipped, _) => "condition".into(),
        (EndKind::Oom, _) => "oom-kill".into(),
        // systemd counts a death by SIGTERM as success, which would hide the signal.
        (EndKind::Killed, Some(ServiceResult::Success) | None) => "signal".into(),
        _ if ending.hit_start_limit => "start-limit-hit".into(),
        (_, Some(result)) => result.to_string(),
        // The start job's result is the last resort, unless it is the uninformative "failed".
        (_, None) => match &ending.failed_start {
            Some(result) if result.as_str() != "failed" => result.to_string(),
            _ => "unknown".into(),
        },
    }
}

fn requester_json(requester: &Requester) -> Value {
    let ancestors: Value = requester
        .ancestors
        .iter()
        .map(|(name, pid, command)| json!({ "pid": pid, "name": name, "command": command }))
        .collect();
    json!({
        "user": requester.user,
        "pid": requester.pid,
        "command": requester.command,
        "unit": requester.unit,
        "timer": requester.timer,
        "certain": requester.is_certain,
        "ancestors": ancestors,
    })
}

fn process_json(process: &ProcessRecord) -> Value {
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
}
