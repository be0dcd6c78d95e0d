//! The processes that went with a run.

use std::collections::BTreeMap;

use super::SECOND;
use super::runs::RunEnding;
use crate::host::program::program_name;
use crate::host::{Host, JournalEntry, Pid, UnitId};
use crate::store::journal_record::{self, JournalRecord, ProcessRecord};
use crate::text::unicode;

const LIMIT: usize = 50;

/// What an action of unitscope's saw end, once its job was over. It writes an entry for each process.
pub fn seen_by_an_action(
    unit: &UnitId,
    end: &RunEnding,
    entries: &[JournalEntry],
) -> Vec<ProcessRecord> {
    let is_verdict = |entry: &&JournalEntry| {
        journal_record::is_ours(entry)
            && entry.field("UNITSCOPE_ACTION") == Some("ended")
            && entry.at >= end.at
    };
    let asked = entries.iter().rfind(|entry| {
        entry.at <= end.began_at + SECOND / 10
            && journal_record::is_ours(entry)
            && entry.text().contains(" asked for a ")
    });
    let own = entries.iter().filter(is_verdict).filter(|entry| {
        asked.is_some_and(|asked| asked.pid == entry.pid) || entry.at < end.at + 2 * SECOND
    });
    let ended = own.filter_map(JournalRecord::of).flat_map(|record| record.ended);
    ended.filter(|process| process.unit == Some(unit.to_string())).collect()
}

/// Whether the process that wrote this is still there.
pub fn lives(host: &Host, entry: &JournalEntry) -> bool {
    let Some((pid, written_at)) = entry.pid.zip(entry.monotonic) else {
        return false;
    };
    let suspended = host.clock.boot.saturating_sub(host.clock.monotonic);
    host.process(pid).is_some_and(|process| {
        process.is_member()
            && process
                .stat
                .get()
                .is_none_or(|stat| host.started_at(stat) <= written_at.saturating_add(suspended))
    })
}

pub fn writer(host: &Host, entry: &JournalEntry) -> Option<ProcessRecord> {
    // journald has joined the arguments with spaces.
    let words: Option<Vec<&[u8]>> =
        entry.command.as_ref().map(|line| line.bytes().split(|byte| *byte == b' ').collect());
    let name = entry.name.as_ref().map(crate::text::Text::bytes);
    Some(ProcessRecord {
        pid: entry.pid?,
        name: name.map(|name| unicode(name).into()),
        program: name
            .map(|name| unicode(program_name(name, words.as_deref().unwrap_or_default())).into()),
        command: words.map(|words| words.into_iter().map(|word| unicode(word).into()).collect()),
        uid: entry.uid,
        user: entry.uid.map(|uid| host.machine.user_name(uid)),
        unit: entry.unit.as_ref().map(ToString::to_string),
        ..ProcessRecord::default()
    })
}

/// Those that systemd names, and those that wrote from the unit during that run and are gone. Latest first.
pub fn inferred<'e>(
    host: &Host,
    unit: &UnitId,
    end: &RunEnding,
    output: impl Iterator<Item = &'e JournalEntry>,
) -> Vec<ProcessRecord> {
    let mut last_lines: BTreeMap<Pid, &JournalEntry> = BTreeMap::new();
    for entry in output.filter(|entry| entry.unit.as_ref() == Some(unit) && entry.name.is_some()) {
        if let Some(pid) = entry.pid {
            let last = last_lines.entry(pid).or_insert(entry);
            *last = std::cmp::max_by_key(*last, entry, |entry| entry.at);
        }
    }
    // One that wrote afterwards has outlived it.
    let mut gone: Vec<&JournalEntry> = last_lines
        .into_values()
        .filter(|entry| end.covers(entry))
        .filter(|entry| !lives(host, entry))
        .collect();
    gone.sort_by_key(|entry| std::cmp::Reverse(entry.at));
    // A shell script's run leaves a line from each of a thousand short commands.
    let mut names = rustc_hash::FxHashSet::default();
    gone.retain(|entry| names.insert((&entry.name, &entry.command)));
    let mut found: Vec<ProcessRecord> =
        gone.into_iter().take(LIMIT).filter_map(|entry| writer(host, entry)).collect();
    for (pid, name) in &end.killed {
        if found.iter().all(|known| known.pid != *pid) {
            let name = Some(name.to_unicode());
            found.push(ProcessRecord {
                pid: *pid,
                program: name.clone(),
                name,
                ..ProcessRecord::default()
            });
        }
    }
    found
}
