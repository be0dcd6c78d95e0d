//! The mouse: a click selects, and the wheel scrolls. The mouse can never start or confirm a change
//! to the host.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Margin, Position, Rect};

use super::scrolling;
use crate::tui::draw::layout::Areas;
use crate::tui::keys::Intent;
use crate::tui::state::app::{App, Pane};
use crate::tui::state::cursor::Cursor;

/// How many lines a dialog's text scrolls for each notch of the wheel. A list moves by one row.
const LINES_PER_NOTCH: isize = 3;

/// Handles a left click or a turn of the wheel, and ignores every other mouse event.
pub fn handle(app: &mut App, event: MouseEvent) {
    let position = Position::new(event.column, event.row);
    match event.kind {
        MouseEventKind::ScrollUp => scroll(app, position, Intent::Up),
        MouseEventKind::ScrollDown => scroll(app, position, Intent::Down),
        MouseEventKind::Down(MouseButton::Left) if app.dialog.is_none() => click(app, position),
        _ => {}
    }
}

/// Scrolls the open dialog, or else the pane under the pointer.
fn scroll(app: &mut App, position: Position, direction: Intent) {
    if app.dialog.is_some() {
        scrolling::move_in_dialog(app, direction, LINES_PER_NOTCH);
    } else if activate_pane_at(app, position).is_some() {
        scrolling::move_in_pane(app, if direction == Intent::Up { -1 } else { 1 });
    }
}

fn click(app: &mut App, position: Position) {
    let Some(area) = activate_pane_at(app, position) else {
        return;
    };
    let inside = area.inner(Margin::new(1, 1));
    if !inside.contains(position) {
        return;
    }

    let line = usize::from(position.y - inside.y);
    match app.active_pane {
        Pane::Units => select_visible_row(&mut app.unit_cursor, line),
        Pane::Findings => select_visible_row(&mut app.finding_cursor, line),
        // The first line of these two panes holds the headings.
        Pane::Members if line > 0 => select_visible_row(&mut app.member_cursor, line - 1),
        Pane::Orphans if line > 0 => select_visible_row(&mut app.orphan_cursor, line - 1),
        Pane::Members | Pane::Orphans | Pane::Forecast => {}
    }
}

/// Activates the pane under the pointer, and returns its area. `None` if no pane is there.
fn activate_pane_at(app: &mut App, position: Position) -> Option<Rect> {
    let (pane, area) = Areas::new(app).pane_at(position)?;
    app.active_pane = pane;
    // From now on the selection stays on its unit, and not on the top row of the list.
    app.has_chosen_unit = true;
    app.has_chosen_member |= pane == Pane::Members;
    app.notice = None;
    Some(area)
}

/// Selects the row that is `offset` rows below the top row on screen, if the list is that long.
fn select_visible_row<K: PartialEq + Clone>(cursor: &mut Cursor<K>, offset: usize) {
    let row = cursor.top_row.get() + offset;
    if row < cursor.row_count {
        cursor.select_row(row);
    }
}
