//! The data that passes between the screen and its background threads.
//!
//! The screen tells the refresher, the thread that reads the host, what it is showing in a `Focus`,
//! and gets a `ViewModel` back. A `ViewModel` holds the `Overview` of all units, the `CheckResults`
//! with the host's warnings, and the `SelectionDetails` of the selected unit, which include its
//! `status_line`. Each row of the overview is a `UnitSummary` with a `UnitNote`. The planner thread
//! answers a request to change the host with a `Proposal`.

pub mod check_results;
pub mod focus;
pub mod load;
pub mod overview;
pub mod proposal;
pub mod sorting;
pub mod status_line;
pub mod unit_note;
pub mod unit_summary;
pub mod view_model;
