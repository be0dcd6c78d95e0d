//! The fields of the entries that unitscope writes to the journal, and how to read them back.
//!
//! The writer is either an *action*, which is a command that changes the host, such as
//! `unitscope restart`, or the service `unitscope watch`, which reports the end of each run of a
//! unit.
//!
//! | Field                | Holds                                                             |
//! |----------------------|-------------------------------------------------------------------|
//! | `UNITSCOPE_ACTION`   | The kind of entry: an action's name, `ended`, `watch` or `started`|
//! | `UNITSCOPE_UNIT`     | The unit that the entry is about                                  |
//! | `UNITSCOPE_USER`     | Who ran the action, as `root` or as `root (SUDO_USER=alice)`      |
//! | `UNITSCOPE_RECORD`   | A [`JournalRecord`] as JSON, without any command's arguments      |
//! | `UNITSCOPE_COMMANDS` | The reference to the whole record in the store of command lines   |
//!
//! A record describes the processes that ended. Arguments can be secrets, so they are kept in a
//! store that only root can read, and not in the journal.
//!
//! Any user can write an entry with these fields, and an operator may paste a command that an entry
//! holds. So every reader here ignores an entry unless journald says that root wrote it.

use super::journal_record::JournalRecord;
use crate::host::{COMMANDS_ERROR_FIELD, JournalEntry, Pid, UnitId};

/// The `SYSLOG_IDENTIFIER` of unitscope's entries.
pub(super) const IDENTIFIER: &str = "unitscope";

const ACTION_FIELD: &str = "UNITSCOPE_ACTION";
const UNIT_FIELD: &str = "UNITSCOPE_UNIT";
const USER_FIELD: &str = "UNITSCOPE_USER";
const PIDS_FIELD: &str = "UNITSCOPE_PIDS";
const RECORD_FIELD: &str = "UNITSCOPE_RECORD";
const COMMANDS_FIELD: &str = "UNITSCOPE_COMMANDS";

/// The action of an entry about a process that an action saw end.
const ENDED_ACTION: &str = "ended";
/// The action of an entry in which `unitscope watch` reports the end of a run.
const WATCH_ACTION: &str = "watch";
/// The action of an entry in which `unitscope watch` reports who started a unit again.
const STARTED_ACTION: &str = "started";

/// The words that mark the message of a request for a job.
///
/// An action writes one entry when it asks for a job, and another when the job has finished or was
/// refused. The entries have the same `UNITSCOPE_ACTION`, and no other field tells them apart, so
/// these words are part of the stored format.
const JOB_REQUEST_WORDS: &str = " asked for a ";

/// The kinds of unitscope's entries that `unitscope why` reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnEntryKind {
    /// An action is about to ask systemd for a restart.
    RestartRequest,
    /// An action is about to ask systemd for a stop.
    StopRequest,
    /// An action is about to ask systemd for a reload.
    ReloadRequest,
    /// An action saw a process end. The entry's record describes that process.
    ProcessEnded,
    /// `unitscope reap` has signalled leftovers.
    Reaped,
    /// `unitscope promote --restart` has signalled a daemon.
    Retired,
    /// `unitscope watch` saw a run of a unit end. The entry's record has the details.
    RunEnded,
    /// `unitscope watch` saw who started a unit again. The entry's record has that requester.
    StartedAgain,
    /// An action or a protection has moved processes out of the unit.
    Moved,
}

impl OwnEntryKind {
    /// Returns whether an action wrote the entry just before it asked systemd for a job.
    pub fn is_job_request(self) -> bool {
        matches!(self, Self::RestartRequest | Self::StopRequest | Self::ReloadRequest)
    }
}

/// Returns whether root wrote the entry under unitscope's identifier.
pub fn is_trusted(entry: &JournalEntry) -> bool {
    entry.uid == Some(0) && entry.field("SYSLOG_IDENTIFIER") == Some(IDENTIFIER)
}

fn trusted_field<'e>(entry: &'e JournalEntry, name: &str) -> Option<&'e str> {
    if is_trusted(entry) { entry.field(name) } else { None }
}

