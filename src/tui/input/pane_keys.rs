//! What a key does while no dialog is open.
//!
//! An `Intent` is what a key asks for. The panes are Units, Members (the selected unit's
//! processes), Orphans (the host's detached processes), Forecast (what a restart of the unit would
//! do) and Findings (the host's warnings). A `Page` is a document that opens in a dialog.

use super::{clipboard, folding, marks, requests, scrolling};
use crate::output::doc::Tone;
use crate::tui::event::Effect;
use crate::tui::help;
use crate::tui::keys::Intent;
use crate::tui::model::focus::Page;
use crate::tui::state::app::{App, Pane};
use crate::tui::state::dialog::DialogContent;
use crate::tui::state::lists;
use crate::tui::state::log_view::LogView;

/// The order in which Tab visits the panes. The Findings pane has a key of its own.
const TAB_ORDER: [Pane; 4] = [Pane::Units, Pane::Members, Pane::Orphans, Pane::Forecast];

/// Handles a key that was pressed in the panes.
pub fn handle(app: &mut App, intent: Intent) -> Option<Effect> {
    if let Some(rows) = scrolling::distance(app, intent) {
        scrolling::move_in_pane(app, rows);
        return None;
    }
    match intent {
        Intent::NextPane => advance_pane(app, 1),
        // The order wraps around, so this is one step back.
        Intent::PreviousPane => advance_pane(app, TAB_ORDER.len() - 1),
        Intent::Findings if app.active_pane == Pane::Findings => app.active_pane = Pane::Units,
        Intent::Findings => app.active_pane = Pane::Findings,
        Intent::Open => open_selection(app),
        Intent::Back => go_back(app),
        Intent::Quit => return Some(Effect::Quit),

        Intent::Search => {
            app.is_editing_search = true;
            app.search.clear();
        }
        Intent::Sort => sort(app),
        Intent::Zoom => app.is_zoomed = !app.is_zoomed,
        Intent::Fold => folding::fold(app),
        Intent::Unfold => _ = folding::unfold(app),
        Intent::Mark if app.active_pane == Pane::Units => marks::toggle_unit(app),
        Intent::Mark => marks::toggle_processes(app),
        // Forecast another event for the unit, such as a stop.
        Intent::SwitchAction => app.choose_next_action(),
        Intent::Pause if app.is_paused => {
            app.is_paused = false;
            return Some(Effect::Refresh);
        }
        Intent::Pause => app.is_paused = true,
        Intent::ToggleMouse => return Some(toggle_mouse(app)),
        Intent::Copy => return clipboard::copy_selection(app),

        Intent::Logout => open_page(app, Page::Logout),
        Intent::Reboot => open_page(app, Page::Reboot),
        Intent::KillModes => open_page(app, Page::KillModes),
        Intent::UnitFiles => open_page(app, Page::UnitFiles),
        Intent::Why if app.why_subject().is_some() => open_page(app, Page::Why),
        Intent::Log if app.selected_unit().is_some() => open_log(app),
        Intent::Help => {
            app.open_dialog(DialogContent::Text { title: "Keys and words", text: help::page() });
        }

        Intent::Signal => requests::open_signal_menu(app),
        // The key either proposes a change to the host, or gets a notice that it does nothing here.
        _ => return requests::plan_for_key(app, intent),
    }
    None
}

/// Activates the pane that is `steps` further in the tab order, or the one after it in place of a
/// hidden Orphans pane. The Findings pane counts as last.
fn advance_pane(app: &mut App, steps: usize) {
    let position = TAB_ORDER.iter().position(|pane| *pane == app.active_pane);
    let position = position.unwrap_or(TAB_ORDER.len() - 1);
    app.active_pane = TAB_ORDER[(position + steps) % TAB_ORDER.len()];
    if app.active_pane == Pane::Orphans && !app.has_orphans_to_show() {
        advance_pane(app, steps);
    }
}

/// Goes one level deeper into what is selected.
fn open_selection(app: &mut App) {
    match app.active_pane {
        Pane::Units | Pane::Orphans => app.active_pane = Pane::Members,
        Pane::Members => {
            let has_unfolded = folding::unfold(app);
            if !has_unfolded && let Some(pid) = app.selected_process() {
                open_page(app, Page::Details(pid));
            }
        }
        Pane::Forecast => open_page(app, Page::Forecast),
        Pane::Findings => jump_to_finding(app),
    }
}

/// Selects the first process that the selected finding names, or else the finding's unit.
fn jump_to_finding(app: &mut App) {
    let pid = app.selected_process();
    let unit = match pid.and_then(|pid| app.model.host.process(pid)) {
        Some(process) => Some(process.unit.clone()),
        None => app.selected_finding().and_then(|finding| finding.unit.clone()),
    };
    if let Some(unit) = unit {
        lists::jump_to(app, unit, pid);
        app.active_pane = if pid.is_some() { Pane::Members } else { Pane::Units };
    }
}

/// Handles Esc, which undoes one thing at each press: the zoom, the search, the marks, the pane.
fn go_back(app: &mut App) {
    if app.is_zoomed {
        app.is_zoomed = false;
    } else if !app.search.is_empty() {
        app.search.clear();
    } else if !app.marked_processes.is_empty() {
        app.marked_processes.clear();
    } else if !app.marked_units.is_empty() {
        app.marked_units.clear();
    } else {
        app.active_pane = Pane::Units;
    }
}

/// Switches the Members pane, if it is active, or else the Units pane, to its next sort order.
fn sort(app: &mut App) {
    if app.active_pane == Pane::Members {
        app.member_sorting = app.member_sorting.next();
    } else {
        app.active_pane = Pane::Units;
        app.unit_sorting = app.unit_sorting.next();
    }
    // The point of sorting is to see what comes first, so the selection goes to the top.
    scrolling::move_in_pane(app, isize::MIN);
}

/// Turns the mouse on or off. The returned `Effect::Redraw` sets the terminal up accordingly.
fn toggle_mouse(app: &mut App) -> Effect {
    app.uses_mouse = !app.uses_mouse;
    let notice = if app.uses_mouse {
        "The mouse is on: a click selects, and the wheel scrolls."
    } else {
        "The mouse is off, so your terminal selects text."
    };
    app.notify(Tone::Plain, notice);
    Effect::Redraw
}

fn open_page(app: &mut App, page: Page) {
    app.open_dialog(DialogContent::Page(page));
}

/// Opens the log of the selected process if a list of processes is active, or else of the unit.
fn open_log(app: &mut App) {
    let pid = match app.active_pane {
        Pane::Members | Pane::Orphans => app.selected_process(),
        Pane::Units | Pane::Forecast | Pane::Findings => None,
    };
    app.open_dialog(DialogContent::Log(LogView { pid, ..LogView::default() }));
}
