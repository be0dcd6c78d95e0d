//! The frames, documents and lists that the panes are made of. `Line` is unitscope's own line of
//! styled text, and a `Tone` is the emphasis of a piece of that text.
//!
//! ratatui's `Block`, `Text` and `Clear` do the drawing. Its `Paragraph`, `Table` and `List` are
//! not used, because the screen shows the same lines that the commands print, and must lay them out
//! in the same way. A `Line` wraps with a hanging indent, which `Paragraph` lacks. A row that is
//! too long ends in "…", where `Table` and `List` would cut it without a sign. And the selection's
//! arrow covers a row's first column, where `List` would need a column of its own.

use std::cell::Cell;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{self, Span, Text};
use ratatui::widgets::{Block, Clear, Widget};

use crate::output::doc::{Line, Tone, fit, line, plain};
use crate::tui::state::cursor::Cursor;

/// The columns that a framed document cannot use: a border and a blank on each side.
const DOCUMENT_MARGINS: u16 = 4;

/// Returns the style for a tone. The colours are from the terminal's own palette, so that a light
/// theme works too.
fn tone_style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Dim => Style::new().dim(),
        Tone::Bad => Style::new().red().bold(),
        Tone::Warn => Style::new().yellow(),
        Tone::Good => Style::new().green(),
        Tone::Accent => Style::new().cyan(),
    }
}

fn to_ratatui(line: &Line) -> text::Line<'static> {
    line.spans().iter().map(|(tone, text)| Span::styled(text.clone(), tone_style(*tone))).collect()
}

/// Converts a number of rows or columns to ratatui's type for lengths.
pub fn saturating_u16(length: usize) -> u16 {
    u16::try_from(length).unwrap_or(u16::MAX)
}

/// Draws as many of the lines as `area` has rows, each cut to the area's width.
pub fn draw_lines(lines: &[Line], area: Rect, buffer: &mut Buffer) {
    let visible = lines.iter().take(area.height.into());
    let text: Text = visible.map(|line| to_ratatui(&line.cut(area.width.into()))).collect();
    text.render(area, buffer);
}

/// Draws a frame with a title, and returns the area inside it. An active frame is highlighted.
pub fn draw_frame(title: Line, is_active: bool, area: Rect, buffer: &mut Buffer) -> Rect {
    let border_tone = if is_active { Tone::Accent } else { Tone::Dim };
    let block = Block::bordered().border_style(tone_style(border_tone)).title_style(Style::reset());
    let inside = block.inner(area);

    let title = plain(" ").append(title).cut(inside.width.saturating_sub(1).into());
    block.title(to_ratatui(&title.add(Tone::Plain, " "))).render(area, buffer);
    inside
}

/// Draws a label over whatever is at `position`, which is usually the border of a frame.
pub fn draw_label(label: Line, position: Position, buffer: &mut Buffer) {
    let area = Rect::new(position.x, position.y, saturating_u16(label.width()), 1);
    let area = area.intersection(buffer.area);
    Clear.render(area, buffer);
    draw_lines(&[label], area, buffer);
}

/// Draws a note at the right end of the row below `area`, which is the lower border of its frame. A
/// note that does not fit is left out.
fn draw_footnote(text: &str, area: Rect, buffer: &mut Buffer) {
    let note = line(Tone::Accent, format_args!(" {text} "));
    let width = saturating_u16(note.width());
    if width < area.width {
        draw_label(note, Position::new(area.right() - width - 1, area.bottom()), buffer);
    }
}

/// Returns how many rows a [`Document`] needs for `lines`, inside a frame of `frame_width`.
pub fn document_height(lines: &[Line], frame_width: u16) -> usize {
    fit(lines, frame_width.saturating_sub(DOCUMENT_MARGINS).into()).len()
}

/// Wrapped text, with a footnote that says how many lines are hidden below it.
pub struct Document<'a> {
    lines: &'a [Line],
    scroll: Option<&'a Cell<usize>>,
    hint: &'a str,
}

impl<'a> Document<'a> {
    /// Returns a document that is shown from its first line.
    pub fn new(lines: &'a [Line]) -> Self {
        Self { lines, scroll: None, hint: "" }
    }

    /// Scrolls the text down by `scroll` lines. Rendering reduces `scroll` to what the text allows.
    pub fn scroll(self, scroll: &'a Cell<usize>) -> Self {
        Self { scroll: Some(scroll), ..self }
    }

    /// Adds words after the count of hidden lines, which tell the operator how to see those lines.
    pub fn after_hidden_count(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }
}

impl Widget for Document<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let text_area = area.inner(Margin::new(1, 0));
        let lines = fit(self.lines, text_area.width.into());
        let overflow = lines.len().saturating_sub(area.height.into());
        let top_line = self.scroll.map_or(0, Cell::get).min(overflow);
        if let Some(scroll) = self.scroll {
            scroll.set(top_line);
        }

        draw_lines(&lines[top_line..], text_area, buffer);
        if overflow > top_line {
            draw_footnote(&format!("↓ {} more{}", overflow - top_line, self.hint), area, buffer);
        }
    }
}

/// The visible part of a list, with an arrow on the selected row. If some rows are hidden, a
/// footnote gives the selection's position.
pub struct SelectionList<'a, K> {
    /// The headings, if the list has any, and then a line for each of `visible_rows`.
    pub lines: &'a [Line],
    pub visible_rows: Range<usize>,
    pub cursor: &'a Cursor<K>,
    /// Whether the list receives the keys, in which case the selected row is highlighted.
    pub is_active: bool,
}

impl<K> Widget for SelectionList<'_, K> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let Self { lines, visible_rows, cursor, is_active } = self;
        draw_lines(lines, area, buffer);

        let headings = lines.len() - visible_rows.len();
        if visible_rows.contains(&cursor.row)
            && let Some(row) = area.rows().nth(headings + cursor.row - visible_rows.start)
            && !row.is_empty()
        {
            buffer.set_string(row.x, row.y, "▶", Style::reset());
            if is_active {
                buffer.set_style(row, Style::new().fg(Color::Reset).reversed().not_dim());
            }
        }

        if visible_rows.len() < cursor.row_count {
            draw_footnote(&format!("{} of {}", cursor.row + 1, cursor.row_count), area, buffer);
        }
    }
}
