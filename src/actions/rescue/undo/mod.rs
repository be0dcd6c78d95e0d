//! `unitscope undo`, which puts the processes that unitscope has moved into a scope back into the
//! units that they came from.

pub mod plan;
pub mod report;
pub mod run;