/// Returns what the entry reports, or `None` if it is not unitscope's or is of another kind.
pub fn kind(entry: &JournalEntry) -> Option<OwnEntryKind> {
    let kind = match trusted_field(entry, ACTION_FIELD)? {
        "restart" => OwnEntryKind::RestartRequest,
        "stop" => OwnEntryKind::StopRequest,
        "reload" => OwnEntryKind::ReloadRequest,
        "reap" => OwnEntryKind::Reaped,
        "retire" => OwnEntryKind::Retired,
        ENDED_ACTION => OwnEntryKind::ProcessEnded,
        WATCH_ACTION => OwnEntryKind::RunEnded,
        STARTED_ACTION => OwnEntryKind::StartedAgain,
        "move" => OwnEntryKind::Moved,
        _ => return None,
    };
    if kind.is_job_request() && !entry.text().contains(JOB_REQUEST_WORDS) {
        return None;
    }
    Some(kind)
}

/// Returns the unit that the entry is about, if the entry is unitscope's.
pub fn unit(entry: &JournalEntry) -> Option<UnitId> {
    UnitId::from_display(trusted_field(entry, UNIT_FIELD)?)
}

/// Returns whether the entry is unitscope's and is about this unit.
pub fn is_about(entry: &JournalEntry, unit: &UnitId) -> bool {
    self::unit(entry).as_ref() == Some(unit)
}

/// Returns the processes that an action's entry is about.
pub fn pids(entry: &JournalEntry) -> impl Iterator<Item = Pid> {
    trusted_field(entry, PIDS_FIELD)
        .unwrap_or_default()
        .split(' ')
        .filter_map(|pid| pid.parse().ok())
}

/// Returns the name of the user who ran the action. Under sudo, that is the user who called sudo.
pub fn operator_name(entry: &JournalEntry) -> Option<&str> {
    let user = trusted_field(entry, USER_FIELD)?;
    match user.split_once("(SUDO_USER=") {
        Some((_, sudo_user)) => Some(sudo_user.trim_end_matches(')')),
        None => Some(user),
    }
}

/// Returns the record that the entry carries, or `None` if it has none that can be read.
///
/// If the store of command lines could not be read, the record has no arguments, and so no command
/// can be offered to start a lost daemon again. Each such daemon's `caveat` then says why.
pub fn record(entry: &JournalEntry) -> Option<JournalRecord> {
    let mut record: JournalRecord =
        serde_json::from_str(trusted_field(entry, RECORD_FIELD)?).ok()?;
    if let Some(reason) = entry.field(COMMANDS_ERROR_FIELD) {
        for process in record.ended.iter_mut().filter(|process| process.was_taken_along()) {
            process.caveat = Some(reason.into());
        }
    }
    Some(record)
}

/// Returns the two fields that carry a record: the record without arguments, and the `reference`
/// to the whole record in the store of command lines.
pub fn record_fields(record: &JournalRecord, reference: String) -> [(&'static str, String); 2] {
    [(RECORD_FIELD, record.without_arguments().to_json()), (COMMANDS_FIELD, reference)]
}

/// Returns the field that carries a record which has no command line.
pub fn plain_record_field(record: &JournalRecord) -> (&'static str, String) {
    (RECORD_FIELD, record.to_json())
}

/// Returns all the fields of an entry of `unitscope watch`. The entry reports the end of a run, or
/// with `is_start` the request for the next start.
pub fn watch_fields(
    is_start: bool,
    message: &str,
    unit: &UnitId,
    record: &JournalRecord,
    reference: String,
) -> [(&'static str, String); 5] {
    let [record_field, commands_field] = record_fields(record, reference);
    [
        ("MESSAGE", message.into()),
        (ACTION_FIELD, if is_start { STARTED_ACTION } else { WATCH_ACTION }.into()),
        (UNIT_FIELD, unit.to_string()),
        record_field,
        commands_field,
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stop_entry(uid: u32, message: &str) -> JournalEntry {
        let fields = [("SYSLOG_IDENTIFIER", "unitscope"), ("UNITSCOPE_ACTION", "stop")];
        JournalEntry {
            uid: Some(uid),
            message: Some(message.into()),
            fields: fields.map(|(name, value)| (name.into(), value.into())).into(),
            ..JournalEntry::default()
        }
    }

    #[test]
    fn only_the_entry_that_root_wrote_before_a_job_is_a_request() {
        let request = "root asked for a stop of a.service, forecast to end 1 process";
        assert_eq!(kind(&stop_entry(0, request)), Some(OwnEntryKind::StopRequest));
        assert_eq!(kind(&stop_entry(1000, request)), None);
        assert_eq!(kind(&stop_entry(0, "root finished the stop of a.service")), None);
    }
}
