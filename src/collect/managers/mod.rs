//! The collector's dealings with the service managers: PID 1, and each user's `systemd --user`.
//!
//! `connections` makes and keeps the connections. `unit_list` reads each manager's list of units at
//! a refresh, and drops the facts that the manager's signals have made stale. `renamed_units`
//! matches the cgroups that no listed unit explains.

pub mod connections;
mod renamed_units;
mod unit_list;
