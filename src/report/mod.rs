//! Answers as text and as JSON. The screen shows the same documents that the commands print.

pub mod batch;
pub mod doc;
mod events;
pub mod findings;
pub mod forecast;
pub mod json;
mod lasting;
pub mod plan;
pub mod process;
pub mod reboot;
pub mod terminal;
pub mod unit_files;
pub mod units;
mod verdict;
pub mod why;
