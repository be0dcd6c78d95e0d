//! Moving up and down in a pane or a dialog, by key or by the mouse wheel.

use crate::tui::keys::Intent;
use crate::tui::state::app::{App, Pane};
use crate::tui::state::dialog::{DialogContent, SIGNALS};

/// Returns how many rows the key moves down, or up if negative. The extreme values mean the first
/// and the last row. A key that does not move gives `None`.
pub fn distance(app: &App, intent: Intent) -> Option<isize> {
    // The panes share the screen, so a page is a third of its height.
    let (_, height) = app.size;
    let page = isize::try_from(height / 3).unwrap_or(1).max(1);
    match intent {
        Intent::Up => Some(-1),
        Intent::Down => Some(1),
        Intent::PageUp => Some(-page),
        Intent::PageDown => Some(page),
        Intent::First => Some(isize::MIN),
        Intent::Last => Some(isize::MAX),
        _ => None,
    }
}

/// Moves the active pane's selection by `rows`, or scrolls the pane if it has no selection.
pub fn move_in_pane(app: &mut App, rows: isize) {
    match app.active_pane {
        Pane::Units => app.unit_cursor.move_by(rows),
        Pane::Members => app.member_cursor.move_by(rows),
        Pane::Orphans => app.orphan_cursor.move_by(rows),
        Pane::Findings => app.finding_cursor.move_by(rows),
        Pane::Forecast => {
            app.forecast_scroll.set(app.forecast_scroll.get().saturating_add_signed(rows));
        }
    }
}

/// Moves the open dialog's selection as the key asks, and scrolls its text `speed` times as far.
///
/// The log dialog follows the end of the journal. Scrolling up freezes a copy of its lines in
/// `held_lines`, so that they do not move while they are read. A jump to the end follows again.
pub fn move_in_dialog(app: &mut App, intent: Intent, speed: isize) {
    let (Some(rows), Some(dialog)) = (distance(app, intent), &mut app.dialog) else {
        return;
    };
    match &mut dialog.content {
        DialogContent::ChooseSignal { selected, .. } => {
            *selected = selected.saturating_add_signed(rows).min(SIGNALS.len() - 1);
        }
        DialogContent::Log(view) if intent == Intent::Last => view.held_lines = None,
        DialogContent::Log(view) if rows < 0 && view.held_lines.is_none() => {
            view.held_lines = Some(app.model.selection_details.page_text.clone());
        }
        _ => {}
    }
    dialog.scroll.set(dialog.scroll.get().saturating_add_signed(rows.saturating_mul(speed)));
}
