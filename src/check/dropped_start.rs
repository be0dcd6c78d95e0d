//! Finds a *dropped start*: a start job that systemd gave up before the unit ran. The unit stays
//! inactive and does not count as failed, so only the journal shows what happened.

use super::journal;
use crate::host::{ActiveState, JournalEntry, UnitId};
use crate::query::Inquiry;
use crate::why::manager_message::ManagerMessage;

/// Why systemd dropped a start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DropCause {
    OrderingCycle,
    FalseAssert,
    FailedRequirement,
}

/// The journal's record of a dropped start.
pub(super) struct DroppedStart<'h> {
    pub entry: &'h JournalEntry,
    pub cause: DropCause,
}

/// Returns whether the unit is loaded and inactive and has no job, which is how a dropped start
/// leaves it.
pub(super) fn is_idle(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.state(unit).is_some_and(|state| {
        state.is_loaded() && !state.has_job && state.active == ActiveState::Inactive
    })
}

impl<'h> DroppedStart<'h> {
    /// Returns the unit's last dropped start in the journal, even if the unit has run since.
    pub fn find_last(inquiry: &Inquiry<'h>, unit: &UnitId) -> Option<Self> {
        // The time 0 is the start of this boot.
        journal::complaints(inquiry, unit, 0).rev().find_map(|(entry, message)| {
            let cause = match message {
                // The message is filed under every unit of the cycle, and names the unit whose job
                // was deleted.
                ManagerMessage::StartJobDeleted(name) if name.as_str() == unit.name() => {
                    DropCause::OrderingCycle
                }
                ManagerMessage::StartJobFailed(result) if result.as_str() == "assert" => {
                    DropCause::FalseAssert
                }
                ManagerMessage::StartJobFailed(_) => DropCause::FailedRequirement,
                _ => return None,
            };
            Some(Self { entry, cause })
        })
    }

    /// Returns how long ago the start was dropped, in words. Returns `None` if the drop no longer
    /// explains the unit's state, because the unit has run since or a condition has skipped it.
    pub fn age_if_current(&self, inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
        let dropped_at = self.entry.monotonic?;
        if inquiry.run(unit)?.started_at > dropped_at || inquiry.history(unit)?.skipped_by_condition
        {
            return None;
        }
        Some(inquiry.host.clock.ago(dropped_at))
    }
}
