//! The readers of what belongs to the host as a whole, and not to one unit or process.
//!
//! `identity` and `operators_shell` run once when unitscope starts, and `clock` at each refresh.
//! The other readers run when an analysis needs their answers.

pub mod accounts;
pub mod boot;
pub mod bus_activation;
pub mod clock;
pub mod containers;
mod getent;
pub mod identity;
pub mod ipc;
pub mod logins;
mod operators_shell;
pub mod package_logs;
pub mod policy_rc;
mod tmpfiles;
