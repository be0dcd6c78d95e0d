//! A click selects, and the wheel scrolls. Neither opens, answers or closes a plan.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Margin, Position, Rect};

use super::app::{App, Cursor, Pane};
use super::keys::Intent;
use super::layout;

/// Lines of text for each notch. A list moves by one row.
const WHEEL_LINES: usize = 3;

/// `headings` is how many rows of `area` come before the first entry.
fn select<K: PartialEq + Clone>(
    cursor: &mut Cursor<K>,
    count: usize,
    area: Rect,
    headings: u16,
    at: Position,
) {
    let inside = area.inner(Margin::new(1, 1));
    let offset = at.y.checked_sub(inside.y + headings).filter(|_| inside.contains(at));
    if let Some(row) =
        offset.map(|offset| cursor.top.get() + usize::from(offset)).filter(|row| *row < count)
    {
        cursor.go_to(row);
    }
}

impl App {
    pub(super) fn point(&mut self, event: MouseEvent) {
        let wheel = match event.kind {
            MouseEventKind::ScrollUp => Some(Intent::Up),
            MouseEventKind::ScrollDown => Some(Intent::Down),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        if self.dialog.is_some() {
            return wheel.into_iter().for_each(|intent| self.scroll_dialog(intent, WHEEL_LINES));
        }
        let (at, areas) = (Position::new(event.column, event.row), layout::areas(self));
        let Some((pane, area)) = areas.panes().into_iter().find(|(_, area)| area.contains(at))
        else {
            return;
        };
        (self.pane, self.has_chosen, self.notice) = (pane, true, None);
        match (wheel, pane) {
            (Some(Intent::Up), _) => self.step(-1),
            (Some(_), _) => self.step(1),
            (None, Pane::Units) => select(&mut self.unit, self.unit_rows.len(), area, 0, at),
            (None, Pane::Findings) => {
                select(&mut self.finding, self.finding_rows.len(), area, 0, at);
            }
            (None, Pane::Members) => select(&mut self.member, self.member_rows.len(), area, 1, at),
            (None, Pane::Orphans) => select(&mut self.orphan, self.orphan_rows.len(), area, 1, at),
            (None, Pane::Forecast) => {}
        }
    }
}
