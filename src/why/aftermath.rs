//! Finds out whether a unit came up again after the end of a run, and who asked for that start.
//! Times are microseconds since the epoch.

use super::event::{EndEvent, UpAgain};
use super::requesters::{self, REQUEST_WINDOW};
use super::runs::EndKind;
use super::unit_endings::{LOOK_AHEAD, LOOK_BACK};
use super::{SECOND, records};
use crate::host::{JournalEntry, JournalTopic, State, UnitKind};
use crate::query::Inquiry;

/// Fills in `up_again` and `is_still_down`. `is_newest` says that the event is the unit's latest in
/// the answer, and `period` holds the journal's entries from around the event.
pub fn add(
    inquiry: &Inquiry,
    event: &mut EndEvent,
    is_newest: bool,
    unit_entries: &[JournalEntry],
    period: &[JournalEntry],
) {
    let EndEvent { unit, ending, .. } = &*event;
    if unit.kind() == UnitKind::Scope {
        return;
    }
    // The unit's properties show a start that the journal has lost.
    let state = inquiry.ignoring_gaps(|| inquiry.state(unit));
    let history = inquiry.ignoring_gaps(|| inquiry.history(unit));
    let active_since = history
        .filter(|_| state.is_some_and(|state| state.active.is_up()))
        .map(|history| inquiry.host.clock.to_real(history.became_active_at))
        .filter(|at| is_newest && *at + SECOND / 100 >= ending.ended_at);
    let Some(at) = ending.up_again_at.or(active_since) else {
        event.is_still_down = state.is_some_and(State::has_stopped)
            && !ending.is_successful_oneshot()
            && ending.next_start_at.is_none();
        return;
    };

    let began_at = ending.next_start_at.unwrap_or(at);
    let requester = if ending.kind() == EndKind::Restart && at < ending.ended_at + LOOK_AHEAD {
        event.cause.requester.clone()
    } else if ending.was_auto_restarted && ending.cancelling_stop.is_none() {
        None
    } else {
        records::start_requester(unit, began_at, unit_entries).or_else(|| {
            // Only the newest event is worth another read of the journal.
            let period = if is_newest && began_at > ending.ended_at + LOOK_AHEAD - REQUEST_WINDOW {
                let (from, to) = (began_at.saturating_sub(LOOK_BACK), at + REQUEST_WINDOW);
                let topic = JournalTopic::Period { manager: unit.manager, from, to };
                inquiry.ignoring_gaps(|| inquiry.journal_entries(topic))
            } else {
                period
            };
            requesters::find_for_start(inquiry, unit, began_at, period)
        })
    };
    event.up_again = Some(UpAgain { at, requester });
}
