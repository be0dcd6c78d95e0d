//! `unitscope protect` and `unitscope unprotect`.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. A protected service has a companion unit, which systemd stops
//! just before the service. The companion's ExecStop= runs `helper`, which moves the orphans into
//! scopes of their own, so they survive a restart that anybody asks for. `plan` and `run` install
//! and remove the companion.

pub mod helper;
pub mod plan;
pub mod report;
pub mod run;
