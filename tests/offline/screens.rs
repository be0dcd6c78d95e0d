//! Tests the full-screen interface, by pressing keys in the real `App` and drawing it into a
//! buffer.
//!
//! The host is the demo's. A string of keys has a character for each key, with `\t` for Tab, `\n`
//! for Enter and `\x1b` for Escape. The expected screens are in `snapshots/`. After a deliberate
//! change, run `INSTA_UPDATE=always cargo test --test offline screens` and read the diff.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::Color;
use unitscope::collect::Cancelled;
use unitscope::output::terminal::TerminalCapabilities;
use unitscope::source::Source;
use unitscope::tui::{self, App, Effect, Refresher, ScreenEvent, draw};

/// The interface without a terminal or threads. The methods do the work of the event loop.
struct Screen {
    app: App,
    refresher: Refresher,
    /// The simulated time, which only key presses advance.
    now: Instant,
}

impl Screen {
    /// Returns a screen that has not yet been given any data about the host.
    fn before_the_first_reading(width: u16, height: u16) -> Self {
        let source = Source::Saved(Box::new(crate::demo_host()), "snapshot".into());
        let app = App {
            size: (width, height),
            snapshot_label: Some("snapshot".into()),
            read_only_reason: source.read_only_reason(false),
            ..App::default()
        };
        Self { app, refresher: Refresher::new(source), now: Instant::now() }
    }

    /// Returns a screen of this size that has read the host, after the keys have been pressed.
    fn after(keys: &str, width: u16, height: u16) -> Self {
        let mut screen = Self::before_the_first_reading(width, height);
        screen.refresher.update_findings(true);
        screen.refresher.update_overview();
        // The first refresh gives the app a selection, and the second analyses that selection.
        screen.refresh();
        screen.refresh();
        keys.chars().for_each(|key| screen.press(key));
        screen
    }

    /// Gives the app a new view model for its current selection.
    fn refresh(&mut self) {
        self.refresher.set_focus(self.app.focus());
        self.app.update(ScreenEvent::Refreshed(Box::new(self.refresher.view_model())));
    }

    /// Presses a key after a pause of two seconds.
    fn press(&mut self, key: char) {
        self.press_after(key, Duration::from_secs(2));
    }

    /// Presses a key once `pause` has passed. A plan that the key asks for is made at once.
    fn press_after(&mut self, key: char, pause: Duration) {
        self.now += pause;
        let code = match key {
            '\t' => KeyCode::Tab,
            '\n' => KeyCode::Enter,
            '\x1b' => KeyCode::Esc,
            _ => KeyCode::Char(key),
        };
        match self.app.update(ScreenEvent::Key(code.into(), self.now)) {
            Some(Effect::Plan(request)) => {
                drop(self.app.update(tui::make_plan(
                    Some(self.app.model.host.clone()),
                    request,
                    Cancelled::default(),
                )));
            }
            Some(Effect::CarryOut(..)) => panic!("a key alone carried out a plan"),
            _ => {}
        }
        self.refresh();
    }

    fn buffer(&self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.app.size.0, self.app.size.1));
        draw::draw(
            &self.app,
            TerminalCapabilities { has_colour: true, has_unicode: true, can_move_cursor: true },
            &mut buffer,
        );
        buffer
    }

    /// Returns what the screen shows, without colours or trailing spaces.
    fn text(&self) -> String {
        let buffer = self.buffer();
        let rows = buffer.content.chunks(usize::from(self.app.size.0).max(1));
        rows.map(|row| {
            row.iter().map(Cell::symbol).collect::<String>().trim_end().to_owned() + "\n"
        })
        .collect()
    }
}

#[test]
fn each_view() {
    // Each view has the snapshot's name, the keys that open the view, a width and a height.
    let views = [
        ("overview_80x24", "", 80, 24),
        ("overview_200x50", "", 200, 50),
        ("overview_40x15", "", 40, 15),
        ("details", "\n\n", 80, 24),
        ("move_plan", "m", 80, 24),
        ("restart_plan", "r", 80, 24),
        ("kill_modes", "c", 80, 24),
        ("findings", "f", 80, 24),
        ("help", "?", 80, 24),
        ("search_by_port", "/3031\n", 80, 24),
        ("help_words", "?G", 80, 24),
        ("zoomed_by_memory", ">>z", 80, 24),
        ("hanging_stop", "/celery\n", 80, 24),
        ("no_process", "/backup\n", 80, 24),
    ];
    for (name, keys, width, height) in views {
        insta::assert_snapshot!(name, Screen::after(keys, width, height).text());
    }
}

#[test]
fn only_a_death_that_is_not_expected_is_red() {
    let screen = Screen::after("", 80, 24);
    let buffer = screen.buffer();
    let text = screen.text();
    let colour_of_dies = |role: &str| {
        let (row, line) = text
            .lines()
            .enumerate()
            .find(|(_, line)| line.contains(&format!(" {role} ")) && line.contains("dies"))
            .unwrap();
        buffer.content[row * 80 + line[..line.find("dies").unwrap()].chars().count()].fg
    };
    assert_eq!(["main", "orphan"].map(colour_of_dies), [Color::Reset, Color::Red]);
}

