//! The actions that signal processes: `unitscope reap`, which ends the processes that remain from a
//! unit's earlier runs, and the key of the interactive screen that sends a chosen signal.

pub mod plan;
pub mod report;
pub mod run;
