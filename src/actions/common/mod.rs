//! TODO

pub mod cgroup_procs;
pub mod connection;
pub mod ended_processes;
pub mod helper;
pub mod install;
pub mod pidfd;
pub mod quoting;
pub mod readiness;
pub mod record;
pub mod result;
pub mod scopes;
pub mod targets;
