//! The readers of what belongs to the host as a whole, and not to one unit or process.
//!
//! `identity` (with `operators_shell`) is read once, and `clock` at each refresh. The other files
//! are read when an analysis needs them.

pub mod accounts;
pub mod boot;
pub mod bus_activation;
pub mod clock;
pub mod identity;
pub mod ipc;
pub mod logins;
mod operators_shell;
pub mod policy_rc;
