//! `unitscope restart`, `stop` and `reload`: one systemd job, with the rescue before it and the
//! verification after it. The rescue moves the unit's orphans, the processes that no longer descend
//! from its main process, into scopes of their own.
//!
//! `plan` forecasts the job, and `preparation` lists the steps that keep it from ending in a failed
//! start, such as the commands that `query::config_tests` finds. `run` carries the plan out: it
//! runs each `config_test`, rescues the orphans, notes an `expectation`, and has `enqueue` ask
//! systemd for the job and follow it. Afterwards `verify` samples each `watched_unit` and `losses`
//! compares the processes, in a `detached_verifier` if the job kills unitscope itself. `batch` does
//! all this for several units in turn.

pub mod batch;
mod config_test;
pub(super) mod detached_verifier;
mod enqueue;
mod expectation;
mod losses;
pub(super) mod plan;
pub(super) mod preparation;
pub(super) mod report;
pub(super) mod run;
mod verify;
mod watched_unit;
