//! The forecast of one event, as text.
//!
//! A *forecast* is the simulation of an event, such as a restart, on the unit that the operator has
//! *named*. The full report has four parts: a heading, a summary that opens with the one-sentence
//! *verdict*, the affected units and processes, and the *findings*, which are warnings with a fix.
//!
//! The interactive screen, and the plan that a command shows before it acts, also use the parts
//! separately. The screen's page that compares the four KillModes is at the end of this file.

use strum::IntoEnumIterator;

use super::event_details::{is_stopped_by_oom_kill, logout_lines, oom_kill_line, reload_lines};
use super::process_table::process_table;
use super::verdict::{forecast_verdict, has_uncertain_outcomes};
use crate::forecast::affected::{AffectedUnit, Reach};
use crate::forecast::comes_back::ComesBack;
use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::scenario::Action;
use crate::host::{Host, KillMode, UnitId};
use crate::impact::job::Forecast;
use crate::impact::wording;
use crate::impact::wording::stop::TimelineEntry;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::finding::Severity;
use crate::output::finding_text;
use crate::query::Inquiry;
use crate::query::progress::JobProgress;
use crate::text::words;

/// Lays out the whole answer: the heading, the summary, the units and processes, and the findings.
pub fn full_report(host: &Host, forecast: &Forecast) -> Doc {
    [
        vec![heading(forecast)],
        summary(host, forecast),
        units_and_processes(host, forecast),
        finding_text::list_findings(&forecast.findings),
    ]
    .concat()
}

/// Returns the line that names the event, such as "Restart web.service · KillMode=mixed".
pub fn heading(forecast: &Forecast) -> Line {
    let named = &forecast.named;
    let action = wording::job::action_title(named.action);
    let event = match named.action {
        Action::Logout => {
            let sessions = wording::job::list_named_units(&forecast.effects.named);
            return line(Tone::Strong, format_args!("{action} of {sessions}"));
        }
        Action::Crash => line(Tone::Strong, format_args!("{action} of {}", named.unit)),
        Action::Restart | Action::Stop | Action::Reload => {
            line(Tone::Strong, format_args!("{action} {}", named.unit))
        }
    };
    let Some(mode) = named.kill_mode else {
        return event;
    };
    // The operator may ask for a forecast under another KillMode than the one that is loaded.
    let what_if =
        named.overridden_kill_mode.map(|loaded| format!(" (what if; {loaded} is loaded)"));
    event
        .add(Tone::Dim, " · ")
        .add(Tone::Plain, format_args!("KillMode={mode}{}", what_if.unwrap_or_default()))
}

/// Lays out the part of a forecast that fits a pane of the screen: the verdict, the course of the
/// stop, whether the unit comes back, which other units stop, and how long the stop takes.
pub fn summary(host: &Host, forecast: &Forecast) -> Doc {
    let action = forecast.named.action;
    let effects = &forecast.effects;
    let mut doc = vec![verdict_line(host, forecast)];
    if let Some(progress) = &forecast.in_progress {
        doc.extend(job_progress_lines(host, progress));
    }
    // There is no stop to describe if systemd's jobs are unknown, or if systemd refuses the job.
    if effects.has_unknown_jobs() || forecast.named.rejection.is_some() {
        // OOMPolicy applies even to a service that has no main process to crash.
        if action == Action::Crash
            && is_stopped_by_oom_kill(host, &forecast.named.unit) == Some(true)
        {
            doc.push(oom_kill_line(host, &forecast.named.unit));
        }
        return doc;
    }

    match action {
        Action::Reload => doc.extend(reload_lines(host, forecast)),
        Action::Logout => doc.extend(logout_lines(host, forecast)),
        Action::Restart | Action::Stop | Action::Crash => {}
    }
    doc.extend(timeline_lines(host, forecast));
    // The remaining lines are about a unit that might come back, which a session never does.
    if action == Action::Logout {
        return doc;
    }

    doc.extend(unit_outcome_lines(host, forecast));
    let stops_nothing =
        matches!(action, Action::Reload | Action::Crash) && effects.affected.units().is_empty();
    if !stops_nothing {
        doc.push(stop_time_line(effects));
    }
    if action == Action::Crash {
        doc.push(oom_kill_line(host, &forecast.named.unit));
    }
    doc
}

