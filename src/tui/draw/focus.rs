//! Works out the `Focus`: what is visible on the screen.
//!
//! The refresher is the background thread that reads and analyses the host. It analyses in depth
//! only what is in the focus. The Orphans pane lists the processes that have become detached from
//! their service's main process, each with its fate: whether it would die in a restart.

use super::layout::Areas;
use crate::host::UnitId;
use crate::tui::model::focus::{Focus, Page};
use crate::tui::state::app::{App, Pane};
use crate::tui::state::dialog::DialogContent;

/// The rows of the Orphans pane that show no orphan: two borders and the headings.
const ORPHANS_OVERHEAD: u16 = 3;

impl App {
    /// Returns what the refresher has to analyse for the screen as it is now.
    pub fn focus(&self) -> Focus {
        let areas = Areas::new(self);
        let page = self.dialog_content().and_then(DialogContent::page);
        Focus {
            unit: self.selected_unit().cloned(),
            chosen_action: self.chosen_action,
            orphan_units: visible_orphan_units(self, areas.orphans.height),
            process: if areas.process_details.is_empty() { None } else { self.selected_process() },
            page,
            why_subject: if page == Some(Page::Why) { self.why_subject() } else { None },
            is_searching: self.is_editing_search || !self.search.is_empty(),
            is_searching_ports: self
                .active_search()
                .is_some_and(|search| search.number().is_some()),
            shows_findings: self.active_pane == Pane::Findings,
            is_paused: self.is_paused,
        }
    }
}

/// Returns the units of the orphans on screen. One more orphan on each side counts too, so that its
/// fate is known already when the list scrolls by a row.
fn visible_orphan_units(app: &App, pane_height: u16) -> Vec<UnitId> {
    let visible = app.orphan_cursor.visible_rows(pane_height.saturating_sub(ORPHANS_OVERHEAD));
    let mut units: Vec<UnitId> = app
        .orphan_rows
        .iter()
        .take(visible.end + 1)
        .skip(visible.start.saturating_sub(1))
        .map(|index| app.model.overview.strays[*index].unit.clone())
        .collect();
    // The orphans of one unit are listed together, so this removes every repeat.
    units.dedup();
    units
}
