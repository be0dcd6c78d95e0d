//! The Orphans pane, which lists the strays of the whole host.
//!
//! A stray is an orphan (a process in a service's cgroup that no longer descends from the main
//! process) or a leftover (a process that remains from an earlier run of its unit). The column HOW
//! says how the process was detached, as with nohup. FATE says whether it would die in its unit's
//! restart.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::process_table::process_table;
use super::widgets::{SelectionList, draw_frame, draw_lines};
use crate::host::Manager;
use crate::output::doc::{Cell, Line, Tone, cell, line};
use crate::text::words;
use crate::tree::process::format_parent;
use crate::tui::model::unit_summary::Stray;
use crate::tui::state::app::{App, Pane};

/// The range of widths to which the names of programs and units are cut.
const MIN_NAME_WIDTH: usize = 4;
const MAX_NAME_WIDTH: usize = 32;
/// The width of the longest fate, "survives". The column is this wide even before fates arrive.
const FATE_WIDTH: usize = 8;
/// Only this many rows from the top decide the pane's width, so that scrolling does not change it.
const MEASURED_ROWS: usize = 8;

/// The ways in which the table can be made narrower.
#[derive(Clone, Copy)]
struct Columns {
    has_parent: bool,
    name_width: usize,
}

/// Returns the width inside the frame that shows names of up to [`MAX_NAME_WIDTH`] in full.
pub fn wanted_width(app: &App) -> usize {
    if app.orphan_rows.is_empty() {
        return 0;
    }
    let rows = &app.orphan_rows[..app.orphan_rows.len().min(MEASURED_ROWS)];
    table_width(&table_lines(app, rows, Columns { has_parent: false, name_width: MAX_NAME_WIDTH }))
}

/// Draws the Orphans pane.
pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let is_active = app.active_pane == Pane::Orphans;
    let inside = draw_frame(line(Tone::Strong, "Orphans and leftovers"), is_active, area, buffer);
    if app.orphan_rows.is_empty() {
        draw_lines(&[line(Tone::Dim, empty_message(app))], inside, buffer);
        return;
    }

    // The headings take one row.
    let visible_rows = app.orphan_cursor.scroll_into_view(inside.height.saturating_sub(1));
    let lines = fitted_table(app, &app.orphan_rows[visible_rows.clone()], inside.width.into());
    SelectionList { lines: &lines, visible_rows, cursor: &app.orphan_cursor, is_active }
        .render(inside, buffer);
}

/// Returns why the pane has no row. A pane without any doubt is shown only while it is active.
fn empty_message(app: &App) -> &'static str {
    if app.model.host.manager(Manager::System).is_none() {
        " Unknown without systemd"
    } else if !app.search.is_empty() {
        " No match"
    } else if app.has_orphans_to_show() {
        " Unknown for some units"
    } else {
        " None found"
    }
}

/// Returns the fullest table that fits in `width`. First the parent's PID is dropped, and then the
/// names are shortened, so that the fate in the last column is never the part that is cut off.
fn fitted_table(app: &App, rows: &[usize], width: usize) -> Vec<Line> {
    let mut columns = Columns { has_parent: true, name_width: MAX_NAME_WIDTH };
    loop {
        let lines = table_lines(app, rows, columns);
        if table_width(&lines) <= width || columns.name_width == MIN_NAME_WIDTH {
            return lines;
        }
        if columns.has_parent {
            columns.has_parent = false;
        } else {
            columns.name_width -= 1;
        }
    }
}

/// Returns the table for `rows`, which are indices into the overview's strays.
fn table_lines(app: &App, rows: &[usize], columns: Columns) -> Vec<Line> {
    let headings: &[&str] = if columns.has_parent {
        &[">PID", ">PPID", "PROGRAM", "UNIT", "HOW", "FATE"]
    } else {
        &[">PID", "PROGRAM", "UNIT", "HOW", "FATE"]
    };
    let strays = rows.iter().map(|index| &app.model.overview.strays[*index]);
    process_table(app, headings, strays.map(|stray| (stray.pid, cells(app, stray, columns))), 1)
}

fn table_width(lines: &[Line]) -> usize {
    lines.iter().map(Line::width).max().unwrap_or(0)
}

fn cells(app: &App, stray: &Stray, columns: Columns) -> Vec<Cell> {
    let host = &app.model.host;
    let (fate_tone, fate) = match app.model.orphan_fates.get(&stray.pid) {
        // A program that is meant to outlive its parent, such as a tmux server, raises no alarm.
        Some(fate) if stray.is_by_design => cell(Tone::Plain, fate),
        Some(fate) => cell(*fate, fate),
        None => cell(Tone::Dim, "…"),
    };

    let mut cells = vec![cell(Tone::Plain, stray.pid)];
    if columns.has_parent {
        cells.push(cell(Tone::Plain, format_parent(host, stray.pid)));
    }
    cells.extend([
        cell(Tone::Strong, words::truncate(&host.name(stray.pid), columns.name_width)),
        cell(Tone::Plain, words::truncate(stray.unit.short_name(), columns.name_width)),
        cell(Tone::Plain, stray.detachment),
        (fate_tone, format!("{fate:<FATE_WIDTH$}")),
    ]);
    cells
}
