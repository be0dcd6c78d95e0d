//! What every finding about a failure says: how the last run ended, who went with it, and its last words.

use crate::forecast::scenario::Action;
use crate::host::{ActiveState, Edge, JournalEntry, JournalTopic, ServiceResult, UnitId};
use crate::impact::job::Forecast;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{journal_of, systemctl_on, unitscope_on};
use crate::query::Inquiry;
use crate::query::progress::LONG_WAIT;
use crate::query::strays;
use crate::text::words;
use crate::why::log;
use crate::why::notice::{ManagerMessage, Timeout};
use crate::why::runs::{self, RunEnding};
use crate::why::wording::how;

const LOG_LINES: usize = 4;

/// The journal only adds to a finding: an ordinary user cannot read it, and it may have been rotated away.
fn tail<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> &'h [JournalEntry] {
    inquiry.optional(|| inquiry.entries(JournalTopic::Tail(unit.clone())))
}

/// What the manager has said of this unit since that time, oldest first.
pub fn complaints<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    since: u64,
) -> impl DoubleEndedIterator<Item = (&'h JournalEntry, ManagerMessage)> {
    let all = inquiry.optional(|| inquiry.entries(JournalTopic::Complaints(unit.manager))).iter();
    let own = all
        .filter(move |entry| entry.monotonic.is_some_and(|at| at >= since) && entry.is_about(unit));
    own.filter_map(|entry| Some((entry, ManagerMessage::of(entry)?)))
}

/// The last run that ended, and not the start that a spent limit then refused.
pub fn last_end(inquiry: &Inquiry, unit: &UnitId) -> Option<RunEnding> {
    let remembered = RunEnding::remembered(inquiry, unit);
    let logged = runs::ends(unit, tail(inquiry, unit))
        .into_iter()
        .rfind(|end| end.is_in_this_boot && !end.hit_the_start_limit);
    let is_limited = inquiry.history(unit)?.restarts.is_some_and(|count| count > 0)
        || remembered.as_ref().is_some_and(|known| {
            matches!(known.result, Some(ServiceResult::StartLimitHit | ServiceResult::StartLimit))
        });
    match (logged, remembered) {
        (Some(logged), Some(known)) if is_limited || logged.at + 1_000_000 > known.at => {
            Some(RunEnding {
                exec: known.exec.filter(|_| known.exit == logged.exit),
                exit: logged
                    .exit
                    .clone()
                    .or(known.exit.filter(|_| logged.job.is_none() && logged.timeout.is_none())),
                ..logged
            })
        }
        (logged, known) => known.or(logged),
    }
}

/// How it ended, and its last lines.
pub fn evidence(inquiry: &Inquiry, unit: &UnitId) -> Vec<String> {
    let ending = last_end(inquiry, unit).map(|end| format!("In its last run, {}.", how(&end)));
    ending.into_iter().chain(last_lines(inquiry, unit)).collect()
}

pub fn last_lines(inquiry: &Inquiry, unit: &UnitId) -> Vec<String> {
    let lines = last_end(inquiry, unit)
        .map(|end| log::own_lines(unit, tail(inquiry, unit), &end, LOG_LINES))
        .unwrap_or_default();
    lines.into_iter().map(|line| format!("Log: {line}")).collect()
}

/// Restart= restarts the unit's dependents too, and ends its orphans.
pub fn taken_along_by_each_crash(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let dependents = inquiry.optional(|| inquiry.dependencies(unit))?.any_of(&[
        Edge::RequiredBy,
        Edge::BoundBy,
        Edge::ConsistsOf,
    ]);
    let mut along: Vec<String> = dependents
        .map(|(_, other)| other)
        .filter(|other| inquiry.optional(|| inquiry.is_running(other)))
        .map(|other| other.name().into())
        .collect();
    along.sort_unstable();
    along.dedup();
    if !strays::stray_roots(inquiry, unit).is_empty() {
        let victims = inquiry.optional(|| Forecast::of_job(inquiry, unit, Action::Restart)).victims;
        along.extend(victims.into_iter().map(|pid| inquiry.label(pid)));
    }
    (!along.is_empty()).then(|| format!("Each crash takes along {}.", words::list(&along)))
}

