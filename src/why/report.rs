//! Shows the answer of `unitscope why` as text.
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
//! agent.service was restarted 2 h ago, at 2026-03-01 03:00:12 UTC
//!   Killed:   solr (2231) as solr in /opt/solr on port 8983: java -jar start.jar
//!   Asked by: root, with `systemctl restart agent` (PID 344) in upgrade.service
//! ```

use std::fmt::Display;
use std::time::Duration;

use super::event::EndEvent;
use super::events::WhyAnswer;
use super::runs::EndKind;
use super::{dependency_chain, log, wording};
use crate::host::{Host, JournalEntry, State};
use crate::impact::wording::progress;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::{fixes, log_text};
use crate::store::journal_record::{ProcessRecord, Requester};
use crate::text::{Text, time, words};

/// The most ended processes that the text lists for one event.
const PROCESS_LIMIT: usize = 12;
/// The most characters of an ancestor's command line that the text shows.
const ANCESTOR_COMMAND_LIMIT: usize = 160;

/// Returns the answer as text. `subject` is what the user asked about, if anything, and
/// `is_complete` says whether everything that the answer depends on could be read.
pub fn text(host: &Host, subject: &str, answer: &WhyAnswer, is_complete: bool) -> Doc {
    let mut doc = Doc::new();
    if !answer.running.is_empty() {
        doc.push(plain(format_args!("Running now: {}.", host.labels(&answer.running))));
    }
    if let Some(pending_job) = &answer.pending_job {
        let state = progress::progress_sentence(pending_job);
        doc.push(line(Tone::Warn, format_args!("{state} See `unitscope check {subject}`.")));
    }
    if let Some(last_line) = &answer.unexplained_last_line {
        doc.extend(vanished_process_lines(host, subject, last_line));
    } else if answer.events.is_empty() {
        doc.push(plain(no_events_sentence(subject, answer, is_complete)));
    }

    for (index, (event, repetitions)) in without_repetitions(&answer.events).into_iter().enumerate()
    {
        if !doc.is_empty() {
            doc.push(plain(""));
        }
        // Only the newest event of the subject is told in full, so that it stays on the screen.
        let is_brief = subject.is_empty() || index > 0;
        doc.extend(event_lines(host, event, is_brief, answer.has_recorder));
        if let Some(oldest) = repetitions.last() {
            let times = words::count(repetitions.len(), "more time", "more times");
            let span = event.ending.ended_at.saturating_sub(oldest.ending.ended_at);
            let span = words::duration(Duration::from_secs(span.div_ceil(1_000_000)));
            doc.push(row("Before", format_args!("{times} in the same way, within {span}")));
        }
    }

    if answer.has_older {
        doc.extend(footnote("There are older events; --since reaches further back."));
    }
    if should_suggest_watch(answer) {
        let enable = words::shell_line(&fixes::unitscope(host, "watch", ["--enable"]));
        doc.extend(footnote(&format!("For a full answer next time, run `{enable}`.")));
    }
    doc
}

/// Returns the lines about a process that is gone, although no known event ended it.
fn vanished_process_lines(host: &Host, subject: &str, last_line: &JournalEntry) -> Doc {
    let pid = last_line.pid.unwrap_or(0);
    let unit = last_line.unit.as_ref().map(ToString::to_string).unwrap_or_default();
    let time = time::describe_past(last_line.at, host.clock.real);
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
    let advice = "For a program that never logged, ask about the unit that started it.";
    if subject.is_empty() && is_complete {
        "The journal shows no end on this host but routine ones.".into()
    } else if subject.is_empty() {
        "What has ended on this host is unknown: the answer is incomplete.".into()
    } else if !is_complete {
        format!("What ended {subject} is unknown: the answer is incomplete.")
    } else if answer.is_running_unit || !answer.running.is_empty() {
        format!("The journal does not show that {subject} has ended.")
    } else if let Some(port) = subject.strip_prefix(':') {
        format!("No record names a process on port {port}. `unitscope why` lists what has ended.")
    } else if answer.is_empty_unit {
        format!(
            "The unit {subject} is active, and has no process. If it had a daemon, systemd did not \
             notice its end. {advice}"
        )
    } else if answer.is_unit {
        format!("The unit {subject} is not running, and the journal shows no end of it. {advice}")
    } else {
        format!("The journal has no unit, program or PID {subject}. {advice}")
    }
}

/// Returns each event that the text tells, with the older events of its unit that only repeat it. A
/// crash loop thus does not fill the screen.
fn without_repetitions(events: &[EndEvent]) -> Vec<(&EndEvent, Vec<&EndEvent>)> {
    let mut told: Vec<(&EndEvent, Vec<&EndEvent>)> = Vec::new();
    for event in events {
        match told.iter_mut().rfind(|(newer, _)| newer.unit == event.unit) {
            Some((newer, repetitions)) if is_repetition(event, newer) => repetitions.push(event),
            _ => told.push((event, Vec::new())),
        }
    }
    told
}

