//! TODO

pub mod helper;
pub mod plan;
pub mod run;