#[test]
fn random_input_at_any_size_neither_panics_nor_confirms_a_plan_on_a_snapshot() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut screen = Screen::after("", 80, 24);
    let keys: Vec<char> = "jkgG\t\t\n\n\x1b\x1b/ ZacfmrsuxyP!dtKOB?>z-+UCM".chars().collect();
    for _ in 0..1500 {
        screen.app.update(ScreenEvent::Resized(rng.u16(1..170), rng.u16(1..45)));
        screen.press(keys[rng.usize(..keys.len())]);
        let kind = [
            MouseEventKind::Down(MouseButton::Left),
            MouseEventKind::ScrollUp,
            MouseEventKind::ScrollDown,
        ][rng.usize(..3)];
        let mouse = MouseEvent {
            kind,
            column: rng.u16(..170),
            row: rng.u16(..45),
            modifiers: KeyModifiers::NONE,
        };
        assert!(screen.app.update(ScreenEvent::Mouse(mouse)).is_none());
        assert_eq!(screen.app.confirmation_deadline(), None);
        assert_eq!(screen.text().lines().count(), usize::from(screen.app.size.1));
    }
}

/// Returns whether these keys, pressed `pause_ms` milliseconds apart with cron selected, would
/// change a live host. In the keys, `s` plans a stop, `r` plans a restart and `y` confirms the
/// plan.
fn would_change_host(keys: &str, pause_ms: u64) -> bool {
    let mut screen = Screen::after("/cron\n", 80, 24);
    screen.app.search.clear();
    screen.app.read_only_reason = None;
    let pause = Duration::from_millis(pause_ms);
    for key in keys.chars() {
        if screen.app.confirmation_deadline().is_some_and(|due| due <= screen.now + pause) {
            return true;
        }
        screen.press_after(key, pause);
    }
    matches!(screen.app.update(ScreenEvent::ConfirmationDue), Some(Effect::CarryOut(..)))
}

#[test]
fn text_that_was_meant_for_a_shell_confirms_nothing() {
    for text in
        ["systemctl status", "sync\n", "history", "entry", "tail syslog", "rsync", "sy\n", "try"]
    {
        for pause in [0, 120, 500, 850] {
            assert!(!would_change_host(text, pause), "{text:?} at {pause} ms");
        }
    }
}

#[test]
fn a_slowly_typed_command_confirms_nothing() {
    assert!(!would_change_host("systemctl", 1400));
}

#[test]
fn a_deliberate_answer_counts_at_any_pace() {
    for (keys, pause) in [("sy", 100), ("sy", 3000), ("rjjy", 200), ("e\x1bsy", 200), ("esy", 1000)]
    {
        assert!(would_change_host(keys, pause), "{keys:?} at {pause} ms");
    }
}

#[test]
fn a_paste_closes_a_plan_and_fills_a_search() {
    let mut screen = Screen::after("m", 80, 24);
    screen.app.update(ScreenEvent::Pasted("y".into()));
    assert!(screen.app.dialog.is_none());
    screen.press('/');
    screen.app.update(ScreenEvent::Pasted("30\n31".into()));
    assert_eq!(screen.app.search, "3031");
}

/// Returns a screen on which the keys were typed before the host had been read.
fn typed_ahead(keys: &str) -> Screen {
    let mut screen = Screen::before_the_first_reading(80, 24);
    for key in keys.chars() {
        let event = ScreenEvent::Key(KeyCode::Char(key).into(), screen.now);
        assert!(screen.app.update(event).is_none());
    }
    screen
}

/// Lets the screen read the host, and returns the effects of the keys that were typed ahead.
fn replay_typeahead(screen: &mut Screen) -> Vec<Effect> {
    assert!(!screen.app.can_take_typeahead() && screen.app.notice.is_none());
    screen.refresher.update_overview();
    screen.refresh();
    let mut effects = Vec::new();
    while screen.app.can_take_typeahead() {
        effects.extend(screen.app.take_typeahead());
    }
    effects
}

#[test]
fn keys_typed_ahead_keep_their_order_and_confirm_nothing() {
    let mut screen = typed_ahead("/sql");
    assert!(replay_typeahead(&mut screen).is_empty());
    assert_eq!(screen.app.search, "sql");

    let mut screen = typed_ahead("ry");
    let effects = replay_typeahead(&mut screen);
    assert!(matches!(effects[..], [Effect::Plan(_)]));
    assert!(screen.app.confirmation_deadline().is_none());
}

#[test]
fn quitting_does_not_wait_for_the_first_reading() {
    let interrupt = KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL);
    for (earlier, key) in [("", KeyCode::Char('q').into()), ("/a", interrupt)] {
        let mut screen = typed_ahead(earlier);
        let effect = screen.app.update(ScreenEvent::Key(key, screen.now));
        assert!(matches!(effect, Some(Effect::Quit)));
    }
}
