//! The views of what runs on the host: the `tree` and `orphans` commands, and the screen's pages
//! about one process and one unit's files.
//!
//! `orphans` gathers the orphans and leftovers with their fates. `report` and `json` lay out the
//! answers of both commands. `process` formats the cells of a table of processes, for the commands
//! and the screen alike. `process_details` and `unit_files` are the screen's two pages.

pub mod json;
pub mod orphans;
pub mod process;
pub mod process_details;
pub mod report;
pub mod unit_files;
pub mod unit_view;
