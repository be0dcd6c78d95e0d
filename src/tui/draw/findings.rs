//! The findings, with the selected one in full below them.

use std::time::Duration;

use ratatui::buffer::Buffer;

use crate::output::doc::{Doc, Tone, cell, fit, line, table};
use crate::output::finding_text;
use crate::text::words;
use crate::tui::app::App;
use crate::tui::layout::Areas;

fn selected_in_full(app: &App) -> Doc {
    app.selected_finding().map(finding_text::finding).unwrap_or_default()
}

/// Inside the frame of the lower pane.
pub fn wanted_rows(app: &App, width: u16) -> usize {
    fit(&selected_in_full(app), width.saturating_sub(4).into()).len()
}

pub fn draw(app: &App, areas: &Areas, buffer: &mut Buffer) {
    let (all, full) = (&app.model.checked.findings, selected_in_full(app));
    let (upper, lower) = (areas.findings, areas.finding);
    let coverage = match app.model.coverage {
        _ if app.saved_as.is_some() => String::new(),
        (done, total, _) if done < total => format!(" · {done} of {total} units checked so far"),
        (_, _, oldest) if oldest > 10 => {
            format!(" · files as of up to {} ago", words::span(Duration::from_secs(oldest)))
        }
        _ => String::new(),
    };
    let inside = super::frame(
        buffer,
        upper,
        line(Tone::Strong, "Findings")
            .add(
                Tone::Plain,
                format_args!(" · {}", finding_text::tally(all, app.model.checked.is_complete)),
            )
            .add(Tone::Warn, coverage),
        true,
    );
    let shown = super::window(&app.finding, app.finding_rows.len(), inside.height);
    let row = |index: &usize| {
        let found = &all[*index];
        let unit = found.unit.as_ref().map_or("(host)", |unit| unit.short());
        vec![
            cell(found.severity, found.severity),
            cell(Tone::Strong, found.code),
            cell(Tone::Plain, words::cut(unit, 30)),
            cell(Tone::Dim, if upper.width >= 100 { &found.message } else { "" }),
        ]
    };
    let lines =
        table(&["", "", "", ""], app.finding_rows[shown.clone()].iter().map(row).collect(), 2, 2);
    super::list(
        buffer,
        inside,
        &lines[1..],
        &shown,
        (app.finding.row, app.finding_rows.len()),
        true,
    );
    let inside = super::frame(
        buffer,
        lower,
        full.first().cloned().unwrap_or_else(|| line(Tone::Dim, "Finding")),
        false,
    );
    super::document(
        buffer,
        inside,
        full.get(1..).unwrap_or_default(),
        &0.into(),
        ": unitscope check",
    );
}
