//! The summary of a unit's state that the screen shows for the selected unit.

use crate::host::{ActiveState, UnitId};
use crate::query::Inquiry;
use crate::text::words;

/// Returns the parts of a line such as "active for 3 days · result: success · 2 restarts ·
/// enabled". A part that is not known is left out.
pub fn status_parts(inquiry: &Inquiry, unit: &UnitId) -> Vec<String> {
    let mut parts = Vec::new();
    let Some(state) = inquiry.state(unit) else {
        return parts;
    };

    if let Some(history) = inquiry.history(unit) {
        let entered_at = match state.active {
            ActiveState::Active => history.became_active_at,
            ActiveState::Inactive | ActiveState::Failed => history.became_inactive_at,
            ActiveState::Reloading | ActiveState::Activating | ActiveState::Deactivating => {
                history.changed_at
            }
        };
        // systemd reports 0 for a change of state that has never happened.
        if entered_at != 0 {
            let duration = words::coarse_duration(inquiry.host.clock.since(entered_at));
            parts.push(format!("{} for {duration}", state.active));
        }
        if let Some(result) = &history.result {
            parts.push(format!("result: {result}"));
        }
        if let Some(restarts) = history.restarts.and_then(|count| usize::try_from(count).ok()) {
            parts.push(words::count(restarts, "restart", "restarts"));
        }
    }

    // Being enabled is shown only for services, timers, paths and sockets.
    if unit.kind().is_expected_to_run()
        && let Some(is_enabled) = inquiry.enabled(unit)
    {
        parts.push(if *is_enabled { "enabled" } else { "not enabled" }.to_owned());
    }
    parts
}