/// The units that need this one, and have gone down or failed to start with it.
pub fn down_with_it(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let since = inquiry.run(unit)?.started_at;
    let is_down = |other: &&UnitId| {
        let has_stopped =
            || inquiry.history(other).is_some_and(|history| history.became_inactive_at >= since);
        inquiry.state(other).is_some_and(|state| state.active.is_down())
            && (has_stopped() || complaints(inquiry, other, since).next().is_some())
    };
    let mut down: Vec<&str> = inquiry.optional(|| {
        let dependents = inquiry
            .dependencies(unit)
            .into_iter()
            .flat_map(|found| found.any_of(&[Edge::RequiredBy, Edge::BoundBy, Edge::ConsistsOf]));
        dependents.map(|(_, other)| other).filter(is_down).map(UnitId::name).collect()
    });
    down.sort_unstable();
    down.dedup();
    (!down.is_empty()).then(|| format!("Down with it: {}.", words::list(&down)))
}

pub fn is_enabled(inquiry: &Inquiry, unit: &UnitId) -> bool {
    unit.kind().is_expected_to_run() && inquiry.enabled(unit) == Some(&true)
}

pub fn left_failed(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Option<Finding> {
    let state = inquiry.state(unit)?;
    // With a long RestartSec it is down for that long, and never shows as failed.
    let waits_to_restart = state.awaits_auto_restart()
        && inquiry.history(unit).is_some_and(|history| {
            history.result != Some(ServiceResult::Success)
                && inquiry.host.clock.since(history.changed_at) >= LONG_WAIT
        });
    let is_failed = state.active == ActiveState::Failed && !state.has_job;
    if !((is_failed || waits_to_restart) && (is_named || is_enabled(inquiry, unit))) {
        return None;
    }
    let delay = waits_to_restart.then(|| inquiry.start(unit)).flatten().map(|start| {
        format!("systemd starts it again {} after the failure.", words::span(start.restart_delay))
    });
    let when = inquiry.host.clock.ago(inquiry.history(unit)?.changed_at);
    let cause = last_end(inquiry, unit).map(|end| format!(": {}", how(&end))).unwrap_or_default();
    let finding = Finding::new(Code::LeftFailed, unit, format!("{unit} failed {when} ago{cause}."))
        .evidence(
            delay.into_iter().chain(down_with_it(inquiry, unit)).chain(last_lines(inquiry, unit)),
        )
        .run(journal_of(inquiry.host, unit));
    let start = words::shell_line(&systemctl_on(inquiry.host, "start", unit));
    Some(if state.is_loaded() {
        finding.advice(format!("Once the cause is fixed: `{start}`."))
    } else {
        finding
    })
}

/// A restart clears the unit's result, so afterwards only the journal knows.
pub fn stop_timed_out(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let state = inquiry.state(unit).filter(|state| state.active != ActiveState::Deactivating)?;
    let history = inquiry.history(unit).filter(|history| history.left_active_at != 0)?;
    let mut said = complaints(inquiry, unit, history.left_active_at);
    let logged_at = said
        .rfind(|(_, notice)| *notice == ManagerMessage::TimedOut(Timeout::Stop { kills: true }))
        .and_then(|(entry, _)| entry.monotonic);
    let is_remembered = || {
        state.active == ActiveState::Failed
            && history.result == Some(ServiceResult::Timeout)
            && history.main_killed
            && history.main_status == crate::host::Signal::KILL.0
            && inquiry.run(unit).is_some_and(|run| history.was_told_to_stop(run))
    };
    let at = logged_at.or_else(|| is_remembered().then_some(history.became_inactive_at))?;
    let end = runs::ends(unit, tail(inquiry, unit))
        .into_iter()
        .rfind(|end| end.timeout == Some(Timeout::Stop { kills: true }));
    // On cgroup v1 systemd can time out on a cgroup that is empty.
    if end.as_ref().is_some_and(|end| end.killed.is_empty())
        && inquiry.behaviour(unit.manager)?.may_miss_an_empty_cgroup()
    {
        return None;
    }
    let killed: Vec<String> = end
        .iter()
        .flat_map(|end| &end.killed)
        .map(|(pid, name)| format!("{name} ({pid})"))
        .collect();
    let message = format!(
        "The last stop of {unit} timed out {} ago, and ended in SIGKILL{}.",
        inquiry.host.clock.ago(at),
        if killed.is_empty() { String::new() } else { format!(" for {}", words::list(&killed)) }
    );
    Some(
        Finding::new(Code::StopTimedOut, unit, message)
            .evidence(["Whatever it had not finished or saved by then is lost.".to_owned()])
            .run(unitscope_on(inquiry.host, "why", unit))
            .advice("If it needs longer, raise TimeoutStopSec. If it ignores the signal, set KillSignal or ExecStop."),
    )
}
