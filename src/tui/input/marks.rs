//! Marking units and processes, so that the next restart, move or other change applies to all of
//! them.

use std::collections::BTreeSet;

use super::scrolling;
use crate::host::ProcessId;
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

fn toggle<T: Ord>(marked: &mut BTreeSet<T>, item: T) {
    if !marked.remove(&item) {
        marked.insert(item);
    }
}
