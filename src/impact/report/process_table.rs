//! The table in a forecast's text that gives each process's role, its fate and the reason.
//!
//! A *forecast* is the simulation of an event, such as a restart, on the unit that the operator has
//! *named*. A process's *role* is its place in its unit, such as main or orphan. Its *fate* is what
//! the event does to it: dies, at-risk, survives or unknown.

use rustc_hash::FxHashMap;

use crate::forecast::fate::{FateKind, ProcessOutcome};
use crate::forecast::scenario::Action;
use crate::host::{Host, Pid};
use crate::impact::job::Forecast;
use crate::impact::wording::fate::describe_fate;
use crate::output::doc::{Cell, Doc, Tone, cell, table};

/// A reason of at most this many bytes is repeated in full, since "the same as for 812" is no
/// quicker to read.
const SHORT_REASON: usize = 30;

/// Lays out the table, which is empty if the forecast lists no process.
pub(super) fn process_table(host: &Host, forecast: &Forecast) -> Doc {
    let outcomes = forecast.effects.processes.all();
    if outcomes.is_empty() {
        return Doc::new();
    }
    let has_unit_column = outcomes.iter().any(|outcome| {
        host.process(outcome.pid).is_some_and(|process| process.unit != forecast.named.unit)
    });
    // A leading `>` aligns a column to the right.
    let headings: &[&str] = if has_unit_column {
        &[">PID", "PROGRAM", "UNIT", "ROLE", "FATE", "WHY"]
    } else {
        &[">PID", "PROGRAM", "ROLE", "FATE", "WHY"]
    };

    let mut cells = Vec::with_capacity(outcomes.len());
    for outcome in outcomes {
        let pid = outcome.pid;
        let mut row = vec![cell(Tone::Plain, pid), cell(Tone::Plain, host.name(pid))];
        if has_unit_column {
            let unit = host.process(pid).map(|process| host.short_unit_name(&process.unit));
            row.push(cell(Tone::Plain, unit.unwrap_or_default()));
        }
        row.extend([
            cell(outcome.role, outcome.role),
            cell(fate_tone(host, forecast, pid), outcome.fate.kind()),
            cell(Tone::Plain, ""),
        ]);
        cells.push(row);
    }

    // The reason matters most, so it is added after the layout, where it wraps and is never cut.
    let mut rows = table(headings, cells, /* indent */ 2, /* gap */ 2).into_iter();
    // The first line holds the headings.
    let mut doc = Doc::from_iter(rows.next());
    for (row, (tone, why)) in rows.zip(reason_cells(host, outcomes)) {
        doc.push(row.hanging().add(tone, why));
    }
    doc
}

/// Returns the reason for each process's fate. A long reason is spelled out only once, and later
/// rows refer to the row that has it.
fn reason_cells(host: &Host, outcomes: &[ProcessOutcome]) -> Vec<Cell> {
    let mut first_pid_by_reason = FxHashMap::default();
    let mut first_pid_of_row_above = None;
    let mut cells = Vec::with_capacity(outcomes.len());
    for outcome in outcomes {
        let why = describe_fate(host, outcome);
        let first_pid = *first_pid_by_reason.entry(why.clone()).or_insert(outcome.pid);
        cells.push(if first_pid == outcome.pid || why.len() <= SHORT_REASON {
            cell(Tone::Plain, why)
        } else if first_pid_of_row_above == Some(first_pid) {
            cell(Tone::Dim, "the same")
        } else {
            cell(Tone::Dim, format_args!("the same as for {first_pid}"))
        });
        first_pid_of_row_above = Some(first_pid);
    }
    cells
}

/// Returns the tone (colour) in which a process's fate is shown.
///
/// Red is for what the operator does not expect. The end of a named unit's main process or of its
/// workers is therefore plain, unless the event is a reload or the forecast warns about that
/// process.
pub fn fate_tone(host: &Host, forecast: &Forecast, pid: Pid) -> Tone {
    let Some(outcome) = forecast.effects.processes.get(pid) else {
        return FateKind::Unknown.into();
    };
    let is_ending = outcome.fate.kind() == FateKind::Dies || outcome.is_asked_to_end();
    let is_run_by_named_unit = outcome.role.is_part_of_run()
        && host.process(pid).is_some_and(|process| forecast.effects.is_named(&process.unit));
    let is_warned_about = || {
        let mut warnings = forecast.findings.iter().filter(|finding| finding.is_warning_or_worse());
        forecast.victims.contains(&pid) || warnings.any(|finding| finding.pids.contains(&pid))
    };
    let is_expected = is_ending
        && is_run_by_named_unit
        && forecast.named.action != Action::Reload
        && !is_warned_about();
    if is_expected { Tone::Plain } else { outcome.fate.kind().into() }
}
