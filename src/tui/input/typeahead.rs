//! Input that comes before the host has been read.
//!
//! If such input were handled at once, it would act on empty lists, so it waits in `app.typeahead`.

use crate::tui::event::{Effect, ScreenEvent};
use crate::tui::keys::Intent;
use crate::tui::state::app::App;

/// Queues the input until the host has been read.
///
/// Quitting and suspending take effect at once, since they must work while the first reading hangs.
pub fn defer(app: &mut App, event: ScreenEvent) -> Option<Effect> {
    let intent = match event {
        ScreenEvent::Key(key, _) => Intent::from_key(key, /* is_in_plan */ false),
        // The mouse points at rows that are about to change, so its events are dropped.
        ScreenEvent::Mouse(_) => return None,
        _ => None,
    };
    match intent {
        Some(Intent::Interrupt) => Some(Effect::Quit),
        // After other keys, `q` may be a letter of a search.
        Some(Intent::Quit) if app.typeahead.is_empty() => Some(Effect::Quit),
        Some(Intent::Suspend) => Some(Effect::Suspend),
        _ => {
            app.typeahead.push_back(event);
            None
        }
    }
}