/// Returns whether an event only repeats a newer one: nobody asked for it, it ended in the same
/// way, and it killed no stray.
fn is_repetition(event: &EndEvent, newer: &EndEvent) -> bool {
    // Only the newest run's command is known, so the words for two equal endings can differ.
    let (ending, other) = (&event.ending, &newer.ending);
    event.cause.requester.is_none()
        && ending.job.is_none()
        && event.restart_cancelled_by.is_none()
        && (ending.kind(), &ending.exit, &ending.result)
            == (other.kind(), &other.exit, &other.result)
        && ending.oom_victims == other.oom_victims
        && wording::describe_cause(&event.unit, &event.cause)
            == wording::describe_cause(&newer.unit, &newer.cause)
        && !event.ended_processes.iter().any(ProcessRecord::was_taken_along)
}

/// Returns whether `watch` is not running, and would have given a better answer.
fn should_suggest_watch(answer: &WhyAnswer) -> bool {
    // `watch` would have named who asked for a job, or found a process that never logged.
    let would_have_helped = match answer.events.first() {
        Some(newest) => !newest.is_recorded && newest.ending.job.is_some(),
        None => !answer.is_running_unit,
    };
    would_have_helped && !answer.has_recorder
}

/// Returns the lines of one event. A brief event lacks the log and the run's own processes.
fn event_lines(host: &Host, event: &EndEvent, is_brief: bool, has_recorder: bool) -> Doc {
    let mut doc = vec![headline(host, event)];
    doc.extend(killed_rows(event, is_brief, has_recorder));

    let chain = &event.cause.chain;
    let is_direct = chain.is_empty() || (chain.len() == 1 && dependency_chain::is_shutdown(chain));
    if !wording::is_plain_request(event) {
        doc.push(row(if is_direct { "How" } else { "Through" }, wording::describe_event(event)));
    }
    if event.is_from_unit_history {
        doc.push(row("", "systemd remembers this end, but the journal does not have it."));
    }
    doc.extend(match &event.cause.requester {
        Some(requester) => requester_rows(requester),
        None => unknown_requester_rows(event),
    });
    if !event.rescued.is_empty() {
        let moves =
            event.rescued.iter().map(|it| format!("{} ({}) to {}", it.name, it.pid, it.scope));
        let text = words::list_lazily(event.rescued.len(), moves);
        doc.push(row("Rescued", "").add(Tone::Good, text));
    }
    doc.extend(aftermath_rows(host, event));
    if !is_brief {
        for (index, text) in log_text::last_rows(&event.log).iter().enumerate() {
            doc.push(row(if index == 0 { "Log" } else { "" }, text));
        }
    }
    doc
}

/// Returns the rows that say whether the unit was started again, and by whom.
fn aftermath_rows(host: &Host, event: &EndEvent) -> Doc {
    let ending = &event.ending;
    let mut clauses = Vec::new();
    if let Some(cause) = &event.restart_cancelled_by {
        let requester = cause.requester.as_ref().map(wording::describe_requester);
        let origin = wording::describe_cause(&event.unit, cause).or(requester);
        clauses.push(format!(
            "a stop cancelled Restart={}",
            origin.map(|it| format!(": {it}")).unwrap_or_default()
        ));
    } else if let Some(reason) = &ending.restart_refusal {
        clauses.push(format!("Restart= could not start it: {reason}"));
    } else if ending.was_auto_restarted {
        clauses.push("Restart= applied".into());
    }

    if let Some(up_again) = &event.up_again {
        let down_time = Duration::from_millis(up_again.at.saturating_sub(ending.ended_at) / 1000);
        let requester = up_again.requester.as_ref().filter(|_| ending.kind() != EndKind::Restart);
        let by = requester.map(|it| format!(", started by {}", wording::describe_requester(it)));
        let delay = if down_time.as_secs() == 0 {
            "at once".into()
        } else {
            format!("{} later", words::duration(Duration::from_secs(down_time.as_secs())))
        };
        // That a restart brings its unit up at once goes without saying.
        if ending.kind() != EndKind::Restart || down_time.as_secs() > 0 {
            clauses.push(format!("it was up again {delay}{}", by.unwrap_or_default()));
        }
    } else if event.is_still_down {
        let state = host.unit(&event.unit).and_then(|unit| unit.state.get());
        clauses.push(if state.is_some_and(State::awaits_auto_restart) {
            "systemd is about to start it again".into()
        } else {
            "it has not been started again".into()
        });
    }
    if clauses.is_empty() { Doc::new() } else { vec![row("Then", clauses.join(", and "))] }
}

