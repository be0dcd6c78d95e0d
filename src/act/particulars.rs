//! Each process that an action ends gets an entry in the journal, from what was noted before.

use super::{Actor, journal};
use crate::history::record::{Particulars, Record};
use crate::host::{ProcessId, UnitId};

/// Keeps one action well within journald's rate limit.
const ENTRY_LIMIT: usize = 2000;

fn or_unknown(text: Option<String>) -> String {
    text.unwrap_or_else(|| "unknown".into())
}

fn ports(process: &Particulars) -> String {
    let ports = process.ports.iter().flatten().take(1000);
    ports.map(u16::to_string).collect::<Vec<_>>().join(" ")
}

pub(super) fn fields(process: &Particulars) -> [(&'static str, String); 7] {
    let record = Record {
        ended: vec![process.clone()],
        ..Record::default()
    };
    [
        ("UNITSCOPE_PROCESS_NAME", or_unknown(process.name.clone())),
        (
            "UNITSCOPE_PROCESS_COMMAND",
            crate::text::words::cut(&or_unknown(process.command_line()), 32_000),
        ),
        ("UNITSCOPE_PROCESS_USER", or_unknown(process.user.clone())),
        (
            "UNITSCOPE_PROCESS_DIRECTORY",
            or_unknown(process.directory.clone()),
        ),
        ("UNITSCOPE_PROCESS_PORTS", ports(process)),
        ("UNITSCOPE_PROCESS_UNIT", or_unknown(process.unit.clone())),
        record.field(),
    ]
}

fn sentence(process: &Particulars) -> String {
    let ports = Some(ports(process)).filter(|ports| !ports.is_empty());
    format!(
        "saw {} of {} end; it ran as {} in {}{}: {}",
        process.label(),
        or_unknown(process.unit.clone()),
        or_unknown(process.user.clone()),
        or_unknown(process.directory.clone()),
        ports
            .map(|ports| format!(", on port {ports}"))
            .unwrap_or_default(),
        or_unknown(process.command_line())
    )
}

impl Actor<'_> {
    pub(super) fn particulars_of(&mut self, ids: &[ProcessId]) -> Vec<Particulars> {
        self.collector
            .ask(|q| {
                ids.iter()
                    .filter_map(|id| Particulars::of(q, id.pid))
                    .collect()
            })
            .value
    }

    /// One entry in the journal for each, strays first. The action's own entry sums them up.
    pub(super) fn record_ends<'p>(
        &self,
        unit: Option<&UnitId>,
        ended: impl IntoIterator<Item = &'p Particulars>,
    ) {
        let mut ended: Vec<&Particulars> = ended.into_iter().collect();
        ended.sort_by_key(|process| !process.is_stray);
        for process in ended.into_iter().take(ENTRY_LIMIT) {
            let (what, pids) = (&sentence(process), &[process.pid]);
            let entry = journal::Entry {
                who: &self.who,
                action: "ended",
                unit,
                pids,
                what,
                process: Some(process),
            };
            // Each failure takes a second, and the summing up will report it.
            if entry.send().is_err() {
                return;
            }
        }
    }
}
