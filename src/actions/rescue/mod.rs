//! TODO

pub mod drain;
pub mod hazards;
pub mod plan;
pub mod run;
pub mod undo;
