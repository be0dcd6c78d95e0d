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
//! 1. [`manager_message`] gives a type to each entry of a service manager, and [`logged_runs`]
//!    folds a unit's messages into one `RunEnding` for each run. `unit_endings` adds what the
//!    journal lacks, and `coverage` says when the journal proves nothing.
//! 2. `search` picks the endings that concern the unit, the program, the PID or the port in the
//!    query, and `lately` picks them if there is no query.
//! 3. `end_event` explains each ending. `dependency_chain` finds the units through which the job
//!    arrived, `logouts` a logout behind it, and `requesters` who asked. `ended_processes` finds
//!    which processes were lost, and `aftermath` whether the unit came back.
//! 4. `signalled` and `oom_kills` add the processes that unitscope or the kernel ended.
//! 5. [`report`] and [`json`] show the answer, with sentences from [`wording`].
//!
//! systemd logs neither who asked for a job nor which processes its SIGTERM ended. [`watch`]
//! records both, and is the only part of this folder that does I/O. `process_record` describes a
//! process for such a record, and `records` finds the records again. [`natural_ends`] and
//! [`loss_list`] are what the recorder shares with the actions.

mod aftermath;
mod coverage;
mod dependency_chain;
mod end_event;
mod ended_processes;
mod event;
pub mod events;
pub mod json;
mod lately;
pub mod log;
mod logged_commands;
pub mod logged_runs;
mod logouts;
pub mod loss_list;
pub mod manager_message;
pub mod natural_ends;
pub(crate) mod oom_kills;
mod process_record;
mod records;
pub mod report;
mod requesters;
pub mod runs;
mod search;
mod signalled;
pub(crate) mod snapshot_journal;
mod unit_endings;
pub mod watch;
pub mod wording;

/// A millisecond, in the microseconds that the journal counts.
const MILLISECOND: u64 = 1000;
/// A second, in the microseconds that the journal counts.
const SECOND: u64 = 1000 * MILLISECOND;
