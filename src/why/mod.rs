//! `unitscope why`: what ended a unit's runs or a process, according to the journal.
//!
//! A *run* lasts from one start of a unit until the unit is down again. Unless a comment says
//! otherwise, times in this folder are microseconds since the epoch, as in the journal.
//!
//! Any user can write to the journal. So a rule decides who wrote an entry by the fields that
//! journald sets, such as `_UID`. The rule also reads fields that the writer chooses, such as
//! `MESSAGE`, and those are only as trustworthy as the writer.
//!
//! [`events`] answers a query in these steps:
//!
//! 1. [`manager_message`] gives a type to each entry of a service manager, and [`runs`] folds a
//!    unit's messages into one `RunEnding` for each run.
//! 2. `search` picks the endings that concern the unit, the program or the PID in the query.
//! 3. `end_event` explains each ending. `dependency_chain` finds the units through which the job
//!    arrived, `requesters` finds who asked for the job, and `ended_processes` finds which
//!    processes were lost. `signalled` adds the processes that unitscope itself ended.
//! 4. [`report`] shows the answer, with sentences from [`wording`].
//!
//! systemd logs neither who asked for a job nor which processes its SIGTERM ended. [`watch`]
//! records both, and is the only part of this folder that does I/O. `process_record` and
//! `start_again` describe a process for such a record, and `records` finds the records again.

mod dependency_chain;
mod end_event;
mod ended_processes;
pub mod events;
pub mod log;
mod logged_commands;
pub mod manager_message;
mod process_record;
mod records;
pub mod report;
mod requesters;
pub mod runs;
mod search;
mod signalled;
pub(crate) mod snapshot_journal;
mod start_again;
pub mod watch;
pub mod wording;

/// A millisecond, in the microseconds that the journal counts.
const MILLISECOND: u64 = 1000;
/// A second, in the microseconds that the journal counts.
const SECOND: u64 = 1000 * MILLISECOND;
