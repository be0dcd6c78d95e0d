//! The one table of key bindings. The help and the key bar are generated from this table.
//!
//! No key changes the host directly. A key opens a plan, a dialog that proposes the change, and
//! other keys answer that plan. `glossary` explains the words in the help texts, such as "orphan".

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// What the operator asks for with a key. Each variant's row in [`BINDINGS`] describes it.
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
    ToggleMouse,
    Findings,
    Log,
    Why,
    Logout,
    Reboot,
    MarkStale,
    Changes,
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
    ConfirmCritical,
    Decline,
    ToggleRescue,
    ToggleDrain,
    ToggleExtent,
    Edit,
}

/// The section of the help that lists a key. The group also decides where the key works.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyGroup {
    /// Keys that move the selection, close a dialog or quit.
    Navigate,
    /// Keys that sort, fold, mark or otherwise change how the panes look.
    Arrange,
    /// Keys that show more about the host.
    Look,
    /// Keys that open a plan to change the host. They do not work inside a plan.
    Change,
    /// Keys that answer or adjust a plan. They work only inside a plan.
    InPlan,
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Plain(KeyCode),
    Control(char),
}

impl Key {
    fn name(self) -> String {
        match self {
            Self::Control(character) => format!("Ctrl-{}", character.to_ascii_uppercase()),
            Self::Plain(KeyCode::BackTab) => "Shift-Tab".into(),
            Self::Plain(KeyCode::PageUp) => "PgUp".into(),
            Self::Plain(KeyCode::PageDown) => "PgDn".into(),
            Self::Plain(code) => code.to_string(),
        }
    }
}

const fn character(character: char) -> Key {
    Key::Plain(KeyCode::Char(character))
}

/// The keys for one intent, and the words that explain them.
pub struct Binding {
    keys: &'static [Key],
    intent: Intent,
    pub group: KeyGroup,
    /// A word or two for the key bar.
    pub label: &'static str,
    /// A line for the help and the manual.
    pub help: &'static str,
}

impl Binding {
    /// Returns the names of the keys, such as `PgUp` or `Ctrl-C`, the main key first.
    pub fn key_names(&self) -> impl Iterator<Item = String> {
        self.keys.iter().map(|key| key.name())
    }
}

/// Builds a list of bindings from rows of the form `Group { key, key => Intent, label, help; }`.
macro_rules! bindings {
    ($($group:ident { $($($key:expr),+ => $intent:ident, $label:literal, $help:literal;)* })*) => {
        &[$($(Binding {
            keys: &[$($key),+],
            intent: Intent::$intent,
            group: KeyGroup::$group,
            label: $label,
            help: $help,
        },)*)*]
    };
}

