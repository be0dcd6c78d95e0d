//! Marking units and processes, so that the next restart, move or other change applies to all of
//! them.

use std::collections::BTreeSet;

use super::scrolling;
use crate::host::ProcessId;
use crate::impact::findings::stale_executable::is_cured_by_restart;
use crate::output::doc::Tone;
use crate::tui::state::app::{App, Pane};

/// Marks or unmarks the selected unit, and selects the next unit.
pub fn toggle_unit(app: &mut App) {
    if let Some(unit) = app.selected_unit().cloned() {
        toggle(&mut app.marked_units, unit);
    }
    app.unit_cursor.move_by(1);
}

/// Marks or unmarks each process in the selected row, and selects the next row. Only the Members
/// and Orphans panes list processes.
pub fn toggle_processes(app: &mut App) {
    let ids: Vec<ProcessId> = app
        .selected_processes()
        .into_iter()
        .filter_map(|pid| app.model.host.process(pid)?.id())
        .collect();
    if ids.is_empty() || !matches!(app.active_pane, Pane::Members | Pane::Orphans) {
        app.notify(Tone::Warn, "Select a process first: Tab goes to the members and the orphans.");
        return;
    }

    for id in ids {
        toggle(&mut app.marked_processes, id);
    }
    scrolling::move_in_pane(app, 1);
}

/// Replaces the marks on units with a mark on each stale unit: a unit that still runs code which an
/// upgrade has replaced, and that a restart would bring up to date.
pub fn mark_stale_units(app: &mut App) {
    let results = &app.model.check_results;
    app.marked_units = results
        .findings
        .iter()
        .filter(|finding| is_cured_by_restart(&app.model.host, finding))
        .filter_map(|finding| finding.unit.clone())
        .collect();

    if !results.is_complete {
        app.notify(Tone::Warn, "Not every unit has been checked, so more may run old code.");
    } else if app.marked_units.is_empty() {
        app.notify(Tone::Plain, "No unit is known to run old code that its restart would replace.");
    }
}

fn toggle<T: Ord>(marked: &mut BTreeSet<T>, item: T) {
    if !marked.remove(&item) {
        marked.insert(item);
    }
}
