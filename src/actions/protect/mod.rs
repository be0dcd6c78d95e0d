//! `unitscope protect` and `unitscope unprotect`.
//!
//! A protected service has a companion unit, which systemd stops just before the service. The
//! companion's ExecStop runs `helper`, which rescues the service's orphans, so the orphans survive
//! a restart that anybody asks for. `plan` and `run` install and remove the companion.

pub mod helper;
pub mod plan;
pub mod report;
pub mod run;
