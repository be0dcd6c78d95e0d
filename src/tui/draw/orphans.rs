//! Orphans and leftovers across the host.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::host::Manager;
use crate::report::doc::{Tone, cell, line};
use crate::report::process::parent;
use crate::text::words;
use crate::tui::app::{App, Pane};

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let (has_focus, host) = (app.pane == Pane::Orphans, &app.model.host);
    let inside = super::frame(
        buffer,
        area,
        line(Tone::Strong, "Orphans and leftovers"),
        has_focus,
    );
    if app.orphan_rows.is_empty() {
        let text = match host.manager(Manager::System) {
            _ if !app.has_model => "",
            None => " Unknown without systemd",
            Some(_) if app.search.is_empty() => " None found",
            Some(_) => " No match",
        };
        return super::put(buffer, inside, &[line(Tone::Dim, text)]);
    }
    let shown = super::window(
        &app.orphan,
        app.orphan_rows.len(),
        inside.height.saturating_sub(1),
    );
    let strays: Vec<_> = app.orphan_rows[shown.clone()]
        .iter()
        .map(|index| &app.model.overview.strays[*index])
        .collect();
    let pids: Vec<_> = strays.iter().map(|stray| stray.pid).collect();
    let lay_out = |limit: usize| {
        super::process_table(
            app,
            &[">PID", ">PPID", "PROGRAM", "UNIT", "HOW", "FATE"],
            &pids,
            1,
            |index, pid| {
                vec![
                    cell(Tone::Plain, pid),
                    cell(Tone::Plain, parent(host, pid)),
                    cell(
                        Tone::Strong,
                        words::cut(&words::short_program(&host.program(pid)), limit),
                    ),
                    cell(Tone::Plain, words::cut(strays[index].unit.short(), limit)),
                    cell(Tone::Plain, strays[index].how),
                    app.model.closeup.fates.get(&pid).map_or_else(
                        || cell(Tone::Dim, "…"),
                        |fate| {
                            cell(
                                if strays[index].is_by_design {
                                    Tone::Plain
                                } else {
                                    (*fate).into()
                                },
                                fate,
                            )
                        },
                    ),
                ]
            },
        )
    };
    // The names give way, so that the fate is never what is cut.
    let fits = |lines: &Vec<crate::report::doc::Line>| {
        lines.iter().all(|line| line.width() <= inside.width.into())
    };
    let lines = (5..=32)
        .rev()
        .map(lay_out)
        .find(fits)
        .unwrap_or_else(|| lay_out(4));
    super::list(
        buffer,
        inside,
        &lines,
        &shown,
        (app.orphan.row, app.orphan_rows.len()),
        has_focus,
    );
}
