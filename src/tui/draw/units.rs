//! The list of units.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::host::{Host, Manager, UnitId, UnitKind};
use crate::output::doc::{Line, Tone, line, plain};
use crate::text::words;
use crate::tree::process::{memory, percent};
use crate::tree::report::unit_name;
use crate::tui::app::{App, Pane};
use crate::tui::overview::UnitRow;
use crate::tui::sorting::Sorting;

/// For a name and its note. The figures get only what is left beyond this, unless the list is sorted by them.
const NAME_WIDTH: usize = 25;
/// Wider than this, the eye loses the row between a name and its figures.
const WIDEST: usize = 100;
const FIGURE_WIDTH: usize = 5;

#[derive(Clone, Copy)]
enum Figure {
    Processes,
    Cpu,
    Memory,
}

impl Figure {
    fn that_fit(width: usize, order: Sorting) -> &'static [Self] {
        match (width.saturating_sub(NAME_WIDTH + 1) / FIGURE_WIDTH, order) {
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

    fn of(self, host: &Host, row: &UnitRow) -> (Tone, String) {
        let load = row.summary.load;
        match self {
            _ if load.processes == 0 => (Tone::Dim, String::new()),
            Self::Processes => (Tone::Dim, load.processes.to_string()),
            Self::Cpu if load.cpu_percent < 0.5 => (Tone::Dim, percent(host, load.cpu_percent)),
            Self::Cpu => (Tone::Plain, percent(host, load.cpu_percent)),
            Self::Memory => (Tone::Plain, memory(load.memory)),
        }
    }
}

fn name(host: &Host, unit: &UnitId) -> String {
    match unit.manager {
        Manager::User(uid) => format!("{}/{}", host.machine.user_name(uid), unit.short()),
        Manager::System if unit.kind() == UnitKind::Service => unit.short().to_owned(),
        Manager::System => unit_name(host, unit),
    }
}

/// The name and the note share `room`, so a name is cut only for a note that is there.
fn describe(app: &App, row: &UnitRow, room: usize, figures: &[Figure]) -> Line {
    let (host, note) = (&app.model.host, &row.note);
    let for_name = room.saturating_sub(note.text.len());
    let name = words::cut(
        &name(host, row.id()),
        for_name.saturating_sub(usize::from(!note.text.is_empty())).max(4),
    );
    let mark = if app.marked_units.contains(row.id()) { line(Tone::Warn, "*") } else { plain(" ") };
    let start = mark.add(Tone::Plain, format_args!("{name:<for_name$}")).add(note.tone, &note.text);
    figures.iter().map(|figure| figure.of(host, row)).fold(start, |line, (tone, text)| {
        line.add(tone, format_args!(" {text:>width$}", width = FIGURE_WIDTH - 1))
    })
}

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let has_focus = app.pane == Pane::Units;
    let order = app.unit_sorting.words().map(|words| format!(" {words}")).unwrap_or_default();
    let title = line(Tone::Strong, "Units").add(Tone::Accent, order);
    let taken = title.width() + 2;
    let inside = super::frame(buffer, area, title, has_focus);
    if app.unit_rows.is_empty() {
        let text = if app.search.is_empty() { "" } else { " No match" };
        return super::put(buffer, inside, &[line(Tone::Dim, text)]);
    }
    let width = usize::from(inside.width).min(WIDEST);
    let figures = Figure::that_fit(width, app.unit_sorting);
    let room = width.saturating_sub(1 + figures.len() * FIGURE_WIDTH);
    if let Some(column) = u16::try_from(1 + room).ok().filter(|_| room >= taken) {
        // On the frame, so that they cost no row.
        let headings = figures.iter().map(|figure| format!("{:>FIGURE_WIDTH$}", figure.heading()));
        super::inscribe(
            buffer,
            (inside.x + column, area.y),
            line(Tone::Dim, headings.collect::<Vec<_>>().concat()),
        );
    }
    let shown = super::window(&app.unit, app.unit_rows.len(), inside.height);
    let rows = app.unit_rows[shown.clone()].iter().map(|index| &app.model.overview.units[*index]);
    let lines: Vec<Line> = rows.map(|row| describe(app, row, room, figures)).collect();
    super::list(buffer, inside, &lines, &shown, (app.unit.row, app.unit_rows.len()), has_focus);
}
