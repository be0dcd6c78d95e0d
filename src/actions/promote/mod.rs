//! `unitscope promote`, which turns a daemon that runs inside some other unit into a service of its
//! own.
//!
//! `service_file` writes the unit file from what the process has now. `plan` makes the plan, with
//! the reasons to refuse in `checks`, and the warnings in `hazards` and `rights`.
//!
//! With `--at-boot`, `run` only has `install` write the service, and moves the daemon into a scope.
//! Otherwise `run` starts a detached process, `handover`, which installs the service, ends the
//! daemon, starts the service and waits for it in `startup`. If the service does not come up,
//! another process, `rollback`, starts the daemon again as it was. `protocol` holds what `run` and
//! the handover say to each other.

mod checks;
pub(super) mod handover;
mod hazards;
mod install;
pub mod plan;
mod protocol;
pub(super) mod report;
mod rights;
pub(super) mod rollback;
pub(super) mod run;
pub mod service_file;
mod startup;
