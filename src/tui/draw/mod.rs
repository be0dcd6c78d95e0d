//! Drawing. Panes lay out what the analysis says, and decide nothing.

pub mod bars;
mod dialog;
pub mod findings;
pub mod forecast;
mod key_bar;
mod log;
mod members;
pub mod orphans;
mod units;

use std::cell::Cell;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;
use ratatui::widgets::{Block, Widget};

use super::app::{App, Cursor, Pane};
use super::dialog::{Content, Dialog};
use super::layout;
use crate::host::Pid;
use crate::output::doc::{self, Line, Tone, cell};
use crate::output::terminal::{TerminalCapabilities, ascii_for};

pub fn draw(app: &App, abilities: TerminalCapabilities, buffer: &mut Buffer) {
    let areas = layout::areas(app);
    put(buffer, areas.header, &[bars::header(app, areas.header.width.into())]);
    put(buffer, areas.banner, bars::banner(app).as_slice());
    put(buffer, areas.keys, &[key_bar::keys(app, areas.keys.width.into())]);
    if app.pane == Pane::Findings {
        findings::draw(app, &areas, buffer);
    }
    units::draw(app, areas.units, buffer);
    orphans::draw(app, areas.orphans, buffer);
    members::draw(app, areas.members, buffer);
    members::draw_details(app, areas.details, buffer);
    forecast::draw(app, areas.forecast, buffer);
    match &app.dialog {
        Some(open @ Dialog { content: Content::Log(_, view), .. }) => {
            log::draw(app, open, view, areas.body, buffer);
        }
        Some(open) => dialog::draw(app, open, areas.body, buffer),
        None => {}
    }
    for cell in &mut buffer.content {
        if !abilities.colour {
            cell.fg = Color::Reset;
        }
        if !abilities.unicode && !cell.symbol().is_ascii() {
            cell.set_char(cell.symbol().chars().next().map_or('?', ascii_for));
        }
    }
}

/// The terminal's own palette, so that a light theme works too.
fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Dim => Style::new().dim(),
        Tone::Bad => Style::new().red().bold(),
        Tone::Warn => Style::new().yellow(),
        Tone::Good => Style::new().green(),
        Tone::Accent => Style::new().cyan(),
    }
}

fn put(buffer: &mut Buffer, area: Rect, lines: &[Line]) {
    let area = area.intersection(buffer.area);
    for (row, line) in area.rows().zip(lines) {
        let spans = line
            .cut(area.width.into())
            .spans()
            .iter()
            .map(|(tone, text)| Span::styled(text.clone(), style(*tone)))
            .collect::<Vec<_>>();
        ratatui::text::Line::from(spans).render(row, buffer);
    }
}

/// Draws a frame with its title, and returns the inside.
fn frame(buffer: &mut Buffer, area: Rect, title: Line, has_focus: bool) -> Rect {
    let area = area.intersection(buffer.area);
    let block =
        Block::bordered().border_style(style(if has_focus { Tone::Accent } else { Tone::Dim }));
    let inside = block.inner(area);
    block.render(area, buffer);
    let title = doc::plain(" ")
        .then(title)
        .cut(inside.width.saturating_sub(1).into())
        .add(Tone::Plain, " ");
    let place = Rect {
        y: area.y,
        height: area.height.min(1),
        width: u16::try_from(title.width()).unwrap_or(0).min(inside.width),
        ..inside
    }
    .intersection(area);
    ratatui::widgets::Clear.render(place, buffer);
    put(buffer, place, &[title]);
    inside
}

/// Writes over part of a frame, from this column on.
fn inscribe(buffer: &mut Buffer, (x, y): (u16, u16), text: Line) {
    let width = u16::try_from(text.width()).unwrap_or(u16::MAX);
    let place = Rect::new(x, y, width, 1).intersection(buffer.area);
    ratatui::widgets::Clear.render(place, buffer);
    put(buffer, place, &[text]);
}

/// A note on the lower edge of the frame around `inside`.
fn footnote(buffer: &mut Buffer, inside: Rect, text: &str) {
    let note = doc::line(Tone::Accent, format_args!(" {text} "));
    let width = u16::try_from(note.width()).unwrap_or(u16::MAX);
    if width < inside.width {
        inscribe(buffer, (inside.right() - width - 1, inside.bottom()), note);
    }
}

/// Wraps and scrolls a document, and says how much of it is hidden.
fn document(buffer: &mut Buffer, inside: Rect, text: &[Line], scroll: &Cell<usize>, hint: &str) {
    let padded = inside.inner(ratatui::layout::Margin::new(1, 0));
    let lines = doc::fit(text, padded.width.into());
    let hidden = lines.len().saturating_sub(inside.height.into());
    scroll.set(scroll.get().min(hidden));
    put(buffer, padded, &lines[scroll.get()..]);
    if hidden > scroll.get() {
        footnote(buffer, inside, &format!("↓ {} more{hint}", hidden - scroll.get()));
    }
}

/// The rows of a list to draw. The list then stays where it is for as long as the selection is among them.
fn window<K: PartialEq + Clone>(cursor: &Cursor<K>, count: usize, height: u16) -> Range<usize> {
    let shown = cursor.window(count, height);
    cursor.top.set(shown.start);
    shown
}

/// Draws `lines`, which are the rows in `shown` after any headings.
fn list(
    buffer: &mut Buffer,
    inside: Rect,
    lines: &[Line],
    shown: &Range<usize>,
    (selected, count): (usize, usize),
    has_focus: bool,
) {
    put(buffer, inside, lines);
    let offset =
        (lines.len() + selected).checked_sub(shown.end).filter(|_| shown.contains(&selected));
    if let Some(row) = offset
        .and_then(|offset| inside.intersection(buffer.area).rows().nth(offset))
        .filter(|row| row.width > 0)
    {
        buffer[(row.x, row.y)].set_char('▶').set_style(Style::reset());
        if has_focus {
            buffer.set_style(
                row,
                Style::new()
                    .fg(Color::Reset)
                    .add_modifier(Modifier::REVERSED)
                    .remove_modifier(Modifier::DIM),
            );
        }
    }
    if shown.len() < count {
        footnote(buffer, inside, &format!("{} of {count}", selected + 1));
    }
}

/// The column before a PID: marked by the operator, or named by a finding.
fn flag(app: &App, pid: Pid) -> doc::Cell {
    match app.model.checked.by_process.get(&pid) {
        _ if app.is_marked(pid) => cell(Tone::Accent, "*"),
        Some(severity) => cell(*severity, "!"),
        None => cell(Tone::Plain, " "),
    }
}

/// A table whose rows each begin with the process's flag.
fn process_table(
    app: &App,
    headings: &[&str],
    pids: &[Pid],
    gap: usize,
    row: impl Fn(usize, Pid) -> Vec<doc::Cell>,
) -> Vec<Line> {
    let table = doc::table(
        headings,
        pids.iter().enumerate().map(|(index, pid)| row(index, *pid)).collect(),
        0,
        gap,
    );
    let flags =
        std::iter::once(cell(Tone::Plain, " ")).chain(pids.iter().map(|pid| flag(app, *pid)));
    flags
        .zip(table)
        .map(|((tone, flag), line)| doc::plain(" ").add(tone, flag).then(line))
        .collect()
}
