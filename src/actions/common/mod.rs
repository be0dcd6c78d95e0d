//! What the actions share. Nothing here imports from any one action.
//!
//! `plan`, `policy`, `ports`, `pending_edits`, `unit_changes`, `result` and `report` are pure, and
//! serve planning and reporting. The other files serve the code that carries a plan out, which
//! reaches the host through `actor::Actor`.

pub(super) mod actor;
pub(super) mod cgroup_procs;
pub(super) mod ended_processes;
pub(super) mod install;
pub(super) mod pending_edits;
pub(super) mod pidfd;
pub(super) mod plan;
pub(super) mod policy;
pub mod ports;
pub(super) mod readiness;
pub(super) mod record;
pub(super) mod report;
pub mod result;
pub(super) mod scopes;
pub(super) mod spawn;
pub(super) mod unit_changes;
