//! Orphans and leftovers across the host.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::host::Manager;
use crate::output::doc::{Line, Tone, cell, line};
use crate::text::words;
use crate::tree::process::parent;
use crate::tui::app::{App, Pane};
use crate::tui::overview::{Stray, UnitRow};

const LONGEST_NAME: usize = 32;
/// The pane's width goes by this many rows, so that it does not change as the list scrolls.
const MEASURED_ROWS: usize = 8;

fn strays<'a>(app: &'a App, rows: &[usize]) -> Vec<&'a Stray> {
    rows.iter().map(|index| &app.model.overview.strays[*index]).collect()
}

/// Names are cut at `limit`. The parent is given only without one.
fn table(app: &App, strays: &[&Stray], limit: Option<usize>) -> Vec<Line> {
    let (host, pids): (_, Vec<_>) =
        (&app.model.host, strays.iter().map(|stray| stray.pid).collect());
    let mut headings = vec![">PID", ">PPID", "PROGRAM", "UNIT", "HOW", "FATE"];
    headings.retain(|heading| limit.is_none() || *heading != ">PPID");
    super::process_table(app, &headings, &pids, 1, |index, pid| {
        let (stray, room) = (strays[index], limit.unwrap_or(LONGEST_NAME));
        let fate = match app.model.fates.get(&pid) {
            Some(fate) if stray.is_by_design => cell(Tone::Plain, fate),
            Some(fate) => cell(*fate, fate),
            None => cell(Tone::Dim, "…"),
        };
        let cells = [
            Some(cell(Tone::Plain, pid)),
            limit.is_none().then(|| cell(Tone::Plain, parent(host, pid))),
            Some(cell(Tone::Strong, words::cut(&host.name(pid), room))),
            Some(cell(Tone::Plain, words::cut(stray.unit.short(), room))),
            Some(cell(Tone::Plain, stray.how)),
            Some((fate.0, format!("{:<8}", fate.1))),
        ];
        cells.into_iter().flatten().collect()
    })
}

fn width_of(lines: &[Line]) -> usize {
    lines.iter().map(Line::width).max().unwrap_or(0)
}

/// Inside the frame, for no name to be cut.
pub fn wanted_width(app: &App) -> usize {
    let first = &app.orphan_rows[..app.orphan_rows.len().min(MEASURED_ROWS)];
    if first.is_empty() {
        0
    } else {
        width_of(&table(app, &strays(app, first), Some(LONGEST_NAME)))
    }
}

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let has_focus = app.pane == Pane::Orphans;
    let inside = super::frame(buffer, area, line(Tone::Strong, "Orphans and leftovers"), has_focus);
    if app.orphan_rows.is_empty() {
        let units = &app.model.overview.units;
        let text = match app.model.host.manager(Manager::System) {
            _ if !app.has_read_the_host() => "",
            None => " Unknown without systemd",
            Some(_) if !app.search.is_empty() => " No match",
            Some(_) if units.iter().any(UnitRow::has_unknown_roles) => " Unknown for some units",
            Some(_) => " None found",
        };
        return super::put(buffer, inside, &[line(Tone::Dim, text)]);
    }
    let shown = super::window(&app.orphan, app.orphan_rows.len(), inside.height.saturating_sub(1));
    let strays = strays(app, &app.orphan_rows[shown.clone()]);
    // The parent gives way, and then the names, so that the fate is never what is cut.
    let limits = std::iter::once(None).chain((5..=LONGEST_NAME).rev().map(Some));
    let lines = limits
        .map(|limit| table(app, &strays, limit))
        .find(|lines| width_of(lines) <= inside.width.into())
        .unwrap_or_else(|| table(app, &strays, Some(4)));
    super::list(buffer, inside, &lines, &shown, (app.orphan.row, app.orphan_rows.len()), has_focus);
}
