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
//! agent.service was restarted 2h ago, at 2026-03-01 03:00:12 UTC
//!   How       systemd was asked for a restart
//!   Asked by  root, with `systemctl restart agent` (PID 344) in upgrade.service
//!   Ended     solr (2231) as solr in /opt/solr on port 8983: java -jar start.jar
//! ```

use std::fmt::Display;
use std::time::Duration;

use super::event::EndEvent;
use super::events::WhyAnswer;
use super::runs::EndKind;
use super::{dependency_chain, log, wording};
use crate::host::{Host, JournalEntry};
use crate::impact::wording::progress;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::fixes;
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
        doc.extend(event_lines(host, event, /* is_brief */ subject.is_empty()));
    }

    if answer.has_older {
        doc.extend(footnote("There are older events; --since reaches further back."));
    }
    if should_suggest_watch(answer) {
        let enable = words::shell_line(&fixes::unitscope(host, "watch", ["--enable"]));
        doc.extend(footnote(&format!("To record next time who asked, and what ended: {enable}")));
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
    let advice = "A process that never logged leaves no trace: ask about the unit that started it.";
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

/// Returns whether an event only repeats the event above it: nobody asked for it, its reason is the
/// same, and it killed no stray. Such an event gets only a headline, so that a crash loop does not
/// fill the screen.
fn is_repetition(event: &EndEvent, previous: &EndEvent) -> bool {
    event.unit == previous.unit
        && event.cause.requester.is_none()
        && event.ending.job.is_none()
        && event.restart_cancelled_by.is_none()
        && wording::describe_event(event) == wording::describe_event(previous)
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
fn event_lines(host: &Host, event: &EndEvent, is_brief: bool) -> Doc {
    let chain = &event.cause.chain;
    let is_direct = chain.is_empty() || (chain.len() == 1 && dependency_chain::is_shutdown(chain));
    let reason_label = if is_direct { "How" } else { "Through" };
    let mut doc = vec![headline(host, event), row(reason_label, wording::describe_event(event))];
    if event.is_from_unit_history {
        doc.push(row("", "This is from systemd's own memory: the journal does not have it."));
    }
    doc.extend(match &event.cause.requester {
        Some(requester) => requester_rows(requester),
        None => unknown_requester_rows(event),
    });
    for (index, process) in event.rescued.iter().take(PROCESS_LIMIT).enumerate() {
        let text = format!("{} ({}), into {}", process.name, process.pid, process.scope);
        doc.push(row(if index == 0 { "Rescued" } else { "" }, "").add(Tone::Good, text));
    }
    if event.rescued.len() > PROCESS_LIMIT {
        doc.push(row("", format_args!("and {} more", event.rescued.len() - PROCESS_LIMIT)));
    }
    doc.extend(ended_rows(event, is_brief));
    doc.extend(aftermath_rows(event));
    for (index, text) in event.log.iter().enumerate().filter(|_| !is_brief) {
        doc.push(row(if index == 0 { "Log" } else { "" }, text));
    }
    doc
}

/// Returns the rows that say whether the unit was started again, and by whom.
fn aftermath_rows(event: &EndEvent) -> Doc {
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
        clauses.push(format!("it was up again {delay}{}", by.unwrap_or_default()));
    } else if event.is_still_down {
        clauses.push("it has not been started again".into());
    }
    let label = |index| if index == 0 { "Then" } else { "" };
    clauses.into_iter().enumerate().map(|(index, clause)| row(label(index), clause)).collect()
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
    let origin_ending = event.cause.chain.last().and_then(|origin| origin.ending.as_ref());
    let began_with_job = origin_ending.is_none_or(|ending| ending.job.is_some());
    let explanation = match event.ending.kind() {
        _ if event.cause.logged_out_user.is_some() => None,
        EndKind::Stop | EndKind::Restart if began_with_job => {
            Some("unknown: nothing in the journal names the request")
        }
        EndKind::Killed if !event.ending.was_reloading => {
            Some("unknown: the journal does not say who sends a signal")
        }
        _ => None,
    };

    let mut doc = Vec::from_iter(explanation.map(|text| row("Asked by", text)));
    if !event.concurrent_activity.is_empty() {
        let activity = words::list(&event.concurrent_activity);
        doc.push(row("Meanwhile", format_args!("{activity} ran, which proves nothing")));
    }
    doc
}

/// Returns the rows that list the processes that ended, and say how far that list can be trusted.
fn ended_rows(event: &EndEvent, is_brief: bool) -> Doc {
    let mut processes: Vec<&ProcessRecord> = event.ended_processes.iter().collect();
    processes.retain(|process| !is_brief || process.was_taken_along());
    let mut doc = Doc::new();
    for (index, process) in processes.iter().take(PROCESS_LIMIT).enumerate() {
        doc.extend(process_rows(if index == 0 { "Ended" } else { "Also" }, process));
    }
    let unlisted_count = processes.len().saturating_sub(PROCESS_LIMIT) + event.omitted_count;
    if unlisted_count > 0 {
        doc.push(row("", format_args!("and {unlisted_count} more")));
    }
    let victims = &event.ending.oom_victims;
    let is_certain = event.is_recorded || (!victims.is_empty() && victims.len() == processes.len());
    if is_certain || is_brief || event.has_unit_kept_running {
        return doc;
    }

    let has_started =
        event.ending.kind() != EndKind::Skipped && event.ending.failed_start.is_none();
    if !processes.is_empty() {
        let caveat = "Inferred, and may be incomplete: systemd named these, or they had logged \
                      from that run and are gone. One may have ended earlier.";
        doc.push(row("", "").add(Tone::Dim, caveat));
    } else if has_started {
        let caveat = "none is known. This was not recorded, so it may be incomplete.";
        doc.push(row("Ended", "").add(Tone::Dim, caveat));
    }
    doc
}

/// Returns the rows about one ended process, with the command that starts it again if there is one.
fn process_rows(label: &str, process: &ProcessRecord) -> Doc {
    let tone = if process.was_taken_along() { Tone::Bad } else { Tone::Plain };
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
