//! The data that passes between the screen and its background threads.
//!
//! The screen tells the refresher what it is showing in a `Focus`, and gets a `ViewModel` back. A
//! `ViewModel` holds the `Overview` of all units, the `CheckResults`, and the `SelectionDetails` of
//! the selected unit. Each row of the overview is a `UnitSummary` with a `UnitNote`. The planner
//! answers a request with a `Proposal`.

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
