//! TODO

pub mod json;
pub mod orphans;
pub mod process;
pub mod report;
pub mod unit_files;
