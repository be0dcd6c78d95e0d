//! The header, the banner and the key bar.

use crate::host::Manager;
use crate::query::roles::Role;
use crate::report::doc::{Line, Tone, line, plain};
use crate::text::words;
use crate::tui::app::{App, Pane};
use crate::tui::dialog::Content;
use crate::tui::keys::{Intent, hint};
use crate::tui::log_view::LogView;
use crate::tui::requests::option;

pub fn header(app: &App, width: usize) -> Line {
    if !app.has_model {
        return line(Tone::Strong, " unitscope").add(Tone::Dim, " · reading");
    }
    let (host, strays) = (&app.model.host, &app.model.overview.strays);
    let manager = host.manager(Manager::System);
    let mut right = plain("");
    let count = |role| {
        strays
            .iter()
            .filter(|stray| stray.role == role && !stray.is_by_design)
            .count()
    };
    let loud = app
        .model
        .checked
        .findings
        .iter()
        .filter(|finding| finding.is_loud());
    // On a large host the first check takes a while, and a count of part of it would mislead.
    let is_checking = app.model.coverage.0 * 10 < app.model.coverage.1 * 9;
    let tone = loud
        .clone()
        .next()
        .map_or(Tone::Plain, |worst| worst.severity.into());
    for (number, tone, one, many) in [
        (count(Role::Orphan), Tone::Warn, "orphan", "orphans"),
        (count(Role::Leftover), Tone::Warn, "leftover", "leftovers"),
        (
            if is_checking { 0 } else { loud.count() },
            tone,
            "finding",
            "findings",
        ),
    ] {
        if number > 0 {
            right = right
                .add(tone, words::count(number, one, many))
                .add(Tone::Dim, " · ");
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
    let gap = width
        .saturating_sub(left.width() + right.width() + 1)
        .max(1);
    left.add(Tone::Plain, " ".repeat(gap)).then(right)
}

pub fn banner(app: &App) -> Option<Line> {
    let host = &app.model.host;
    let system = host.managers.get(&Manager::System)?;
    Some(
        match (
            system.get().and_then(|info| info.stale_since),
            system.failure(),
        ) {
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
            (_, Some(why)) => line(
                Tone::Bad,
                format_args!(" Only /proc is shown. systemd is not answering: {why}"),
            ),
            _ if host.machine.reader_uid != 0 && app.saved_as.is_none() => line(
                Tone::Warn,
                " Not root: other users' ties are unknown, and changes need sudo.",
            ),
            _ => return None,
        },
    )
}

fn hints(entries: impl IntoIterator<Item = (String, String)>) -> Line {
    entries.into_iter().fold(plain(""), |bar, (key, word)| {
        bar.add(Tone::Accent, format_args!(" {key}"))
            .add(Tone::Plain, format_args!(" {word} "))
    })
}

fn of(commands: &[Intent]) -> Vec<(String, String)> {
    commands
        .iter()
        .map(|command| hint(*command))
        .map(|(key, word)| (key, word.to_owned()))
        .collect()
}

fn log_keys(view: &LogView) -> Line {
    if !view.is_searching && view.search.is_empty() {
        return hints(of(&[
            Intent::Search,
            Intent::PageUp,
            Intent::Last,
            Intent::Back,
        ]));
    }
    line(Tone::Accent, " /")
        .add(Tone::Strong, &view.search)
        .add(Tone::Plain, if view.is_searching { "_" } else { "" })
        .add(Tone::Dim, "   only these lines are shown; Esc shows all")
}

fn search_and_marks(app: &App) -> Line {
    let mut state = plain("");
    if !app.search.is_empty() {
        state = state.add(
            Tone::Warn,
            format_args!(" /{} ", words::cut(&app.search, 20)),
        );
    }
    if !app.marked.is_empty() {
        state = state.add(Tone::Warn, format_args!(" {} marked ", app.marked.len()));
    }
    if !app.marked_units.is_empty() {
        state = state.add(
            Tone::Warn,
            format_args!(
                " {} marked ",
                words::count(app.marked_units.len(), "unit", "units")
            ),
        );
    }
    state
}

pub fn keys(app: &App, width: usize) -> Line {
    use Intent::{
        Back, Confirm, Decline, Findings, Help, Insist, Interrupt, KillModes, Log, Logout, Mark,
        MarkStale, Move, NextPane, Open, Pause, Promote, Protect, Quit, Reap, Reboot, Restart,
        Search, Signal, Stop, SwitchAction, ToggleDrain, ToggleExtent, ToggleRescue, Undo,
        UnitFile, Why,
    };
    if let Some((tone, text)) = &app.notice {
        return line(*tone, format_args!(" {text}"));
    }
    if app.is_searching {
        return line(Tone::Accent, " /")
            .add(Tone::Strong, &app.search)
            .add(Tone::Plain, "_")
            .add(
                Tone::Dim,
                "   unit, command, PID or port; Enter keeps it, Esc clears it",
            );
    }
    let usual: &[Intent] = match (app.dialog.as_ref().map(|dialog| &dialog.content), app.pane) {
        (Some(Content::Plan(proposal)), _) => {
            let mut request = proposal.plan.request.clone();
            let mut switch = |command| {
                option(&mut request, command).map(|(name, is_on)| {
                    (
                        hint(command).0,
                        format!("{name}: {}", if *is_on { "on" } else { "off" }),
                    )
                })
            };
            let switches = [ToggleRescue, ToggleDrain, ToggleExtent]
                .map(&mut switch)
                .into_iter()
                .flatten();
            let answers = if app.obstacle(&proposal.plan).is_some() {
                of(&[Back])
            } else {
                of(&[Confirm, Decline])
            };
            return hints(answers.into_iter().chain(switches));
        }
        (Some(Content::Log(_, view)), _) => return log_keys(view),
        (Some(Content::Insisting(_)), _) => return hints(of(&[Insist, Decline])),
        (Some(Content::Acting(..)), _) => return hints(of(&[Interrupt])),
        (Some(Content::ChooseSignal(..)), _) => {
            return hints(
                [(hint(Open).0, "show the plan".into())]
                    .into_iter()
                    .chain(of(&[Back])),
            );
        }
        (Some(Content::Outcome(..)), _) => return hints(of(&[Back, Undo, Restart, Quit])),
        (Some(_), _) => return hints(of(&[Back])),
        (None, Pane::Findings) => &[Move, Reap, Restart, Search, Back],
        (None, Pane::Members | Pane::Orphans) => &[
            Move, Open, Mark, NextPane, Log, Search, Promote, Signal, Reap, UnitFile, Restart,
            Undo, Findings, Pause,
        ],
        (None, _) => &[
            Move,
            Restart,
            Log,
            Why,
            Findings,
            NextPane,
            KillModes,
            Search,
            Stop,
            SwitchAction,
            Reboot,
            Logout,
            MarkStale,
            Protect,
            Reap,
            Undo,
            Open,
            Pause,
        ],
    };
    let state = search_and_marks(app);
    let bar_of = |count: usize| {
        state
            .clone()
            .then(hints(of(&[&usual[..count], &[Help, Quit]].concat())))
    };
    (1..=usual.len())
        .rev()
        .map(bar_of)
        .find(|bar| bar.width() <= width + 1)
        .unwrap_or_else(|| bar_of(0))
        .trimmed()
}
