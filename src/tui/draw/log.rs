//! The log dialog, which shows the journal of a unit or a process and covers all the panes.
//!
//! The log follows the end of the journal until the operator scrolls up. It then shows
//! `held_lines`, a copy of its lines that no longer changes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::{Clear, Widget};

use super::widgets::{Document, draw_frame};
use crate::output::doc::{Line, Tone, line, plain};
use crate::tui::state::app::App;
use crate::tui::state::dialog::Dialog;
use crate::tui::state::log_view::LogView;

/// Draws the log over `area`. `view` is the content of `dialog`.
pub fn draw(app: &App, dialog: &Dialog, view: &LogView, area: Rect, buffer: &mut Buffer) {
    Clear.render(area, buffer);
    let inside = draw_frame(log_title(app, view), /* is_active */ true, area, buffer);

    let details = &app.model.selection_details;
    // A background thread reads the journal, and its last text may be for another page.
    let lines = if details.focus.page == dialog.content.page() {
        view.matching_lines(&details.page_text)
    } else {
        vec![plain("Reading")]
    };
    if view.held_lines.is_none() {
        dialog.scroll_to_end();
    }
    Document::new(&lines).scroll(&dialog.scroll).render(inside, buffer);
}

fn log_title(app: &App, view: &LogView) -> Line {
    let subject = match view.pid {
        Some(pid) => app.model.host.label(pid),
        None => app.selected_unit().map(ToString::to_string).unwrap_or_default(),
    };
    let title = line(Tone::Strong, format_args!("Log of {subject}")).add(Tone::Dim, " · ");
    if view.held_lines.is_some() {
        title.add(Tone::Warn, "held; G follows")
    } else {
        title.add(Tone::Good, "following")
    }
}
