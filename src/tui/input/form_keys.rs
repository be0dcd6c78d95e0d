//! What a key does while the options of a promotion are being typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::requests;
use crate::tui::event::Effect;
use crate::tui::state::app::App;
use crate::tui::state::dialog::DialogContent;
use crate::tui::state::promote_form::{LABELS, PromoteForm};

/// Returns the form, if one is open.
pub fn open_form(app: &mut App) -> Option<&mut PromoteForm> {
    match &mut app.dialog.as_mut()?.content {
        DialogContent::PromoteForm(form) => Some(form),
        _ => None,
    }
}

/// Returns whether an open form takes the key. Of the control keys it takes only Ctrl-U.
pub fn is_for_form(key: KeyEvent) -> bool {
    !key.modifiers.contains(KeyModifiers::CONTROL) || key.code == KeyCode::Char('u')
}

/// Applies a key to the open form. Enter only asks for a plan, so no text can change the host.
pub fn handle(app: &mut App, key: KeyEvent) -> Option<Effect> {
    let form = open_form(app)?;
    match key.code {
        KeyCode::Char('u') if key.modifiers.contains(KeyModifiers::CONTROL) => {
            form.selected_field().clear();
        }
        KeyCode::Char(character) => form.selected_field().push(character),
        KeyCode::Backspace => _ = form.selected_field().pop(),
        KeyCode::Tab | KeyCode::Down => form.selected = (form.selected + 1) % LABELS.len(),
        KeyCode::BackTab | KeyCode::Up => {
            form.selected = (form.selected + LABELS.len() - 1) % LABELS.len();
        }
        KeyCode::Esc => app.dialog = None,
        KeyCode::Enter => match form.request() {
            Ok(request) => return Some(requests::start_planning(app, request)),
            Err(problem) => form.problems = vec![problem.into()],
        },
        _ => {}
    }
    None
}
