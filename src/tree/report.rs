//! `tree` and `orphans` as text.

use super::orphans::Orphan;
use super::process::{age, branch, command_line, or_unknown, parent, user};
use crate::forecast::scenario::Action;
use crate::host::{Host, UnitId};
use crate::output::doc::{Doc, Line, Tone, cell, line, plain, table};
use crate::query::activity::{Activity, UnitView};

const COMMAND_LIMIT: usize = 300;

/// Without systemd the processes are in no unit at all.
pub fn unit_name(host: &Host, unit: &UnitId) -> String {
    if !host.machine.runs_systemd && *unit == UnitId::root() {
        "(no unit)".into()
    } else {
        unit.to_string()
    }
}

pub fn heading(host: &Host, view: &UnitView) -> Line {
    let tone = match view.activity {
        Activity::Failed => Tone::Bad,
        Activity::Running | Activity::Scheduled | Activity::Exited => Tone::Plain,
        _ => Tone::Warn,
    };
    let heading = line(Tone::Strong, unit_name(host, &view.id))
        .add(Tone::Dim, " · ")
        .add(tone, view.activity);
    view.kill_mode.into_iter().fold(heading, |heading, mode| {
        heading.add(Tone::Dim, " · ").add(Tone::Plain, format_args!("KillMode={mode}"))
    })
}

pub fn tree(host: &Host, views: &[&UnitView]) -> Doc {
    let row = |view: &UnitView, member: &crate::query::roles::Member| {
        let pid = member.pid;
        let home = host
            .process(pid)
            .map(|process| &process.unit)
            .filter(|home| **home != view.id)
            .map(|home| format!("(in {home}) "))
            .unwrap_or_default();
        vec![
            cell(Tone::Plain, pid),
            (Tone::Plain, parent(host, pid)),
            (Tone::Plain, user(host, pid)),
            cell(member.role, member.role),
            (Tone::Plain, or_unknown(host, pid, |stat| age(host.age(stat)))),
            (
                Tone::Plain,
                [branch(member.depth), home, command_line(host, pid, COMMAND_LIMIT)].concat(),
            ),
        ]
    };
    let rows: Vec<_> =
        views.iter().flat_map(|view| view.members.iter().map(|member| row(view, member))).collect();
    let has_rows = !rows.is_empty();
    let mut rows =
        table(&[">PID", ">PPID", "USER", "ROLE", ">AGE", "COMMAND"], rows, 2, 2).into_iter();
    let mut doc: Doc = rows.next().into_iter().filter(|_| has_rows).collect();
    for view in views {
        doc.push(heading(host, view));
        doc.extend(
            view.schedule.iter().map(|schedule| line(Tone::Dim, format_args!("  {schedule}"))),
        );
        doc.extend(rows.by_ref().take(view.members.len()));
    }
    doc
}

pub fn orphans(host: &Host, orphans: &[Orphan], is_complete: bool) -> Doc {
    if orphans.is_empty() {
        let text = if is_complete {
            "No orphans or leftovers found."
        } else {
            "Orphans and leftovers are unknown: not everything could be read."
        };
        return vec![plain(text)];
    }
    let row = |orphan: &Orphan| {
        vec![
            cell(Tone::Plain, orphan.pid),
            cell(Tone::Plain, parent(host, orphan.pid)),
            cell(Tone::Strong, host.name(orphan.pid)),
            cell(
                Tone::Plain,
                host.process(orphan.pid)
                    .map(|process| process.unit.to_string())
                    .unwrap_or_default(),
            ),
            cell(Tone::Plain, orphan.role),
            cell(Tone::Plain, orphan.how),
            cell(if orphan.is_by_design { Tone::Plain } else { orphan.fate.into() }, orphan.fate),
            cell(Tone::Plain, command_line(host, orphan.pid, COMMAND_LIMIT)),
        ]
    };
    let mut homes =
        orphans.iter().filter_map(|orphan| host.process(orphan.pid)).map(|process| &process.unit);
    let has_a_login = homes.any(|home| Action::usual_for(home) == Action::Logout);
    let mut rows = table(
        &[
            ">PID",
            ">PPID",
            "PROGRAM",
            "UNIT",
            "ROLE",
            "HOW",
            if has_a_login { "ON RESTART OR LOGOUT" } else { "ON RESTART" },
            "COMMAND",
        ],
        orphans.iter().map(row).collect(),
        0,
        2,
    )
    .into_iter();
    let mut doc: Doc = rows.next().into_iter().collect();
    for (row, orphan) in rows.zip(orphans) {
        doc.extend([row, plain("      ").hanging().add(Tone::Dim, orphan.evidence.join(" "))]);
    }
    doc
}