fn headline(host: &Host, event: &EndEvent) -> Line {
    let (tone, predicate) = match event.ending.kind() {
        _ if event.has_unit_kept_running => (Tone::Warn, "lost a process"),
        EndKind::Stop => (Tone::Warn, "was stopped"),
        EndKind::Restart => (Tone::Warn, "was restarted"),
        EndKind::Exit if event.ending.is_successful_oneshot() => (Tone::Plain, "finished"),
        EndKind::Unknown => (Tone::Warn, "ended"),
        EndKind::Exit => (Tone::Bad, "ended by itself"),
        EndKind::Killed => (Tone::Bad, "was killed"),
        EndKind::Oom => (Tone::Bad, "ran out of memory"),
        EndKind::Timeout => (Tone::Bad, "timed out"),
        EndKind::Watchdog => (Tone::Bad, "missed its watchdog"),
        EndKind::StartFailed => (Tone::Bad, "failed to start"),
        EndKind::Skipped => (Tone::Warn, "was skipped"),
    };
    line(Tone::Strong, format_args!("{} ", event.unit)).add(tone, predicate).add(
        Tone::Plain,
        format_args!(" {}", time::describe_past(event.ending.ended_at, host.clock.real)),
    )
}

fn requester_rows(requester: &Requester) -> Doc {
    let note = match &requester.package {
        _ if requester.is_certain => "",
        Some(_) => "; inferred, as that package's scripts were running",
        None => "; inferred, as that command names this job",
    };
    let mut doc = vec![row("Asked by", wording::describe_requester(requester) + note)];
    // A login shell, whose name begins with a hyphen, and the server above it say nothing new.
    let ancestors =
        requester.ancestors.iter().take_while(|(.., command)| !command.starts_with('-'));
    for (name, pid, command) in ancestors {
        let command = words::truncate(command, ANCESTOR_COMMAND_LIMIT);
        doc.push(row("", format_args!("run by {name} ({pid}): {command}")));
    }
    doc
}

/// Returns the rows that say that it is unknown who asked. There are no rows if the run can have
/// ended without any request.
fn unknown_requester_rows(event: &EndEvent) -> Doc {
    // A chain that begins with a unit's own exit or crash has no requester.
    let origin_ending = event.cause.chain.last().and_then(|origin| origin.ending.as_ref());
    let began_with_job = origin_ending.is_none_or(|ending| ending.job.is_some());
    let explanation = match event.ending.kind() {
        _ if event.cause.logged_out_user.is_some() => None,
        EndKind::Stop | EndKind::Restart if began_with_job => {
            Some("unknown. The journal does not name the request.")
        }
        EndKind::Killed if !event.ending.was_reloading => {
            Some("unknown. The journal does not say who sends a signal.")
        }
        _ => None,
    };

    let mut doc = Vec::from_iter(explanation.map(|text| row("Asked by", text)));
    if !event.concurrent_activity.is_empty() {
        let activity = words::list(&event.concurrent_activity);
        doc.push(row("Perhaps", format_args!("{activity} ran at that time")));
    }
    doc
}

/// Returns the rows that list the processes that ended, and say how far that list can be trusted.
/// The run's own processes were meant to end, so they only get their names.
fn killed_rows(event: &EndEvent, is_brief: bool, has_recorder: bool) -> Doc {
    let (taken_along, own): (Vec<&ProcessRecord>, Vec<&ProcessRecord>) =
        event.ended_processes.iter().partition(|process| process.was_taken_along());
    let mut doc = Doc::new();
    for (index, process) in taken_along.iter().take(PROCESS_LIMIT).enumerate() {
        doc.extend(process_rows(if index == 0 { "Killed" } else { "" }, process));
    }
    let unlisted_count = taken_along.len().saturating_sub(PROCESS_LIMIT) + event.omitted_count;
    if unlisted_count > 0 {
        doc.push(row("", format_args!("and {unlisted_count} more")));
    }
    if is_brief {
        return doc;
    }
    if !own.is_empty() {
        let labels: Vec<String> = own.iter().map(|process| process.label()).collect();
        doc.push(row("Ended", words::full_list(&labels)));
    }

    let victims = &event.ending.oom_victims;
    let is_certain = event.is_recorded
        || event.has_unit_kept_running
        || (!victims.is_empty() && victims.len() == event.ended_processes.len());
    let has_started =
        event.ending.kind() != EndKind::Skipped && event.ending.failed_start.is_none();
    let recorder = if has_recorder { "did not record this" } else { "was not running" };
    if !is_certain && !event.ended_processes.is_empty() {
        let caveat =
            format!("This is inferred, and may be incomplete. `unitscope watch` {recorder}.");
        doc.push(row("", "").add(Tone::Dim, caveat));
    } else if !is_certain && has_started {
        doc.push(row("Killed", format_args!("unknown. `unitscope watch` {recorder}.")));
    }
    doc
}

/// Returns the rows about one killed process, with the command that starts it again if there is
/// one.
fn process_rows(label: &str, process: &ProcessRecord) -> Doc {
    let mut doc = vec![row(label, "").add(Tone::Bad, wording::describe_process(process))];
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
    let colon = if label.is_empty() { "" } else { ":" };
    labelled(format_args!("  {:<10}", [label, colon].concat()), text)
}

fn footnote(text: &str) -> [Line; 2] {
    [plain(""), line(Tone::Dim, text)]
}
