//! The answers of `unitscope impact`, as text and as JSON.
//!
//! Each answer is a *forecast*: the simulation of one event such as a restart, of the same event on
//! a batch of units, or of a reboot. `forecast`, `batch` and `reboot` lay these out as text, and
//! `json` has all three as JSON. Both forms carry the same short summary, which `verdict` writes.
//! `event_details` and `process_table` are parts of the text of one event's forecast.

pub mod batch;
mod event_details;
pub mod forecast;
pub mod json;
pub mod process_table;
pub mod reboot;
mod verdict;
