//! Checks a unit's Condition and Assert lines, as they will stand after the stop that precedes its
//! start.
//!
//! Lines that are false are an "obstacle" to the start, and lines that cannot be decided are a
//! "doubt".

use super::context::StartContext;
use super::problems::{FailureMode, StartDoubt, StartObstacle, StartProblem};
use crate::host::Condition;
use crate::text::{Text, contains};

/// Returns a problem if the Condition lines may not hold. systemd then skips the start.
pub(super) fn check_conditions(context: &StartContext) -> Option<StartProblem> {
    let lines = context.start.conditions.iter().filter(|line| !line.is_assert());
    check_lines(context, lines, FailureMode::Skipped, StartObstacle::ConditionsFalse)
}

/// Returns a problem if the Assert lines may not hold. The job then fails.
pub(super) fn check_asserts(context: &StartContext) -> Option<StartProblem> {
    let lines = context.start.conditions.iter().filter(|line| line.is_assert());
    check_lines(context, lines, FailureMode::JobFails, StartObstacle::AssertsFalse)
}

/// Returns a doubt if the lines are undecided. If they are false, the problem is made of `failure`
/// and `obstacle`.
fn check_lines<'c>(
    context: &StartContext,
    lines: impl Iterator<Item = &'c Condition>,
    failure: FailureMode,
    obstacle: fn(Vec<Condition>) -> StartObstacle,
) -> Option<StartProblem> {
    let (holds, deciding) =
        conditions_hold(lines.map(|line| (line, test_after_stop(context, line))));
    let deciding = deciding.into_iter().cloned().collect();
    match holds {
        Some(true) => None,
        Some(false) => Some(StartProblem::Obstacle(failure, obstacle(deciding))),
        None => Some(StartDoubt::Conditions(deciding).into()),
    }
}

/// Returns the result of the line's test before any `!` is applied, or `None` if it is not known.
fn test_after_stop(context: &StartContext, line: &Condition) -> Option<bool> {
    // A test of a path is made on the host as it is now, but the stop may change that path.
    if line.parameter.path().is_absolute() {
        if context.is_removed_by_stop(&line.parameter) {
            return Some(false);
        }
        if is_named_by_stop_command(context, &line.parameter) {
            return None;
        }
    }
    context.inquiry.test_result(context.unit, line, &line.test)
}

/// Returns whether an ExecStop or ExecStopPost line mentions the path, and so may create or remove
/// it.
fn is_named_by_stop_command(context: &StartContext, path: &Text) -> bool {
    let Some(settings) = context.service_settings() else {
        return false;
    };
    let commands = settings.exec_stop.iter().chain(&settings.exec_stop_post);
    commands.flat_map(|exec| &exec.args).any(|arg| contains(arg.bytes(), path.bytes()))
}

/// Combines the lines as systemd does: every plain line must hold, and so must one of the
/// triggering (`|`) lines if there are any. Each line comes with the result of its test before any
/// `!` is applied.
///
/// Returns whether the lines hold, or `None` if that is not known. The list has the false lines for
/// `Some(false)`, and the undecided lines for `None`.
pub fn conditions_hold<'c>(
    conditions: impl Iterator<Item = (&'c Condition, Option<bool>)>,
) -> (Option<bool>, Vec<&'c Condition>) {
    let mut plain = LineResults::default();
    let mut triggering = LineResults::default();
    for (line, test) in conditions {
        let results = if line.triggering { &mut triggering } else { &mut plain };
        match test {
            Some(passed) if passed != line.negated => results.any_holds = true,
            Some(_) => results.failed.push(line),
            None => results.undecided.push(line),
        }
    }

    let LineResults { mut failed, mut undecided, .. } = plain;
    // The triggering lines fail only together, so one undecided line leaves them all open.
    if !triggering.any_holds {
        if triggering.undecided.is_empty() {
            failed.extend(triggering.failed);
        }
        undecided.extend(triggering.undecided);
    }
    if !failed.is_empty() {
        (Some(false), failed)
    } else if !undecided.is_empty() {
        (None, undecided)
    } else {
        (Some(true), Vec::new())
    }
}

/// The results of either the plain lines or the triggering lines.
#[derive(Default)]
struct LineResults<'c> {
    any_holds: bool,
    failed: Vec<&'c Condition>,
    undecided: Vec<&'c Condition>,
}
