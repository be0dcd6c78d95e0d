//! The last line of the screen: a notice, the search that is being typed, or the most useful keys.
//!
//! An `Intent` is what a key asks for, and the table of bindings gives each intent its keys and its
//! label. A plan is a proposed change to the host, shown in a dialog until the operator answers.

use crate::actions::plan::{Plan, Request};
use crate::output::doc::{Line, Tone, line, plain};
use crate::text::words;
use crate::tui::input::requests;
use crate::tui::keys::{Intent, KeyGroup};
use crate::tui::state::app::{App, Pane};
use crate::tui::state::dialog::DialogContent;
use crate::tui::state::log_view::LogView;
use crate::tui::state::plan_options;

/// How many characters of the search text are shown before the keys, once typing has ended.
const MAX_SEARCH_WIDTH: usize = 20;

/// Returns the key bar for a screen of this width.
pub fn key_bar(app: &App, width: usize) -> Line {
    if let Some((tone, text)) = &app.notice {
        line(*tone, format_args!(" {text}"))
    } else if app.is_editing_search {
        let help = "   unit, command, PID, port, user or state; Enter keeps, Esc clears";
        search_prompt(&app.search).add(Tone::Plain, "_").add(Tone::Dim, help)
    } else if let Some(content) = app.dialog_content() {
        dialog_bar(app, content)
    } else {
        pane_bar(app, width)
    }
}

fn search_prompt(search: &str) -> Line {
    line(Tone::Accent, " /").add(Tone::Strong, search)
}

/// Returns the intent's main key, followed by `label` or else by the key's usual label.
fn key_hint(intent: Intent, label: Option<&str>) -> Line {
    let Some(binding) = intent.binding() else {
        return plain("");
    };
    let key = binding.key_names().next().unwrap_or_default();
    let label = label.unwrap_or(binding.label);
    line(Tone::Accent, format_args!(" {key}")).add(Tone::Plain, format_args!(" {label} "))
}

fn key_hints(intents: &[Intent]) -> Line {
    intents.iter().fold(plain(""), |bar, intent| bar.append(key_hint(*intent, None)))
}

fn dialog_bar(app: &App, content: &DialogContent) -> Line {
    use Intent::{Back, ConfirmCritical, Decline, Interrupt, Open, Quit, Undo};

    match content {
        DialogContent::Plan(proposal) => plan_bar(app, &proposal.plan),
        DialogContent::Log(view) => log_bar(view),
        DialogContent::CriticalWarning(_) => key_hints(&[ConfirmCritical, Decline]),
        DialogContent::Running { .. } => key_hints(&[Interrupt]),
        DialogContent::ChooseSignal { .. } => {
            key_hint(Open, Some("show the plan")).append(key_hints(&[Back]))
        }
        DialogContent::PromoteForm(_) => key_hint(Open, Some("show the plan"))
            .append(key_hint(Intent::NextPane, Some("next field")))
            .append(key_hints(&[Back])),
        DialogContent::Outcome { .. } if applies(app, Undo) => key_hints(&[Back, Undo, Quit]),
        DialogContent::Outcome { .. } => key_hints(&[Back, Quit]),
        _ => key_hints(&[Back]),
    }
}

/// Returns the keys that answer the plan, and a key for each option that the plan has. A plan with
/// an obstacle, such as `--read-only`, can only be closed.
fn plan_bar(app: &App, plan: &Plan) -> Line {
    let mut bar = match app.plan_obstacle(plan) {
        Some(_) => key_hints(&[Intent::Back]),
        None => key_hints(&[Intent::Confirm, Intent::Decline]),
    };
    for intent in [Intent::ToggleRescue, Intent::ToggleDrain, Intent::ToggleExtent] {
        // The label says what pressing the key would do.
        if let Some(toggled) = plan_options::toggle(&plan.request, intent)
            && plan_options::makes_a_difference(plan, intent)
        {
            bar = bar.append(key_hint(intent, Some(toggled.label)));
        }
    }
    if matches!(plan.request, Request::Promote { .. }) {
        bar = bar.append(key_hint(Intent::Edit, None));
    }
    bar
}

fn log_bar(view: &LogView) -> Line {
    if !view.is_editing_search && view.search.is_empty() {
        return key_hints(&[Intent::Search, Intent::PageUp, Intent::Last, Intent::Back]);
    }
    search_prompt(&view.search)
        .add(Tone::Plain, if view.is_editing_search { "_" } else { "" })
        .add(Tone::Dim, "   only these lines are shown; Esc shows all")
}

/// Returns the reminders, as many of the active pane's keys as fit, and the keys for help and quit.
fn pane_bar(app: &App, width: usize) -> Line {
    let always_shown = key_hints(&[Intent::Help, Intent::Quit]).trimmed();
    let mut bar = reminders(app);
    for intent in pane_intents(app.active_pane).iter().filter(|intent| applies(app, **intent)) {
        let hint = key_hint(*intent, None);
        if bar.width() + hint.width() + always_shown.width() > width {
            break;
        }
        bar = bar.append(hint);
    }
    bar.append(always_shown)
}

/// Returns a reminder of each state that changes what is listed or what a key acts on.
fn reminders(app: &App) -> Line {
    let mut bar = plain("");
    if !app.search.is_empty() {
        bar = bar
            .add(Tone::Warn, format_args!(" /{} ", words::truncate(&app.search, MAX_SEARCH_WIDTH)));
    }
    if app.is_zoomed {
        bar = bar.add(Tone::Warn, " zoomed: z ");
    }
    if !app.marked_processes.is_empty() {
        bar = bar.add(Tone::Warn, format_args!(" {} marked ", app.marked_processes.len()));
    }
    if !app.marked_units.is_empty() {
        let units = words::count(app.marked_units.len(), "unit", "units");
        bar = bar.add(Tone::Warn, format_args!(" {units} marked "));
    }
    bar
}

/// Returns whether the key would do anything for what is selected.
fn applies(app: &App, intent: Intent) -> bool {
    match intent {
        _ if intent.binding().is_some_and(|binding| binding.group == KeyGroup::Change) => {
            requests::has_subject(app, intent)
        }
        Intent::Findings => !app.model.check_results.findings.is_empty(),
        Intent::Log => app.selected_unit().is_some(),
        Intent::Why => app.why_subject().is_some(),
        Intent::Copy => app.selected_finding().is_some_and(|finding| finding.fix_argv.is_some()),
        Intent::Open | Intent::Mark if app.active_pane != Pane::Forecast => {
            app.selected_process().is_some()
        }
        _ => true,
    }
}

/// Returns the keys to offer in a pane, the most useful first, since not all of them may fit.
fn pane_intents(pane: Pane) -> &'static [Intent] {
    use Intent::{
        Back, Copy, Findings, KillModes, Log, Mark, Move, NextPane, Open, Promote, Protect, Reap,
        Restart, Search, Signal, Stop, SwitchAction, Undo, Why,
    };

    match pane {
        Pane::Findings => &[Copy, Move, Reap, Restart, Search, Back],
        Pane::Members | Pane::Orphans => &[Move, Reap, Open, Promote, NextPane, Signal, Log, Mark],
        Pane::Forecast => &[Open, SwitchAction, KillModes, NextPane, Restart, Stop],
        Pane::Units => {
            &[Move, Restart, Findings, NextPane, Search, Log, Why, Stop, Undo, Reap, Protect]
        }
    }
}
