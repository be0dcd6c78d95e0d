//! Finds the processes that `unitscope reap` or `unitscope promote --restart` ended with a signal.
//! No run of a unit ends with such a process, so systemd logs nothing about it.
//!
//! The action writes one entry for each process that ended, and then one entry for itself.

use super::event::{EndEvent, JobCause};
use super::manager_message::CommandExit;
use super::runs::RunEnding;
use super::search::EndingSearch;
use crate::host::{JournalEntry, JournalTopic, Signal, UnitId};
use crate::store::journal_record::Requester;
use crate::store::own_entry;

/// Returns an event for each such process that goes by the subject's name or PID, newest first.
pub fn events(search: &EndingSearch) -> Vec<EndEvent> {
    let entries =
        search.inquiry.journal_entries(JournalTopic::EndedProcesses { since: search.since });
    let newest_first = entries.iter().rev().filter(|entry| entry.at >= search.since);
    newest_first.filter_map(|entry| event(search, entry)).take(search.limit + 1).collect()
}

fn event(search: &EndingSearch, entry: &JournalEntry) -> Option<EndEvent> {
    let mut processes = own_entry::record(entry)?.ended;
    processes.retain(|process| process.matches_name(search.subject));
    let unit = UnitId::from_display(processes.first()?.unit.as_ref()?)?;
    let (action, command) = search.signalling_action(entry, &unit)?;
    let requester = Requester {
        user: own_entry::operator_name(action)?.into(),
        command: command.into(),
        is_certain: true,
        ..Requester::default()
    };
    let ending = RunEnding {
        began_at: entry.at,
        ended_at: entry.at,
        is_in_this_boot: entry.monotonic.is_some(),
        // The record does not say whether SIGKILL followed, and no report names the signal.
        exit: Some(CommandExit::main_process(/* was_killed */ true, Signal::TERM.0)),
        ..RunEnding::default()
    };
    Some(EndEvent {
        has_unit_kept_running: true,
        cause: JobCause { requester: Some(requester), ..JobCause::default() },
        is_recorded: true,
        ended_processes: processes,
        ..EndEvent::new(unit, ending)
    })
}
