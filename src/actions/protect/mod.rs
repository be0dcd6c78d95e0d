//! `unitscope protect` and `unitscope unprotect`.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. A protection moves a service's orphans into scopes of their own,
//! in two ways that `orphans` carries out:
//!
//! - The `mover`, one resident service for the host, moves each orphan once it has lived some
//!   seconds. Only that covers a crash, an OOM kill and `systemctl kill`.
//! - A `companion` unit stops just before its service, and moves the orphans that are left.
//!
//! `plan` and `run` install and remove those units, whose files are in `unit_texts`. With `--all`
//! the mover makes a transient companion for each running service. `coverage` decides which
//! orphans and which services those are.

pub mod companion;
mod coverage;
pub mod mover;
mod orphans;
pub mod plan;
pub mod report;
pub mod run;
mod unit_texts;