/// Returns the verdict, in the tone of the worst finding or of any remaining doubt.
fn verdict_line(host: &Host, forecast: &Forecast) -> Line {
    // The findings are sorted, with the worst first.
    let tone = match forecast.findings.first().map(|finding| finding.severity) {
        Some(Severity::Critical) => Tone::Bad,
        Some(Severity::Warning) => Tone::Warn,
        _ if has_uncertain_outcomes(&forecast.effects) => Tone::Warn,
        _ => Tone::Strong,
    };
    line(tone, forecast_verdict(host, forecast))
}

/// Describes the job that the unit has already, and the processes that hold that job up.
fn job_progress_lines(host: &Host, progress: &JobProgress) -> Doc {
    let job_type = wording::progress::job_type_name(progress);
    let state = wording::progress::describe_progress(progress);
    let mut doc =
        vec![labelled("Under way: ", "").add(Tone::Warn, format_args!("a {job_type}, {state}"))];
    if !progress.held_by.is_empty() {
        doc.push(labelled(
            "Held by: ",
            wording::progress::describe_holders(host, &progress.held_by),
        ));
    }
    doc
}

/// Returns the steps of the named unit's own stop. There are none if the unit does not stop.
pub fn stop_timeline(host: &Host, forecast: &Forecast) -> Vec<TimelineEntry> {
    forecast.named_unit_stop().map(|stop| wording::stop::timeline(host, stop)).unwrap_or_default()
}

/// Returns a line for each step of the stop, labelled "now", "then" or with a time such as "+90 s".
fn timeline_lines(host: &Host, forecast: &Forecast) -> Doc {
    let mut doc = Doc::new();
    let mut previous_time = None;
    for step in stop_timeline(host, forecast) {
        let when = if previous_time == Some(step.at) {
            "then".into()
        } else if step.at.is_zero() {
            "now".into()
        } else {
            format!("+{}", words::duration(step.at))
        };
        previous_time = Some(step.at);
        doc.push(labelled(format_args!("  {when:<6} "), step.description));
    }
    doc
}

/// Says whether the named unit comes back, and which other units stop. The two answers share a
/// line when each is a single word.
fn unit_outcome_lines(host: &Host, forecast: &Forecast) -> Doc {
    let effects = &forecast.effects;
    let comes_back = comes_back_line(&forecast.named);
    let other_units = other_units_line(effects);
    if let Some(why) = wording::start::describe_comes_back(host, &forecast.named) {
        vec![comes_back.add(Tone::Plain, format_args!(", {why}")), other_units]
    } else if effects.other_units().next().is_some()
        || effects.other_units_at_risk().next().is_some()
    {
        vec![comes_back, other_units]
    } else {
        vec![comes_back.add(Tone::Plain, "   ").append(other_units)]
    }
}

/// Says whether the unit runs afterwards, in a tone that shows whether the operator wants that.
fn comes_back_line(named: &NamedUnit) -> Line {
    let should_run = named.action.expects_unit_up();
    let tone = match named.comes_back {
        ComesBack::Yes(_) if should_run => Tone::Good,
        ComesBack::No(_) if should_run => Tone::Bad,
        ComesBack::No(_) => Tone::Plain,
        ComesBack::Yes(_) | ComesBack::OnDemand(_) | ComesBack::Unknown(_) => Tone::Warn,
    };
    labelled("Comes back: ", "").add(tone, &named.comes_back)
}

/// Names the units that stop or may stop, without having been named.
pub(super) fn other_units_line(effects: &Effects) -> Line {
    let mut names: Vec<String> =
        effects.other_units().map(|affected| affected.unit.short_name().into()).collect();
    names.extend(
        effects
            .other_units_at_risk()
            .map(|at_risk| format!("perhaps {}", at_risk.unit.short_name())),
    );
    let label = labelled("Other units: ", "");
    // `reach` says whether every dependency could be followed. If not, more units may stop.
    match effects.affected.reach {
        Reach::Complete if names.is_empty() => label.add(Tone::Plain, "none"),
        Reach::Complete => label.add(Tone::Warn, words::list(&names)),
        Reach::Partial(_) | Reach::Unknown if names.is_empty() => label.add(Tone::Warn, "unknown"),
        Reach::Partial(_) | Reach::Unknown => {
            label.add(Tone::Warn, format_args!("at least {}", words::list(&names)))
        }
    }
}

