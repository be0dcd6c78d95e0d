//! The collector's dealings with the service managers: PID 1, and each user's `systemd --user`.
//!
//! `connections` makes and keeps the connections. `unit_list` reads each manager's list of units at
//! a refresh, and drops the details that the manager's signals have made stale. `renamed_units`
//! finds the units that still run in a cgroup with their former name.

pub mod connections;
mod renamed_units;
mod unit_list;
