//! The views of what runs on the host: the `tree` and `orphans` commands, and the screen's pages
//! about one process and one unit's files.
//!
//! `unit_view` summarises a unit and its processes. `orphans` gathers the processes that no longer
//! descend from their service's main process, or that remain from an earlier run. `report` and
//! `json` lay out the answers of both commands. `process` formats the cells of a table of
//! processes, for the commands and the screen alike. `process_details` and `unit_files` are the
//! screen's two pages.

pub mod json;
pub mod orphans;
pub mod process;
pub mod process_details;
pub mod report;
pub mod unit_files;
pub mod unit_view;
