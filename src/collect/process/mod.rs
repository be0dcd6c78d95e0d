//! The readers of processes, through /proc/PID.
//!
//! At each refresh, `scan.rs` decides which processes may have changed, and `table.rs` reads their
//! /proc/PID/stat into the `Host`.
//!
//! Every other detail (a "fact") is read only when an analysis asks for it. `facts.rs` sends each
//! kind of fact to the file that reads it, which is named after the fact or after its source in
//! /proc. `liveness.rs` lets an action wait for a process to end.

pub mod cmdline;
mod confinement;
mod descriptors;
pub mod environ;
pub mod exec_context;
mod executable;
pub mod facts;
mod fd_directory;
pub mod limits;
pub mod liveness;
mod mounts;
pub mod pipes;
pub mod scan;
mod signal_state;
mod start_details;
mod start_paths;
pub mod stat;
pub mod status;
pub mod table;
