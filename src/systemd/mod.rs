//! The only code that speaks D-Bus.

mod bus;
mod jobs;
mod limits;
mod manager;
mod properties;
mod readings;
mod triggers;
mod units;

pub use bus::{BusError, Notice};
pub use jobs::{Job, JobResult, JobState, Placement, ScopeRequest};
pub use manager::{ANSWER_DEADLINE, Systemd};
pub use readings::FileList;
pub use units::Reading;
