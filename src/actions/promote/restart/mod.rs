//! `unitscope promote --restart`, which ends the daemon and tries its new service's command now.
//!
//! `plan` says how, and what may go wrong. `handover` ends the daemon and starts the service. If
//! the service does not come up, `recovery` has a second helper process, `rollback`, start the
//! daemon again as it was, and shows what the service wrote to the daemon's `log_files`.

pub(super) mod handover;
mod log_files;
pub mod plan;
mod recovery;
pub mod rollback;
