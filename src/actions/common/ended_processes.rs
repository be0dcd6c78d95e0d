//! The journal entry for each process that an action ends, so that `unitscope why` can later say
//! what the process was.
//!
//! The entry is made from a `ProcessRecord` that was taken while the process still ran. The command
//! line may hold secrets, so it goes to a store that only root can read, and the entry refers to
//! that store.

use super::actor::Actor;
use super::record::ActionEntry;
use crate::host::UnitId;
use crate::store::command_lines;
use crate::store::journal_record::{JournalRecord, ProcessRecord};
use crate::store::own_entry::record_fields;
use crate::text::io_error_text;

/// How many ended processes get an entry. The limit keeps one action well within journald's rate
/// limit.
const MAX_ENTRIES: usize = 2000;
/// How many of a process's ports its entry lists.
const MAX_PORTS: usize = 1000;

/// Writes one journal entry for each process that has ended, up to `MAX_ENTRIES`.
pub fn record_ended<'p>(
    actor: &mut Actor,
    unit: Option<&UnitId>,
    ended: impl IntoIterator<Item = &'p ProcessRecord>,
) {
    let mut ended: Vec<&ProcessRecord> = ended.into_iter().collect();
    // Strays are the processes that their unit does not supervise, such as a daemon started with
    // nohup. Nothing starts them again, so they go first and survive the cut.
    ended.sort_by_key(|process| !process.is_orphan_or_leftover);
    ended.truncate(MAX_ENTRIES);
    let Some(first) = ended.first() else { return };

    let records: Vec<JournalRecord> = ended
        .iter()
        .map(|&process| JournalRecord { ended: vec![process.clone()], ..JournalRecord::default() })
        .collect();
    let records_json: Vec<String> = records.iter().map(JournalRecord::to_json).collect();
    // If any process is a stray then the first is, and the store keeps such a file for longer.
    let references = command_lines::save(&records_json, first.is_orphan_or_leftover)
        .unwrap_or_else(|error| {
            // Only root's entries are ever read back, so another user has lost nothing.
            if actor.host().machine.reader_uid == 0 {
                let description = format!(
                    "could not keep the command lines of the processes that ended: {}",
                    io_error_text(&error)
                );
                actor.record_outcome("failure", unit, &[], &description);
            }
            vec![command_lines::NOT_STORED.into(); records.len()]
        });

    for ((process, record), reference) in ended.into_iter().zip(&records).zip(references) {
        let entry = ActionEntry {
            operator: &actor.operator,
            action: "ended",
            unit,
            pids: &[process.pid],
            description: &describe(process),
            extra_fields: &[&process_fields(process)[..], &record_fields(record, reference)]
                .concat(),
        };
        // Each failure to send takes a second, and the action's own entry will report the problem.
        if entry.send().is_err() {
            return;
        }
    }
}

/// Returns the journal fields that say what a process was.
fn process_fields(process: &ProcessRecord) -> [(&'static str, String); 6] {
    [
        ("UNITSCOPE_PROCESS_NAME", or_unknown(process.name.as_deref())),
        ("UNITSCOPE_PROCESS_PROGRAM", or_unknown(process.program.as_deref())),
        ("UNITSCOPE_PROCESS_USER", or_unknown(process.user.as_deref())),
        ("UNITSCOPE_PROCESS_DIRECTORY", or_unknown(process.directory.as_deref())),
        ("UNITSCOPE_PROCESS_PORTS", list_ports(process).join(" ")),
        ("UNITSCOPE_PROCESS_UNIT", or_unknown(process.unit.as_deref())),
    ]
}

/// Returns the message of a process's entry, without the operator's name that comes first.
fn describe(process: &ProcessRecord) -> String {
    let ports = list_ports(process);
    let on_ports =
        if ports.is_empty() { String::new() } else { format!(", on port {}", ports.join(" ")) };
    format!(
        "saw {} of {} end; it ran as {} in {}{on_ports}",
        process.label(),
        or_unknown(process.unit.as_deref()),
        or_unknown(process.user.as_deref()),
        or_unknown(process.directory.as_deref()),
    )
}

fn list_ports(process: &ProcessRecord) -> Vec<String> {
    process.ports.iter().flatten().take(MAX_PORTS).map(u16::to_string).collect()
}

fn or_unknown(text: Option<&str>) -> String {
    text.unwrap_or("unknown").into()
}
