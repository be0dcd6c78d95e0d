//! Drawing a dialog as a box over the dimmed panes, and the words that each kind of dialog shows.
//!
//! Most dialogs show a plan, which lists the steps of a change to the host and awaits the
//! operator's answer. A plan's findings are its warnings. A page is a document that a background
//! thread keeps up to date, such as the details of a process.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Clear, Widget};

use super::widgets::{Document, document_height, draw_frame, saturating_u16};
use crate::actions;
use crate::actions::plan::Plan;
use crate::impact::wording;
use crate::output::doc::{Doc, Line, Tone, line, plain};
use crate::text::words;
use crate::tui::model::focus::Page;
use crate::tui::model::proposal::Proposal;
use crate::tui::state::app::App;
use crate::tui::state::dialog::{Dialog, DialogContent, SIGNALS};
use crate::tui::state::promote_form::{LABELS, PromoteForm};

const MAX_WIDTH: u16 = 110;
/// A dialog that would leave fewer rows of the panes than this takes the full height, because a
/// sliver of the panes shows only broken frames.
const MIN_UNCOVERED_ROWS: u16 = 6;

/// The words of a dialog.
struct DialogText {
    title: String,
    text: Doc,
    /// The question below a plan or the fields of a form, which stay in sight while the text
    /// scrolls.
    question: Doc,
}

/// Draws the dialog over `body`, the area of the panes.
pub fn draw(app: &App, dialog: &Dialog, body: Rect, buffer: &mut Buffer) {
    let DialogText { title, text, question } = DialogText::new(app, &dialog.content);
    let width = body.width.min(MAX_WIDTH);
    // A blank row separates the question from the text, and the frame takes two more rows.
    let footer_height = if question.is_empty() { 0 } else { document_height(&question, width) + 1 };
    let height = saturating_u16(document_height(&text, width) + footer_height + 2);
    let area = place_dialog(body, width, height);

    buffer.set_style(body, Style::reset().dim());
    Clear.render(area, buffer);
    let inside = draw_frame(line(Tone::Strong, title), /* is_active */ true, area, buffer);

    let [text_area, footer] =
        Layout::vertical([Fill(1), Length(saturating_u16(footer_height))]).areas(inside);
    let [_, question_area] = Layout::vertical([Length(1), Fill(1)]).areas(footer);
    Document::new(&text).scroll(&dialog.scroll).render(text_area, buffer);
    Document::new(&question).render(question_area, buffer);
}

/// Returns the dialog's area: centred across `body`, with a third of the spare rows above it.
fn place_dialog(body: Rect, width: u16, wanted_height: u16) -> Rect {
    let is_nearly_full = body.height.saturating_sub(wanted_height) < MIN_UNCOVERED_ROWS;
    let height = if is_nearly_full { body.height } else { wanted_height };
    Rect::new(body.x + (body.width - width) / 2, body.y + (body.height - height) / 3, width, height)
}

impl DialogText {
    fn new(app: &App, content: &DialogContent) -> Self {
        match content {
            DialogContent::Page(page) => Self::for_page(app, *page),
            DialogContent::Log(view) => Self::for_page(app, Page::Log(view.pid)),
            DialogContent::Text { title, text } | DialogContent::Outcome { title, text } => {
                Self::without_question(title, text.clone())
            }
            DialogContent::ChooseSignal { selected, .. } => {
                Self::without_question("Which signal?", signal_menu(*selected))
            }
            DialogContent::PromoteForm(form) => Self {
                title: "Promote: the service".into(),
                text: form_introduction(form),
                question: form_fields(form),
            },
            DialogContent::Planning(_) => {
                Self::without_question("Plan", vec![plain("Reading the host afresh")])
            }
            DialogContent::Plan(proposal) => {
                Self::for_plan(proposal, "the plan", plan_question(app, proposal))
            }
            DialogContent::CriticalWarning(proposal) => {
                Self::for_plan(proposal, "are you sure?", critical_question(&proposal.plan))
            }
            DialogContent::Confirmed { proposal, .. } => {
                let last_chance = line(Tone::Strong, "Starting. Any key cancels.");
                Self::for_plan(proposal, "confirmed", last_chance)
            }
            DialogContent::Running { steps, .. } => {
                Self::without_question("Working", steps.clone())
            }
        }
    }

