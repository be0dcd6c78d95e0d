//! A dialog over the panes.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::{Clear, Widget};

use crate::actions::plan::Plan;
use crate::actions::report::title;
use crate::output::doc::{Doc, Line, Tone, fit, line, plain};
use crate::text::words;
use crate::tui::app::App;
use crate::tui::dialog::{Content, Dialog, SIGNALS};
use crate::tui::pages::Page;

const WIDEST: u16 = 110;

/// Beside the question, since in a long plan they lie below the edge of the screen.
fn warnings(plan: &Plan) -> Line {
    let loud = || plan.findings.iter().filter(|finding| finding.is_loud());
    let Some(worst) = loud().map(|finding| finding.severity).min() else {
        return Line::default();
    };
    let codes: BTreeSet<_> = loud().map(|finding| finding.code).collect();
    line(worst.into(), format_args!("   Read first: {}", words::list(&Vec::from_iter(codes))))
}

/// The title, the text, and the question, which stays in sight while the text scrolls.
fn parts(app: &App, content: &Content) -> (String, Doc, Doc) {
    match content {
        Content::Live(page) | Content::Log(page, _) => {
            let title = match page {
                Page::Details(_) => "Process".into(),
                Page::Forecast => "Forecast".into(),
                Page::KillModes => app
                    .forecast()
                    .map(|forecast| {
                        format!(
                            "{} {} under each KillMode",
                            crate::impact::report::forecast::title(forecast.named.action),
                            forecast.named.unit
                        )
                    })
                    .unwrap_or_default(),
                Page::Log(_) => "Log".into(),
                Page::Logout => "unitscope impact --logout".into(),
                Page::Reboot => "unitscope impact --reboot".into(),
                Page::Why => format!("unitscope why {}", app.why_subject().unwrap_or_default()),
                Page::ServiceFile(pid) => format!("unitscope unit-file {pid}"),
                Page::UnitFiles => format!(
                    "Files of {}",
                    app.unit.key.as_ref().map_or("no unit", |unit| unit.name())
                ),
                Page::Slices => format!("Slices {}", app.unit_sorting.words().unwrap_or("by name")),
            };
            let closeup = &app.model.selection_details;
            (
                title,
                if closeup.focus.page == Some(*page) {
                    closeup.page.clone()
                } else {
                    vec![plain("Reading")]
                },
                Doc::new(),
            )
        }
        Content::Fixed(title, text) | Content::Outcome(title, text) => {
            ((*title).into(), text.clone(), Doc::new())
        }
        Content::ChooseSignal(_, chosen) => {
            let row = |(index, signal)| {
                if index == *chosen {
                    line(Tone::Strong, format_args!("▶ {signal}"))
                } else {
                    plain(format_args!("  {signal}"))
                }
            };
            ("Which signal?".into(), SIGNALS.iter().enumerate().map(row).collect(), Doc::new())
        }
        Content::Planning(_) => ("Plan".into(), vec![plain("Reading the host afresh")], Doc::new()),
        Content::Plan(proposal) => {
            let question = match app.obstacle(&proposal.plan) {
                Some(why) => line(Tone::Warn, format_args!("Only a plan: {why}.")),
                None if proposal.is_revised => {
                    line(Tone::Bad, "The host has changed, and so has the plan. Go ahead? y/n")
                }
                None => line(Tone::Strong, "Go ahead? y/n").then(warnings(&proposal.plan)),
            };
            (format!("{}: the plan", title(&proposal.plan)), proposal.text.clone(), vec![question])
        }
        Content::Insisting(proposal) => {
            let codes: Vec<_> = proposal.plan.critical().map(|finding| finding.code).collect();
            let question = line(
                Tone::Bad,
                format_args!(
                    "This is critical: {}. Press ! to go ahead anyway.",
                    words::list(&codes)
                ),
            );
            (
                format!("{}: are you sure?", title(&proposal.plan)),
                proposal.text.clone(),
                vec![question],
            )
        }
        Content::Confirmed(proposal, _) => (
            format!("{}: confirmed", title(&proposal.plan)),
            proposal.text.clone(),
            vec![line(Tone::Strong, "Starting. Any key cancels.")],
        ),
        Content::Acting(_, steps, _) => ("Working".into(), steps.clone(), Doc::new()),
    }
}

pub fn draw(app: &App, dialog: &Dialog, body: Rect, buffer: &mut Buffer) {
    let (title, text, question) = parts(app, &dialog.content);
    let width = body.width.min(WIDEST);
    let rows = |text: &Doc| {
        u16::try_from(fit(text, usize::from(width).saturating_sub(4)).len()).unwrap_or(u16::MAX)
    };
    let for_question = if question.is_empty() { 0 } else { rows(&question).saturating_add(1) };
    let needed = rows(&text).saturating_add(for_question).saturating_add(2);
    // A sliver of the panes around it would show only broken frames.
    let height = if body.height.saturating_sub(needed) < 6 { body.height } else { needed };
    let area = Rect::new(
        body.x + (body.width - width) / 2,
        body.y + (body.height - height) / 3,
        width,
        height,
    )
    .intersection(buffer.area);
    // What lies behind is for orientation only.
    buffer.set_style(body, ratatui::style::Style::reset().dim());
    Clear.render(area, buffer);
    let inside = super::frame(buffer, area, line(Tone::Strong, title), true);
    let (upper, lower) =
        crate::tui::layout::top(inside, inside.height.saturating_sub(for_question));
    super::document(buffer, upper, &text, &dialog.scroll, "");
    super::document(buffer, crate::tui::layout::top(lower, 1).1, &question, &0.into(), "");
}
