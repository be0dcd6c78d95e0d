//! The list of units.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::host::Manager;
use crate::report::doc::{Tone, line, plain};
use crate::text::words;
use crate::tui::app::{App, Pane};

const NOTE_WIDTH: usize = 10;

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let has_focus = app.pane == Pane::Units;
    let inside = super::frame(buffer, area, line(Tone::Strong, "Units"), has_focus);
    if app.unit_rows.is_empty() {
        return super::put(
            buffer,
            inside,
            &[line(
                Tone::Dim,
                if app.search.is_empty() {
                    ""
                } else {
                    " No match"
                },
            )],
        );
    }
    let (host, shown) = (
        &app.model.host,
        super::window(&app.unit, app.unit_rows.len(), inside.height),
    );
    let rows = || {
        app.unit_rows[shown.clone()]
            .iter()
            .map(|index| &app.model.overview.units[*index])
    };
    let digits = rows()
        .map(|row| row.view.members.len().to_string().len())
        .max()
        .unwrap_or(1);
    let room = usize::from(inside.width)
        .saturating_sub(digits + NOTE_WIDTH + 3)
        .min(40);
    let describe = |row: &crate::tui::view_model::UnitRow| {
        let name = match row.view.id.manager {
            Manager::User(uid) => {
                format!("{}/{}", host.machine.user_name(uid), row.view.id.short())
            }
            Manager::System if row.view.id.kind() == crate::host::UnitKind::Service => {
                row.view.id.short().to_owned()
            }
            Manager::System => crate::report::units::unit_name(host, &row.view.id),
        };
        let mark = if app.marked_units.contains(&row.view.id) {
            line(Tone::Warn, "*")
        } else {
            plain(" ")
        };
        mark.add(
            Tone::Plain,
            format_args!("{:<room$} ", words::cut(&name, room)),
        )
        .add(
            Tone::Dim,
            format_args!("{:>digits$} ", row.view.members.len()),
        )
        .add(row.note.0, &row.note.1)
    };
    super::list(
        buffer,
        inside,
        &rows().map(describe).collect::<Vec<_>>(),
        &shown,
        (app.unit.row, app.unit_rows.len()),
        has_focus,
    );
}
