//! What the `C` key copies to the terminal's clipboard.
//!
//! A finding is a warning or a note about the host, with a code and a fix. The fix can be copied if
//! it is a command (`fix_argv`). The Members and Orphans panes both list processes.

use crate::output::doc::Tone;
use crate::output::finding::Finding;
use crate::text::words;
use crate::tui::event::Effect;
use crate::tui::state::app::{App, Pane};

/// Copies what is selected in the active pane, or shows why there is nothing to copy.
pub fn copy_selection(app: &mut App) -> Option<Effect> {
    match text_to_copy(app) {
        Ok(text) => {
            // A terminal does not say whether it took the text, so the notice says only "sent".
            app.notify(Tone::Plain, format!("Sent to your terminal's clipboard: {text}"));
            Some(Effect::Copy(text))
        }
        Err(reason) => {
            app.notify(Tone::Warn, reason);
            None
        }
    }
}

/// Returns a fix, a unit's name or some PIDs, ready to be pasted into a shell. The error is a
/// notice for the operator.
fn text_to_copy(app: &App) -> Result<String, &'static str> {
    match app.active_pane {
        Pane::Findings => {
            let fix = app.selected_finding().and_then(fix_command);
            fix.ok_or("No command fixes this, so there is none to copy.")
        }
        Pane::Forecast => {
            let forecast = app.forecast().ok_or("There is no forecast yet.")?;
            let fix = app.forecast_findings(forecast).into_iter().find_map(fix_command);
            fix.ok_or("This forecast has no fix to copy.")
        }
        Pane::Units => {
            let unit = app.selected_unit().ok_or("No unit is selected.")?;
            Ok(words::shell_line(&[unit.name().into()]))
        }
        Pane::Members | Pane::Orphans => {
            let pids = if app.marked_processes.is_empty() {
                app.selected_processes()
            } else {
                app.marked_processes.iter().map(|id| id.pid).collect()
            };
            if pids.is_empty() {
                return Err("No process is selected.");
            }
            Ok(pids.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
        }
    }
}

fn fix_command(finding: &Finding) -> Option<String> {
    finding.fix_argv.as_deref().map(words::shell_line)
}
