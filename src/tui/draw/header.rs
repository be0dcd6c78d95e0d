//! The header at the top of the screen, and the banner that warns below it.
//!
//! The header counts orphans, leftovers and findings. An orphan is a process in a service's cgroup
//! that no longer descends from the main process, and a leftover is a process that remains from an
//! earlier run of its unit. A finding is a warning about the host.

use crate::host::{Host, Manager};
use crate::output::doc::{Line, Tone, line, plain};
use crate::query::roles::Role;
use crate::text::words;
use crate::tui::model::unit_summary::count_unintended;
use crate::tui::state::app::App;

/// The width of the " · " between two items.
const SEPARATOR_WIDTH: usize = 3;
/// The host's name keeps this many columns, however narrow the screen is.
const MIN_HOST_WIDTH: usize = 12;

/// Returns the header: the host on the left, and what needs attention on the right.
pub fn header(app: &App, width: usize) -> Line {
    if !app.has_read_host() {
        return line(Tone::Strong, " unitscope").add(Tone::Dim, " · reading");
    }
    let (tone, mode) = source_mode(app);
    let right = counts(app).add(tone, mode);
    let left = host_summary(&app.model.host, width.saturating_sub(right.width() + SEPARATOR_WIDTH));
    let gap = width.saturating_sub(left.width() + right.width() + 1).max(1);
    left.add(Tone::Plain, " ".repeat(gap)).append(right)
}

/// Returns the host's name, with as many further facts as fit in `width`.
fn host_summary(host: &Host, width: usize) -> Line {
    let facts = [
        host.manager(Manager::System).map(|manager| format!("systemd {}", manager.version)),
        Some(host.machine.user_name(host.machine.reader_uid)),
        Some(format!("cgroup {}", host.machine.layout)),
    ];
    let mut summary = line(Tone::Strong, format_args!(" {}", host.machine.name));
    for fact in facts.into_iter().flatten() {
        if summary.width() + SEPARATOR_WIDTH + fact.len() <= width {
            summary = summary.add(Tone::Dim, format_args!(" · {fact}"));
        }
    }
    summary.cut(width.max(MIN_HOST_WIDTH))
}

/// Returns the numbers of orphans, leftovers and findings, each followed by a separator. Programs
/// that are meant to outlive their parent, such as a tmux server, are not counted.
fn counts(app: &App) -> Line {
    let mut counts = plain("");
    for (role, singular, plural) in
        [(Role::Orphan, "orphan", "orphans"), (Role::Leftover, "leftover", "leftovers")]
    {
        let count = count_unintended(&app.model.overview.strays, role);
        if count > 0 {
            let text = words::count(count, singular, plural);
            counts = counts.add(Tone::Warn, text).add(Tone::Dim, " · ");
        }
    }

    // On a large host the first check takes a while, and a partial count would mislead, so the
    // findings are counted only once nine units in ten have been checked.
    let coverage = app.model.check_coverage;
    if coverage.checked_units * 10 < coverage.total_units * 9 {
        return counts.add(Tone::Dim, "checking · ");
    }
    let warnings =
        app.model.check_results.findings.iter().filter(|finding| finding.is_warning_or_worse());
    // The findings are sorted with the most severe first.
    if let Some(worst) = warnings.clone().next() {
        let text = words::count(warnings.count(), "finding", "findings");
        counts = counts.add(worst.severity.into(), text).add(Tone::Dim, " · ");
    }
    counts
}

/// Returns the word that says whether the screen shows the host as it is now, with its tone.
/// "stale" means that systemd has stopped answering.
fn source_mode(app: &App) -> (Tone, &str) {
    let manager = app.model.host.manager(Manager::System);
    if let Some(label) = &app.snapshot_label {
        (Tone::Accent, label)
    } else if app.is_paused {
        (Tone::Bad, "paused")
    } else if manager.is_some_and(|manager| manager.stale_since.is_some()) {
        (Tone::Bad, "stale")
    } else if app.read_only_reason.is_some() {
        (Tone::Good, "live, read-only")
    } else {
        (Tone::Good, "live")
    }
}

/// Returns a warning if the screen cannot show everything, for lack of systemd or of privileges.
pub fn banner(app: &App) -> Option<Line> {
    let host = &app.model.host;
    let system_manager = host.managers.get(&Manager::System)?;
    if !host.machine.runs_systemd {
        let text = " systemd is not running here, so there is no forecast. Try: unitscope --demo";
        Some(line(Tone::Warn, text))
    } else if let Some(since) = system_manager.get().and_then(|manager| manager.stale_since) {
        let age = host.clock.ago(since);
        let text =
            format!(" systemd is not answering. Units, roles and fates are stale: {age} old.");
        Some(line(Tone::Bad, text))
    } else if let Some(why) = system_manager.failure() {
        Some(line(Tone::Bad, format_args!(" Only /proc is shown. systemd is not answering: {why}")))
    } else if host.machine.reader_uid != 0 && app.snapshot().is_none() {
        let text = " Not root: other users' processes may show as unknown, and changes need sudo.";
        Some(line(Tone::Warn, text))
    } else {
        None
    }
}
