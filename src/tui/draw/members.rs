//! The selected unit's processes, and the details of one.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::impact::report::forecast::{self, tone_of};
use crate::output::doc::{Cell, Line, Tone, cell, line, plain};
use crate::tree::process::{
    age, branch, command_line, memory, or_unknown, parent, percent, ports, short_command_line, user,
};
use crate::tree::report::heading;
use crate::tui::app::{App, Pane};
use crate::tui::member_rows::MemberRow;
use crate::tui::overview::{Load, UnitRow};

const HEADINGS: [&str; 10] =
    [">PID", ">PPID", "USER", "ROLE", "FATE", ">AGE", ">CPU", ">MEM", "PORTS", "COMMAND"];
const FATE: usize = 4;
/// The columns that stay while the command lines are scrolled.
const BESIDE_WHOLE_COMMANDS: [usize; 4] = [0, 3, FATE, 9];
const LONGEST_COMMAND: usize = 32 << 10;

fn title(app: &App) -> Line {
    let Some(row) = app.selected_unit() else {
        return line(Tone::Strong, "Members");
    };
    if app.model.is_a_preview {
        return line(Tone::Strong, row.id());
    }
    let (host, load) = (&app.model.host, row.summary.load);
    let mut title = heading(host, row.view());
    if let Some(order) = app.member_sorting.words() {
        title = title.add(Tone::Dim, " · ").add(Tone::Accent, order);
    }
    if load.processes > 0 {
        let figures =
            format!("CPU {} MEM {}", percent(host, load.cpu_percent), memory(load.memory));
        title = title.add(Tone::Dim, " · ").add(Tone::Plain, figures);
    }
    title
}

/// On the frame, beside the position in the list, so that it costs no row.
fn draw_standing(app: &App, inside: Rect, buffer: &mut Buffer) {
    const FOR_THE_POSITION: usize = 14;
    let closeup = &app.model.selection_details;
    if closeup.focus.unit == app.unit.key && !closeup.standing.is_empty() && inside.width > 16 {
        let taken = if app.member_rows.len() < inside.height.into() { 0 } else { FOR_THE_POSITION };
        let standing = plain(format_args!(" {} ", closeup.standing.join(" · ")));
        super::inscribe(
            buffer,
            (inside.x, inside.bottom()),
            standing.cut(usize::from(inside.width) - taken),
        );
    }
}

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    let (has_focus, rows) = (app.pane == Pane::Members, &app.member_rows);
    let inside = super::frame(buffer, area, title(app), has_focus);
    draw_standing(app, inside, buffer);
    if rows.is_empty() {
        let view = app.selected_unit().map(UnitRow::view);
        let text = view
            .into_iter()
            .flat_map(|view| [Some("No process.".to_owned()), view.schedule.clone()]);
        return super::document(
            buffer,
            inside,
            &text.flatten().map(plain).collect::<Vec<_>>(),
            &0.into(),
            "",
        );
    }
    let shown = super::window(&app.member, rows.len(), inside.height.saturating_sub(1));
    let lines = table(app, &rows[shown.clone()], inside.width.into());
    super::list(buffer, inside, &lines, &shown, (app.member.row, rows.len()), has_focus);
}

fn table(app: &App, rows: &[MemberRow], width: usize) -> Vec<Line> {
    let (host, is_wide, steps) = (&app.model.host, width >= 110, app.command_scroll.get());
    let pids: Vec<_> = rows.iter().map(|row| row.member.pid).collect();
    let event =
        app.forecast().filter(|_| is_wide).map(|forecast| forecast::title(forecast.named.action));
    let fate_heading = event.map(|event| format!("ON {}", event.to_uppercase()));
    let mut headings = HEADINGS;
    headings[FATE] = fate_heading.as_deref().unwrap_or(HEADINGS[FATE]);
    let lay_out = |command: &dyn Fn(&MemberRow) -> String| {
        super::process_table(
            app,
            &chosen(headings, steps > 0),
            &pids,
            1 + usize::from(is_wide),
            |index, _| chosen(cells(app, &rows[index], command(&rows[index])), steps > 0),
        )
    };
    let used = lay_out(&|_| String::new()).last().map_or(0, Line::width);
    let room = width.saturating_sub(used).max(1);
    if steps == 0 {
        return lay_out(&|row| {
            let lead = branch(row.member.depth) + &multitude(row);
            let left = room.saturating_sub(lead.chars().count()).max(1);
            lead + &short_command_line(host, row.member.pid, left)
        });
    }
    let whole =
        |row: &MemberRow| multitude(row) + &command_line(host, row.member.pid, LONGEST_COMMAND);
    let longest = rows.iter().map(|row| whole(row).chars().count()).max().unwrap_or(0);
    let step = (room / 2).max(1);
    let steps = steps.min(1 + longest.saturating_sub(room).div_ceil(step));
    app.command_scroll.set(steps);
    let (lead, skipped) = (if steps > 1 { "…" } else { "" }, (steps - 1) * step);
    lay_out(&|row| {
        lead.chars()
            .chain(whole(row).chars().skip(skipped + lead.chars().count()).take(room + 1))
            .collect()
    })
}

fn chosen<T>(columns: [T; HEADINGS.len()], is_scrolled: bool) -> Vec<T> {
    let kept = columns
        .into_iter()
        .enumerate()
        .filter(|(index, _)| !is_scrolled || BESIDE_WHOLE_COMMANDS.contains(index));
    kept.map(|(_, column)| column).collect()
}

fn multitude(row: &MemberRow) -> String {
    match (row.twins.len(), row.folded.len()) {
        (0, 0) => String::new(),
        (0, folded) => format!("+{folded} "),
        (twins, _) => format!("{}× ", twins + 1),
    }
}

/// A folded row must not look safer than what it hides.
fn fate(app: &App, row: &MemberRow) -> Cell {
    let worst = app.forecast().and_then(|forecast| {
        let fates = row.covered().map(|pid| {
            (forecast.effects.processes.fate_of(pid), tone_of(&app.model.host, forecast, pid))
        });
        fates.min_by_key(|(fate, tone)| (*fate, *tone == Tone::Plain))
    });
    worst.map_or_else(|| cell(Tone::Dim, "…"), |(fate, tone)| cell(tone, fate))
}

fn cells(app: &App, row: &MemberRow, command: String) -> [Cell; HEADINGS.len()] {
    let (host, member, pid) = (&app.model.host, row.member, row.member.pid);
    let load = Load::of(host, row.covered());
    [
        cell(Tone::Plain, pid),
        cell(Tone::Plain, parent(host, pid)),
        cell(Tone::Plain, user(host, pid)),
        if app.model.is_a_preview {
            cell(Tone::Dim, "…")
        } else {
            cell(member.role, member.role)
        },
        fate(app, row),
        cell(Tone::Plain, or_unknown(host, pid, |stat| age(host.age(stat)))),
        cell(Tone::Plain, percent(host, load.cpu_percent)),
        cell(Tone::Plain, or_unknown(host, pid, |_| memory(load.memory))),
        cell(Tone::Accent, ports(host, pid)),
        (if app.is_found(pid) { Tone::Strong } else { Tone::Plain }, command),
    ]
}

pub fn draw_details(app: &App, area: Rect, buffer: &mut Buffer) {
    let inside = super::frame(buffer, area, line(Tone::Strong, "Process"), false);
    let closeup = &app.model.selection_details;
    if closeup.focus.process == app.selected_process() {
        super::document(buffer, inside, &closeup.details, &0.into(), ": Enter on the process");
    }
}
