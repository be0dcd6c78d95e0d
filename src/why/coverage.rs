//! Marks an answer of `unitscope why` as incomplete where the journal's silence proves nothing. A
//! *gap* is anything that an answer needed and could not read. Times are microseconds since the
//! epoch.

use crate::host::{JournalTopic, Manager, Need, UnitId};
use crate::query::{Gap, GapReason, GapSubject, Inquiry};
use crate::text::time;

/// Records a gap in the journal. `reason` is a clause about the journal.
pub fn note_gap(inquiry: &Inquiry, reason: &str) {
    inquiry.record_gap(&Gap {
        subject: GapSubject::Fact(Need::Journal(JournalTopic::Recent)),
        reason: GapReason::Failed(reason.into()),
    });
}

/// Records that the limit on one read of the journal may have hidden entries that the answer needs.
pub fn note_too_many_entries(inquiry: &Inquiry) {
    note_gap(inquiry, "it has more entries than one read takes");
}

/// Returns whether one of the searches for endings has reached its limit of entries.
pub fn is_search_truncated(inquiry: &Inquiry) -> bool {
    inquiry.host.journal.iter().any(|(topic, excerpt)| {
        let is_search = matches!(
            topic,
            JournalTopic::AboutUnit { .. }
                | JournalTopic::SystemUnits { .. }
                | JournalTopic::UserUnits { .. }
                | JournalTopic::UserKills { .. }
                | JournalTopic::EndedProcesses { .. }
                | JournalTopic::ProgramOutput { .. }
                | JournalTopic::Recent
        );
        is_search && excerpt.get().is_some_and(|excerpt| excerpt.is_truncated)
    })
}

/// Records a gap unless the journal has systemd's routine messages for all of this boot, or for all
/// the time since `since`.
pub fn require_whole_boot(inquiry: &Inquiry, since: u64) {
    // Every boot reaches this target early, and logs that at the level of "Stopping".
    let Some(target) = UnitId::new(Manager::System, "basic.target") else { return };
    let topic = JournalTopic::AboutUnit { unit: target.clone(), since: 0 };
    let Some(excerpt) = inquiry.journal(topic).filter(|excerpt| excerpt.failure.is_none()) else {
        return;
    };
    if excerpt.entries.iter().any(|entry| entry.monotonic.is_some() && entry.is_about(&target)) {
        return;
    }
    if since == 0 {
        note_gap(inquiry, "it has been rotated or filtered since the boot; try --since");
    } else if inquiry
        .journal_entries(JournalTopic::LastBefore(since))
        .iter()
        .all(|it| it.at > since)
    {
        let since = time::format_local(since, "%Y-%m-%d %H:%M:%S");
        note_gap(inquiry, &format!("it does not reach back to {since}"));
    }
}
