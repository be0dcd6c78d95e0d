//! The journal, over the whole body.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::{Clear, Widget};

use crate::output::doc::{Tone, line, plain};
use crate::tui::app::App;
use crate::tui::dialog::Dialog;
use crate::tui::log_view::LogView;
use crate::tui::pages::Page;

pub fn draw(app: &App, dialog: &Dialog, view: &LogView, body: Rect, buffer: &mut Buffer) {
    let subject = match (dialog.page(), &app.unit.key) {
        (Some(Page::Log(Some(pid))), _) => app.model.host.label(pid),
        (_, unit) => unit.as_ref().map(ToString::to_string).unwrap_or_default(),
    };
    let (tone, mode) = if view.held.is_some() {
        (Tone::Warn, "held; G follows")
    } else {
        (Tone::Good, "following")
    };
    let title =
        line(Tone::Strong, format_args!("Log of {subject}")).add(Tone::Dim, " · ").add(tone, mode);
    let area = body.intersection(buffer.area);
    Clear.render(area, buffer);
    let inside = super::frame(buffer, area, title, true);
    let closeup = &app.model.selection_details;
    let lines = if closeup.focus.page == dialog.page() {
        view.shown(&closeup.page)
    } else {
        vec![plain("Reading")]
    };
    if view.held.is_none() {
        dialog.scroll.set(usize::MAX);
    }
    super::document(buffer, inside, &lines, &dialog.scroll, "");
}
