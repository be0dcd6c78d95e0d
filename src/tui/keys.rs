//! The one table of keys. The help and the key bar are generated from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::report::doc::{Doc, Tone, line, plain};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
    NextPane,
    PreviousPane,
    Open,
    Back,
    Search,
    Mark,
    Pause,
    SwitchAction,
    KillModes,
    UnitFile,
    Findings,
    Log,
    Why,
    Logout,
    Reboot,
    MarkStale,
    Record,
    Move,
    Restart,
    Stop,
    Reload,
    Undo,
    Reap,
    Signal,
    Promote,
    Protect,
    Help,
    Quit,
    Interrupt,
    Suspend,
    Redraw,
    Confirm,
    Insist,
    Decline,
    ToggleRescue,
    ToggleDrain,
    ToggleExtent,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Around,
    Look,
    Change,
    InPlan,
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Plain(KeyCode),
    Control(char),
}

struct Binding {
    keys: &'static [Key],
    command: Intent,
    group: Group,
    /// For the key bar, and for the help.
    word: &'static str,
    help: &'static str,
}

macro_rules! bindings {
    ($($group:ident { $($($key:expr),+ => $command:ident, $word:literal, $help:literal;)* })*) => {
        &[$($(Binding { keys: &[$($key),+], command: Intent::$command, group: Group::$group, word: $word, help: $help },)*)*]
    };
}

const fn letter(character: char) -> Key {
    Key::Plain(KeyCode::Char(character))
}

const BINDINGS: &[Binding] = bindings! {
    Change {
        letter('m') => Move, "move", "Move the marked or selected processes into their own scopes; on a unit, its orphans";
        letter('r') => Restart, "restart", "Restart the marked or selected units, and compare with the forecast";
        letter('s') => Stop, "stop", "Stop the marked or selected units, and compare with the forecast";
        letter('R') => Reload, "reload", "Reload the unit, and compare with the forecast";
        letter('u') => Undo, "undo", "Undo the move that made the selected scope, or else the last move";
        letter('x') => Reap, "reap", "Reap the marked or selected leftovers; on a unit, its duplicates";
        letter('P') => Promote, "promote", "Promote the selected process to a service; on a unit, its one orphan";
        letter('p') => Protect, "protect", "Protect the unit's orphans from its stops, or take that away";
        letter('K') => Signal, "signal", "Send a signal to the marked or selected processes";
    }
    InPlan {
        letter('y') => Confirm, "go ahead", "Go ahead";
        letter('!') => Insist, "go ahead anyway", "After y, go ahead despite a critical finding";
        letter('n') => Decline, "cancel", "Cancel";
        letter('m') => ToggleRescue, "rescue", "Rescue the orphans before the restart or stop";
        letter('d') => ToggleDrain, "drain", "Drain pipes that would break";
        letter('t') => ToggleExtent, "extent", "With or without descendants; for reap, all leftovers; for promote, only at the next boot";
    }
    Look {
        Key::Plain(KeyCode::Enter) => Open, "details", "Details of a process, the whole forecast, or jump to an orphan or finding";
        letter('a') => SwitchAction, "next event", "Forecast the unit's next event: restart, stop, reload or crash";
        letter('O') => Logout, "logout", "Forecast a logout: of the selected session, or else your own";
        letter('B') => Reboot, "reboot", "Forecast a reboot";
        letter('c') => KillModes, "KillModes", "Compare the four KillModes";
        letter('f') => Findings, "findings", "Findings";
        letter('l') => Log, "log", "Follow the journal of the selected unit or process; / searches it";
        letter('W') => Why, "why", "Why the selected unit last ended; after a search that finds nothing, what was searched for";
        letter('w') => UnitFile, "unit file", "The service file that the selected process should have had";
        letter('L') => Record, "record", "What has been changed so far";
        letter('/') => Search, "search", "Search by unit, command, PID or port";
        letter(' ') => Mark, "mark", "Mark a unit or a process";
        letter('S') => MarkStale, "mark stale", "Mark the units that run old code and can be restarted";
        letter('Z') => Pause, "pause", "Pause";
    }
    Around {
        Key::Plain(KeyCode::Up), letter('k') => Up, "up", "Up";
        Key::Plain(KeyCode::Down), letter('j') => Down, "down", "Down";
        Key::Plain(KeyCode::PageUp) => PageUp, "page up", "A page up";
        Key::Plain(KeyCode::PageDown) => PageDown, "page down", "A page down";
        letter('g'), Key::Plain(KeyCode::Home) => First, "first", "First";
        letter('G'), Key::Plain(KeyCode::End) => Last, "last", "Last";
        Key::Plain(KeyCode::Tab), Key::Plain(KeyCode::Right) => NextPane, "pane", "Next pane";
        Key::Plain(KeyCode::BackTab), Key::Plain(KeyCode::Left) => PreviousPane, "pane", "Previous pane";
        Key::Plain(KeyCode::Esc) => Back, "close", "Close; clear the search, then the marks";
        letter('?') => Help, "help", "This help";
        letter('q') => Quit, "quit", "Close, or quit";
        Key::Control('c') => Interrupt, "stop waiting", "Quit; during an action, stop waiting for it";
        Key::Control('z') => Suspend, "suspend", "Suspend";
        Key::Control('l') => Redraw, "redraw", "Redraw";
    }
};

