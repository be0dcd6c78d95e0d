//! The header and the banner.

use crate::host::Manager;
use crate::output::doc::{Line, Tone, line, plain};
use crate::query::roles::Role;
use crate::text::words;
use crate::tui::app::App;

pub fn header(app: &App, width: usize) -> Line {
    if !app.has_read_the_host() {
        return line(Tone::Strong, " unitscope").add(Tone::Dim, " · reading");
    }
    let (host, strays) = (&app.model.host, &app.model.overview.strays);
    let manager = host.manager(Manager::System);
    let mut right = plain("");
    let count =
        |role| strays.iter().filter(|stray| stray.role == role && !stray.is_by_design).count();
    let loud = app.model.checked.findings.iter().filter(|finding| finding.is_loud());
    // On a large host the first check takes a while, and a count of part of it would mislead.
    let is_checking = app.model.coverage.0 * 10 < app.model.coverage.1 * 9;
    let tone = loud.clone().next().map_or(Tone::Plain, |worst| worst.severity.into());
    for (number, tone, one, many) in [
        (count(Role::Orphan), Tone::Warn, "orphan", "orphans"),
        (count(Role::Leftover), Tone::Warn, "leftover", "leftovers"),
        (if is_checking { 0 } else { loud.count() }, tone, "finding", "findings"),
    ] {
        if number > 0 {
            right = right.add(tone, words::count(number, one, many)).add(Tone::Dim, " · ");
        }
    }
    if is_checking {
        right = right.add(Tone::Dim, "checking · ");
    }
    right = match &app.saved_as {
        Some(name) => right.add(Tone::Accent, name),
        None if app.is_paused => right.add(Tone::Bad, "paused"),
        None if manager.is_some_and(|info| info.stale_since.is_some()) => {
            right.add(Tone::Bad, "stale")
        }
        None if app.why_unchangeable.is_some() => right.add(Tone::Good, "live, read-only"),
        None => right.add(Tone::Good, "live"),
    };
    let facts = [
        manager.map(|info| format!("systemd {}", info.version)),
        Some(host.machine.user_name(host.machine.reader_uid)),
        Some(format!("cgroup {}", host.machine.layout)),
    ];
    let room = width.saturating_sub(right.width() + 3);
    let mut left = line(Tone::Strong, format_args!(" {}", host.machine.name));
    for fact in facts.into_iter().flatten() {
        if left.width() + 3 + fact.len() <= room {
            left = left.add(Tone::Dim, format_args!(" · {fact}"));
        }
    }
    let left = left.cut(room.max(12));
    let gap = width.saturating_sub(left.width() + right.width() + 1).max(1);
    left.add(Tone::Plain, " ".repeat(gap)).then(right)
}

pub fn banner(app: &App) -> Option<Line> {
    let host = &app.model.host;
    let system = host.managers.get(&Manager::System)?;
    Some(match (system.get().and_then(|info| info.stale_since), system.failure()) {
        _ if !host.machine.runs_systemd => line(
            Tone::Warn,
            " systemd is not running here, so there is no forecast. Try: unitscope --demo",
        ),
        (Some(since), _) => line(
            Tone::Bad,
            format_args!(
                " systemd is not answering. Units, roles and fates are stale: {} old.",
                host.clock.ago(since)
            ),
        ),
        (_, Some(why)) => {
            line(Tone::Bad, format_args!(" Only /proc is shown. systemd is not answering: {why}"))
        }
        _ if host.machine.reader_uid != 0 && app.saved_as.is_none() => line(
            Tone::Warn,
            " Not root: other users' processes may show as unknown, and changes need sudo.",
        ),
        _ => return None,
    })
}
