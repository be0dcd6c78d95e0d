//! TODO

pub mod batch;
pub mod findings;
pub mod job;
pub mod reboot;
pub mod report;
pub mod stale;
pub mod wording;
