//! The Members pane, which lists the selected unit's processes, and the pane with the details of
//! the selected process.
//!
//! A process's role is what it is to its unit, such as main or worker. Its fate is what a restart,
//! or another event that the operator has chosen, would do to it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;

use super::process_table::process_table;
use super::widgets::{Document, SelectionList, draw_frame, draw_label};
use crate::forecast::fate::FateKind;
use crate::host::{Host, Pid};
use crate::impact::job::Forecast;
use crate::impact::report::process_table::fate_tone;
use crate::impact::wording;
use crate::output::doc::{Cell, Doc, Line, Tone, cell, line, plain};
use crate::tree::process::{
    branch_prefix, container_prefix, format_age, format_cpu, format_from_stat, format_memory,
    format_parent, format_ports, format_user, short_command_line,
};
use crate::tree::report::unit_heading;
use crate::tui::model::load::Load;
use crate::tui::state::app::{App, Pane};
use crate::tui::state::member_row::MemberRow;

const HEADING_ROWS: u16 = 1;
/// From this width on, the columns are further apart, and the fate's heading names the event.
const WIDE_TABLE: usize = 110;
/// The room on the lower border for the selection's position in the list, such as "12 of 345".
const POSITION_WIDTH: usize = 14;
/// The unit's status is shown only on a border that is wider than this.
const TOO_NARROW_FOR_STATUS: u16 = 16;

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    let is_active = app.active_pane == Pane::Members;
    let inside = draw_frame(pane_title(app), is_active, area, buffer);
    draw_unit_status(app, inside, buffer);
    if app.member_rows.is_empty() {
        Document::new(&empty_message(app)).render(inside, buffer);
        return;
    }

    let visible_rows =
        app.member_cursor.scroll_into_view(inside.height.saturating_sub(HEADING_ROWS));
    let rows = &app.member_rows[visible_rows.clone()];
    let lines = MemberTable { app, rows, width: inside.width.into() }.with_short_commands();
    SelectionList { lines: &lines, visible_rows, cursor: &app.member_cursor, is_active }
        .render(inside, buffer);
}

/// Draws the details of the selected process, once the background thread has supplied them.
pub fn draw_details(app: &App, area: Rect, buffer: &mut Buffer) {
    let inside =
        draw_frame(line(Tone::Strong, "Process"), /* is_active */ false, area, buffer);
    let details = &app.model.selection_details;
    if details.focus.process == app.selected_process() {
        Document::new(&details.process_text)
            .after_hidden_count(": Enter on the process")
            .render(inside, buffer);
    }
}

fn pane_title(app: &App) -> Line {
    let Some(row) = app.selected_unit_row() else {
        return line(Tone::Strong, "Members");
    };
    // On a large host, a preview is drawn before systemd has been asked anything.
    if app.model.is_preview {
        return line(Tone::Strong, row.id());
    }

    let host = &app.model.host;
    let mut title = unit_heading(host, row.view());
    if let Some(sorting) = app.member_sorting.label() {
        title = title.add(Tone::Dim, " · ").add(Tone::Accent, sorting);
    }
    let load = row.summary.load;
    if load.processes > 0 {
        let figures = format!(
            "CPU {} MEM {}",
            format_cpu(host, load.cpu_percent),
            format_memory(load.memory_bytes)
        );
        title = title.add(Tone::Dim, " · ").add(Tone::Plain, figures);
    }
    title
}

/// Draws the unit's status on the lower border, where it costs no row.
fn draw_unit_status(app: &App, inside: Rect, buffer: &mut Buffer) {
    let details = &app.model.selection_details;
    if details.focus.unit.as_ref() != app.selected_unit()
        || details.unit_status.is_empty()
        || inside.width <= TOO_NARROW_FOR_STATUS
    {
        return;
    }
    // If rows are hidden, the border also shows the selection's position.
    let shows_all_rows = app.member_rows.len() + usize::from(HEADING_ROWS) <= inside.height.into();
    let width = usize::from(inside.width) - if shows_all_rows { 0 } else { POSITION_WIDTH };
    let status = plain(format_args!(" {} ", details.unit_status.join(" · ")));
    draw_label(status.cut(width), Position::new(inside.x, inside.bottom()), buffer);
}

/// Returns the text for a unit without processes, which includes the unit's schedule if it has one.
fn empty_message(app: &App) -> Doc {
    let Some(row) = app.selected_unit_row() else {
        return Doc::new();
    };
    let mut message = vec![plain("No process.")];
    message.extend(row.view().schedule.iter().map(plain));
    message
}

/// The visible rows of the pane. Their last column, the command, gets the width that is left.
struct MemberTable<'a> {
    app: &'a App,
    rows: &'a [MemberRow],
    width: usize,
}

