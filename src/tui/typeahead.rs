//! Input that comes before the host has been read. Answered at once, it would meet a host without units or orphans.

use super::ScreenEvent;
use super::app::App;
use super::keys::{self, Intent};
use super::update::Effect;

impl App {
    pub fn has_read_the_host(&self) -> bool {
        self.has_model && !self.model.is_a_preview
    }

    /// Leaving needs no reading, and must work while one hangs.
    pub(super) fn type_ahead(&mut self, event: ScreenEvent) -> Option<Effect> {
        let intent = match event {
            ScreenEvent::Key(key, _) => keys::command(key, false),
            // It points at rows that are about to change.
            ScreenEvent::Pointed(_) => return None,
            _ => None,
        };
        match intent {
            Some(Intent::Interrupt) => Some(Effect::Quit),
            // After other keys, it may be a letter of a search.
            Some(Intent::Quit) if self.typeahead.is_empty() => Some(Effect::Quit),
            Some(Intent::Suspend) => Some(Effect::Suspend),
            _ => {
                self.typeahead.push_back(event);
                None
            }
        }
    }

    pub fn can_take_typeahead(&self) -> bool {
        self.has_read_the_host() && !self.typeahead.is_empty()
    }

    /// One event at a time, since each may have an effect.
    pub fn take_typeahead(&mut self) -> Option<Effect> {
        let event = self.typeahead.pop_front()?;
        self.update(event)
    }
}
