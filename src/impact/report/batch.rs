//! The forecast for a batch of units, as text. A line for each unit follows the verdict.
//!
//! A *forecast* is the simulation of an event, such as a restart. Its *verdict* is a short summary,
//! its *grade* is one word such as "ok", and its *findings* are warnings with a fix. A *skipped*
//! unit is one that `--stale` found and left out of the batch.

use unicode_width::UnicodeWidthStr;

use super::forecast::other_units_line;
use super::verdict::{Grade, batch_verdict, forecast_verdict};
use crate::forecast::comes_back::ComesBack;
use crate::forecast::order::OrderedJob;
use crate::forecast::scenario::Action;
use crate::host::Host;
use crate::impact::batch::BatchForecast;
use crate::impact::job::Forecast;
use crate::impact::selection::SkippedUnit;
use crate::impact::wording::start::describe_comes_back;
use crate::output::doc::{Doc, Line, Tone, labelled, line};
use crate::output::finding_text;
use crate::text::words;

/// The column of unit names is never wider than this. A longer name pushes its own row aside.
const MAX_NAME_WIDTH: usize = 24;
const MAX_UNITS_WITH_OK_ROWS: usize = 8;

/// Lays out the whole answer: the summary, and then the findings.
pub fn full_report(host: &Host, batch: &BatchForecast, is_complete: bool) -> Doc {
    [summary(host, batch, is_complete), finding_text::list_findings(&batch.findings)].concat()
}

/// Lays out everything but the findings: the verdict, a line for each unit, the order of the jobs,
/// the other units that are reached, and the units that are left out.
///
/// `is_complete` says whether everything was read.
pub fn summary(host: &Host, batch: &BatchForecast, is_complete: bool) -> Doc {
    let mut doc = vec![line(Tone::Strong, batch_verdict(batch, is_complete))];
    doc.extend(unit_rows(host, batch));

    if batch.jobs.len() > 1 {
        let jobs: Vec<String> = batch.jobs.iter().map(|(job, _)| describe_job(job)).collect();
        let is_ordered = matches!(batch.action, Action::Restart | Action::Stop);
        doc.push(labelled(if is_ordered { "Order: " } else { "Units: " }, jobs.join(", ")));
    }
    // `joint` is the forecast of all the jobs together, which an empty batch lacks.
    if let Some(joint) = &batch.joint {
        doc.push(other_units_line(&joint.effects));
    }
    doc.extend(skipped_lines("Left out: ", &batch.skipped));
    doc
}

/// Lists skipped units after `label`. Neighbours with the same reason share a line.
pub fn skipped_lines(label: &str, skipped: &[SkippedUnit]) -> Doc {
    let mut doc = Doc::new();
    for group in skipped.chunk_by(|a, b| a.reason == b.reason) {
        let names: Vec<String> =
            group.iter().map(|entry| entry.unit.short_name().to_owned()).collect();
        doc.push(labelled(
            label,
            format_args!("{}: {}", words::full_list(&names), group[0].reason),
        ));
    }
    doc
}

/// Returns a row for each unit, with the worst grade first. In a large batch, the units that are ok
/// get no row.
fn unit_rows(host: &Host, batch: &BatchForecast) -> Doc {
    let mut graded: Vec<(Grade, &Forecast)> =
        batch.jobs.iter().map(|(_, forecast)| (Grade::new(forecast), forecast)).collect();
    graded.sort_by_key(|(grade, _)| *grade);
    if graded.len() > MAX_UNITS_WITH_OK_ROWS {
        graded.retain(|(grade, _)| *grade != Grade::Ok);
    }
    let longest_name = batch.units().map(|unit| unit.short_name().width()).max().unwrap_or(0);
    let name_width = longest_name.min(MAX_NAME_WIDTH);
    graded.iter().map(|(grade, forecast)| unit_row(host, *grade, forecast, name_width)).collect()
}

fn unit_row(host: &Host, grade: Grade, forecast: &Forecast, name_width: usize) -> Line {
    let grade_tone = match grade {
        Grade::Critical => Tone::Bad,
        Grade::Warning | Grade::Down | Grade::Unknown => Tone::Warn,
        Grade::Ok => Tone::Good,
    };
    let row = line(grade_tone, format_args!("  {grade:<8} "))
        .add(Tone::Strong, format_args!("{:<name_width$}  ", forecast.named.unit.short_name()))
        .hanging()
        .add(Tone::Plain, forecast_verdict(host, forecast));
    // The verdict says when a unit will not come back, but not when its return is in doubt.
    if matches!(forecast.named.comes_back, ComesBack::Unknown(_))
        && let Some(why) = describe_comes_back(host, &forecast.named)
    {
        return row.add(Tone::Plain, format_args!(" It may not come back: {why}."));
    }
    row
}

/// Names a job's unit. If systemd propagates the job from another unit of the batch, as with
/// PartOf=, that unit is named too.
fn describe_job(job: &OrderedJob) -> String {
    match &job.propagated_from {
        Some(requested) => format!("{} (with {})", job.unit.short_name(), requested.short_name()),
        None => job.unit.short_name().to_owned(),
    }
}
