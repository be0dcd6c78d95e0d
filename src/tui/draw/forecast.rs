//! What the chosen event does to the selected unit.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::impact::job::Forecast;
use crate::impact::report::forecast;
use crate::output::doc::{Doc, Line, Tone, fit, labelled, line, plain};
use crate::output::finding::Finding;
use crate::output::finding_text;
use crate::tree::process;
use crate::tui::app::{App, Pane};

/// With fewer rows, the findings are only named.
const ROWS_FOR_FINDINGS: u16 = 14;

fn text(app: &App, expected: &Forecast, spells_out_findings: bool) -> Doc {
    let mut text = forecast::summary(&app.model.host, expected);
    text.extend(process::unread(&app.model.unread));
    let all = app.findings_of(expected);
    if spells_out_findings {
        text.extend(
            all.iter()
                .flat_map(|found| std::iter::once(plain("")).chain(finding_text::finding(found))),
        );
    } else {
        let code = |line: Line, found: &&Finding| {
            line.add(found.severity.into(), found.code).add(Tone::Plain, " ")
        };
        text.extend(
            (!all.is_empty())
                .then(|| all.iter().fold(labelled("Findings (f): ", ""), code).trimmed()),
        );
    }
    text
}

/// Inside the frame. While a forecast is awaited it goes by the last one, so that the panes do not jump twice.
pub fn wanted_rows(app: &App, width: u16, spells_out_findings: bool) -> usize {
    let last = app.model.selection_details.forecast.as_ref();
    last.map_or(0, |last| {
        fit(&text(app, last, spells_out_findings), width.saturating_sub(4).into()).len()
    })
}

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let has_focus = app.pane == Pane::Forecast;
    let title = app
        .forecast()
        .map_or_else(|| line(Tone::Strong, forecast::title(app.shown_action())), forecast::heading);
    let inside = super::frame(buffer, area, title, has_focus);
    let Some(expected) = app.forecast() else {
        return;
    };
    if !has_focus {
        app.forecast_scroll.set(0);
    }
    let has_room = inside.height >= ROWS_FOR_FINDINGS
        || wanted_rows(app, area.width, true) <= inside.height.into();
    let hint = if has_focus { ", Enter for all" } else { "" };
    super::document(buffer, inside, &text(app, expected, has_room), &app.forecast_scroll, hint);
}
