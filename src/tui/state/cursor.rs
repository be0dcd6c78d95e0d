//! The selection in a list, and the part of the list that is on screen.

use std::cell::Cell;
use std::ops::Range;

/// The selected item of a list whose items are identified by keys of type `K`.
///
/// The selection follows its item when the list is reordered. Only if the item is gone does the
/// selection stay on the same row.
#[derive(Debug)]
pub struct Cursor<K> {
    /// The selected item. `None` means that `row` decides, until the next call of [`Self::follow`].
    pub key: Option<K>,
    pub row: usize,
    /// How many rows the list has.
    pub row_count: usize,
    /// The first row on screen. Drawing sets it, since only drawing knows the list's height.
    pub top_row: Cell<usize>,
}

impl<K> Default for Cursor<K> {
    fn default() -> Self {
        Self { key: None, row: 0, row_count: 0, top_row: Cell::new(0) }
    }
}

impl<K: PartialEq + Clone> Cursor<K> {
    /// Selects a row by its position, which may be beyond the end until [`Self::follow`] is called.
    pub fn select_row(&mut self, row: usize) {
        self.key = None;
        self.row = row;
    }

    /// Moves the selection down by `rows`, or up if `rows` is negative.
    pub fn move_by(&mut self, rows: isize) {
        self.select_row(self.row.saturating_add_signed(rows));
    }

    /// Finds the selection again in a list that now consists of `keys`.
    pub fn follow(&mut self, keys: &[K]) {
        let position = keys.iter().position(|key| Some(key) == self.key.as_ref());
        self.row = position.unwrap_or(self.row.min(keys.len().saturating_sub(1)));
        self.key = keys.get(self.row).cloned();
        self.row_count = keys.len();
    }

    /// Returns the rows that fit in `height`, scrolled no further than the selected row requires.
    pub fn visible_rows(&self, height: u16) -> Range<usize> {
        let height = usize::from(height).max(1);
        // Scroll just far enough to show the selected row, and then leave no empty rows at the end.
        let top_row = self.top_row.get().clamp((self.row + 1).saturating_sub(height), self.row);
        let top_row = top_row.min(self.row_count.saturating_sub(height));
        top_row..self.row_count.min(top_row + height)
    }

    /// Returns [`Self::visible_rows`], and remembers where they start. The list then stays in place
    /// for as long as the selection is among those rows.
    pub fn scroll_into_view(&self, height: u16) -> Range<usize> {
        let rows = self.visible_rows(height);
        self.top_row.set(rows.start);
        rows
    }
}