impl Intent {
    /// It opens or confirms a plan, or hands the rest of a text to the shell.
    pub fn is_dangerous_by_mistake(self) -> bool {
        self == Self::Quit || matches!(self.group(), Some(Group::Change | Group::InPlan))
    }

    pub fn has_a_use_in_a_plan(self) -> bool {
        self != Self::Help && matches!(self.group(), Some(Group::InPlan | Group::Around))
    }

    fn group(self) -> Option<Group> {
        BINDINGS
            .iter()
            .find(|binding| binding.command == self)
            .map(|binding| binding.group)
    }
}

/// A plan's keys work only in a plan, and there they take the place of those that start one.
pub fn command(event: KeyEvent, is_in_plan: bool) -> Option<Intent> {
    let pressed = match event.code {
        _ if event.modifiers.contains(KeyModifiers::ALT) => return None,
        KeyCode::Char(character) if event.modifiers.contains(KeyModifiers::CONTROL) => {
            Key::Control(character)
        }
        code => Key::Plain(code),
    };
    let hidden = if is_in_plan {
        Group::Change
    } else {
        Group::InPlan
    };
    BINDINGS
        .iter()
        .find(|binding| binding.group != hidden && binding.keys.contains(&pressed))
        .map(|binding| binding.command)
}

fn name(key: Key) -> String {
    match key {
        Key::Control(character) => format!("Ctrl-{}", character.to_ascii_uppercase()),
        Key::Plain(KeyCode::BackTab) => "Shift-Tab".into(),
        Key::Plain(KeyCode::PageUp) => "PgUp".into(),
        Key::Plain(KeyCode::PageDown) => "PgDn".into(),
        Key::Plain(code) => code.to_string(),
    }
}

/// The command's first key, and its word.
pub fn hint(command: Intent) -> (String, &'static str) {
    BINDINGS
        .iter()
        .find(|binding| binding.command == command)
        .map(|binding| (name(binding.keys[0]), binding.word))
        .unwrap_or_default()
}

pub fn help() -> Doc {
    let groups = [
        (Group::Change, "Change. Each of these only opens a plan"),
        (Group::InPlan, "In a plan"),
        (Group::Look, "Look"),
        (Group::Around, "Get around"),
    ];
    let mut doc = Doc::new();
    for (group, title) in groups {
        doc.push(line(Tone::Strong, title));
        for binding in BINDINGS.iter().filter(|binding| binding.group == group) {
            let keys: Vec<String> = binding.keys.iter().map(|key| name(*key)).collect();
            doc.push(
                line(Tone::Accent, format_args!("  {:<15}", keys.join(" ")))
                    .hanging()
                    .add(Tone::Plain, binding.help),
            );
        }
        doc.push(plain(""));
    }
    doc.push(line(
        Tone::Dim,
        "* marks a unit or a process. ! points to a finding about it.",
    ));
    doc
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../docs/keys.md");
        for binding in BINDINGS {
            let keys: Vec<String> = binding
                .keys
                .iter()
                .map(|key| format!("`{}`", name(*key)))
                .collect();
            let row = format!("| {} | {} |", keys.join(" "), binding.help);
            assert!(manual.contains(&row), "docs/keys.md lacks: {row}");
        }
    }
}
