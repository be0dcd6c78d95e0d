//! Drains. A process that writes to a pipe without a reader gets SIGPIPE. So a process that was
//! moved out of a unit to escape its stop would still die with a reader that stayed behind. A drain
//! is a helper process that keeps such a pipe open, and copies it to the journal once the other
//! readers have gone.
//!
//! `plan` chooses the pipes, `run` starts a drain in a scope of its own, and `helper` is the drain
//! process itself.

pub mod helper;
pub mod plan;
pub mod run;
