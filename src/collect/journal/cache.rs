//! Decides how long an excerpt of the journal stays valid. An excerpt holds the entries for one
//! `JournalTopic`, such as a unit's last lines. Reading it costs a run of journalctl, so it is kept
//! until some unit changes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::host::{Host, JournalTopic};

/// journald writes an entry up to this long after the bus has told of the change.
const JOURNALD_LAG: Duration = Duration::from_secs(1);
/// An excerpt is kept at least this long, because on a busy host some unit changes at every
/// refresh.
const MINIMUM_LIFETIME: Duration = Duration::from_secs(3);

/// What the collector remembers about its reads of the journal. The excerpts are in the `Host`.
#[derive(Default)]
pub struct JournalCache {
    read_at: BTreeMap<JournalTopic, Instant>,
    last_unit_change: Option<Instant>,
    /// How long journalctl has run since the last refresh. `excerpts.rs` limits that time.
    pub(super) time_spent: Duration,
    /// Whether the journal is the subject of the command, and so gets more time.
    pub(super) is_main_source: bool,
    /// Whether we may read the system's journal, or `None` until that has been tried.
    pub(super) has_full_access: Option<bool>,
}

impl JournalCache {
    pub(super) fn note_read(&mut self, topic: JournalTopic) {
        self.read_at.insert(topic, Instant::now());
    }

    /// Records that a unit has just changed, which outdates the excerpts that were read before.
    pub fn note_unit_change(&mut self) {
        self.last_unit_change = Some(Instant::now());
    }

    /// Removes the outdated excerpts from the host, and counts journalctl's time anew. A
    /// `Log`, which the user is reading on the screen, is read again at every refresh.
    pub(super) fn begin_refresh(&mut self, host: &mut Host) {
        self.time_spent = Duration::ZERO;
        self.read_at.retain(|topic, read_at| {
            let may_lack_entries = self
                .last_unit_change
                .is_some_and(|changed_at| *read_at < changed_at + JOURNALD_LAG);
            let is_outdated = matches!(topic, JournalTopic::Log(..))
                || (may_lack_entries && read_at.elapsed() >= MINIMUM_LIFETIME);
            !is_outdated
        });
        host.journal.retain(|topic, _| self.read_at.contains_key(topic));
    }
}
