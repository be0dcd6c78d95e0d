//! The parts of the journal that the rules of `unitscope check` read. A *complaint* is a problem in
//! this boot that systemd reports only in the journal, such as an ignored line or a timeout.
//!
//! Without the complaints a check is incomplete. A unit's last entries only add detail to a
//! finding.

use crate::host::{JournalEntry, JournalTopic, UnitId};
use crate::query::Inquiry;
use crate::why::manager_message::ManagerMessage;

/// Returns the unit's last entries, oldest first.
pub(super) fn tail<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> &'h [JournalEntry] {
    inquiry.ignoring_gaps(|| inquiry.journal_entries(JournalTopic::Tail(unit.clone())))
}

/// Returns the manager's complaints about the unit, oldest first, each with what it says. `since`
/// is in microseconds on the monotonic clock.
pub(super) fn complaints<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    since: u64,
) -> impl DoubleEndedIterator<Item = (&'h JournalEntry, ManagerMessage)> {
    inquiry
        .manager_warnings(unit.manager)
        .iter()
        .filter(move |entry| entry.monotonic.is_some_and(|at| at >= since) && entry.is_about(unit))
        .filter_map(|entry| Some((entry, ManagerMessage::parse(entry)?)))
}
