//! Routing a key or a paste: to a search or a form that is being typed, to the open dialog, or to
//! the panes.
//!
//! An `Intent` is what a key asks for. `consent` withholds the intent of a key that looks like part
//! of a text typed by mistake. While `app.has_chosen_unit` is false, the selection goes to a unit
//! that moves to the top of the list.

use std::sync::atomic::Ordering;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{consent, dialog_keys, form_keys, pane_keys};
use crate::tui::event::Effect;
use crate::tui::keys::Intent;
use crate::tui::state::app::App;
use crate::tui::state::dialog::DialogContent;

/// Handles a key press.
pub fn press(app: &mut App, key: KeyEvent, pressed_at: Instant) -> Option<Effect> {
    app.notice = None;
    app.typing.record_key(pressed_at);
    // The operator means the unit that they see selected, so from now on the selection stays on it.
    app.has_chosen_unit |= app.has_model;

    if !key.modifiers.contains(KeyModifiers::CONTROL) && type_into_search(app, key.code) {
        return None;
    }

    if form_keys::open_form(app).is_some() && form_keys::is_for_form(key) {
        return form_keys::handle(app, key);
    }

    let intent = consent::deliberate_intent(app, key)?;
    if let Some(DialogContent::Running { interrupts, .. }) = app.dialog_content() {
        // While a change to the host runs, only Ctrl-C works. It tells the change to stop waiting.
        if intent == Intent::Interrupt {
            interrupts.by_operator.store(true, Ordering::Relaxed);
        }
        return None;
    }
    match intent {
        Intent::Interrupt => {
            // Closing the dialog cancels any plan that has not started.
            app.dialog = None;
            Some(Effect::Quit)
        }
        Intent::Suspend => Some(Effect::Suspend),
        Intent::Redraw => Some(Effect::Redraw),
        _ if app.dialog.is_some() => dialog_keys::handle(app, intent, pressed_at),
        _ => pane_keys::handle(app, intent),
    }
}

/// Adds pasted text to the search or the form that is being typed. Anywhere else a paste is a
/// mistake.
pub fn paste(app: &mut App, text: &str) {
    let printable = text.chars().filter(|character| !character.is_control());
    if let Some(dialog) = &mut app.dialog
        && let DialogContent::Log(view) = &mut dialog.content
        && view.is_editing_search
    {
        view.search.extend(printable);
    } else if let Some(form) = form_keys::open_form(app) {
        form.selected_field().extend(printable);
    } else if app.is_editing_search {
        app.search.extend(printable);
        select_top_match(app);
    } else {
        consent::reject_as_text(app, "Pasted text is ignored, except in a search.");
    }
}

/// Gives the key to the search of the lists or of the log, if either is being typed. Returns
/// whether a search took the key.
fn type_into_search(app: &mut App, code: KeyCode) -> bool {
    if edit_search(&mut app.search, &mut app.is_editing_search, code) {
        select_top_match(app);
        return true;
    }
    if let Some(dialog) = &mut app.dialog
        && let DialogContent::Log(view) = &mut dialog.content
        && edit_search(&mut view.search, &mut view.is_editing_search, code)
    {
        dialog.scroll_to_end();
        return true;
    }
    false
}

/// Applies a key to a search text. Returns false if the search is not being edited, or if the key
/// keeps its usual meaning.
fn edit_search(search: &mut String, is_editing: &mut bool, code: KeyCode) -> bool {
    if !*is_editing {
        return false;
    }
    match code {
        KeyCode::Char(character) => search.push(character),
        KeyCode::Backspace => _ = search.pop(),
        KeyCode::Enter => *is_editing = false,
        KeyCode::Esc => {
            *is_editing = false;
            search.clear();
        }
        _ => return false,
    }
    true
}

/// Keeps the selection on the top row while there is a search. The best match is then selected even
/// if it arrives a moment later, as the match for a port does.
fn select_top_match(app: &mut App) {
    app.has_chosen_unit = app.search.is_empty();
}
