//! The answers of `unitscope tree` and `unitscope orphans` as text.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, and
//! a leftover is a process that remains from an earlier run of its unit. The type `Orphan` stands
//! for both. Its fate says whether it would die in its unit's restart. A member is a process of a
//! unit.
//!
//! In a table, a heading that begins with `>` aligns its column to the right.

use super::orphans::Orphan;
use super::process::{
    branch_prefix, command_line, container_prefix, format_age, format_from_stat, format_parent,
    format_user,
};
use super::unit_view::{Activity, UnitView};
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::Action;
use crate::host::{Host, Pid, UnitId};
use crate::output::doc::{Cell, Doc, Line, Tone, cell, line, plain, table};
use crate::query::roles::Member;
use crate::text::words;

/// The most characters of a command line that a row shows.
const COMMAND_LIMIT: usize = 300;
/// The most characters of a name in the list of orphans, which keeps the fate within 80 columns.
const NAME_LIMIT: usize = 18;

/// Returns the name to show for a unit. A container's scope goes by the container's name. Without
/// systemd, the root slice stands for "(no unit)".
pub fn unit_display_name(host: &Host, unit: &UnitId) -> String {
    if let Some(container) = host.container_in_scope(unit) {
        format!("{} ({})", container.name, container.client)
    } else if !host.machine.runs_systemd && *unit == UnitId::root_slice() {
        "(no unit)".into()
    } else {
        unit.to_string()
    }
}

/// Returns the line above a unit's processes, with the unit's name, activity and KillMode.
pub fn unit_heading(host: &Host, view: &UnitView) -> Line {
    let activity_tone = match view.activity {
        Activity::Failed => Tone::Bad,
        Activity::Running | Activity::Scheduled | Activity::Exited => Tone::Plain,
        _ => Tone::Warn,
    };
    let start = line(Tone::Strong, unit_display_name(host, &view.id))
        .add(Tone::Dim, " · ")
        .add(activity_tone, view.activity);
    match view.kill_mode {
        Some(mode) => start.add(Tone::Dim, " · ").add(Tone::Plain, format_args!("KillMode={mode}")),
        None => start,
    }
}

/// Lays out the answer of `tree`: each unit's heading, followed by its processes.
pub fn tree(host: &Host, views: &[&UnitView]) -> Doc {
    // All units share one table, so that their columns line up under a single header.
    let cells: Vec<Vec<Cell>> = views
        .iter()
        .flat_map(|view| view.members.iter().map(|member| member_cells(host, &view.id, member)))
        .collect();
    let has_processes = !cells.is_empty();
    let headings = [">PID", ">PPID", "USER", "ROLE", ">AGE", "COMMAND"];
    let mut rows = table(&headings, cells, /* indent */ 2, /* gap */ 2).into_iter();
    let header = rows.next();

    let mut doc = Doc::new();
    if has_processes {
        doc.extend(header);
    }
    for view in views {
        doc.push(unit_heading(host, view));
        if let Some(schedule) = &view.schedule {
            doc.push(line(Tone::Dim, format_args!("  {schedule}")));
        }
        doc.extend(rows.by_ref().take(view.members.len()));
    }
    doc
}

/// Returns the cells of a process that is listed under `unit`.
fn member_cells(host: &Host, unit: &UnitId, member: &Member) -> Vec<Cell> {
    let pid = member.pid;
    // A unit's main or control process can be in the cgroup of another unit.
    let location = match host.process(pid) {
        Some(process) if process.unit != *unit => format!("(in {}) ", process.unit),
        _ => String::new(),
    };
    let command = [
        branch_prefix(member.depth),
        location,
        container_prefix(host, pid),
        command_line(host, pid, COMMAND_LIMIT),
    ]
    .concat();
    vec![
        cell(Tone::Plain, pid),
        (Tone::Plain, format_parent(host, pid)),
        (Tone::Plain, format_user(host, pid)),
        cell(member.role, member.role),
        (Tone::Plain, format_from_stat(host, pid, |stat| format_age(host.age(stat)))),
        (Tone::Plain, command),
    ]
}

/// Lays out the answer of `orphans`: how many would die, and a row for each orphan or leftover.
///
/// An empty list is reported as good news only if `is_complete` says that everything was read.
pub fn orphans(host: &Host, orphans: &[Orphan], is_complete: bool) -> Doc {
    if orphans.is_empty() {
        return vec![plain(if is_complete {
            "No orphans or leftovers found."
        } else {
            "Orphans and leftovers are unknown: not everything could be read."
        })];
    }

    // A login session cannot be restarted, so the fate of its processes is their fate in a logout.
    let has_login_session = orphans
        .iter()
        .filter_map(|orphan| host.process(orphan.pid))
        .any(|process| Action::usual_for(&process.unit) == Action::Logout);
    let event = if has_login_session { "a restart or a logout" } else { "a restart" };
    let headings = [">PID", "PROGRAM", "UNIT", "ROLE", "HOW", "FATE", "COMMAND"];
    let cells = orphans.iter().map(|orphan| orphan_cells(host, orphan)).collect();
    let mut doc = vec![orphans_verdict(host, orphans, event, is_complete)];
    doc.extend(table(&headings, cells, /* indent */ 2, /* gap */ 2));
    doc
}

/// Names the orphans with the worst fate in `event`, which happens to each orphan's own unit.
fn orphans_verdict(host: &Host, orphans: &[Orphan], event: &str, is_complete: bool) -> Line {
    // The worst fate sorts first.
    let worst = orphans.iter().map(|orphan| orphan.fate).min().unwrap_or(FateKind::Unknown);
    let pids: Vec<Pid> = orphans.iter().filter(|it| it.fate == worst).map(|it| it.pid).collect();
    let names = host.names(&pids);
    let verdict = match worst {
        FateKind::Dies => format!("{names} would die in {event}."),
        FateKind::AtRisk => format!("{names} would be at risk in {event}."),
        FateKind::Unknown => format!("Whether {names} would survive {event} is unknown."),
        FateKind::Survives if is_complete => format!("Each of these would survive {event}."),
        FateKind::Survives => return line(Tone::Warn, "This list may be incomplete."),
    };
    line(worst.into(), verdict)
}

fn orphan_cells(host: &Host, orphan: &Orphan) -> Vec<Cell> {
    let unit = host.process(orphan.pid).map(|process| host.short_unit_name(&process.unit));
    // A program that is meant to outlive its parent, such as a tmux server, raises no alarm.
    let fate_tone = if orphan.is_by_design { Tone::Plain } else { orphan.fate.into() };
    vec![
        cell(Tone::Plain, orphan.pid),
        cell(Tone::Strong, words::truncate(&host.name(orphan.pid), NAME_LIMIT)),
        cell(Tone::Plain, words::truncate(&unit.unwrap_or_default(), NAME_LIMIT)),
        cell(Tone::Plain, orphan.role),
        cell(Tone::Plain, orphan.detachment),
        cell(fate_tone, orphan.fate),
        cell(Tone::Plain, command_line(host, orphan.pid, COMMAND_LIMIT)),
    ]
}
