//! TODO

pub mod batch;
pub mod events;
pub mod forecast;
pub mod json;
pub mod reboot;
pub mod verdict;