    fn without_question(title: &str, text: Doc) -> Self {
        Self { title: title.to_owned(), text, question: Doc::new() }
    }

    /// Returns the page's text, or "Reading" until the background thread has supplied this page.
    fn for_page(app: &App, page: Page) -> Self {
        let details = &app.model.selection_details;
        let has_arrived = details.focus.page == Some(page);
        let text = if has_arrived { details.page_text.clone() } else { vec![plain("Reading")] };
        Self::without_question(&page_title(app, page), text)
    }

    fn for_plan(proposal: &Proposal, stage: &str, question: Line) -> Self {
        Self {
            title: format!("{}: {stage}", actions::report::title(&proposal.plan)),
            text: proposal.text.clone(),
            question: vec![question],
        }
    }
}

/// Returns a page's title. A page that a command also prints is named after that command.
fn page_title(app: &App, page: Page) -> String {
    match page {
        Page::Details(_) => "Process".into(),
        Page::Forecast => "Forecast".into(),
        Page::KillModes => match app.forecast() {
            Some(forecast) => {
                let event = wording::job::action_title(forecast.named.action);
                format!("{event} {} under each KillMode", forecast.named.unit)
            }
            None => String::new(),
        },
        Page::Log(_) => "Log".into(),
        Page::Logout => "unitscope impact --logout".into(),
        Page::Reboot => "unitscope impact --reboot".into(),
        Page::Why => format!("unitscope why {}", app.why_subject().unwrap_or_default()),
        Page::UnitFiles => {
            format!("Files of {}", app.selected_unit().map_or("no unit", |unit| unit.name()))
        }
    }
}

fn signal_menu(selected: usize) -> Doc {
    let mut menu: Doc = SIGNALS.iter().map(|signal| plain(format_args!("  {signal}"))).collect();
    menu[selected] = line(Tone::Strong, format_args!("▶ {}", SIGNALS[selected]));
    menu
}

fn form_introduction(form: &PromoteForm) -> Doc {
    let mut text: Doc = form.problems.iter().map(|problem| line(Tone::Warn, problem)).collect();
    text.push(plain("Leave a field empty to have it taken from the running daemon."));
    text
}

fn form_fields(form: &PromoteForm) -> Doc {
    let mut rows = Doc::new();
    for (index, (label, text)) in LABELS.iter().zip(&form.fields).enumerate() {
        let (tone, marker, cursor) = if index == form.selected {
            (Tone::Strong, "▶", "_")
        } else {
            (Tone::Plain, " ", "")
        };
        let row = line(tone, format_args!("{marker} {label:<10} ")).hanging();
        rows.push(row.add(tone, format_args!("{text}{cursor}")));
    }
    rows
}

fn plan_question(app: &App, proposal: &Proposal) -> Line {
    if let Some(obstacle) = app.plan_obstacle(&proposal.plan) {
        line(Tone::Warn, format_args!("Only a plan: {obstacle}."))
    } else if proposal.is_revised {
        line(Tone::Bad, "The host has changed, and so has the plan. Go ahead? y/n")
    } else {
        line(Tone::Strong, "Go ahead? y/n").append(warning_codes(&proposal.plan))
    }
}

/// Returns the codes of the plan's warnings and critical findings. They stand beside the question,
/// because in a long plan the findings themselves lie below the edge of the screen.
fn warning_codes(plan: &Plan) -> Line {
    let warnings = plan.findings.iter().filter(|finding| finding.is_warning_or_worse());
    // The worst severity sorts first.
    let Some(worst) = warnings.clone().map(|finding| finding.severity).min() else {
        return Line::default();
    };
    let codes: BTreeSet<_> = warnings.map(|finding| finding.code).collect();
    line(worst.into(), format_args!("   Read first: {}", words::list(&Vec::from_iter(codes))))
}

fn critical_question(plan: &Plan) -> Line {
    let codes: Vec<_> = plan.critical_findings().map(|finding| finding.code).collect();
    let codes = words::list(&codes);
    line(Tone::Bad, format_args!("This is critical: {codes}. Press ! to go ahead anyway."))
}