/// Every key binding, in the order of the help.
pub const BINDINGS: &[Binding] = bindings! {
    Change {
        character('m') => Move, "move", "Move the marked or selected processes out of their unit, so that they outlive it; on a unit, its orphans";
        character('r') => Restart, "restart", "Restart the marked or selected units, and compare with the forecast";
        character('s') => Stop, "stop", "Stop the marked or selected units, and compare with the forecast";
        character('R') => Reload, "reload", "Reload the unit, and compare with the forecast";
        character('u') => Undo, "undo", "Undo the move that made the selected scope, or else the last move";
        character('x') => Reap, "reap", "Reap: end the marked or selected leftovers; on a unit, its duplicates";
        character('P') => Promote, "promote", "Promote the selected process to a service; on a unit, its one orphan";
        character('p') => Protect, "protect", "Protect the unit's orphans from its stops, or take that away";
        character('K') => Signal, "signal", "Send a signal to the marked or selected processes";
    }
    InPlan {
        character('y') => Confirm, "go ahead", "Go ahead";
        character('!') => ConfirmCritical, "go ahead anyway", "After y, go ahead despite a critical finding";
        character('n') => Decline, "cancel", "Cancel";
        character('m') => ToggleRescue, "rescue", "Turn off the rescue of the orphans before a restart or stop, or turn it on again";
        character('d') => ToggleDrain, "drain", "Turn off the drain that sends their output to the journal, or turn it on again";
        character('t') => ToggleExtent, "extent", "With or without children; for reap, all leftovers; for promote, with a restart now";
        character('e') => Edit, "name and command", "For promote, type the name, the command, the directory or the user";
    }
    Look {
        Key::Plain(KeyCode::Enter) => Open, "details", "Details of a process, the whole forecast, or jump to an orphan or finding";
        character('/') => Search, "search", "Search by unit, command, PID, port, user or state";
        character('f') => Findings, "findings", "Findings: what is wrong on this host, and the fix";
        character('l') => Log, "log", "Follow the journal of the selected unit or process; / searches it";
        character('W') => Why, "why", "Why the selected unit last ended, or a program that was searched for and is gone";
        character('U') => UnitFiles, "unit file", "The unit's file and its drop-ins";
        character('T') => Slices, "slices", "The host by slices, with CPU and memory";
        character('a') => SwitchAction, "other events", "Forecast another event for the unit: restart, stop, reload or crash";
        character('O') => Logout, "logout", "Forecast a logout: of the selected session, or else your own";
        character('B') => Reboot, "reboot", "Forecast a reboot";
        character('c') => KillModes, "KillModes", "Compare the four KillModes";
        character('w') => ServiceFile, "as a service", "The service file that the selected process should have had";
        character('L') => Changes, "record", "What you have changed so far";
        character('C') => Copy, "copy", "Copy the selected fix, PID or unit name to your terminal's clipboard";
    }
    Arrange {
        character('>') => Sort, "sort", "Sort the units or the members: as at first, by CPU, by memory or by name";
        character('z') => Zoom, "zoom", "Zoom: give the pane the whole screen, or take that back";
        character('-') => Fold, "fold", "Fold a process's children into its row";
        character('+'), character('=') => Unfold, "unfold", "Unfold them, or give identical workers a row each";
        character(']') => ScrollRight, "command", "Show the whole command lines, then scroll them to the right";
        character('[') => ScrollLeft, "command", "Scroll them back";
        character(' ') => Mark, "mark", "Mark a unit or a process";
        character('S') => MarkStale, "mark old code", "Mark the units that run old code and can be restarted";
        character('Z') => Pause, "pause", "Pause";
        character('M') => ToggleMouse, "mouse", "Turn the mouse off, so that the terminal selects text, or on again";
    }
    Navigate {
        Key::Plain(KeyCode::Up), character('k') => Up, "up", "Up";
        Key::Plain(KeyCode::Down), character('j') => Down, "down", "Down";
        Key::Plain(KeyCode::PageUp) => PageUp, "page up", "A page up";
        Key::Plain(KeyCode::PageDown) => PageDown, "page down", "A page down";
        character('g'), Key::Plain(KeyCode::Home) => First, "first", "First";
        character('G'), Key::Plain(KeyCode::End) => Last, "last", "Last";
        Key::Plain(KeyCode::Tab), Key::Plain(KeyCode::Right) => NextPane, "pane", "Next pane";
        Key::Plain(KeyCode::BackTab), Key::Plain(KeyCode::Left) => PreviousPane, "pane", "Previous pane";
        Key::Plain(KeyCode::Esc) => Back, "close", "Close; end the zoom, then clear the search, then the marks";
        character('?') => Help, "help", "This help";
        character('q') => Quit, "quit", "Close, or quit";
        Key::Control('c') => Interrupt, "stop waiting", "Quit; during an action, stop waiting for it";
        Key::Control('z') => Suspend, "suspend", "Suspend";
        Key::Control('l') => Redraw, "redraw", "Redraw";
    }
};

impl Intent {
    /// Returns what the key press asks for, or `None` if the key is not bound.
    ///
    /// Inside a plan, the keys that answer a plan take the place of the keys that open one.
    pub fn from_key(event: KeyEvent, is_in_plan: bool) -> Option<Self> {
        if event.modifiers.contains(KeyModifiers::ALT) {
            return None;
        }
        let key = match event.code {
            KeyCode::Char(character) if event.modifiers.contains(KeyModifiers::CONTROL) => {
                Key::Control(character)
            }
            code => Key::Plain(code),
        };
        let disabled_group = if is_in_plan { KeyGroup::Change } else { KeyGroup::InPlan };
        BINDINGS
            .iter()
            .find(|binding| binding.group != disabled_group && binding.keys.contains(&key))
            .map(|binding| binding.intent)
    }

    /// Returns the intent's row in [`BINDINGS`].
    pub fn binding(self) -> Option<&'static Binding> {
        BINDINGS.iter().find(|binding| binding.intent == self)
    }

    /// Returns whether the key could do harm as part of a text that was typed by mistake. Such a
    /// key opens or answers a plan, or is `q`, which would hand the rest of the text to the shell.
    pub fn is_harmful_in_text(self) -> bool {
        self == Self::Quit || matches!(self.group(), Some(KeyGroup::Change | KeyGroup::InPlan))
    }

    /// Returns whether the key has a meaning while a plan is open: it answers or adjusts the plan,
    /// or is a key for getting around other than `?`.
    pub fn is_useful_in_plan(self) -> bool {
        self != Self::Help && matches!(self.group(), Some(KeyGroup::InPlan | KeyGroup::Navigate))
    }

    fn group(self) -> Option<KeyGroup> {
        self.binding().map(|binding| binding.group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../docs/screen.md");
        for binding in BINDINGS {
            let keys: Vec<String> = binding.key_names().map(|name| format!("`{name}`")).collect();
            let row = format!("| {} | {} |", keys.join(" "), binding.help);
            assert!(manual.contains(&row), "docs/screen.md lacks: {row}");
        }
    }
}
