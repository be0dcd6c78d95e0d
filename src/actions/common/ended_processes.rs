//! Each process that an action ends gets an entry in the journal, from what was noted before.
//! Its command line goes to the store that only root can read.

use super::record;
use crate::actions::Actor;
use crate::host::{ProcessId, UnitId};
use crate::store::command_lines;
use crate::store::journal::record_fields;
use crate::store::journal_record::{JournalRecord, ProcessRecord};
use crate::text::explain;

/// Keeps one action well within journald's rate limit.
const ENTRY_LIMIT: usize = 2000;

fn or_unknown(text: Option<String>) -> String {
    text.unwrap_or_else(|| "unknown".into())
}

fn ports(process: &ProcessRecord) -> String {
    let ports = process.ports.iter().flatten().take(1000);
    ports.map(u16::to_string).collect::<Vec<_>>().join(" ")
}

fn fields(process: &ProcessRecord) -> [(&'static str, String); 6] {
    [
        ("UNITSCOPE_PROCESS_NAME", or_unknown(process.name.clone())),
        ("UNITSCOPE_PROCESS_PROGRAM", or_unknown(process.program.clone())),
        ("UNITSCOPE_PROCESS_USER", or_unknown(process.user.clone())),
        ("UNITSCOPE_PROCESS_DIRECTORY", or_unknown(process.directory.clone())),
        ("UNITSCOPE_PROCESS_PORTS", ports(process)),
        ("UNITSCOPE_PROCESS_UNIT", or_unknown(process.unit.clone())),
    ]
}

fn sentence(process: &ProcessRecord) -> String {
    let ports = Some(ports(process)).filter(|ports| !ports.is_empty());
    format!(
        "saw {} of {} end; it ran as {} in {}{}",
        process.label(),
        or_unknown(process.unit.clone()),
        or_unknown(process.user.clone()),
        or_unknown(process.directory.clone()),
        ports.map(|ports| format!(", on port {ports}")).unwrap_or_default(),
    )
}

impl Actor<'_> {
    pub fn particulars_of(&mut self, ids: &[ProcessId]) -> Vec<ProcessRecord> {
        self.collector
            .ask(|inquiry| ids.iter().filter_map(|id| ProcessRecord::of(inquiry, id.pid)).collect())
            .value
    }

    /// One entry in the journal for each, strays first. The action's own entry sums them up.
    pub fn record_ends<'p>(
        &mut self,
        unit: Option<&UnitId>,
        ended: impl IntoIterator<Item = &'p ProcessRecord>,
    ) {
        let mut ended: Vec<&ProcessRecord> = ended.into_iter().collect();
        ended.sort_by_key(|process| !process.is_stray);
        ended.truncate(ENTRY_LIMIT);
        let Some(first) = ended.first() else { return };
        let record_of = |process: &&ProcessRecord| JournalRecord {
            ended: vec![(*process).clone()],
            ..JournalRecord::default()
        };
        let records: Vec<JournalRecord> = ended.iter().map(record_of).collect();
        let whole: Vec<String> = records.iter().map(JournalRecord::to_json).collect();
        let references = command_lines::store(&whole, first.is_stray).unwrap_or_else(|error| {
            // Only root's entries are ever read back.
            if self.collector.host.machine.reader_uid == 0 {
                let what = format!(
                    "could not keep the command lines of the processes that ended: {}",
                    explain(&error)
                );
                self.record("failure", unit, &[], &what);
            }
            vec![command_lines::NOT_STORED.into(); records.len()]
        });
        for ((process, record), reference) in ended.into_iter().zip(&records).zip(references) {
            let entry = record::ActionEntry {
                who: &self.who,
                action: "ended",
                unit,
                pids: &[process.pid],
                what: &sentence(process),
                more_fields: &[&fields(process)[..], &record_fields(record, reference)].concat(),
            };
            // Each failure takes a second, and the summing up will report it.
            if entry.send().is_err() {
                return;
            }
        }
    }
}
