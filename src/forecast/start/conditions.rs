//! Condition and Assert lines, as they will stand after the stop.

use super::context::StartContext;
use super::problems::{Doubt, FailureMode, Obstacle, StartProblem};
use crate::host::Condition;
use crate::text::{Text, contains};

pub(super) fn check(exam: &StartContext, are_asserts: bool) -> Option<StartProblem> {
    let lines =
        exam.start.conditions.iter().filter(|condition| condition.is_assert() == are_asserts);
    let (holds, deciding) =
        conditions_hold(lines.map(|condition| (condition, test(exam, condition))));
    let deciding = deciding.into_iter().cloned().collect();
    Some(match holds {
        Some(true) => return None,
        None => Doubt::Conditions(deciding).into(),
        Some(false) if are_asserts => {
            StartProblem::Obstacle(FailureMode::JobFails, Obstacle::AssertsFalse(deciding))
        }
        Some(false) => {
            StartProblem::Obstacle(FailureMode::Skipped, Obstacle::ConditionsFalse(deciding))
        }
    })
}

fn test(exam: &StartContext, condition: &Condition) -> Option<bool> {
    match &condition.parameter {
        path if path.path().is_absolute() && exam.goes_with_the_stop(path) => Some(false),
        path if path.path().is_absolute() && is_named_by_a_stop_command(exam, path) => None,
        _ => exam.inquiry.test_of(exam.unit, condition, &condition.test),
    }
}

fn is_named_by_a_stop_command(exam: &StartContext, path: &Text) -> bool {
    let commands = exam
        .service_settings()
        .into_iter()
        .flat_map(|settings| settings.exec_stop.iter().chain(&settings.exec_stop_post));
    commands.flat_map(|exec| &exec.args).any(|arg| contains(arg.bytes(), path.bytes()))
}

/// Every plain entry must hold, and one of the `|` entries if there are any. Returns the entries that decide against.
pub fn conditions_hold<'c>(
    conditions: impl Iterator<Item = (&'c Condition, Option<bool>)>,
) -> (Option<bool>, Vec<&'c Condition>) {
    let (either, plain): (Vec<_>, Vec<_>) = conditions
        .map(|(line, test)| (line, test.map(|passed| passed != line.negated)))
        .partition(|(line, _)| line.triggering);
    let with = |entries: &[(&'c Condition, Option<bool>)], result| {
        entries
            .iter()
            .filter(|(_, holds)| *holds == result)
            .map(|(line, _)| *line)
            .collect::<Vec<_>>()
    };
    let mut failed = with(&plain, Some(false));
    let mut open = with(&plain, None);
    if with(&either, Some(true)).is_empty() {
        let undecided = with(&either, None);
        failed.extend(with(&either, Some(false)).into_iter().filter(|_| undecided.is_empty()));
        open.extend(undecided);
    }
    match (failed.is_empty(), open.is_empty()) {
        (false, _) => (Some(false), failed),
        (true, false) => (None, open),
        (true, true) => (Some(true), Vec::new()),
    }
}
