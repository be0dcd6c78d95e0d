//! The table in a forecast's text that gives each process's role, its fate and the reason.
//!
//! A *forecast* is the simulation of an event, such as a restart, on the unit that the operator has
//! *named*. A process's *role* is its place in its unit, such as main or orphan. Its *fate* is what
//! the event does to it: dies, at-risk, survives or unknown.

use rustc_hash::FxHashMap;

use crate::forecast::direct_effects::FatalEffect;
use crate::forecast::fate::{CauseOfDeath, Fate, FateKind, ProcessOutcome, WhySpared};
use crate::forecast::scenario::Action;
use crate::host::{Host, Pid};
use crate::impact::job::Forecast;
use crate::impact::wording::fate::describe_fate;
use crate::output::doc::{Cell, Doc, Line, Tone, cell, table};
use crate::query::roles::Role;
use crate::text::words;

/// A reason of at most this many bytes is repeated in full, since "the same as for 812" is no
/// quicker to read.
const SHORT_REASON: usize = 30;
/// Of the processes whose rows would differ only in the PID, this many get a row.
const MAX_IDENTICAL_ROWS: usize = 3;
/// Names are cut to these widths, so that the fate is always within 80 columns.
const MAX_PROGRAM_WIDTH: usize = 20;
const MAX_UNIT_WIDTH: usize = 24;

/// Which processes get a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    All,
    /// A plan leaves out the processes that end as intended, and those that it moves.
    Unexpected,
}

/// The cells of a row other than the PID.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RowText {
    program: String,
    unit: String,
    role: Role,
    fate: FateKind,
    why: String,
}

/// Lays out the table, which is empty if no process gets a row.
pub(super) fn process_table(host: &Host, forecast: &Forecast, rows: Rows) -> Doc {
    let mut outcomes: Vec<&ProcessOutcome> = forecast.effects.processes.all().iter().collect();
    if rows == Rows::Unexpected {
        outcomes.retain(|outcome| {
            let is_moved = matches!(&outcome.fate, Fate::Survives(proof) if *proof.why_spared() == WhySpared::Moved);
            !is_moved && fate_tone(host, forecast, outcome.pid) != Tone::Plain
        });
    }
    // The lines on logind say what becomes of the user's manager, and each reason names its unit.
    let is_logout = forecast.named.action == Action::Logout;
    let unit_of = |outcome: &ProcessOutcome| host.process(outcome.pid).map(|process| &process.unit);
    if is_logout {
        outcomes
            .retain(|outcome| unit_of(outcome).is_none_or(|unit| unit.user_manager().is_none()));
    }
    if outcomes.is_empty() {
        return Doc::new();
    }
    let has_unit_column = !is_logout
        && outcomes.iter().any(|it| unit_of(it).is_some_and(|unit| *unit != forecast.named.unit));
    let groups = words::group_by_key(
        outcomes.iter().map(|outcome| (row_text(host, forecast, outcome), outcome.pid)),
    );

    let mut cells = Vec::new();
    let mut reasons = Vec::new();
    for (text, pids) in &groups {
        // One row for the rest is no shorter than one more row for a process.
        let shown =
            if pids.len() > MAX_IDENTICAL_ROWS + 1 { MAX_IDENTICAL_ROWS } else { pids.len() };
        let rest = pids.get(shown).map(|pid| (format!("+{}", pids.len() - shown), *pid));
        for (label, pid) in pids[..shown].iter().map(|pid| (pid.to_string(), *pid)).chain(rest) {
            let mut row = vec![cell(Tone::Plain, label), cell(Tone::Plain, &text.program)];
            if has_unit_column {
                row.push(cell(Tone::Plain, &text.unit));
            }
            let fate = cell(fate_tone(host, forecast, pid), text.fate);
            row.extend([cell(text.role, text.role), fate, cell(Tone::Plain, "")]);
            cells.push(row);
            reasons.push((pid, text.why.as_str()));
        }
    }

    // A leading `>` aligns a column to the right.
    let why = if reasons.iter().all(|(_, why)| why.is_empty()) { "" } else { "WHY" };
    let headings: &[&str] = if has_unit_column {
        &[">PID", "PROGRAM", "UNIT", "ROLE", "FATE", why]
    } else {
        &[">PID", "PROGRAM", "ROLE", "FATE", why]
    };
    // The reason matters most, so it is added after the layout, where it wraps and is never cut.
    let mut rows = table(headings, cells, /* indent */ 2, /* gap */ 2).into_iter();
    // The first line holds the headings.
    let mut doc = Doc::from_iter(rows.next().map(Line::trimmed));
    for (row, (tone, why)) in rows.zip(reason_cells(&reasons)) {
        doc.push(row.hanging().add(tone, why).trimmed());
    }
    doc
}

fn row_text(host: &Host, forecast: &Forecast, outcome: &ProcessOutcome) -> RowText {
    let unit = host.process(outcome.pid).map(|process| host.short_unit_name(&process.unit));
    RowText {
        program: words::truncate(&host.name(outcome.pid), MAX_PROGRAM_WIDTH),
        unit: words::truncate(&unit.unwrap_or_default(), MAX_UNIT_WIDTH),
        role: outcome.role,
        fate: outcome.fate.kind(),
        why: if is_ordinary(forecast, outcome) {
            String::new()
        } else {
            describe_fate(host, outcome)
        },
    }
}

/// Returns whether the fate needs no reason: the stop's signal or the event itself ends the
/// process, or a reload does not reach it.
fn is_ordinary(forecast: &Forecast, outcome: &ProcessOutcome) -> bool {
    match &outcome.fate {
        _ if outcome.signalled_by.is_some() => false,
        Fate::Dies(cause) => matches!(
            cause,
            CauseOfDeath::FatalSignal(_)
                | CauseOfDeath::ExitsOrIsKilled { .. }
                | CauseOfDeath::Exits(_)
                | CauseOfDeath::EndedFirst(_)
                | CauseOfDeath::DirectEffect(FatalEffect::Crash | FatalEffect::LoginEnds)
        ),
        Fate::Survives(proof) => {
            *proof.why_spared() == WhySpared::NotSignalled
                && forecast.named.action == Action::Reload
        }
        Fate::AtRisk(..) | Fate::Unknown(_) => false,
    }
}

/// Returns the cell for each process's reason. A long reason is spelled out only once, and later
/// rows refer to the row that has it.
fn reason_cells(reasons: &[(Pid, &str)]) -> Vec<Cell> {
    let mut first_pid_by_reason = FxHashMap::default();
    let mut first_pid_of_row_above = None;
    let mut cells = Vec::with_capacity(reasons.len());
    for &(pid, why) in reasons {
        let first_pid = *first_pid_by_reason.entry(why).or_insert(pid);
        cells.push(if first_pid == pid || why.len() <= SHORT_REASON {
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
