//! The Forecast pane, which says what a restart or another event would do to the selected unit.
//!
//! The forecast is followed by the unit's findings, which are warnings with a code and a fix.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::widgets::{Document, document_height, draw_frame};
use crate::impact::job::Forecast;
use crate::impact::report::forecast;
use crate::impact::wording;
use crate::output::doc::{Doc, Tone, labelled, line};
use crate::output::{finding_text, unread_text};
use crate::tui::state::app::{App, Pane};

/// A pane with this many rows gives the findings in full, even if they have to be scrolled to.
const ROWS_FOR_FULL_FINDINGS: u16 = 14;

/// How much the pane says about each finding.
#[derive(Clone, Copy)]
pub enum FindingsDetail {
    /// One line lists the findings' codes.
    Codes,
    /// Each finding has its message and its fix.
    Full,
}

/// Returns how many rows the text needs inside a frame of `frame_width`.
///
/// Until the forecast of a newly selected unit arrives, the previous forecast is measured.
/// Otherwise the pane would shrink and then grow again.
pub fn wanted_height(app: &App, frame_width: u16, detail: FindingsDetail) -> usize {
    match &app.model.selection_details.forecast {
        Some(last) => document_height(&forecast_text(app, last, detail), frame_width),
        None => 0,
    }
}

/// Draws the Forecast pane. Until the selected unit's forecast arrives, the pane has only a title.
pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let is_active = app.active_pane == Pane::Forecast;
    let Some(forecast) = app.forecast() else {
        let title = line(Tone::Strong, wording::job::action_title(app.forecast_action()));
        draw_frame(title, is_active, area, buffer);
        return;
    };
    let inside = draw_frame(forecast::heading(&app.model.host, forecast), is_active, area, buffer);
    // Only the active pane can be scrolled, so an inactive pane shows its summary from the top.
    if !is_active {
        app.forecast_scroll.set(0);
    }

    let has_room = inside.height >= ROWS_FOR_FULL_FINDINGS
        || wanted_height(app, area.width, FindingsDetail::Full) <= inside.height.into();
    let detail = if has_room { FindingsDetail::Full } else { FindingsDetail::Codes };
    Document::new(&forecast_text(app, forecast, detail))
        .scroll(&app.forecast_scroll)
        .after_hidden_count(if is_active { ", Enter for all" } else { "" })
        .render(inside, buffer);
}

fn forecast_text(app: &App, forecast: &Forecast, detail: FindingsDetail) -> Doc {
    let mut text = vec![forecast::verdict_line(&app.model.host, forecast)];
    text.extend(forecast::summary(&app.model.host, forecast));
    text.extend(unread_text::unread_lines(&app.model.unread));

    let findings = app.forecast_findings(forecast);
    if findings.is_empty() {
        return text;
    }
    match detail {
        FindingsDetail::Full => {
            let findings: Vec<_> = findings.into_iter().cloned().collect();
            text.extend(finding_text::list_findings(&findings));
        }
        FindingsDetail::Codes => {
            let mut codes = labelled("Findings (f): ", "");
            let mut shown = BTreeSet::new();
            for finding in findings.into_iter().filter(|finding| shown.insert(finding.code)) {
                codes = codes.add(finding.severity.into(), finding.code).add(Tone::Plain, " ");
            }
            text.push(codes.trimmed());
        }
    }
    text
}
