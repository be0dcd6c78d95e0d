//! The last line: the keys that matter most just now, a search that is being typed, or a notice.

use crate::output::doc::{Line, Tone, line, plain};
use crate::text::words;
use crate::tui::app::{App, Pane};
use crate::tui::dialog::Content;
use crate::tui::keys::{Intent, hint};
use crate::tui::log_view::LogView;
use crate::tui::pages::Page;
use crate::tui::requests::switch_words;

fn hints(entries: impl IntoIterator<Item = (String, String)>) -> Line {
    entries.into_iter().fold(plain(""), |bar, (key, word)| {
        bar.add(Tone::Accent, format_args!(" {key}")).add(Tone::Plain, format_args!(" {word} "))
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
        return hints(of(&[Intent::Search, Intent::PageUp, Intent::Last, Intent::Back]));
    }
    line(Tone::Accent, " /")
        .add(Tone::Strong, &view.search)
        .add(Tone::Plain, if view.is_searching { "_" } else { "" })
        .add(Tone::Dim, "   only these lines are shown; Esc shows all")
}

fn search_and_marks(app: &App) -> Line {
    let mut state = plain("");
    if !app.search.is_empty() {
        state = state.add(Tone::Warn, format_args!(" /{} ", words::cut(&app.search, 20)));
    }
    if app.is_zoomed {
        state = state.add(Tone::Warn, " zoomed: z ");
    }
    if !app.marked.is_empty() {
        state = state.add(Tone::Warn, format_args!(" {} marked ", app.marked.len()));
    }
    if !app.marked_units.is_empty() {
        state = state.add(
            Tone::Warn,
            format_args!(" {} marked ", words::count(app.marked_units.len(), "unit", "units")),
        );
    }
    state
}

fn dialog_keys(app: &App, content: &Content) -> Line {
    use Intent::{
        Back, Confirm, Decline, Insist, Interrupt, Open, Quit, Restart, Sort, ToggleDrain,
        ToggleExtent, ToggleRescue, Undo,
    };
    hints(match content {
        Content::Plan(proposal) => {
            let switch = |command| {
                Some((hint(command).0, switch_words(&proposal.plan.request, command)?.to_owned()))
            };
            let can_go_ahead = app.obstacle(&proposal.plan).is_none();
            let mut keys = of(if can_go_ahead { &[Confirm, Decline] } else { &[Back] });
            keys.extend([ToggleRescue, ToggleDrain, ToggleExtent].into_iter().filter_map(switch));
            keys
        }
        Content::Log(_, view) => return log_keys(view),
        Content::Insisting(_) => of(&[Insist, Decline]),
        Content::Acting(..) => of(&[Interrupt]),
        Content::ChooseSignal(..) => {
            [vec![(hint(Open).0, "show the plan".into())], of(&[Back])].concat()
        }
        Content::Outcome(..) => of(&[Back, Undo, Restart, Quit]),
        Content::Live(Page::Slices) => of(&[Sort, Back]),
        _ => of(&[Back]),
    })
}

/// The most useful first, since the bar ends where the screen does.
fn pane_keys(pane: Pane) -> &'static [Intent] {
    use Intent::{
        Back, Copy, Findings, Fold, KillModes, Log, Logout, Mark, MarkStale, Move, NextPane, Open,
        Pause, Promote, Protect, Reap, Reboot, Restart, ScrollRight, Search, ServiceFile, Signal,
        Slices, Sort, Stop, SwitchAction, Undo, UnitFiles, Why, Zoom,
    };
    match pane {
        Pane::Findings => &[Copy, Move, Reap, Restart, Search, Back],
        Pane::Members | Pane::Orphans => &[
            Move,
            Open,
            Mark,
            NextPane,
            Log,
            Zoom,
            Copy,
            ScrollRight,
            Fold,
            Search,
            Promote,
            Signal,
            Reap,
            ServiceFile,
            Restart,
            Undo,
            Findings,
            Pause,
        ],
        Pane::Units | Pane::Forecast => &[
            Move,
            Restart,
            Findings,
            NextPane,
            Search,
            Log,
            Why,
            Sort,
            Zoom,
            UnitFiles,
            KillModes,
            Stop,
            SwitchAction,
            Slices,
            Reboot,
            Logout,
            MarkStale,
            Protect,
            Reap,
            Undo,
            Pause,
        ],
    }
}

pub fn keys(app: &App, width: usize) -> Line {
    if let Some((tone, text)) = &app.notice {
        return line(*tone, format_args!(" {text}"));
    }
    if app.is_searching {
        return line(Tone::Accent, " /")
            .add(Tone::Strong, &app.search)
            .add(Tone::Plain, "_")
            .add(Tone::Dim, "   unit, command, PID, port, user or state; Enter keeps, Esc clears");
    }
    if let Some(dialog) = &app.dialog {
        return dialog_keys(app, &dialog.content);
    }
    let usual = pane_keys(app.pane);
    let state = search_and_marks(app);
    let bar_of = |count: usize| {
        state.clone().then(hints(of(&[&usual[..count], &[Intent::Help, Intent::Quit]].concat())))
    };
    (1..=usual.len())
        .rev()
        .map(bar_of)
        .find(|bar| bar.width() <= width + 1)
        .unwrap_or_else(|| bar_of(0))
        .trimmed()
}
