//! The forecast of one event, as text.
//!
//! A *forecast* is the simulation of an event, such as a restart, on the unit that the operator has
//! *named*. The full report has four parts: the *verdict*, a summary under a heading, the affected
//! units and processes, and the *findings*, which are warnings with a fix.
//!
//! The interactive screen, and the plan that a command shows before it acts, also use the parts
//! separately. The screen's page that compares the four KillModes is at the end of this file.

use strum::IntoEnumIterator;

use super::event_details::{is_stopped_by_oom_kill, logout_lines, oom_kill_line, reload_lines};
use super::process_table::{Rows, process_table};
use super::verdict::{forecast_verdict, has_uncertain_outcomes, logout_verdict};
use crate::forecast::affected::Reach;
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

/// Lays out the whole answer: the verdict, the summary, the units and processes, and the findings.
pub fn full_report(host: &Host, forecast: &Forecast) -> Doc {
    [
        vec![verdict_line(host, forecast), heading(host, forecast)],
        summary(host, forecast),
        units_and_processes(host, forecast, Rows::All),
        finding_text::list_findings(&forecast.findings),
    ]
    .concat()
}

/// Returns the line that names the event, such as "Restart web.service · KillMode=mixed".
pub fn heading(host: &Host, forecast: &Forecast) -> Line {
    let named = &forecast.named;
    let unit = match host.container_in_scope(&named.unit) {
        Some(container) => format!("the container {}", container.name),
        None => named.unit.to_string(),
    };
    let action = wording::job::action_title(named.action);
    let event = match named.action {
        Action::Logout => {
            let sessions = wording::job::list_named_units(&forecast.effects.named);
            return line(Tone::Strong, format_args!("{action} of {sessions}"));
        }
        Action::Crash => line(Tone::Strong, format_args!("{action} of {unit}")),
        Action::Restart | Action::Stop | Action::Reload => {
            line(Tone::Strong, format_args!("{action} {unit}"))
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

/// Lays out the lines that follow the verdict and still fit a pane of the screen: the course of the
/// stop, whether the unit comes back, which other units stop, and how long the stop takes.
pub fn summary(host: &Host, forecast: &Forecast) -> Doc {
    let action = forecast.named.action;
    let effects = &forecast.effects;
    let mut doc = Doc::new();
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

    doc.extend(outcome_lines(host, forecast));
    if action == Action::Crash {
        doc.push(oom_kill_line(host, &forecast.named.unit));
    }
    doc
}

/// Returns the verdict, in the tone of the worst finding or of any remaining doubt.
pub fn verdict_line(host: &Host, forecast: &Forecast) -> Line {
    if forecast.named.action == Action::Logout && forecast.named.rejection.is_none() {
        return line(logout_verdict(host, forecast).0.into(), forecast_verdict(host, forecast));
    }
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
    let mut doc = vec![line(Tone::Warn, wording::progress::progress_sentence(progress))];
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

/// Says whether the named unit comes back, which other units stop, and how long the stop takes. The
/// answers share a line for as long as that fits a pane of a narrow screen.
fn outcome_lines(host: &Host, forecast: &Forecast) -> Doc {
    const SHARED_LINE_WIDTH: usize = 78;
    const GAP: &str = "   ";
    let effects = &forecast.effects;
    let mut comes_back = comes_back_line(&forecast.named);
    if let Some(why) = wording::start::describe_comes_back(host, &forecast.named) {
        comes_back = comes_back.add(Tone::Plain, format_args!(", {why}"));
    }
    let mut answers = vec![comes_back, other_units_line(effects)];
    let stops_nothing = matches!(forecast.named.action, Action::Reload | Action::Crash)
        && effects.affected.units().is_empty();
    if !stops_nothing {
        answers.push(stop_time_line(effects));
    }

    let mut doc = Doc::new();
    for answer in answers {
        match doc.pop_if(|last| last.width() + GAP.len() + answer.width() <= SHARED_LINE_WIDTH) {
            Some(last) => doc.push(last.add(Tone::Plain, GAP).append(answer)),
            None => doc.push(answer),
        }
    }
    doc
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
    let best_case = words::duration(shortest);
    let time = match effects.stop_time.at_most {
        Some(longest) if longest.is_zero() => "a moment".into(),
        Some(longest) if longest == shortest => best_case,
        Some(longest) if shortest.is_zero() => format!("up to {}", words::duration(longest)),
        Some(longest) => format!("{best_case} to {}", words::duration(longest)),
        None if effects.affected.reach != Reach::Complete && shortest.is_zero() => "unknown".into(),
        None if effects.affected.reach != Reach::Complete => format!("at least {best_case}"),
        None if shortest.is_zero() => "any time, with no timeout".into(),
        None => format!("at least {best_case}, with no timeout"),
    };
    labelled("Stop takes: ", time)
}

/// Lays out the part between the summary and the findings: each other unit that stops, and the
/// table of processes.
pub fn units_and_processes(host: &Host, forecast: &Forecast, rows: Rows) -> Doc {
    let mut doc = Doc::new();
    // In a logout the table has the user's processes, and the user's units would only repeat them.
    let unit_rows = if forecast.named.action == Action::Logout {
        Doc::new()
    } else {
        affected_unit_rows(host, &forecast.effects)
    };
    for section in [unit_rows, process_table(host, forecast, rows)] {
        if !section.is_empty() {
            doc.push(plain(""));
            doc.extend(section);
        }
    }
    doc
}

/// Returns a row for each reason why other units stop, which names all of those units.
fn affected_unit_rows(host: &Host, effects: &Effects) -> Doc {
    let by_reason = words::group_by_key(effects.other_units().map(|affected| {
        let reason = wording::start::describe_affected_unit(host, affected);
        ((affected.net_action().to_string(), reason), host.short_unit_name(&affected.unit))
    }));
    let rows = by_reason.into_iter().map(|((action, reason), units)| {
        plain("  ")
            .add(Tone::Warn, format_args!("{action:<8}"))
            .hanging()
            .add(Tone::Strong, words::full_list(&units))
            .add(Tone::Plain, format_args!(": {reason}"))
    });
    rows.collect()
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
            "Spares the daemons, but old workers pile up too, and can hold the port."
        }
        KillMode::None => {
            "Leaves even the main process, so each restart adds an instance. systemd deprecates it."
        }
    }
}
