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
    UnitFiles,
    Sort,
    Fold,
    Unfold,
    Zoom,
    Copy,
    ToggleMouse,
    Findings,
    Log,
    Why,
    Logout,
    Reboot,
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

/// The kind of a key, which decides where the key works.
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
    pub intent: Intent,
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
        character('m') => Move, "move", "Move the orphans, or the selected process, to safety";
        character('r') => Restart, "restart", "Restart the unit, and rescue its orphans first";
        character('s') => Stop, "stop", "Stop the unit, and rescue its orphans first";
        character('P') => Promote, "promote", "Promote the selected daemon to a service";
        character('R') => Reload, "reload", "Reload the unit";
        character('u') => Undo, "undo", "Undo the selected scope's move, or else the last move";
        character('x') => Reap, "reap", "End the selected leftover, or the unit's duplicates";
        character('p') => Protect, "protect", "Protect the unit's orphans, or take the protection away";
        character('K') => Signal, "signal", "Send a signal to the selected process";
    }
    InPlan {
        character('y') => Confirm, "go ahead", "Go ahead";
        character('!') => ConfirmCritical, "go ahead anyway", "After y, go ahead despite a critical finding";
        character('n') => Decline, "cancel", "Cancel";
        character('m') => ToggleRescue, "rescue", "Turn the rescue of the orphans off or on";
        character('d') => ToggleDrain, "drain", "Turn the drain of their output to the journal off or on";
        character('t') => ToggleExtent, "extent", "Include children, all leftovers or a restart, or not";
        character('e') => Edit, "name and command", "Edit a promotion's name, command, directory or user";
    }
    Look {
        Key::Plain(KeyCode::Enter) => Open, "details", "Show the details of what is selected";
        character('/') => Search, "search", "Search by unit, command, PID, port, user or state";
        character('f') => Findings, "findings", "List what is wrong on this host, with the fixes";
        character('l') => Log, "log", "Follow the log of the unit or the process";
        character('W') => Why, "why", "Tell why the unit, or a searched program, last ended";
        character('a') => SwitchAction, "other events", "Forecast a stop, a reload or a crash instead";
        character('c') => KillModes, "KillModes", "Compare the four KillModes";
        character('O') => Logout, "logout", "Forecast a logout of the selected session, or your own";
        character('B') => Reboot, "reboot", "Forecast a reboot";
        character('U') => UnitFiles, "unit file", "Show the unit's file and its drop-ins";
        character('C') => Copy, "copy", "Copy the selected fix, PID or unit name";
    }
    Arrange {
        character(' ') => Mark, "mark", "Mark a unit or a process, to act on several at once";
        character('>') => Sort, "sort", "Sort by CPU, by memory, by name, or as at first";
        character('z') => Zoom, "zoom", "Give the pane the whole screen, or take that back";
        character('-') => Fold, "fold", "Fold a process's children into its row";
        character('+'), character('=') => Unfold, "unfold", "Unfold a row that stands for several processes";
        character('Z') => Pause, "pause", "Pause, or go on";
        character('M') => ToggleMouse, "mouse", "Turn the mouse off or on";
    }
    Navigate {
        Key::Plain(KeyCode::Tab), Key::Plain(KeyCode::Right) => NextPane, "pane", "Go to the next pane";
        Key::Plain(KeyCode::BackTab), Key::Plain(KeyCode::Left) => PreviousPane, "pane", "Go to the previous pane";
        Key::Plain(KeyCode::Up), character('k') => Up, "up", "Go up";
        Key::Plain(KeyCode::Down), character('j') => Down, "down", "Go down";
        Key::Plain(KeyCode::PageUp) => PageUp, "page up", "Go up a page";
        Key::Plain(KeyCode::PageDown) => PageDown, "page down", "Go down a page";
        character('g'), Key::Plain(KeyCode::Home) => First, "first", "Go to the first row";
        character('G'), Key::Plain(KeyCode::End) => Last, "last", "Go to the last row";
        Key::Plain(KeyCode::Esc) => Back, "close", "Close a page, or clear the zoom, search or marks";
        character('?') => Help, "help", "Show the keys and the words";
        character('q') => Quit, "quit", "Close a page, or quit";
        Key::Control('c') => Interrupt, "stop waiting", "Quit, or stop waiting for an action";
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
