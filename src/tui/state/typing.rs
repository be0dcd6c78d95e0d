//! Tells a deliberate key from text that was meant for a shell, by the timing of the keys.
//!
//! On the screen, `s` proposes a stop of the selected unit and `y` confirms it, but `systemctl`
//! begins with those two letters. The keys around them reveal such text. A letter without a meaning
//! marks the start of text, which lasts until the keys pause. And a confirmation takes effect only
//! after a delay in which no key follows.

use std::time::{Duration, Instant};

/// Text has ended once no key has come for this long.
const TEXT_PAUSE: Duration = Duration::from_millis(900);
/// The longest gap between the keys of a typist who has to look at the keyboard.
const SLOWEST_TYPING: Duration = Duration::from_millis(1500);
/// The delay after a confirmation that does not look like typing.
const SHORT_DELAY: Duration = Duration::from_millis(350);
/// A limit on the delay after a confirmation that came at a typist's pace. It is the upper limit
/// for an action that can be undone, and the lower limit for any other action.
const LONG_DELAY: Duration = Duration::from_millis(1200);

/// The timing of the latest keys, and whether they are taken for text.
#[derive(Default)]
pub struct TypingDetector {
    last_key_at: Option<Instant>,
    /// The time between the last two keys.
    last_gap: Option<Duration>,
    /// Whether the keys are taken for text. The caller sets this, and the next pause resets it.
    pub is_text: bool,
}

impl TypingDetector {
    /// Notes the time of a key press.
    pub fn record_key(&mut self, pressed_at: Instant) {
        let previous = self.last_key_at.replace(pressed_at);
        self.last_gap = previous.map(|previous| pressed_at.saturating_duration_since(previous));
        if self.last_gap.is_none_or(|gap| gap >= TEXT_PAUSE) {
            self.is_text = false;
        }
    }

    /// Returns how long to wait for another key, given that the last key confirmed a change.
    ///
    /// A typist's next key would come at about the same pace, so the delay is longer than the last
    /// gap. An action that cannot be undone waits even for a slow typist.
    pub fn confirmation_delay(&self, can_be_undone: bool) -> Duration {
        match self.last_gap {
            Some(gap) if can_be_undone && gap < TEXT_PAUSE => {
                (gap * 2).clamp(SHORT_DELAY, LONG_DELAY)
            }
            Some(gap) if !can_be_undone && gap < SLOWEST_TYPING => (gap * 3 / 2).max(LONG_DELAY),
            _ => SHORT_DELAY,
        }
    }
}