impl MemberTable<'_> {
    /// Returns the table with each command indented to its place in the tree, and shortened to fit.
    fn with_short_commands(&self) -> Vec<Line> {
        let command_width = self.command_width();
        self.lines(&|row| {
            let prefix = branch_prefix(row.member.depth)
                + &count_prefix(row)
                + &container_prefix(&self.app.model.host, row.member.pid);
            let width = command_width.saturating_sub(prefix.chars().count()).max(1);
            prefix + &short_command_line(&self.app.model.host, row.member.pid, width)
        })
    }

    /// Returns the width that the other columns leave for the command.
    fn command_width(&self) -> usize {
        // A row with an empty command is as wide as the other columns together.
        let used = self.lines(&|_| String::new()).last().map_or(0, Line::width);
        self.width.saturating_sub(used).max(1)
    }

    /// Returns the table, with what `command` returns for each row as its last column.
    fn lines(&self, command: &dyn Fn(&MemberRow) -> String) -> Vec<Line> {
        let is_wide = self.width >= WIDE_TABLE;
        let fate = match self.app.forecast() {
            Some(forecast) if is_wide => {
                format!("ON {}", wording::job::action_title(forecast.named.action).to_uppercase())
            }
            _ => "FATE".to_owned(),
        };
        // A heading that begins with `>` is aligned to the right.
        let headings =
            &[">PID", ">PPID", "USER", "ROLE", &fate, ">AGE", ">CPU", ">MEM", "PORTS", "COMMAND"];
        let rows = self.rows.iter().map(|row| (row.member.pid, self.cells(row, command(row))));
        let column_gap = if is_wide { 2 } else { 1 };
        process_table(self.app, headings, rows, column_gap)
    }

    fn cells(&self, row: &MemberRow, command: String) -> Vec<Cell> {
        let app = self.app;
        let host = &app.model.host;
        let pid = row.member.pid;
        let role = if app.model.is_preview {
            cell(Tone::Dim, "…")
        } else {
            cell(Tone::from(row.member.role), row.member.role)
        };
        let command =
            cell(if app.is_search_match(pid) { Tone::Strong } else { Tone::Plain }, command);
        let load = Load::of_processes(host, row.covered_pids());
        vec![
            cell(Tone::Plain, pid),
            cell(Tone::Plain, format_parent(host, pid)),
            cell(Tone::Plain, format_user(host, pid)),
            role,
            fate_cell(app, row),
            cell(Tone::Plain, format_from_stat(host, pid, |stat| format_age(host.age(stat)))),
            cell(Tone::Plain, format_cpu(host, load.cpu_percent)),
            cell(Tone::Plain, format_from_stat(host, pid, |_| format_memory(load.memory_bytes))),
            cell(Tone::Accent, format_ports(host, pid)),
            command,
        ]
    }
}

/// One row can stand for several processes, which its prefix counts.
///
/// Returns "7× " for seven identical workers, "+5 " for five folded descendants, or nothing.
fn count_prefix(row: &MemberRow) -> String {
    match (row.siblings.len(), row.folded.len()) {
        (0, 0) => String::new(),
        (0, folded) => format!("+{folded} "),
        (siblings, _) => format!("{}× ", siblings + 1),
    }
}

/// Returns the worst fate among the row's processes, since a folded row must not look safer than
/// what it hides.
///
/// The worst fate sorts first. Of two equal fates the coloured one wins, since `fate_tone` leaves a
/// fate plain only if the operator expects it, as for the main process in a restart.
fn fate_cell(app: &App, row: &MemberRow) -> Cell {
    let host = &app.model.host;
    let worst = app.forecast().and_then(|forecast| {
        row.covered_pids()
            .map(|pid| fate_with_tone(host, forecast, pid))
            .min_by_key(|(fate, tone)| (*fate, *tone == Tone::Plain))
    });
    worst.map_or_else(|| cell(Tone::Dim, "…"), |(fate, tone)| cell(tone, fate))
}

/// Returns a process's fate. A rescued process is shown with the forecast of its old unit, which
/// lists a process outside that unit only if the event may harm it.
fn fate_with_tone(host: &Host, forecast: &Forecast, pid: Pid) -> (FateKind, Tone) {
    let is_rescued = host.process(pid).is_some_and(|process| process.unit != forecast.named.unit);
    match forecast.effects.processes.get(pid) {
        None if is_rescued && forecast.is_complete => (FateKind::Survives, Tone::Good),
        _ => (forecast.effects.processes.fate_of(pid), fate_tone(host, forecast, pid)),
    }
}
