//! `unitscope undo`, which puts the members of a rescue's scope back into the units that they came
//! from.

pub mod plan;
pub mod report;
pub mod run;
