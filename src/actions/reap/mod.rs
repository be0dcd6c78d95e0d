//! The actions that signal processes: `unitscope reap`, which ends a unit's leftovers, and the
//! screen's command that sends a chosen signal.

pub mod plan;
pub mod report;
pub mod run;
