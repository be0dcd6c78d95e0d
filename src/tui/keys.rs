//! The one table of keys. The help and the key bar are generated from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::output::doc::{Doc, Line, Tone, line, plain};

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
    ServiceFile,
    UnitFiles,
    Slices,
    Sort,
    Fold,
    Unfold,
    Zoom,
    ScrollLeft,
    ScrollRight,
    Copy,
    Mouse,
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
    Arrange,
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
        letter('m') => Move, "move", "Move the marked or selected processes out of their unit, so that they outlive it; on a unit, its orphans";
        letter('r') => Restart, "restart", "Restart the marked or selected units, and compare with the forecast";
        letter('s') => Stop, "stop", "Stop the marked or selected units, and compare with the forecast";
        letter('R') => Reload, "reload", "Reload the unit, and compare with the forecast";
        letter('u') => Undo, "undo", "Undo the move that made the selected scope, or else the last move";
        letter('x') => Reap, "reap", "Reap: end the marked or selected leftovers; on a unit, its duplicates";
        letter('P') => Promote, "promote", "Promote the selected process to a service; on a unit, its one orphan";
        letter('p') => Protect, "protect", "Protect the unit's orphans from its stops, or take that away";
        letter('K') => Signal, "signal", "Send a signal to the marked or selected processes";
    }
    InPlan {
        letter('y') => Confirm, "go ahead", "Go ahead";
        letter('!') => Insist, "go ahead anyway", "After y, go ahead despite a critical finding";
        letter('n') => Decline, "cancel", "Cancel";
        letter('m') => ToggleRescue, "rescue", "Turn off the rescue of the orphans before a restart or stop, or turn it on again";
        letter('d') => ToggleDrain, "drain", "Turn off the drain that sends their output to the journal, or turn it on again";
        letter('t') => ToggleExtent, "extent", "With or without children; for reap, all leftovers; for promote, only at the next boot";
    }
    Look {
        Key::Plain(KeyCode::Enter) => Open, "details", "Details of a process, the whole forecast, or jump to an orphan or finding";
        letter('/') => Search, "search", "Search by unit, command, PID, port, user or state";
        letter('f') => Findings, "findings", "Findings: what is wrong on this host, and the fix";
        letter('l') => Log, "log", "Follow the journal of the selected unit or process; / searches it";
        letter('W') => Why, "why", "Why the selected unit last ended, or a program that was searched for and is gone";
        letter('U') => UnitFiles, "unit file", "The unit's file and its drop-ins";
        letter('T') => Slices, "slices", "The host by slices, with CPU and memory";
        letter('a') => SwitchAction, "other events", "Forecast another event for the unit: restart, stop, reload or crash";
        letter('O') => Logout, "logout", "Forecast a logout: of the selected session, or else your own";
        letter('B') => Reboot, "reboot", "Forecast a reboot";
        letter('c') => KillModes, "KillModes", "Compare the four KillModes";
        letter('w') => ServiceFile, "as a service", "The service file that the selected process should have had";
        letter('L') => Record, "record", "What you have changed so far";
        letter('C') => Copy, "copy", "Copy the selected fix, PID or unit name to your terminal's clipboard";
    }
    Arrange {
        letter('>') => Sort, "sort", "Sort the units or the members: as at first, by CPU, by memory or by name";
        letter('z') => Zoom, "zoom", "Zoom: give the pane the whole screen, or take that back";
        letter('-') => Fold, "fold", "Fold a process's children into its row";
        letter('+'), letter('=') => Unfold, "unfold", "Unfold them, or give identical workers a row each";
        letter(']') => ScrollRight, "command", "Show the whole command lines, then scroll them to the right";
        letter('[') => ScrollLeft, "command", "Scroll them back";
        letter(' ') => Mark, "mark", "Mark a unit or a process";
        letter('S') => MarkStale, "mark old code", "Mark the units that run old code and can be restarted";
        letter('Z') => Pause, "pause", "Pause";
        letter('M') => Mouse, "mouse", "Turn the mouse off, so that the terminal selects text, or on again";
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
        Key::Plain(KeyCode::Esc) => Back, "close", "Close; end the zoom, then clear the search, then the marks";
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
        BINDINGS.iter().find(|binding| binding.command == self).map(|binding| binding.group)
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
    let hidden = if is_in_plan { Group::Change } else { Group::InPlan };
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

pub(super) fn entry(name: &str, meaning: &str) -> Line {
    line(Tone::Accent, format_args!("  {name:<15}")).hanging().add(Tone::Plain, meaning)
}

pub fn help() -> Doc {
    let groups = [
        (Group::Change, "Change. Each of these only opens a plan"),
        (Group::InPlan, "In a plan"),
        (Group::Look, "Look"),
        (Group::Arrange, "Arrange"),
        (Group::Around, "Get around"),
    ];
    let mut doc = vec![
        line(Tone::Dim, "The words on the screen are explained below the keys: G goes there."),
        plain(""),
    ];
    for (group, title) in groups {
        doc.push(line(Tone::Strong, title));
        for binding in BINDINGS.iter().filter(|binding| binding.group == group) {
            let keys: Vec<String> = binding.keys.iter().map(|key| name(*key)).collect();
            doc.push(entry(&keys.join(" "), binding.help));
        }
        doc.push(plain(""));
    }
    doc.extend(super::glossary::page());
    doc
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../docs/keys.md");
        for binding in BINDINGS {
            let keys: Vec<String> =
                binding.keys.iter().map(|key| format!("`{}`", name(*key))).collect();
            let row = format!("| {} | {} |", keys.join(" "), binding.help);
            assert!(manual.contains(&row), "docs/keys.md lacks: {row}");
        }
    }
}
