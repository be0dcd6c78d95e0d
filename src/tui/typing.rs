//! Telling a decision from text that was meant for a shell. `systemctl` begins with `s` and `y`.
//!
//! Text gives itself away by the keys around those two. So a key without a meaning closes a plan and blocks the next,
//! and a confirmation takes effect only if no key follows it.

use std::time::{Duration, Instant};

/// Text is over once no key has come for this long.
const PAUSE: Duration = Duration::from_millis(900);
/// The pace of someone who is looking at the keyboard.
const SLOWEST_TYPING: Duration = Duration::from_millis(1500);
const BRIEF_HOLD: Duration = Duration::from_millis(350);
const CAREFUL_HOLD: Duration = Duration::from_millis(1200);

#[derive(Default)]
pub struct Typing {
    last_key_at: Option<Instant>,
    /// Between the last key and the one before it.
    gap: Option<Duration>,
    is_text: bool,
}

impl Typing {
    pub fn note_key(&mut self, at: Instant) {
        self.gap = self.last_key_at.replace(at).map(|before| at.saturating_duration_since(before));
        self.is_text &= self.gap.is_some_and(|gap| gap < PAUSE);
    }

    pub fn set_is_text(&mut self, is_text: bool) {
        self.is_text = is_text;
    }

    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// How long to wait for another key after the last, which confirmed a plan. Someone who is typing keeps their pace;
    /// what cannot be undone gets the benefit of any doubt.
    pub fn hold(&self, can_be_undone: bool) -> Duration {
        match self.gap {
            Some(gap) if can_be_undone && gap < PAUSE => (gap * 2).clamp(BRIEF_HOLD, CAREFUL_HOLD),
            Some(gap) if !can_be_undone && gap < SLOWEST_TYPING => (gap * 3 / 2).max(CAREFUL_HOLD),
            _ => BRIEF_HOLD,
        }
    }
}
