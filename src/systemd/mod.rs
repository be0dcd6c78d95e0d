//! The only code that speaks D-Bus.

mod bus;
mod jobs;
mod manager;
mod properties;
mod units;

pub use bus::{BusError, Notice};
pub use jobs::{Job, JobState, ScopeRequest};
pub use manager::{ANSWER_DEADLINE, Systemd};
pub use units::{FileList, Reading};
