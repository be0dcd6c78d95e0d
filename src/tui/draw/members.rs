//! The selected unit's processes, and the details of one.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::query::roles::Member;
use crate::report::doc::{Tone, cell, line};
use crate::report::process::{
    age, branch, cpu, memory, or_unknown, parent, ports, short_command_line, user,
};
use crate::report::units::heading;
use crate::tui::app::{App, Pane};

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let (has_focus, host, members) = (app.pane == Pane::Members, &app.model.host, app.members());
    let view = app.selected_unit().map(|row| &row.view);
    let inside = super::frame(
        buffer,
        area,
        view.map_or_else(|| line(Tone::Strong, "Members"), |view| heading(host, view)),
        has_focus,
    );
    let closeup = &app.model.closeup;
    if closeup.focus.unit == app.unit.key && !closeup.standing.is_empty() && inside.width > 16 {
        // On the frame, beside the position in the list, so that it costs no row.
        let standing = line(
            Tone::Plain,
            format_args!(" {} ", closeup.standing.join(" · ")),
        )
        .cut(
            usize::from(inside.width)
                - if members.len() < inside.height.into() {
                    0
                } else {
                    14
                },
        );
        let place = Rect::new(
            inside.x,
            inside.bottom(),
            u16::try_from(standing.width()).unwrap_or(0),
            1,
        )
        .intersection(buffer.area);
        ratatui::widgets::Widget::render(ratatui::widgets::Clear, place, buffer);
        super::put(buffer, place, &[standing]);
    }
    if members.is_empty() {
        let text = view
            .map(|view| [Some("No process.".to_owned()), view.schedule.clone()])
            .into_iter()
            .flatten()
            .flatten();
        return super::document(
            buffer,
            inside,
            &text.map(crate::report::doc::plain).collect::<Vec<_>>(),
            &0.into(),
            "",
        );
    }
    let shown = super::window(&app.member, members.len(), inside.height.saturating_sub(1));
    let pids: Vec<_> = members[shown.clone()]
        .iter()
        .map(|member| member.pid)
        .collect();
    let is_wide = inside.width >= 110;
    let fate_heading = app.forecast().filter(|_| is_wide).map_or_else(
        || "FATE".to_owned(),
        |forecast| {
            format!(
                "ON {}",
                crate::report::forecast::title(forecast.named.action).to_uppercase()
            )
        },
    );
    let headings = [
        ">PID",
        ">PPID",
        "USER",
        "ROLE",
        &fate_heading,
        ">AGE",
        ">CPU",
        ">MEM",
        "PORTS",
        "COMMAND",
    ];
    let lay_out = |room: usize| {
        super::process_table(
            app,
            &headings,
            &pids,
            1 + usize::from(is_wide),
            |index, _| row(app, &members[shown.start + index], room),
        )
    };
    let used = lay_out(0).last().map_or(0, crate::report::doc::Line::width);
    let lines = lay_out(usize::from(inside.width).saturating_sub(used).max(1));
    super::list(
        buffer,
        inside,
        &lines,
        &shown,
        (app.member.row, members.len()),
        has_focus,
    );
}

/// `room` is the width that is left for the command.
fn row(app: &App, member: &Member, room: usize) -> Vec<crate::report::doc::Cell> {
    let (host, pid) = (&app.model.host, member.pid);
    let indent = branch(member.depth);
    let is_found = !app.search.is_empty() && app.process_matches(pid);
    let command = if room == 0 {
        String::new()
    } else {
        format!(
            "{indent}{}",
            short_command_line(
                host,
                pid,
                room.saturating_sub(indent.chars().count()).max(1)
            )
        )
    };
    vec![
        cell(Tone::Plain, pid),
        cell(Tone::Plain, parent(host, pid)),
        cell(Tone::Plain, user(host, pid)),
        cell(member.role, member.role),
        app.forecast().map_or_else(
            || cell(Tone::Dim, "…"),
            |forecast| {
                cell(
                    forecast.effects.processes.fate_of(pid),
                    forecast.effects.processes.fate_of(pid),
                )
            },
        ),
        cell(
            Tone::Plain,
            or_unknown(host, pid, |stat| age(host.age(stat))),
        ),
        cell(Tone::Plain, cpu(host, pid)),
        cell(
            Tone::Plain,
            or_unknown(host, pid, |stat| memory(stat.resident_bytes)),
        ),
        cell(Tone::Accent, ports(host, pid)),
        cell(if is_found { Tone::Strong } else { Tone::Plain }, command),
    ]
}

pub fn draw_details(app: &App, area: Rect, buffer: &mut Buffer) {
    let inside = super::frame(buffer, area, line(Tone::Strong, "Process"), false);
    let closeup = &app.model.closeup;
    if closeup.focus.process == app.selected_process() {
        super::document(
            buffer,
            inside,
            &closeup.details,
            &0.into(),
            ": Enter on the process",
        );
    }
}