/// Gives the shortest and the longest time that the stop can take.
fn stop_time_line(effects: &Effects) -> Line {
    let shortest = effects.stop_time.at_least;
    let best_case = if shortest.is_zero() {
        "a moment if all goes well".into()
    } else {
        format!("at least {}", words::duration(shortest))
    };
    let time = match effects.stop_time.at_most {
        Some(longest) if longest == shortest && shortest.is_zero() => "a moment".into(),
        Some(longest) if longest == shortest => words::duration(shortest),
        Some(longest) => format!("{best_case}, and at most {}", words::duration(longest)),
        None if effects.affected.reach != Reach::Complete => {
            format!("{best_case}; the longest is unknown")
        }
        None => format!("{best_case}, but there is no time limit"),
    };
    labelled("Stop takes: ", time)
}

/// Lays out the part between the summary and the findings: what can delay the stop, each other unit
/// that stops, and the table of processes.
pub fn units_and_processes(host: &Host, forecast: &Forecast) -> Doc {
    let mut doc = Doc::new();
    if let Some(stop) = forecast.named_unit_stop()
        && let Some(condition) = wording::stop::describe_possible_delay(host, stop)
    {
        doc.push(plain(format_args!("The stop takes longer {condition}.")));
    }

    // In a logout the table has the user's processes, and the user's units would only repeat them.
    let unit_rows = if forecast.named.action == Action::Logout {
        Doc::new()
    } else {
        forecast.effects.other_units().map(|affected| affected_unit_row(host, affected)).collect()
    };
    for section in [unit_rows, process_table(host, forecast)] {
        if !section.is_empty() {
            doc.push(plain(""));
            doc.extend(section);
        }
    }
    doc
}

fn affected_unit_row(host: &Host, affected: &AffectedUnit) -> Line {
    let mode = affected.kill_mode.map(|mode| format!(" (KillMode={mode})")).unwrap_or_default();
    plain("  ")
        .add(Tone::Warn, format_args!("{:<8}", affected.net_action()))
        .hanging()
        .add(Tone::Strong, &affected.unit)
        .add(
            Tone::Plain,
            format_args!("{mode}: {}", wording::start::describe_affected_unit(host, affected)),
        )
}

/// Forecasts the same job under each KillMode, and lays out each verdict, timeline and trade-off.
pub fn compare_kill_modes(inquiry: &Inquiry, unit: &UnitId, action: Action) -> Doc {
    let mut doc = Doc::new();
    for mode in KillMode::iter() {
        if !doc.is_empty() {
            doc.push(plain(""));
        }
        let forecast = Forecast::under_kill_mode(inquiry, unit, action, Some(mode));
        let loaded = if forecast.named.overridden_kill_mode.is_none() { "  (loaded)" } else { "" };
        let label = line(Tone::Strong, format_args!("KillMode={mode}")).add(Tone::Accent, loaded);
        doc.push(label.add(Tone::Plain, "  ").append(verdict_line(inquiry.host, &forecast)));
        doc.extend(timeline_lines(inquiry.host, &forecast));
        doc.push(plain("  ").hanging().add(Tone::Dim, trade_off(mode)));
    }
    doc
}

/// Says what a KillMode gains and what it costs.
fn trade_off(mode: KillMode) -> &'static str {
    match mode {
        KillMode::ControlGroup => {
            "Leaves nothing behind, and ends every daemon that the unit started."
        }
        KillMode::Mixed => "Ends those daemons too, with SIGKILL and no time to save anything.",
        KillMode::Process => {
            "Saves the daemons, and breeds leftovers: old workers pile up and can hold the port."
        }
        KillMode::None => {
            "Leaves even the main process, so each restart adds an instance. systemd deprecates it."
        }
    }
}
