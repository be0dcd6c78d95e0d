//! The evidence that findings about a failure share: how the unit's last run ended, its last log
//! lines, and the units that went down with it.

use super::journal;
use crate::host::{Edge, ServiceResult, UnitId};
use crate::query::Inquiry;
use crate::text::words;
use crate::why::log;
use crate::why::runs::{self, RunEnding};
use crate::why::wording::describe_ending;

/// The dependencies along which a unit's stop or restart spreads to other units.
pub(super) const DEPENDENTS: [Edge; 3] = [Edge::RequiredBy, Edge::BoundBy, Edge::ConsistsOf];

/// The number of log lines that a finding quotes.
const LOG_LINES: usize = 4;

/// How much earlier the journal may date the end of a run than systemd's properties do, for the two
/// to be about the same run.
const SAME_RUN_MICROS: u64 = 1_000_000;

/// Returns how the unit's last run ended, from the journal and from the unit's properties. A later
/// start that the start limit refused does not count as a run.
pub(super) fn last_ending(inquiry: &Inquiry, unit: &UnitId) -> Option<RunEnding> {
    let remembered = RunEnding::from_unit_history(inquiry, unit);
    let logged = runs::endings(unit, journal::tail(inquiry, unit))
        .into_iter()
        .rfind(|ending| ending.is_in_this_boot && !ending.hit_start_limit);
    // After an automatic restart or a refused start, the properties no longer describe the run that
    // ended.
    let is_overwritten = inquiry.history(unit)?.restarts.is_some_and(|count| count > 0)
        || remembered.as_ref().is_some_and(|ending| is_start_limit(ending.result.as_ref()));

    match (logged, remembered) {
        (Some(logged), Some(remembered))
            if is_overwritten || logged.ended_at + SAME_RUN_MICROS > remembered.ended_at =>
        {
            Some(fill_in(logged, remembered))
        }
        (logged, remembered) => remembered.or(logged),
    }
}

/// Returns whether the result says that the start limit refused a start. Old versions of systemd
/// have another word for that than new ones.
pub(super) fn is_start_limit(result: Option<&ServiceResult>) -> bool {
    matches!(result, Some(ServiceResult::StartLimitHit | ServiceResult::StartLimit))
}

/// Returns a sentence on how the unit's last run ended, followed by the run's last log lines.
pub(super) fn describe_last_run(inquiry: &Inquiry, unit: &UnitId) -> Vec<String> {
    let ending = last_ending(inquiry, unit)
        .map(|ending| format!("In its last run, {}.", describe_ending(&ending)));
    ending.into_iter().chain(last_log_lines(inquiry, unit)).collect()
}

/// Returns the last lines that the unit's last run logged, as sentences of evidence.
pub(super) fn last_log_lines(inquiry: &Inquiry, unit: &UnitId) -> Vec<String> {
    let Some(ending) = last_ending(inquiry, unit) else {
        return Vec::new();
    };
    let lines = log::last_lines_of_run(unit, journal::tail(inquiry, unit), &ending, LOG_LINES);
    lines.into_iter().map(|line| format!("Log: {line}")).collect()
}

/// Returns a sentence that names the units which need this unit, and have stopped or failed to
/// start since its last run began. Returns `None` if there are none.
pub(super) fn describe_down_dependents(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let since = inquiry.run(unit)?.started_at;
    let dependencies = inquiry.ignoring_gaps(|| inquiry.dependencies(unit))?;
    let mut names: Vec<&str> = dependencies
        .of_kinds(&DEPENDENTS)
        .filter(|(_, dependent)| inquiry.ignoring_gaps(|| has_gone_down(inquiry, dependent, since)))
        .map(|(_, dependent)| dependent.name())
        .collect();
    if names.is_empty() {
        return None;
    }
    names.sort_unstable();
    names.dedup();
    Some(format!("Down with it: {}.", words::list(&names)))
}

/// Completes the journal's account of a run with the command and the exit status that systemd
/// remembers, where those agree with the journal.
fn fill_in(mut logged: RunEnding, remembered: RunEnding) -> RunEnding {
    logged.exec = if remembered.exit == logged.exit { remembered.exec } else { None };
    if logged.exit.is_none() && logged.job.is_none() && logged.timeout.is_none() {
        logged.exit = remembered.exit;
    }
    logged
}

/// Returns whether the unit is down, and has stopped or been complained about since that time.
fn has_gone_down(inquiry: &Inquiry, unit: &UnitId, since: u64) -> bool {
    inquiry.state(unit).is_some_and(|state| state.active.is_down())
        && (inquiry.history(unit).is_some_and(|history| history.became_inactive_at >= since)
            || journal::complaints(inquiry, unit, since).next().is_some())
}
