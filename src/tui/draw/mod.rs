//! Draws the screen's state into a buffer. The panes only show the results of the analysis, and
//! decide nothing about the host.
//!
//! `layout` asks the panes how much room they want, and gives each its area. Each pane has a module
//! that builds the lines of its visible rows and draws them with the shared `widgets`. `focus`
//! works out what is visible, for the background thread that analyses the host.

mod dialog;
mod findings;
mod focus;
mod forecast;
mod header;
mod key_bar;
pub(super) mod layout;
mod log;
mod members;
mod orphans;
mod process_table;
mod units;
mod widgets;

use ratatui::buffer::Buffer;
use ratatui::style::Color;

use self::layout::Areas;
use self::widgets::draw_lines;
use super::state::app::{App, Pane};
use super::state::dialog::DialogContent;
use crate::output::terminal::{TerminalCapabilities, ascii_for};

/// Draws the whole screen into an empty buffer of the size `app.size`.
pub fn draw(app: &App, capabilities: TerminalCapabilities, buffer: &mut Buffer) {
    let areas = Areas::new(app);
    draw_lines(&[header::header(app, areas.header.width.into())], areas.header, buffer);
    draw_lines(header::banner(app).as_slice(), areas.banner, buffer);
    draw_lines(&[key_bar::key_bar(app, areas.key_bar.width.into())], areas.key_bar, buffer);

    if app.active_pane == Pane::Findings {
        findings::draw_list(app, areas.findings, buffer);
        findings::draw_details(app, areas.finding_details, buffer);
    }
    // A pane that is not shown has an empty area, so drawing it has no effect.
    units::draw(app, areas.units, buffer);
    orphans::draw(app, areas.orphans, buffer);
    members::draw(app, areas.members, buffer);
    members::draw_details(app, areas.process_details, buffer);
    forecast::draw(app, areas.forecast, buffer);

    if let Some(open_dialog) = &app.dialog {
        match &open_dialog.content {
            DialogContent::Log(view) => log::draw(app, open_dialog, view, areas.body, buffer),
            _ => dialog::draw(app, open_dialog, areas.body, buffer),
        }
    }
    reduce_to_capabilities(capabilities, buffer);
}

/// Removes the colours and replaces the symbols that the terminal cannot show.
fn reduce_to_capabilities(capabilities: TerminalCapabilities, buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if !capabilities.has_colour {
            cell.fg = Color::Reset;
        }
        if !capabilities.has_unicode && !cell.symbol().is_ascii() {
            cell.set_char(cell.symbol().chars().next().map_or('?', ascii_for));
        }
    }
}
