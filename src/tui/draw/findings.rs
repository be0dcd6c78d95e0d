//! The Findings pane, which lists the findings of the whole host, and the pane below it that gives
//! the selected finding in full.
//!
//! A finding is a warning or a note about the host, with a code and a fix. A background thread
//! checks the units a few at a time, so the list can be partial or old.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::widgets::{Document, SelectionList, document_height, draw_frame};
use crate::output::doc::{Cell, Doc, Line, Tone, cell, line, table};
use crate::output::finding::Finding;
use crate::output::finding_text;
use crate::text::words;
use crate::tui::state::app::App;

const MAX_UNIT_WIDTH: usize = 30;
/// A narrower list leaves out the messages.
const MIN_WIDTH_FOR_MESSAGES: u16 = 100;
/// The title gives the age of the oldest result once that result is older than this.
const FRESH_SECONDS: u64 = 10;

/// Draws the list of findings, which is shown only while it is the active pane.
pub fn draw_list(app: &App, area: Rect, buffer: &mut Buffer) {
    let inside = draw_frame(list_title(app), /* is_active */ true, area, buffer);
    let visible_rows = app.finding_cursor.scroll_into_view(inside.height);
    let rows = app.finding_rows[visible_rows.clone()]
        .iter()
        .map(|index| cells(&app.model.check_results.findings[*index], area.width))
        .collect();

    // The list has no headings, so the table's first line is left out.
    let lines = table(&[""; 4], rows, /* indent */ 2, /* gap */ 2);
    SelectionList {
        lines: &lines[1..],
        visible_rows,
        cursor: &app.finding_cursor,
        is_active: true,
    }
    .render(inside, buffer);
}

/// Draws the selected finding, with its first line as the frame's title.
pub fn draw_details(app: &App, area: Rect, buffer: &mut Buffer) {
    let mut text = details_text(app);
    let title = if text.is_empty() { line(Tone::Dim, "Finding") } else { text.remove(0) };
    let inside = draw_frame(title, /* is_active */ false, area, buffer);
    // If the text does not fit, the frame says "↓ 3 more: unitscope check".
    Document::new(&text).after_hidden_count(": unitscope check").render(inside, buffer);
}

/// Returns how many rows the selected finding needs inside a frame of `frame_width`.
pub fn wanted_details_height(app: &App, frame_width: u16) -> usize {
    document_height(&details_text(app), frame_width)
}

fn details_text(app: &App) -> Doc {
    app.selected_finding().map(finding_text::finding).unwrap_or_default()
}

/// Returns the title, which counts the findings and warns if they are partial or old.
fn list_title(app: &App) -> Line {
    let results = &app.model.check_results;
    let counts = finding_text::count_by_severity(&results.findings, results.is_complete);
    let title = line(Tone::Strong, "Findings").add(Tone::Plain, format_args!(" · {counts}"));
    // A saved host is checked all at once, and never changes.
    if app.snapshot().is_some() {
        return title;
    }

    let coverage = app.model.check_coverage;
    if coverage.checked_units < coverage.total_units {
        let progress = format!("{} of {}", coverage.checked_units, coverage.total_units);
        title.add(Tone::Warn, format_args!(" · {progress} units checked so far"))
    } else if coverage.oldest_seconds > FRESH_SECONDS {
        let age = words::duration(Duration::from_secs(coverage.oldest_seconds));
        title.add(Tone::Warn, format_args!(" · files as of up to {age} ago"))
    } else {
        title
    }
}

fn cells(finding: &Finding, pane_width: u16) -> Vec<Cell> {
    let unit = finding.unit.as_ref().map_or("(host)", |unit| unit.short_name());
    vec![
        cell(finding.severity, finding.severity),
        cell(Tone::Strong, finding.code),
        cell(Tone::Plain, words::truncate(unit, MAX_UNIT_WIDTH)),
        cell(Tone::Dim, if pane_width >= MIN_WIDTH_FOR_MESSAGES { &finding.message } else { "" }),
    ]
}
