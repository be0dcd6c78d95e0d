//! The Units pane. Each row has a unit's name, a note that says why the unit needs attention (such
//! as "failed"), and as many figures of its load as fit: processes, CPU and memory.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;

use super::widgets::{SelectionList, draw_frame, draw_label, draw_lines, saturating_u16};
use crate::host::{Host, Manager, UnitId, UnitKind};
use crate::output::doc::{Cell, Line, Tone, line, plain};
use crate::text::words;
use crate::tree::process::{format_cpu, format_memory};
use crate::tree::report::unit_display_name;
use crate::tui::model::load::Load;
use crate::tui::model::overview::UnitRow;
use crate::tui::model::sorting::Sorting;
use crate::tui::state::app::{App, Pane};

/// The first column, which holds the selection's arrow, or `*` if the operator has marked the unit.
const MARK_WIDTH: usize = 1;
/// The width that a name and its note get before any goes to the figures.
const PREFERRED_LABEL_WIDTH: usize = 25;
const MIN_NAME_WIDTH: usize = 4;
/// The width of a figure, including the blank before it.
const FIGURE_WIDTH: usize = 5;
/// In a wider row, the figures would be too far from the name to be read with it.
const MAX_ROW_WIDTH: usize = 100;

/// A column of numbers at the right of the pane.
#[derive(Clone, Copy)]
enum Figure {
    Processes,
    Cpu,
    Memory,
}

impl Figure {
    /// Returns the figures for a row of this width. The figure that the list is sorted by is shown
    /// even if the names have to be cut for it.
    fn for_width(row_width: usize, sorting: Sorting) -> &'static [Self] {
        let spare_width = row_width.saturating_sub(MARK_WIDTH + PREFERRED_LABEL_WIDTH);
        // The count of processes is added last, and only if the names keep room to spare.
        match (spare_width / FIGURE_WIDTH, sorting) {
            (5.., _) => &[Self::Processes, Self::Cpu, Self::Memory],
            (2.., _) => &[Self::Cpu, Self::Memory],
            (_, Sorting::Memory) => &[Self::Memory],
            (1, _) | (_, Sorting::Cpu) => &[Self::Cpu],
            _ => &[],
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Processes => "PIDS",
            Self::Cpu => "CPU",
            Self::Memory => "MEM",
        }
    }

    fn cell(self, host: &Host, load: Load) -> Cell {
        if load.processes == 0 {
            return (Tone::Dim, String::new());
        }
        match self {
            Self::Processes => (Tone::Dim, load.processes.to_string()),
            // A figure that is shown as "0%" is dim.
            Self::Cpu if load.cpu_percent < 0.5 => (Tone::Dim, format_cpu(host, load.cpu_percent)),
            Self::Cpu => (Tone::Plain, format_cpu(host, load.cpu_percent)),
            Self::Memory => (Tone::Plain, format_memory(load.memory_bytes)),
        }
    }
}

/// Draws the Units pane.
pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let is_active = app.active_pane == Pane::Units;
    let mut title = line(Tone::Strong, "Units");
    if let Some(sorting) = app.unit_sorting.label() {
        title = title.add(Tone::Accent, format_args!(" {sorting}"));
    }
    // The frame puts a blank on each side of the title.
    let title_width = title.width() + 2;
    let inside = draw_frame(title, is_active, area, buffer);
    if app.unit_rows.is_empty() {
        if !app.search.is_empty() {
            draw_lines(&[line(Tone::Dim, " No match")], inside, buffer);
        }
        return;
    }

    let row_width = usize::from(inside.width).min(MAX_ROW_WIDTH);
    let figures = Figure::for_width(row_width, app.unit_sorting);
    let label_width = row_width.saturating_sub(MARK_WIDTH + figures.len() * FIGURE_WIDTH);
    if label_width >= title_width {
        // The headings go on the frame, so that they cost no row.
        let headings = figures.iter().fold(plain(""), |headings, figure| {
            headings.add(Tone::Dim, format_args!("{:>FIGURE_WIDTH$}", figure.heading()))
        });
        let column = inside.x + saturating_u16(MARK_WIDTH + label_width);
        draw_label(headings, Position::new(column, area.y), buffer);
    }

    let visible_rows = app.unit_cursor.scroll_into_view(inside.height);
    let lines: Vec<Line> = app.unit_rows[visible_rows.clone()]
        .iter()
        .map(|index| unit_line(app, &app.model.overview.units[*index], label_width, figures))
        .collect();
    SelectionList { lines: &lines, visible_rows, cursor: &app.unit_cursor, is_active }
        .render(inside, buffer);
}

/// Returns a unit's row. The name and the note share `label_width`, so a name is cut only to make
/// room for a note that is there.
fn unit_line(app: &App, row: &UnitRow, label_width: usize, figures: &[Figure]) -> Line {
    let host = &app.model.host;
    let note = &row.note;
    let name_width = label_width.saturating_sub(note.text.len());
    let gap = usize::from(!note.text.is_empty());
    let name = list_name(host, row.id());
    let name = words::truncate(&name, name_width.saturating_sub(gap).max(MIN_NAME_WIDTH));

    let mark = if app.marked_units.contains(row.id()) { line(Tone::Warn, "*") } else { plain(" ") };
    let mut unit_line =
        mark.add(Tone::Plain, format_args!("{name:<name_width$}")).add(note.tone, &note.text);
    for figure in figures {
        let (tone, text) = figure.cell(host, row.summary.load);
        unit_line = unit_line.add(tone, format_args!(" {text:>width$}", width = FIGURE_WIDTH - 1));
    }
    unit_line
}

/// Returns the unit's name as the list shows it: without `.service`, and after its user's name if a
/// user's manager runs it.
fn list_name(host: &Host, unit: &UnitId) -> String {
    match unit.manager {
        Manager::User(uid) => format!("{}/{}", host.machine.user_name(uid), unit.short_name()),
        Manager::System if unit.kind() == UnitKind::Service => unit.short_name().to_owned(),
        Manager::System => unit_display_name(host, unit),
    }
}
