//! unitscope is a terminal inspector for systemd hosts. It shows which processes a restart would
//! kill, and moves them out of harm's way.
//!
//! This library is the inside of the `unitscope` binary, and is public only for the tests. No Rust
//! API is promised.
//!
//! # The flow of data
//!
//! ```text
//! /proc, cgroupfs,  ──collect──▶ ┌──────┐           forecast ─▶ impact ─┐
//! systemd, journal               │ Host │ ──query─▶ tree, why, check ───┼─output─▶ cli, tui
//! a snapshot file   ───store───▶ └──────┘           an action's plan ───┘             │
//!                                                   an action's run ◀──── confirmed ──┘
//! ```
//!
//! A [`host::Host`] is plain data, in which each fact is known, failed or not yet read. An analysis
//! is a pure function that asks for facts through a [`query::Inquiry`]. The inquiry notes each fact
//! that has not been read, and [`source`] has those facts read and runs the analysis again. A
//! command therefore reads only what its answer depends on, and the same analysis runs on a live
//! host and on a snapshot. A fact that cannot be read is a *gap*, and makes the answer incomplete.
//!
//! # Terms
//!
//! - A unit's *members* are the live processes in its cgroup. A *run* lasts from one start of a
//!   unit until its stop. *Job* by itself means a job in systemd's queue.
//! - An *agent* is a service that starts other programs for somebody, such as a CI runner.
//! - An *orphan* is a process in a service's cgroup that no longer descends from the main process,
//!   such as a daemon that was started with nohup. The service's stop still kills it. A *leftover*
//!   is a process that remains from an earlier run. A *stray* is an orphan or a leftover.
//! - A *forecast* simulates an event, such as a restart or a logout, and gives each process a
//!   *fate*: it dies, is at risk, survives or is unknown. A *risk* is something other than
//!   systemd's signals that may end or break a process. A *surprise* is a difference between the
//!   forecast and the host after an action.
//! - A *finding* is a warning with a code and a fix. A *hazard* is a finding about a move or a
//!   plan.
//! - A *rescue*, or *move*, puts processes into a new transient scope, so that their old unit's
//!   stop spares them. Its *undo record* says from which unit, the *origin*, each process came.
//! - To *promote* a running daemon is to turn it into a service of its own. To *reap* is to end
//!   leftovers.
//! - To *protect* a service is to have its orphans rescued unattended. The *mover*, one resident
//!   service, moves the older ones, and a *companion* unit's ExecStop= moves the rest at each stop.
//! - A *loss* is a daemon that ended with a job, a crash or a shutdown that was not its own.
//! - A *helper process* is a detached copy of unitscope. A *drain* is a helper process that reads a
//!   pipe in place of a reader that has died. The *recorder* is `unitscope watch`.
//! - A *snapshot* is a `Host` that has been saved to a file.
//!
//! # The folders
//!
//! Each folder imports only from those above it in this table. `systemd`, `store` and `collect`
//! use only `text`, `host` and each other.
//!
//! | Module           | Holds                                                                     |
//! |------------------|---------------------------------------------------------------------------|
//! | [`text`]         | Escaping of untrusted bytes, shell words, lists, times and durations      |
//! | [`host`]         | The plain data: units, processes, files and journal entries               |
//! | [`query`]        | The `Inquiry`, and the questions about a host that several features ask   |
//! | [`systemd`]      | The D-Bus client, which is the only code that speaks to systemd           |
//! | [`store`]        | Every stored format: snapshots, undo records and journal records          |
//! | [`collect`]      | The readers that fill a `Host` from the live machine                      |
//! | [`forecast`]     | The simulation of a job, a crash, a logout or a boot, without sentences   |
//! | [`output`]       | Styled text, the terminal, JSON helpers and the `Finding` type            |
//! | [`impact`]       | A forecast's words and findings                                           |
//! | [`tree`]         | The commands `tree` and `orphans`                                         |
//! | [`service_file`] | The service, or the `systemd-run` line, that starts a daemon again        |
//! | [`why`]          | The command `why`, which explains past stops, and its recorder `watch`    |
//! | [`check`]        | The command `check` and its rules                                         |
//! | [`source`]       | The loop that runs an analysis and reads the facts that it lacked         |
//! | [`actions`]      | The commands that change the host, each with its plan, run and report     |
//! | [`tui`]          | The interactive screen                                                    |
//! | [`cli`]          | Arguments, the dispatch of commands, and exit statuses                    |
#![doc(hidden)]

pub mod actions;
pub mod check;
pub mod cli;
pub mod collect;
pub mod forecast;
pub mod host;
pub mod impact;
pub mod output;
pub mod query;
pub mod service_file;
pub mod source;
pub mod store;
pub mod systemd;
pub mod text;
pub mod tree;
pub mod tui;
pub mod why;

/// Returns the settings for property tests, with a fixed seed so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
