//! The evidence that findings about a failure share: how the unit's last run (one start, until its
//! stop) ended, the run's last log lines, and the units that went down with it.
//!
//! Other units are read with `ignoring_gaps`, so one that cannot be read does not make the check
//! incomplete.

use super::journal;
use crate::host::{Edge, ServiceResult, UnitId};
use crate::output::log_text;
use crate::query::Inquiry;
use crate::text::words;
use crate::why::log;
use crate::why::logged_runs;
use crate::why::runs::RunEnding;
use crate::why::wording::describe_ending;

/// The dependencies along which a unit's stop or restart spreads to other units.
pub(super) const DEPENDENTS: [Edge; 3] = [Edge::RequiredBy, Edge::BoundBy, Edge::ConsistsOf];

/// The number of log lines that a finding quotes.
const LOG_LINES: usize = 4;

/// The journal and the unit's properties date the end of one run slightly differently. An ending in
/// the journal that is older by more than this belongs to an earlier run.
const SAME_RUN_MICROS: u64 = 1_000_000;

/// Returns how the unit's last run ended, from the journal and from the unit's properties. A later
/// start that the start limit refused does not count as a run.
pub(super) fn last_ending(inquiry: &Inquiry, unit: &UnitId) -> Option<RunEnding> {
    let from_properties = RunEnding::from_unit_history(inquiry, unit);
    let from_journal = logged_runs::endings(unit, journal::tail(inquiry, unit))
        .into_iter()
        .rfind(|ending| ending.is_in_this_boot && !ending.hit_start_limit);
    // After an automatic restart or a refused start, the properties no longer describe the run that
    // ended.
    let is_overwritten = inquiry.history(unit)?.restarts.is_some_and(|count| count > 0)
        || from_properties.as_ref().is_some_and(|ending| is_start_limit(ending.result.as_ref()));

    // The journal says more, so it is preferred unless it lacks the latest run.
    match (from_journal, from_properties) {
        (Some(from_journal), Some(from_properties))
            if is_overwritten
                || from_journal.ended_at + SAME_RUN_MICROS > from_properties.ended_at =>
        {
            Some(merge_endings(from_journal, from_properties))
        }
        (from_journal, from_properties) => from_properties.or(from_journal),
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
    log_text::last_rows(&lines).into_iter().map(|line| format!("Log: {line}")).collect()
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

/// Completes the journal's account of a run with the command and the exit status from the unit's
/// properties, where those agree with the journal.
fn merge_endings(mut from_journal: RunEnding, from_properties: RunEnding) -> RunEnding {
    from_journal.exec =
        if from_properties.exit == from_journal.exit { from_properties.exec } else { None };
    // The exit status is added only if the journal gives no cause at all for the ending.
    if from_journal.exit.is_none() && from_journal.job.is_none() && from_journal.timeout.is_none() {
        from_journal.exit = from_properties.exit;
    }
    from_journal
}

/// Returns whether the unit is down, and has stopped or had a warning from systemd at or after
/// `since`, in microseconds on the monotonic clock. A start that a failed requirement prevents
/// leaves only such a warning.
fn has_gone_down(inquiry: &Inquiry, unit: &UnitId, since: u64) -> bool {
    inquiry.state(unit).is_some_and(|state| state.active.is_down())
        && (inquiry.history(unit).is_some_and(|history| history.became_inactive_at >= since)
            || journal::complaints(inquiry, unit, since).next().is_some())
}
