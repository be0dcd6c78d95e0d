//! TODO

pub mod handover;
pub mod hazards;
pub mod plan;
pub mod report;
pub mod rights;
pub mod rollback;
pub mod run;
pub mod service_file;
