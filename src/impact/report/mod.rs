//! The answers of `impact`, as text and as JSON.
//!
//! There are three kinds of answer: the forecast of one event, of a batch of units, and of a
//! reboot. `forecast`, `batch` and `reboot` lay them out as text, and `json` has all three as JSON.
//! Both forms carry the same verdict, which `verdict` writes. `event_details` and `process_table`
//! are parts of the text of one event's forecast.

pub mod batch;
mod event_details;
pub mod forecast;
pub mod json;
pub mod process_table;
pub mod reboot;
mod verdict;
