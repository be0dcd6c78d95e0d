//! What the chosen event does to the selected unit.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::findings::finding::Finding;
use crate::report::doc::{Line, Tone, labelled, line, plain};
use crate::report::{findings, forecast, process};
use crate::tui::app::{App, Pane};

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let has_focus = app.pane == Pane::Forecast;
    let title = app.forecast().map_or_else(
        || line(Tone::Strong, forecast::title(app.shown_action())),
        forecast::heading,
    );
    let inside = super::frame(buffer, area, title, has_focus);
    let Some(expected) = app.forecast() else {
        return;
    };
    let mut text = forecast::summary(&app.model.host, expected);
    text.extend(process::unread(&app.model.unread));
    let standing = app.model.checked.findings.iter().filter(|found| {
        found.unit.as_ref() == Some(&expected.named.unit) && !expected.has(found.code)
    });
    let all: Vec<_> = expected.findings.iter().chain(standing).collect();
    if inside.height >= 14 {
        text.extend(
            all.iter()
                .flat_map(|found| std::iter::once(plain("")).chain(findings::finding(found))),
        );
    } else {
        let code = |line: Line, found: &&Finding| {
            line.add(found.severity.into(), found.code)
                .add(Tone::Plain, " ")
        };
        text.extend(
            (!all.is_empty()).then(|| all.iter().fold(labelled("Findings: ", ""), code).trimmed()),
        );
    }
    if !has_focus {
        app.forecast_scroll.set(0);
    }
    super::document(
        buffer,
        inside,
        &text,
        &app.forecast_scroll,
        if has_focus { ", Enter for all" } else { "" },
    );
}
